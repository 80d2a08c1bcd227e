"""When two cells are the same. A suite is JSON and an answer is typed, so both are brought to one form first."""

import json
import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from planloom.values import jsonable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

ANY: Hashable = object()
"""The cell of an expected row that doesn't name the field."""

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d\S*")
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_LARGEST_EXACT_FLOAT = 2**53


class Column:
    """Cells, and the keys by which they are compared. A number's key is a float, where a float can hold it."""

    def __init__(self, cells: Sequence[Any]) -> None:
        self.cells = cells
        self.keys = [_key(cell) for cell in cells]
        self.has_decimals = any(isinstance(cell, Decimal) for cell in cells)

    @cached_property
    def as_decimals(self) -> "Column":
        """JSON output spells a decimal as text."""
        return Column([Decimal(c) if isinstance(c, str) and _DECIMAL.fullmatch(c) else c for c in self.cells])


class Field:
    """An expected column beside an actual one."""

    def __init__(self, wanted: Column, got: Column, tolerance: float) -> None:
        self.wanted = (wanted.as_decimals if got.has_decimals else wanted).keys
        self.got = got.keys
        self._cells = wanted.cells
        self._tolerance = tolerance

    def agrees(self, row: int, other: int) -> bool:
        wanted, got = self.wanted[row], self.got[other]
        if isinstance(wanted, float) and isinstance(got, float):
            return abs(wanted - got) <= self._slack(row, wanted)
        return wanted is ANY or wanted == got

    def agreeing(self, row: int) -> "NDArray[np.bool]":
        """`agrees`, for every actual row at once."""
        numbers, codes, code_of = self._arrays
        wanted = self.wanted[row]
        if isinstance(wanted, float):
            return abs(numbers - wanted) <= self._slack(row, wanted)
        found: NDArray[np.bool] = codes >= 0 if wanted is ANY else codes == code_of.get(wanted, -1)
        return found

    def error(self, row: int, other: int) -> float | None:
        """How far apart two numbers are."""
        wanted, got = self.wanted[row], self.got[other]
        if isinstance(wanted, float) and isinstance(got, float) and not isinstance(self._cells[row], bool):
            return abs(wanted - got)
        return None

    @cached_property
    def overlap(self) -> int:
        """How many of the expected cells the actual column has, in any order."""
        others = [Counter(key for key in keys if not isinstance(key, float)) for keys in (self.wanted, self.got)]
        count = (others[0] & others[1]).total()
        numbers = sorted((key for key in self.got if isinstance(key, float)), reverse=True)
        for wanted, row in sorted((key, row) for row, key in enumerate(self.wanted) if isinstance(key, float)):
            slack = self._slack(row, wanted)
            while numbers and wanted - numbers[-1] > slack:
                numbers.pop()
            if numbers and numbers[-1] - wanted <= slack:
                numbers.pop()
                count += 1
        return count

    @cached_property
    def likeness(self) -> float:
        """From 0 to 1: whether the columns hold the same kind of thing, and numbers of the same size."""
        wanted, got = ([abs(key) for key in keys if isinstance(key, float)] for keys in (self.wanted, self.got))
        if not wanted or not got:
            return float(bool(wanted) == bool(got))
        smaller, larger = sorted(sum(sizes) / len(sizes) for sizes in (wanted, got))
        return (1 + smaller) / (1 + larger)

    def _slack(self, row: int, number: float) -> float:
        # Room for binary rounding, by which 1.1 - 1.0 exceeds 0.1, but never enough to confuse two large ids.
        return 0 if isinstance(self._cells[row], bool) else self._tolerance + min(abs(number) * 1e-13, 1e-3)

    @cached_property
    def _arrays(self) -> "tuple[NDArray[np.float64], NDArray[np.int32], dict[Hashable, int]]":
        import numpy as np

        code_of = {key: code for code, key in enumerate(dict.fromkeys(self.got))}
        numbers = np.array([key if isinstance(key, float) else math.nan for key in self.got], np.float64)
        return numbers, np.array([code_of[key] for key in self.got], np.int32), code_of


def same(wanted: Any, got: Any, tolerance: float) -> bool:
    return Field(Column([wanted]), Column([got]), tolerance).agrees(0, 0)


def _key(cell: Any) -> Hashable:
    value = ANY if cell is ANY else _canonical(cell)
    if isinstance(value, list | dict):
        return (json.dumps(steady(cell), sort_keys=True),)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= _LARGEST_EXACT_FLOAT):
        return float(value)
    key: Hashable = value
    return key


def steady(cell: Any) -> Any:
    """`cell` as JSON that is the same for equal answers, whatever their types and their last binary digits."""
    if isinstance(cell, list | tuple):
        return [steady(item) for item in cell]
    if isinstance(cell, dict):
        return {str(name): steady(item) for name, item in cell.items()}
    value = _canonical(cell)
    if isinstance(value, float) and not value.is_integer():
        value = float(f"{value:.12g}")
    return int(value) if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()) else value


def _canonical(cell: Any) -> Any:
    if isinstance(cell, Decimal):
        is_whole = cell.is_finite() and cell.adjusted() < 100 and cell == int(cell)
        cell = int(cell) if is_whole else None if cell.is_nan() else float(cell)
    if isinstance(cell, float) and math.isinf(cell):
        return "Infinity" if cell > 0 else "-Infinity"
    value = jsonable(cell)
    if isinstance(value, float) and abs(value) > _LARGEST_EXACT_FLOAT:
        return int(value)
    if isinstance(value, str) and _MOMENT.fullmatch(value):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            if moment.tzinfo:
                return moment.astimezone(UTC).isoformat()
            return (moment.date() if moment.time() == time() else moment).isoformat()
    return value
