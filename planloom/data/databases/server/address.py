"""A source's URL, filled in from the environment at the moment of connecting."""

from dataclasses import dataclass

from planloom.errors import ToolError
from planloom.storage import address


@dataclass(frozen=True, repr=False)
class Address(address.Address):
    source: str

    def url(self) -> str:
        for name in self.unset_variables:
            raise ToolError(f'Source "{self.source}" needs the environment variable {name}, which is not set.')
        return super().url()
