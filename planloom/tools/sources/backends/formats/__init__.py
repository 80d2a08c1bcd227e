"""File formats. Each is a module whose `convert(path, target, poll)` writes the file's table to `target` as
Parquet and returns its notes. Parquet itself is read in place.
"""

from typing import NamedTuple

from planloom.errors import ToolError

FORMATS: dict[str, str | None] = {".csv": "delimited", ".tsv": "delimited", ".parquet": None}
"""The module for each suffix. They are imported when first needed."""


class Note(NamedTuple):
    """A warning for each query that uses `column`, or for every query where that is None."""

    column: str | None
    text: str


class Unreadable(ToolError):
    """What is wrong with a file, and the cure. The back end adds which file it is."""
