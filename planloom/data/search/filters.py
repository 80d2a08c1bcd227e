"""`where`: each attribute must equal a value, or one of a list."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from planloom.data.naming import find, listing
from planloom.errors import ToolError, suggest


class Filter:
    def __init__(self, where: Mapping[Any, Any], known: Sequence[str], label: str) -> None:
        self._wanted: list[tuple[str, list[Any]]] = []
        for given, value in where.items():
            name = find(str(given), known)
            if name is None:
                raise ToolError(
                    f'{label} has no attribute "{given}" for `where`.{suggest(str(given), known)} '
                    f"It has: {listing(known)}."
                )
            values = value if isinstance(value, list) else [value]
            if any(isinstance(each, dict | list) for each in values):
                raise ToolError(
                    f'`where` takes a value or a list of values for "{given}", and tests only equality. '
                    "For anything else, raise `limit` and filter the results."
                )
            self._wanted.append((name, values))

    @property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self._wanted))

    def passes(self, attributes: Mapping[str, Any]) -> bool:
        return all(
            any(spelling in values for spelling in _spellings(attributes[name])) for name, values in self._wanted
        )


def _spellings(value: Any) -> tuple[Any, ...]:
    """As in SQL, a date may be written as text, and a decimal as a float."""
    if isinstance(value, date):
        return value, value.isoformat(), *([str(value)] if isinstance(value, datetime) else [])
    return (value, float(value)) if isinstance(value, Decimal) else (value,)
