"""A data file as a table to store, read by the same formats that serve sources."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from planloom.data.files.formats import FORMATS, TableLocation, check_options, is_workbook
from planloom.data.files.formats.options import split
from planloom.errors import ToolError, UsageError, suggest

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger("planloom")


def read_table(path: Path) -> pa.Table:
    """The file's table. One sheet of a workbook is `book.xlsx#Sheet`, and options come last."""
    import pyarrow as pa

    from planloom.data.files.conversion import read
    from planloom.values import tables

    try:
        location, options = split(str(path))
        part = _part(Path(location))._replace(options=options)
        check_options(part.path, options)
        table, findings = read(part)
        if complaint := options.unknown_column(table.column_names):
            raise UsageError(complaint)
    except (OSError, pa.ArrowException, ToolError, UsageError) as error:
        raise UsageError(f"{path} can't be imported. {error}") from None
    for note in findings.notes:
        log.info("%s: %s", path.name, note)
    for doubt in findings.doubts:
        log.warning("%s: %s", path.name, f"{doubt.text} {doubt.advice or ''}".strip())
    # An artifact can't hold a mixed column, and whoever imports a file has no code in which to convert one.
    for name in tables.mixed_columns(table):
        table = table.set_column(table.column_names.index(name), name, tables.portable(table.select([name]))[name])
        log.warning('%s: Column "%s" holds values of different kinds, so it is stored as text.', path.name, name)
    return table


def _part(path: Path) -> TableLocation:
    text = str(path)
    # Both a file's name and a sheet's may hold a # of their own.
    splits = [TableLocation(Path(text[:at]), text[at + 1 :]) for at, character in enumerate(text) if character == "#"]
    part = (
        TableLocation(path)
        if path.exists()
        else next((part for part in splits if is_workbook(part.path)), TableLocation(path))
    )
    file = part.path
    if file.is_dir():
        raise UsageError("It is a folder. Name one file in it.")
    if not file.is_file():
        hint = suggest(file.name, [other.name for other in file.parent.iterdir()] if file.parent.is_dir() else [])
        raise UsageError(f"There is no such file.{hint or ' Check the path.'}")
    if file.suffix.lower() not in FORMATS:
        raise UsageError(f"It is of no known format. Its name must end in one of {', '.join(FORMATS)}.")
    return part
