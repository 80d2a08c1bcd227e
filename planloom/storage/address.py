"""A database's URL, whose `${VAR}`s are filled in from the environment, and whose password is never shown."""

import os
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from planloom.errors import redact
from planloom.text import VARIABLE

_PASSWORDS = re.compile(r"://[^:/@]*:(.+)@|[?&](?:password|passwd|pwd|\w*token|\w*secret)=([^&]+)", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Address:
    written: str

    @property
    def scheme(self) -> str:
        scheme = re.sub(r"^postgres\b", "postgresql", self.written.partition("://")[0].lower())
        return "postgresql+psycopg" if scheme == "postgresql" else scheme

    @property
    def dialect(self) -> str:
        return self.scheme.partition("+")[0]

    @property
    def unset_variables(self) -> list[str]:
        return [name for name in VARIABLE.findall(self.written) if name not in os.environ]

    def url(self) -> str:
        return f"{self.scheme}://{self._filled().partition('://')[2]}"

    def scrubbed(self, message: str) -> str:
        """A driver's message without this URL's password, however it is named and however short."""
        found = [secret for pair in _PASSWORDS.findall(self._filled()) for secret in pair]
        secrets = {*found, *map(unquote, found), os.environ.get("PGPASSWORD", "")} - {""}
        # A bare @ in a password makes its tail a part of the host's name.
        secrets |= {secret.partition("@")[2] for secret in found} - {""}
        for secret in sorted(secrets, key=len, reverse=True):
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", message)
        return redact(message)

    def _filled(self) -> str:
        return VARIABLE.sub(lambda match: quote(os.environ.get(match[1], ""), safe=""), self.written)
