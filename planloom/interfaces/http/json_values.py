"""Values as JSON that a JavaScript client reads exactly, whole or cut to a size.

Beyond what `jsonable` does, an integer that a double can't hold and an infinity become text, and a lone surrogate
becomes its escape, as in an exported file. Where there is a size to keep to, an image or a PDF is only named.
"""

import math
from decimal import Decimal
from typing import Any

from planloom.values import jsonable
from planloom.values.media import caption

MOST_ITEMS = 100
_SAFE_INTEGER = 2**53 - 1
# Decimal digits take quadratic time to find.
_MOST_DECIMAL_BITS = 100_000
# JSON writers limit their depth.
_DEEPEST = 48
# What a value costs besides its text, so that an allowance also bounds many empty ones.
_OVERHEAD = 8


def valid_text(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def whole(value: Any) -> Any:
    return _Writer(math.inf, math.inf).write(value, 0)


def within(value: Any, characters: int, items: float = MOST_ITEMS) -> tuple[Any, bool]:
    """The start of `value`, with at most `items` in each list or dict, and whether anything was left out."""
    writer = _Writer(characters, items)
    return writer.write(value, 0), writer.has_cut


class Cuts:
    """Cuts the fields of one record, and keeps the `names` of those that lost something."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def __call__(self, name: str, value: Any, characters: int, items: float = MOST_ITEMS) -> Any:
        kept, has_cut = within(value, characters, items)
        if has_cut and name not in self.names:
            self.names.append(name)
        return kept

    def first(self, name: str, items: list[Any], count: int) -> list[Any]:
        if len(items) > count and name not in self.names:
            self.names.append(name)
        return items[:count]


class _Writer:
    def __init__(self, characters: float, items: float) -> None:
        self._left, self._items = characters, items
        self.has_cut = False

    def write(self, value: Any, depth: int) -> Any:
        written: Any
        if self._left < math.inf and (name := caption(value)):
            written, self.has_cut = name, True
        elif not isinstance(value, list | tuple | dict):
            written = _scalar(value)
        elif depth >= _DEEPEST:
            written = repr(value)
        else:
            self._left -= _OVERHEAD
            return self._dict(value, depth + 1) if isinstance(value, dict) else self._list(value, depth + 1)
        if isinstance(written, str):
            written = self._text(written)
        self._left -= _OVERHEAD
        return written

    def _text(self, text: str) -> str:
        if len(text) > max(self._left, 0):
            text, self.has_cut = text[: int(max(self._left, 0))], True
        self._left -= len(text)
        return valid_text(text)

    def _list(self, value: list[Any] | tuple[Any, ...], depth: int) -> list[Any]:
        written: list[Any] = []
        for item in value:
            if self._is_full(len(written)):
                break
            written.append(self.write(item, depth))
        return written

    def _dict(self, value: dict[Any, Any], depth: int) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for key, item in value.items():
            if self._is_full(len(written)):
                break
            name = self._text(str(_scalar(key)))
            # 1 and "1" are two keys, and neither may hide the other.
            while name in written:
                name += "'"
            written[name] = self.write(item, depth)
        return written

    def _is_full(self, count: int) -> bool:
        is_full = self._left <= 0 or count >= self._items
        self.has_cut |= is_full
        return is_full


def _scalar(value: Any) -> Any:
    if type(value) is int and abs(value) > _SAFE_INTEGER:
        return hex(value) if value.bit_length() > _MOST_DECIMAL_BITS else f"{Decimal(value):f}"
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return jsonable(value)
