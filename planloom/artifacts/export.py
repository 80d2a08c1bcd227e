"""Artifacts as files for other programs. Each writer takes a binary file object, and leaves it open."""

import csv
import io
import math
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from planloom.artifacts.drawing import draw, standalone
from planloom.errors import UsageError
from planloom.paths import replacing
from planloom.text import shorten
from planloom.values import Table, to_json
from planloom.values.tables import as_text, cells_of, portable, to_rows

_BATCH_ROWS = 8192
# Some spreadsheets trim a cell first, and some read the full-width forms of = + - @ as those signs.
_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")

_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767
_SHEET_DIGITS = 15
_SHEET_EXPONENT = 307
# Excel counts a 29 February 1900, so programs disagree about the days before it.
_FIRST_DAY = date(1900, 3, 1)
_OTHER_FORMATS = "Export it as .csv or .parquet."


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


def export_chart(identifier: str, title: str, spec: dict[str, Any], table: Table, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in (".svg", ".png", ".json"):
        chart = standalone(title, spec, table)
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


def write_xlsx(table: pa.Table, file: BinaryIO) -> None:
    import xlsxwriter

    sizes = {"rows": (table.num_rows, _SHEET_ROWS - 1), "columns": (table.num_columns, _SHEET_COLUMNS)}
    for noun, (count, most) in sizes.items():
        if count > most:
            raise UsageError(f"The table has {count:,} {noun}, and an xlsx sheet holds {most:,}. {_OTHER_FORMATS}")
    with tempfile.TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(file, options) as book:
                _fill(book, table)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # The OSError, as the other writers raise it.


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


class _ExactFloat(float):
    """xlsxwriter formats a number to 16 digits, and a float can need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def _fill(book: Any, table: pa.Table) -> None:
    sheet = book.add_worksheet()
    patterns = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}
    styles = {kind: book.add_format({"num_format": pattern}) for kind, pattern in patterns.items()}
    names = table.column_names

    def put_text(row: int, column: int, text: str) -> None:
        if (length := len(text.encode("utf-16-le")) // 2) > _CELL_CHARACTERS:
            place = f"Row {row:,}" if row else "The name"
            raise UsageError(
                f'{place} of the column "{shorten(names[column], 80)}" has {length:,} characters, and an xlsx cell '
                f"holds {_CELL_CHARACTERS:,}. {_OTHER_FORMATS}"
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # xlsxwriter would take this for its own markup, and copy it into the sheet unescaped.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)

    sheet.freeze_panes(1, 0)
    for column, name in enumerate(names):
        # Wide enough for a date and time, which a narrow column shows as ####.
        sheet.set_column(column, column, 20)
        put_text(0, column, name)
    for row, cells in enumerate(_rows(table), start=1):
        for column, cell in enumerate(cells.values()):
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif _is_sheet_number(cell):
                sheet.write_number(row, column, _ExactFloat(cell))
            elif _is_sheet_time(cell):
                sheet.write_datetime(row, column, cell, next(styles[k] for k in styles if isinstance(cell, k)))
            elif cell is not None:
                put_text(row, column, as_text(cell))


def _is_sheet_number(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isfinite(cell) and (not cell or abs(Decimal(cell).adjusted()) <= _SHEET_EXPONENT)
    if isinstance(cell, int):
        return bool(abs(cell) < 10**_SHEET_DIGITS)
    if isinstance(cell, Decimal) and cell.is_finite():
        digits = "".join(map(str, cell.as_tuple().digits)).rstrip("0")
        return len(digits) <= _SHEET_DIGITS and -_SHEET_EXPONENT <= cell.adjusted() < _SHEET_DIGITS
    return False


def _is_sheet_time(cell: Any) -> bool:
    """A sheet's times have no zone, and nothing finer than a millisecond."""
    if isinstance(cell, datetime | time) and (cell.tzinfo or cell.microsecond % 1000 or getattr(cell, "nanosecond", 0)):
        return False
    return cell.toordinal() >= _FIRST_DAY.toordinal() if isinstance(cell, date) else isinstance(cell, time)
