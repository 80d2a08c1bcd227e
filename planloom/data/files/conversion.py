"""One data file, as Parquet: itself, or a typed copy in the cache that any process may reuse until the file changes."""

import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from planloom.data.backend import ParquetFile
from planloom.data.files import formats
from planloom.data.files.formats import FileWarning, TableLocation, UnreadableFile, delimited
from planloom.data.files.formats.layout import CsvLayout, layout_of
from planloom.data.files.stamp import Stamp, stamp
from planloom.data.names import unique
from planloom.values import tables

# Raise it when a format reads the same file differently, so that old copies are made again.
_READER_VERSION = 4


@dataclass(frozen=True)
class DataFile:
    stamp: Stamp
    parquet: ParquetFile
    notes: list[FileWarning]
    subset: "ColumnSubset | None" = None
    """The columns that the copy holds, unless it holds all."""

    def head(self, rows: int) -> pa.Table:
        with pq.ParquetFile(self.parquet.path) as file:
            batches = [batch for batch, _ in zip(file.iter_batches(rows), range(1), strict=False)]
            return pa.Table.from_batches(batches, file.schema_arrow).rename_columns(list(self.parquet.columns))


@dataclass(frozen=True)
class ColumnSubset:
    """Some columns of a CSV file."""

    layout: CsvLayout
    columns: tuple[str, ...]


def read(part: TableLocation) -> tuple[pa.Table, list[FileWarning]]:
    """The whole table, in which cells that SQL has no one type for are still as the file has them."""
    module = formats.FORMATS[part.path.suffix.lower()]
    if module is None:
        return _whole(part.path, [])
    if module != "delimited":
        return _in_memory(module, part)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        layout = layout_of(part)
        return _whole(copy, delimited.convert(layout, part.options, layout.names, copy))


def cached(part: TableLocation, version: Stamp, cache_dir: Path) -> DataFile | None:
    """The copy of the whole table, if there is a sound one."""
    return _reopened(_copy_path(part, version, cache_dir, None), version)


def load(part: TableLocation, version: Stamp, cache_dir: Path, subset: ColumnSubset | None = None) -> DataFile:
    path = part.path
    module = formats.FORMATS[path.suffix.lower()]
    if module is None:
        return _opened(path, version, [])
    copy = _copy_path(part, version, cache_dir, subset.columns if subset else None)
    if file := _reopened(copy, version):
        return replace(file, subset=subset)

    cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir) as folder:
        temporary = Path(folder, "draft")
        if module == "delimited":
            layout = subset.layout if subset else layout_of(part)
            notes = delimited.convert(layout, part.options, subset.columns if subset else layout.names, temporary)
        else:
            table, notes = _in_memory(module, part)
            notes += _write_for_sql(table, temporary)
        if stamp(path) != version:
            raise UnreadableFile("It changed while it was being read. Run the query again.")
        temporary.replace(copy)
        temporary.write_text(json.dumps(notes))
        temporary.replace(copy.with_suffix(".json"))
    prefix, current, _ = copy.name.split("-")
    for old in cache_dir.glob(f"{prefix}-*"):
        if not old.name.startswith(f"{prefix}-{current}"):
            old.unlink(missing_ok=True)
    return replace(_opened(copy, version, notes), subset=subset)


def _copy_path(part: TableLocation, version: Stamp, cache_dir: Path, columns: Sequence[str] | None) -> Path:
    keys = str(part.path), (version, _READER_VERSION), (part.sheet, part.options, columns)
    return cache_dir / f"{'-'.join(map(_digest, keys))}.parquet"


def _reopened(copy: Path, version: Stamp) -> DataFile | None:
    try:
        return _opened(
            copy, version, [FileWarning(*note) for note in json.loads(copy.with_suffix(".json").read_text())]
        )
    except (OSError, ValueError):
        return None  # Not made yet, or damaged.


def _in_memory(module: str, part: TableLocation) -> tuple[pa.Table, list[FileWarning]]:
    table, notes = import_module(f"{formats.__name__}.{module}").read(part)
    return table, notes


def _write_for_sql(table: pa.Table, target: Path) -> list[FileWarning]:
    names, renamed = unique([name or f"column_{n}" for n, name in enumerate(table.column_names, 1)])
    columns, notes = tables.portable(table).columns, [FileWarning(None, text) for text in renamed]
    for index, (name, field) in enumerate(zip(names, table.schema, strict=True)):
        if pa.types.is_duration(field.type):
            # DuckDB would read Parquet's durations as bare numbers.
            spans = columns[index].to_pylist()
            columns[index] = pa.array([None if span is None else span.total_seconds() for span in spans])
            notes.append(FileWarning(name, f'Column "{name}" holds durations, which this query reads as seconds.'))
        elif tables.is_boxed(field) and pa.types.is_large_string(columns[index].type):
            text = f'Column "{name}" holds values that no one SQL type can, so this query reads it as text.'
            notes.append(FileWarning(name, text))
    pq.write_table(pa.table(columns, names=names), target)
    return notes


def _whole(path: Path, notes: list[FileWarning]) -> tuple[pa.Table, list[FileWarning]]:
    with pq.ParquetFile(path) as file:
        table = file.read()
    names, renamed = unique(table.column_names)
    return table.rename_columns(names) if renamed else table, notes + [FileWarning(None, text) for text in renamed]


def _opened(path: Path, version: Stamp, notes: list[FileWarning]) -> DataFile:
    with pq.ParquetFile(path) as file:
        facts, (names, renamed) = file.metadata, unique(file.schema_arrow.names)
    stored = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    size = stored + 16 * facts.num_rows * facts.num_columns
    notes = notes + [FileWarning(None, text) for text in renamed]
    return DataFile(version, ParquetFile(path, version, facts.num_rows, size, tuple(names)), notes)


def _digest(value: object) -> str:
    return hashlib.sha256(os.fsencode(repr(value))).hexdigest()[:20]
