"""The cells of a CSV file or a sheet, and what each looks like before its column has a type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from planloom.data.files.formats import numbers
from planloom.data.files.formats.cell_formats import looks_like_date
from planloom.data.files.formats.inference import MISSING, MORE_MISSING
from planloom.values.tables import as_text

Row = list[Any]
"""An empty cell is None."""
SAMPLE_ROWS = 40
"""So many rows show what a table's columns hold."""


class Merge(NamedTuple):
    """Merged cells. Rows count from 1 and columns from 0, and both ends are included."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Grid:
    rows: list[Row]
    """A CSV file's rows each have a length of their own."""
    merges: Sequence[Merge] = ()
    delimiter: str = ""
    """Empty for a sheet."""


@dataclass(slots=True)
class Line:
    """A row that holds something."""

    number: int
    cells: Row
    """As many as the grid is wide."""
    count: int
    """Of those that hold something."""
    gap: int
    """The empty rows just above it."""
    length: int
    """The cells that the file gave it."""

    @property
    def columns(self) -> list[int]:
        return [at for at, cell in enumerate(self.cells) if not is_blank(cell)]

    @property
    def values(self) -> Row:
        return [cell for cell in self.cells if not is_blank(cell)]

    @property
    def is_lone_text(self) -> bool:
        return self.count == 1 and kind_of(self.values[0]) is Kind.TEXT

    @property
    def could_be_title(self) -> bool:
        return self.count == 1 and (kind_of(self.values[0]) is not Kind.NUMBER or bool(year_of(self.values[0])))

    @property
    def text(self) -> str:
        """As a note quotes it."""
        first, *rest = self.values
        if rest and all(isinstance(cell, str) and cell.startswith(" ") for cell in rest):
            return one_line(",".join(map(as_text, self.values)))  # A sentence, with commas that nobody quoted.
        return f"{one_line(first).rstrip(':')}: {', '.join(map(one_line, rest))}" if rest else one_line(first)


class Kind(Enum):
    NOTHING = "an empty cell, a dash or N/A"
    TEXT = "text"
    NUMBER = "a number"
    DATE = "a date or a time"
    BOOLEAN = "true or false"


TYPED = (Kind.NUMBER, Kind.DATE, Kind.BOOLEAN)


@dataclass
class Profile:
    """What some rows hold, column by column."""

    kinds: dict[int, Kind] = field(default_factory=dict)
    """The commonest kind, for each column that has any."""
    always_filled: set[int] = field(default_factory=set)
    units: dict[int, set[str]] = field(default_factory=dict)

    @staticmethod
    def of(lines: Sequence[Line]) -> "Profile":
        lines = [line for line in lines if not line.is_lone_text] or lines
        profile = Profile()
        for at, cells in enumerate(zip(*(line.cells for line in lines), strict=True)):
            counts = Counter(map(kind_of, cells))
            del counts[Kind.NOTHING]
            if counts:
                profile.kinds[at] = max((*TYPED, Kind.TEXT), key=counts.__getitem__)
            if profile.kinds.get(at) is Kind.NUMBER:
                profile.units[at] = {unit_of(cell) for cell in cells}
            if not any(map(is_blank, cells)):
                profile.always_filled.add(at)
        return profile

    @property
    def typed(self) -> list[int]:
        return [at for at, kind in self.kinds.items() if kind is not Kind.TEXT]


def lines_of(rows: Iterable[tuple[int, Row]], width: int) -> list[Line]:
    """The numbered rows that hold something."""
    lines, last = [], 0
    for number, row in rows:
        count = len(row) - row.count(None)
        if count and (count < width or is_blank(row[0])):
            count = sum(not is_blank(cell) for cell in row)
        if count:
            cells = row if len(row) == width else row + [None] * (width - len(row))
            lines.append(Line(number, cells, count, number - last - 1, len(row)))
            last = number
    return lines


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def one_line(cell: Any) -> str:
    """With a plain space for each line break and no-break space."""
    return re.sub(r"\s*(?:_x000D_|[^\S ])\s*", " ", as_text(cell)).strip()


def kind_of(cell: Any) -> Kind:
    if isinstance(cell, str):
        return _kind_of_text(cell.strip()) if len(cell) <= 80 else Kind.TEXT
    if isinstance(cell, date | time | timedelta):
        return Kind.DATE
    return Kind.NOTHING if cell is None else Kind.BOOLEAN if isinstance(cell, bool) else Kind.NUMBER


@lru_cache(maxsize=4096)
def _kind_of_text(text: str) -> Kind:
    text = unicodedata.normalize("NFKC", text) if re.search("[０-９]", text) else text
    if text in MISSING or text in MORE_MISSING or numbers.is_dash(text):
        return Kind.NOTHING
    if text.lower() in ("true", "false"):
        return Kind.BOOLEAN
    if not re.search("[0-9]", text):
        return Kind.TEXT
    return Kind.NUMBER if numbers.split(text) else Kind.DATE if looks_like_date(text) else Kind.TEXT


def unit_of(cell: Any) -> str:
    parts = numbers.split(cell.strip()) if isinstance(cell, str) else None
    return parts[1].unit if parts else ""


def year_of(cell: Any) -> int | None:
    text = str(cell).strip() if isinstance(cell, str | int) else ""
    return int(text) if re.fullmatch("(19|20)[0-9][0-9]", text) else None
