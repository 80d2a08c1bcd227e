"""One data file, as Parquet: itself, or a typed copy in the cache that any process may reuse until the file changes."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from planloom.data.backend import ParquetFile
from planloom.data.files import formats
from planloom.data.files.formats import Findings, TableLocation, UnreadableFile, delimited, renamed
from planloom.data.files.formats.layout import CsvLayout, layout_of, rows
from planloom.data.files.stamp import Stamp, settled_stamp, stamp
from planloom.data.names import unique
from planloom.data.records import Doubt
from planloom.values import tables

# Raise it when a format reads the same file differently, so that old copies are made again.
_READER_VERSION = 5


@dataclass(frozen=True)
class DataFile:
    stamp: Stamp
    parquet: ParquetFile
    findings: Findings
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


def read(part: TableLocation) -> tuple[pa.Table, Findings]:
    """The whole table, in which cells that SQL has no one type for are still as the file has them."""
    module = formats.FORMATS[part.path.suffix.lower()]
    if module is None:
        return _whole(part.path, Findings())
    if module != "delimited":
        return _in_memory(module, part)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        layout = layout_of(part)
        return _whole(copy, delimited.convert(layout, part.options, layout.names, copy))


def headers(part: TableLocation) -> list[tuple[str, ...]]:
    """The column names of each table in the file or the sheet."""
    module = formats.FORMATS[part.path.suffix.lower()]
    if module is None:
        return [tuple(unique(pq.read_schema(part.path).names)[0])]
    return [layout_of(part).names if module == "delimited" else tuple(read(part)[0].column_names)]


def cells(part: TableLocation) -> list[list[Any]]:
    """The cells of the whole file or sheet, as they stand. An empty one is None."""
    module = formats.FORMATS[part.path.suffix.lower()]
    if module == "delimited":
        layout = layout_of(part)
        return [[cell or None for cell in row] for _, row in rows(part.path, layout.encoding, layout.delimiter)]
    if module == "workbook":
        return list(import_module(f"{formats.__name__}.{module}").cells(part))
    table = read(part)[0]
    return [table.column_names, *(list(row.values()) for row in tables.to_rows(table))]


def holds_table(path: Path) -> bool:
    """Whether a text file is a table, and not prose."""
    try:
        return len(layout_of(TableLocation(path)).names) > 1
    except UnreadableFile:
        return False


def large_layout(part: TableLocation) -> CsvLayout | None:
    """The layout of a CSV file, if some of its columns can be converted without the others."""
    return layout_of(part)


def load_family(members: Mapping[str, TableLocation], cache_dir: Path) -> DataFile:
    """One table of all the members' rows, with each member's key in the last column, `filename`."""
    versions = [settled_stamp(part.path) for part in members.values()]
    keys = [str(part.path) for part in members.values()], (versions, _READER_VERSION), list(members.items())
    copy = cache_dir / f"{'-'.join(map(_digest, keys))}.parquet"
    if file := _reopened(copy, versions[0]):
        return file
    united, findings = [], Findings()
    for filename, part in members.items():
        table, found = read(part)
        united += [row | {"filename": filename} for row in tables.to_rows(table)]
        findings.add(found)
    cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    findings.doubts += _write_for_sql(tables.from_rows(united), copy)
    copy.with_suffix(".json").write_text(json.dumps(asdict(findings)))
    return _opened(copy, versions[0], findings)


def cached(part: TableLocation, version: Stamp, cache_dir: Path) -> DataFile | None:
    """The copy of the whole table, if there is a sound one."""
    return _reopened(_copy_path(part, version, cache_dir, None), version)


def load(part: TableLocation, version: Stamp, cache_dir: Path, subset: ColumnSubset | None = None) -> DataFile:
    path = part.path
    module = formats.FORMATS[path.suffix.lower()]
    if module is None:
        return _opened(path, version, Findings())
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
            notes.doubts += _write_for_sql(table, temporary)
        if stamp(path) != version:
            raise UnreadableFile("It changed while it was being read. Run the query again.")
        temporary.replace(copy)
        temporary.write_text(json.dumps(asdict(notes)))
        temporary.replace(copy.with_suffix(".json"))
    prefix, current, _ = copy.name.split("-")
    for old in cache_dir.glob(f"{prefix}-*"):
        if not old.name.startswith(f"{prefix}-{current}"):
            old.unlink(missing_ok=True)
    return replace(_opened(copy, version, notes), subset=subset)


def _copy_path(part: TableLocation, version: Stamp, cache_dir: Path, columns: Sequence[str] | None) -> Path:
    keys = str(part.path), (version, _READER_VERSION), (part.sheet, part.position, part.options, columns)
    return cache_dir / f"{'-'.join(map(_digest, keys))}.parquet"


def _reopened(copy: Path, version: Stamp) -> DataFile | None:
    try:
        stored = json.loads(copy.with_suffix(".json").read_text())
        return _opened(copy, version, Findings(**stored | {"doubts": [Doubt(**doubt) for doubt in stored["doubts"]]}))
    except (OSError, ValueError):
        return None  # Not made yet, or damaged.


def _in_memory(module: str, part: TableLocation) -> tuple[pa.Table, Findings]:
    table, notes = import_module(f"{formats.__name__}.{module}").read(part)
    return table, notes


def _write_for_sql(table: pa.Table, target: Path) -> list[Doubt]:
    names, repeats = unique([name or f"column_{n}" for n, name in enumerate(table.column_names, 1)])
    columns, notes = tables.portable(table).columns, renamed(repeats)
    for index, (name, field) in enumerate(zip(names, table.schema, strict=True)):
        if pa.types.is_duration(field.type):
            # DuckDB would read Parquet's durations as bare numbers.
            spans = columns[index].to_pylist()
            columns[index] = pa.array([None if span is None else span.total_seconds() for span in spans])
            notes.append(
                Doubt(
                    "Durations are read as seconds",
                    f'Column "{name}" holds durations, which this query reads as seconds.',
                    name,
                )
            )
        elif tables.is_boxed(field) and pa.types.is_large_string(columns[index].type):
            text = f'Column "{name}" holds values that no one SQL type can, so this query reads it as text.'
            notes.append(Doubt("Columns of mixed kinds are text", text, name))
    pq.write_table(pa.table(columns, names=names), target)
    return notes


def _whole(path: Path, findings: Findings) -> tuple[pa.Table, Findings]:
    with pq.ParquetFile(path) as file:
        table = file.read()
    names, repeats = unique(table.column_names)
    return table.rename_columns(names) if repeats else table, replace(
        findings, doubts=findings.doubts + renamed(repeats)
    )


def _opened(path: Path, version: Stamp, findings: Findings) -> DataFile:
    with pq.ParquetFile(path) as file:
        facts, (names, repeats) = file.metadata, unique(file.schema_arrow.names)
    stored = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    size = stored + 16 * facts.num_rows * facts.num_columns
    notes = replace(findings, doubts=findings.doubts + renamed(repeats))
    return DataFile(version, ParquetFile(path, version, facts.num_rows, size, tuple(names)), notes)


def _digest(value: object) -> str:
    return hashlib.sha256(os.fsencode(repr(value))).hexdigest()[:20]
