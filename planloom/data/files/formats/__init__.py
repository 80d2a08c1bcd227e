"""File formats. `readers` is the way in, and chooses by `FORMATS`. Parquet itself is read in place.

A CSV file or a sheet is read in stages, of which they share the last two:

1. Bytes to cells: `layout` and `csv_tables`, or `workbook`.
2. Cells to tables, with their headers and notes: `finder`.
3. Columns to types: `inference`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from planloom.data.files.formats.options import NAMES, FileOptions
from planloom.data.records import Doubt
from planloom.errors import ToolError, with_advice

FORMATS: dict[str, str | None] = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".json": "objects",
    ".jsonl": "objects",
    ".ndjson": "objects",
    ".parquet": None,
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".xls": "workbook",
    ".ods": "workbook",
}
"""The kind of file that each suffix stands for."""
UNTIDIED = "Tidying would read files differently"
"""A kind of doubt."""


class TableLocation(NamedTuple):
    """Where one table is: a file, or a sheet of a workbook, and how to read it."""

    path: Path
    sheet: str | None = None
    options: FileOptions = FileOptions()
    position: int = 0
    """Which of the tables in that file or sheet, in reading order."""


def options_for(suffix: str) -> tuple[str, ...]:
    """The names of the options that bear on a file of this format."""
    applicable = {"delimited": NAMES, "workbook": ("dates", "decimal", "header_row", "text", "tidy")}
    return applicable.get(FORMATS.get(suffix.lower()) or "", ("tidy",))


def check_options(path: Path, options: FileOptions) -> None:
    """Refuses an option that would do nothing to this one file."""
    options.require_among(options_for(path.suffix), path.suffix or "database")


def is_workbook(path: Path) -> bool:
    return FORMATS.get(path.suffix.lower()) == "workbook"


@dataclass
class Findings:
    """What reading a table showed, besides its rows."""

    notes: list[str] = field(default_factory=list)
    """What is certain: the titles and footnotes around it, and how it was read."""
    doubts: list[Doubt] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    """By column."""
    text_because: dict[str, str] = field(default_factory=dict)
    """The cell that kept a column of mostly numbers or dates as text."""

    def add(self, other: "Findings") -> None:
        self.notes += [note for note in other.notes if note not in self.notes]
        self.doubts += [doubt for doubt in other.doubts if doubt not in self.doubts]
        self.units |= other.units
        self.text_because |= other.text_because


def renamed(texts: Iterable[str]) -> list[Doubt]:
    """For the warnings of `names.unique`."""
    return [Doubt("Repeated column names were numbered", text) for text in texts]


class UnreadableFile(ToolError):
    """What is wrong with a file, and the fix. The back end adds which file it is."""

    def __init__(self, message: str, advice: str | None = None) -> None:
        """`advice` is a fix by an option."""
        super().__init__(with_advice(message, advice))
