"""One table of a data file of any format, with its types: in memory, or written as Parquet for SQL."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from planloom.data.files.formats import (
    FORMATS,
    UNTIDIED,
    Findings,
    TableLocation,
    UnreadableFile,
    csv_tables,
    delimited,
    limits,
    objects,
    parquet,
    renamed,
    untidied,
    workbook,
)
from planloom.data.files.formats.delimited import HeldTable, TextTable
from planloom.data.files.formats.layout import CsvLayout
from planloom.data.files.formats.sheet_columns import typed_table
from planloom.data.files.formats.streaming import Stream
from planloom.data.names import listing, unique
from planloom.data.records import Doubt
from planloom.values import tables

_COMPARED_ROWS = 100_000


@dataclass(frozen=True)
class ColumnSubset:
    """Some columns of a CSV file."""

    layout: CsvLayout
    columns: tuple[str, ...]


def format_of(part: TableLocation) -> str | None:
    return FORMATS[part.path.suffix.lower()]


def headers(part: TableLocation) -> list[tuple[str, ...]]:
    """The column names of each table in the file or the sheet."""
    kind, tidies = format_of(part), part.options.tidies
    if kind is None:
        return [tuple(unique(pq.read_schema(part.path).names)[0])]
    if kind == "delimited":
        return csv_tables.headers(part) if tidies else [untidied.layout_of(part).names]
    if kind == "workbook" and tidies:
        return [tuple(table.names) for table in workbook.tables_of(part)]
    return [tuple(_in_memory(part)[0].column_names)]


def cells(part: TableLocation) -> list[list[Any]]:
    """The cells of the whole file or sheet, as they stand. An empty one is None."""
    if format_of(part) == "delimited":
        return csv_tables.cells(part)
    if format_of(part) == "workbook":
        return workbook.cells(part)
    table = read(part)[0]
    limits.require_cells(*table.shape)
    return [table.column_names, *(list(row.values()) for row in tables.to_rows(table))]


def large_layout(part: TableLocation) -> CsvLayout | None:
    """The layout of a CSV file, if some of its columns can be converted without the others."""
    return csv_tables.plain_layout(part) if part.options.tidies else untidied.layout_of(part)


def read(part: TableLocation) -> tuple[pa.Table, Findings]:
    """The whole table, in which cells that SQL has no one type for are still as the file has them."""
    if format_of(part) is None:
        return _whole(part.path, Findings())
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        if format_of(part) == "delimited":
            return _whole(copy, write(part, copy))
        table, findings = _in_memory(part)
        if _compares(part):
            write_for_sql(table, Findings(), copy)
            findings.doubts += _differences(part, copy, None)
        return table, findings


def write(part: TableLocation, target: Path, subset: ColumnSubset | None = None) -> Findings:
    if format_of(part) == "delimited":
        text = Stream(subset.layout, part.options.tidies) if subset else untyped(part)
        typed = delimited.write([text], subset.columns if subset else text.names, part.options, target)
        findings = with_types(text.findings, typed)
    else:
        findings = write_for_sql(*_in_memory(part), target)
    if _compares(part):
        findings.doubts += _differences(part, target, subset)
    return findings


def untyped(part: TableLocation) -> TextTable:
    """A table of a CSV file, or of a sheet that is tidied."""
    if format_of(part) == "workbook":
        return _sheet(part)
    return csv_tables.table_at(part) if part.options.tidies else Stream(untidied.layout_of(part), False)


def with_types(layout: Findings, types: Findings) -> Findings:
    (findings := Findings()).add(layout)
    findings.add(types)
    return findings


def write_for_sql(table: pa.Table, findings: Findings, target: Path) -> Findings:
    names, repeats = unique([name or f"column_{n}" for n, name in enumerate(table.column_names, 1)])
    columns, doubts = tables.portable(table).columns, renamed(repeats)
    for index, (name, field) in enumerate(zip(names, table.schema, strict=True)):
        if pa.types.is_duration(field.type):
            # DuckDB would read Parquet's durations as bare numbers.
            spans = columns[index].to_pylist()
            columns[index] = pa.array([None if span is None else span.total_seconds() for span in spans])
            said = f'Column "{name}" holds durations, which this query reads as seconds.'
            doubts.append(Doubt("Durations are read as seconds", said, name))
        elif tables.is_boxed(field) and pa.types.is_large_string(columns[index].type):
            cause = f' One is "{findings.text_because[name]}".' if name in findings.text_because else ""
            said = f'Column "{name}" holds values that no one SQL type can, so this query reads it as text.{cause}'
            doubts.append(Doubt("Columns of mixed kinds are text", said, name))
    pq.write_table(pa.table(columns, names=names), target)
    return replace(findings, doubts=findings.doubts + doubts)


def _sheet(part: TableLocation) -> HeldTable:
    found = workbook.tables_of(part)
    if part.position >= len(found):
        raise UnreadableFile(f"It no longer holds {part.position + 1} tables.")
    table = found[part.position]
    return HeldTable(dict(zip(table.names, table.columns(), strict=True)), table.style, table.findings)


def _in_memory(part: TableLocation) -> tuple[pa.Table, Findings]:
    if format_of(part) == "objects":
        return objects.read(part)
    if not part.options.tidies:
        return untidied.read_sheet(part)
    sheet = _sheet(part)
    table, typed = typed_table(sheet.columns, part.options, sheet.style)
    return table, with_types(sheet.findings, typed)


def _whole(path: Path, findings: Findings) -> tuple[pa.Table, Findings]:
    table = parquet.whole(path)
    names, repeats = unique(table.column_names)
    findings.doubts += renamed(repeats)
    return table.rename_columns(names) if repeats else table, findings


def _compares(part: TableLocation) -> bool:
    return part.options.compare_tidy and not part.options.tidies and format_of(part) in ("delimited", "workbook")


def _differences(part: TableLocation, copy: Path, subset: ColumnSubset | None) -> list[Doubt]:
    """Where tidying would give another table than the one in `copy`."""
    tidied = part._replace(options=replace(part.options, tidy=True))
    other = copy.with_name("tidied")
    try:
        found = headers(tidied)
        layout = large_layout(tidied) if subset and found[0] == subset.layout.names else None
        findings = write(tidied, other, replace(subset, layout=layout) if subset and layout else None)
    except UnreadableFile:
        return [_difference("it could not be read")]
    with pq.ParquetFile(copy) as ours, pq.ParquetFile(other) as theirs:
        names, rows = subset.layout.names if subset else tuple(ours.schema_arrow.names), ours.metadata.num_rows
        changes = [f"it would be {len(found)} tables"] * (len(found) > 1)
        if theirs.metadata.num_rows != rows:
            totals = any(doubt.kind.startswith("Total") for doubt in findings.doubts)
            changes.append(
                f"it would have {theirs.metadata.num_rows:,} rows, not {rows:,}" + ", without totals" * totals
            )
        if found[0] != names:
            changes.append(f"its columns would be {listing(found[0])}")
        return [_difference("; ".join(changes))] if changes else _changed_columns(ours, theirs, ours.schema_arrow.names)


def _changed_columns(ours: pq.ParquetFile, theirs: pq.ParquetFile, names: Sequence[str]) -> list[Doubt]:
    def start(file: pq.ParquetFile, name: str) -> str:
        return repr(
            [
                batch[0].to_pylist()
                for batch, _ in zip(file.iter_batches(_COMPARED_ROWS, columns=[name]), [0], strict=False)
            ]
        )

    doubts = []
    for name in names:
        if ours.schema_arrow.field(name).type != theirs.schema_arrow.field(name).type:
            doubts.append(_difference(f'column "{name}" would have another type', name))
        elif start(ours, name) != start(theirs, name):
            doubts.append(_difference(f'column "{name}" would have other values', name))
    return doubts


def _difference(change: str, column: str | None = None) -> Doubt:
    advice = "Check your saved plans and set tidy to true, or set it to false to keep this reading."
    return Doubt(UNTIDIED, f"It is read without tidying. Tidied, {change}.", column, advice)
