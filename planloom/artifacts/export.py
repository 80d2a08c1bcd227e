"""Artifacts as files for other programs. Each writer takes a binary file object, and leaves it open."""

import codecs
import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from planloom.artifacts.drawing import draw, standalone
from planloom.artifacts.workbook import is_sheet_number, is_sheet_time, write_xlsx
from planloom.errors import UsageError
from planloom.paths import replacing
from planloom.values import Table, to_json
from planloom.values.tables import as_text, cells_of, portable, to_rows

_BATCH_ROWS = 8192
# Some spreadsheets trim a cell first, and some read the full-width forms of = + - @ as those signs.
_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")

# What Excel would turn into a number, a date, a time, a truth value or an error.
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_CONVERTED = re.compile(
    rf"(?i)(?=.*\d)(?:[\d\s.,:/()%$€£¥+\-]|(?<=\d)e(?=[\d+\-])|[ap]m?\s*$|(?<![a-z])(?:{_MONTH})[a-z]{{0,6}}+)++"
    r"|\s*(?:true|false|#[a-z0/]+[!?]?)\s*"
)


def export(identifier: str, content: Table | str, path: Path) -> None:
    """Writes the whole file, or leaves what was there."""
    suffix = path.suffix.lower()
    if isinstance(content, str) and suffix in (".csv", ".parquet", ".xlsx"):
        raise UsageError(f'The artifact "{identifier}" is text, so it can\'t be a {suffix} file. Use .txt or .md.')
    if isinstance(content, Table) and suffix not in WRITERS:
        raise UsageError(
            f'The table "{identifier}" can\'t be exported as "{path.name}". '
            f"End the file's name with one of {', '.join(WRITERS)}."
        )
    with replacing(path) as file:
        if isinstance(content, str):
            write_text(content, file)
        else:
            WRITERS[suffix](content.arrow, file)


def export_for_excel(identifier: str, content: Table | str, path: Path, decimal: str) -> None:
    if isinstance(content, str) or path.suffix.lower() != ".csv":
        raise UsageError(f'The option "excel" is for a table as a .csv file. Export "{identifier}" without it.')
    if decimal not in (".", ","):
        raise UsageError(f'The decimal mark is "." or ",", not {decimal!r}.')
    with replacing(path) as file:
        write_excel_csv(content.arrow, file, decimal)


def export_chart(
    identifier: str, title: str, spec: dict[str, Any], table: Table, timezone: str | None, path: Path
) -> None:
    suffix = path.suffix.lower()
    if suffix in (".svg", ".png", ".json"):
        chart = standalone(title, spec, table, timezone)
        content = to_json(chart, indent=2).encode() if suffix == ".json" else draw(identifier, chart, suffix)
        with replacing(path) as file:
            file.write(content)
    elif suffix in WRITERS:
        export(identifier, table, path)
    else:
        raise UsageError(
            f'The chart "{identifier}" can\'t be exported as "{path.name}". '
            "End the file's name with .svg, .png or .json, or with .csv for its data."
        )


def write_text(text: str, file: BinaryIO) -> None:
    file.write(text.encode(errors="backslashreplace"))


def write_csv(table: pa.Table, file: BinaryIO) -> None:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        csv.writer(text := io.StringIO(newline="")).writerows(rows)
        file.write(text.getvalue().encode())

    if table.num_columns:
        write([map(_csv_cell, table.column_names)])
    for start in range(0, table.num_rows, _BATCH_ROWS):
        batch = table.slice(start, _BATCH_ROWS)
        write(zip(*map(_csv_column, batch.schema, batch.columns), strict=True))


def write_excel_csv(table: pa.Table, file: BinaryIO, decimal: str) -> None:
    """Without a byte order mark, Excel reads UTF-8 as the machine's own code page."""
    delimiter = ";" if decimal == "," else ","
    file.write(codecs.BOM_UTF8)
    for cells in chain([table.column_names] if table.num_columns else [], (row.values() for row in _rows(table))):
        line = delimiter.join(_excel_cell(cell, decimal) for cell in cells) or '""'
        file.write(f"{line}\r\n".encode())


def write_json(table: pa.Table, file: BinaryIO) -> None:
    file.write(b"[")
    for number, row in enumerate(_rows(table)):
        file.write((b",\n" if number else b"\n") + to_json(row).encode())
    file.write(b"\n]\n")


def write_json_lines(table: pa.Table, file: BinaryIO) -> None:
    for row in _rows(table):
        file.write(to_json(row).encode() + b"\n")


def write_parquet(table: pa.Table, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    pq.write_table(portable(table), file)


WRITERS: dict[str, Callable[[pa.Table, BinaryIO], None]] = {
    ".csv": write_csv,
    ".json": write_json,
    ".jsonl": write_json_lines,
    ".ndjson": write_json_lines,
    ".parquet": write_parquet,
    ".xlsx": write_xlsx,
}


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    for start in range(0, table.num_rows, _BATCH_ROWS):
        yield from to_rows(table.slice(start, _BATCH_ROWS))


def _csv_column(field: pa.Field, data: pa.ChunkedArray) -> list[Any]:
    """The commonest types skip `_csv_cell` where the csv module writes the same text, several times faster."""
    cells = cells_of(field, data)
    if field.type in (pa.int64(), pa.date32()):
        return cells
    if field.type == pa.float64():
        return [_csv_cell(cell) if cell == -math.inf else cell for cell in cells]
    if field.type in (pa.string(), pa.large_string()):
        return [_csv_cell(cell) if cell and _FORMULA.match(cell) else cell for cell in cells]
    return list(map(_csv_cell, cells))


def _csv_cell(cell: Any) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    text = as_text(cell)
    is_number = isinstance(cell, int | float | Decimal) and Decimal(cell).is_finite()
    return f"'{text}" if not is_number and _FORMULA.match(text) else text


def _excel_cell(cell: Any, decimal: str) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return str(cell).upper()
    if is_sheet_number(cell) or is_sheet_time(cell):
        return str(cell).replace(".", decimal)
    text = as_text(cell)
    mark = "'" if _FORMULA.match(text) or _CONVERTED.fullmatch(text) else ""
    # Always in quotes, since Excel splits at its own locale's delimiter, whichever the file has.
    return '"' + mark + text.replace('"', '""') + '"'
