"""File formats. Each is a module whose `read(part)` gives a table and its warnings. CSV, which may not fit in
memory, has `convert` instead, which writes Parquet. Parquet itself is read in place.
"""

from pathlib import Path
from typing import NamedTuple

from planloom.data.files.formats.options import NAMES, FileOptions
from planloom.errors import ToolError

FORMATS: dict[str, str | None] = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".json": "objects",
    ".jsonl": "objects",
    ".ndjson": "objects",
    ".parquet": None,
    ".xlsx": "workbook",
}
"""The module for each suffix. They are imported when first needed."""


class TableLocation(NamedTuple):
    """Where one table is: a file, or a sheet of a workbook, and how to read it."""

    path: Path
    sheet: str | None = None
    options: FileOptions = FileOptions()


def check_options(path: Path, options: FileOptions) -> None:
    """Refuses an option that would do nothing to this one file."""
    applicable = {"delimited": NAMES, "workbook": ("dates", "decimal", "header_row", "text")}
    options.require_among(applicable.get(FORMATS.get(path.suffix.lower()) or "", ()), path.suffix or "database")


def is_workbook(path: Path) -> bool:
    return FORMATS.get(path.suffix.lower()) == "workbook"


class FileWarning(NamedTuple):
    """A warning for each query that uses `column`, or for every query where that is None."""

    column: str | None
    text: str


class UnreadableFile(ToolError):
    """What is wrong with a file, and the fix. The back end adds which file it is."""
