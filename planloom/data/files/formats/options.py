"""What may follow a path to settle how it is read, as in `sales.csv?dates=day-first&decimal=,`."""

import io
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from planloom.data.names import find, listing
from planloom.errors import UsageError, suggest

_CHOICES = {"dates": ("day-first", "month-first"), "decimal": (".", ","), "tidy": ("true", "false")}


@dataclass(frozen=True)
class FileOptions:
    dates: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    text: tuple[str, ...] = ()
    tidy: bool | None = None
    """False reads a file as release 0.1.0 did. None is left to the setting, and reads as true."""
    compare_tidy: bool = False
    """Whether to warn where tidying, which is off, would give another table. Users don't set it."""

    @property
    def tidies(self) -> bool:
        return self.tidy is not False

    def require_among(self, applicable: Collection[str], suffix: str) -> None:
        for name, value in vars(self).items():
            if value and name in NAMES and name not in applicable:
                raise UsageError(f'The option "{name}" doesn\'t apply to a {suffix} file. Leave it out.')

    def unknown_column(self, columns: Collection[str]) -> str | None:
        """The complaint, if `text` names a column that isn't there."""
        for name in self.text:
            if find(name, columns) is None:
                return f"text={name} names no column.{suggest(name, columns)} The columns are: {listing(columns)}."
        return None


NAMES = tuple(field.name for field in fields(FileOptions) if field.name != "compare_tidy")


def split(location: str) -> tuple[str, FileOptions]:
    """The path and its options. A path may hold a ? of its own, so the longest one that exists wins."""
    marks = [at for at, character in enumerate(location) if character == "?"]
    if not marks or _exists(location):
        return location, FileOptions()
    existing = [at for at in marks if _exists(location[:at])]
    if not existing and "=" not in location[marks[-1] :]:
        return location, FileOptions()
    at = (existing or marks)[-1]
    given: dict[str, Any] = {}
    for pair in filter(None, location[at + 1 :].split("&")):
        name, _, value = map(unquote, pair.partition("="))
        if name not in NAMES:
            raise UsageError(f'A file has no option "{name}".{suggest(name, NAMES)} The options are: {listing(NAMES)}.')
        if name == "text":
            given[name] = (*given.get(name, ()), _value(name, value))
        elif name in given:
            raise UsageError(f'The option "{name}" is given twice. Give it once.')
        else:
            given[name] = _value(name, value)
    return location[:at], FileOptions(**given)


def text_option(column: str) -> str:
    """The option that keeps a column as text, as it is typed."""
    return "?text=" + "".join(quote(character) if character in "%&?" else character for character in column)


def _exists(location: str) -> bool:
    try:
        return Path(location).expanduser().exists()
    except (OSError, RuntimeError):
        return False


def _value(name: str, value: str) -> str | int:
    if not value:
        raise UsageError(f'The option "{name}" has no value. Write {name}=VALUE.')
    value = value.lower() if name == "tidy" else value
    if name in _CHOICES and value not in (choices := _CHOICES[name]):
        spelt = " or ".join(f'"{choice}"' for choice in choices)
        raise UsageError(f'The option "{name}" is {spelt}, not "{value}".{suggest(value, choices)}')
    if name == "tidy":
        return value == "true"
    if name == "header_row":
        if not value.isdecimal() or len(value) > 9 or int(value) < 1:
            raise UsageError(f'The option "header_row" is a row\'s number, from 1, not "{value}".')
        return int(value)
    if name == "delimiter":
        value = {"tab": "\t", r"\t": "\t"}.get(value, value)
        if len(value) != 1 or not value.isascii() or value in '"\r\n\0':
            raise UsageError(f'The option "delimiter" is "tab" or one ASCII character, such as ";", not {value!r}.')
    if name == "encoding":
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=value)
        except (LookupError, ValueError):
            raise UsageError(f'"{value}" is no known encoding. Try utf-8, cp1250 or shift_jis, say.') from None
    return value
