"""A data file as a table to store, read just as a source's would be."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from planloom.data.doubts import warning_lines
from planloom.data.files.archives import Stored, is_zip
from planloom.data.files.backend import FileBackend, FileSource, WorkbookBackend
from planloom.data.files.folder import FolderBackend
from planloom.data.files.formats import FORMATS, Findings, check_options, is_workbook
from planloom.data.files.formats.options import split
from planloom.data.files.reader import FileReader, Part, ReadSettings, reason_of
from planloom.data.names import listing
from planloom.data.records import Doubt, Source
from planloom.errors import ToolError, UsageError, suggest

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger("planloom")


@dataclass(frozen=True)
class Imported:
    table: pa.Table
    findings: Findings


def read_table(path: Path, settings: ReadSettings | None = None) -> pa.Table:
    """The table of `read_file`, whose findings go to the log."""
    imported = read_file(path, settings)
    for note in imported.findings.notes:
        log.info("%s: %s", path.name, note)
    for line in warning_lines([replace(doubt, table=path.name) for doubt in imported.findings.doubts]):
        log.warning("%s", line)
    return imported.table


def read_file(path: Path, settings: ReadSettings | None = None) -> Imported:
    """The file's table. One of several, such as a sheet, is `book.xlsx#NAME`, and options come last."""
    from planloom.values import tables

    with _opened(path, settings) as (backend, reader, choice):
        part, others = _chosen(backend, choice)
        table, findings = reader.read(part)
        if complaint := reader.options.unknown_column(table.column_names):
            raise UsageError(complaint)
    if others:
        said, advice = f"It also holds: {listing(others)}.", "To import a table, add #NAME after the path."
        findings.doubts.append(Doubt("Files or tables were left out", said, advice=advice))
    # An artifact can't hold a mixed column, and whoever imports a file has no code in which to convert one.
    for name in tables.mixed_columns(table):
        table = table.set_column(table.column_names.index(name), name, tables.portable(table.select([name]))[name])
        said = f'Column "{name}" holds values of different kinds, so it is stored as text.'
        findings.doubts.append(Doubt("Columns of mixed kinds are text", said, name))
    return Imported(table, findings)


def table_names(path: Path, settings: ReadSettings | None = None) -> list[str]:
    """Each name that may follow the # of this file's path."""
    with _opened(path, settings) as (backend, _, _):
        return list(backend.parts())


@contextmanager
def _opened(path: Path, settings: ReadSettings | None) -> Iterator[tuple[FileSource, FileReader, str | None]]:
    try:
        location, options = split(str(path))
        file, choice = _file_and_choice(location)
        plain = Path(Stored(file).name)
        if not is_zip(file):
            check_options(plain, options)
        kind = FolderBackend if is_zip(file) else WorkbookBackend if is_workbook(plain) else FileBackend
        with tempfile.TemporaryDirectory() as scratch:
            reader = FileReader(file.name, options, settings or ReadSettings(), Path(scratch))
            yield kind(plain.stem, Source(file), file, reader), reader, choice
    except (OSError, ToolError, UsageError) as error:
        raise UsageError(f"{path} can't be imported. {reason_of(error)}") from error.__context__


def _chosen(backend: FileSource, choice: str | None) -> tuple[Part, list[str]]:
    """The table, and the names of whatever else is in its sheet or file that nobody chose to leave."""
    name = backend.sole_table() if choice is None else backend.find_table(choice)
    if name is None and isinstance(backend, WorkbookBackend):
        return Part(Stored(backend.path), choice), []  # Its reader says which sheets there are.
    if name is None or name not in (parts := backend.parts(name)):
        names = list(backend.parts())
        if not names:
            raise UsageError(f"It holds no table. {listing(backend.skipped()) if backend.skipped() else ''}".strip())
        fault = "It has several tables" if choice is None else f'It has no table "{choice}"'
        raise UsageError(f'{fault}. Name one of {listing(names)}, as "{backend.path.name}#{names[0]}".')
    later = [] if parts[name].position else [other for other in parts if other != name]
    return parts[name], [*later, *(line.partition(": ")[0] for line in backend.skipped())]


def _file_and_choice(text: str) -> tuple[Path, str | None]:
    # Both a file's name and a sheet's may hold a # of their own.
    splits = [(Path(text[:at]), text[at + 1 :]) for at, character in enumerate(text) if character == "#"]
    whole = Path(text), None
    file, choice = whole if whole[0].exists() else next((each for each in splits if _is_known(each[0])), whole)
    if file.is_dir():
        raise UsageError("It is a folder. Name one file in it.")
    if not file.is_file():
        hint = suggest(file.name, [other.name for other in file.parent.iterdir()] if file.parent.is_dir() else [])
        raise UsageError(f"There is no such file.{hint or ' Check the path.'}")
    if not _is_known(file):
        raise UsageError(f"It is of no known format. Its name must end in one of {', '.join(FORMATS)}, .gz or .zip.")
    return file, choice


def _is_known(path: Path) -> bool:
    return is_zip(path) or Stored(path).suffix in FORMATS
