"""Tables as an Excel workbook. A format changes how a number looks, never the value in its cell."""

import io
import math
import tempfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from itertools import chain, count
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
from rich.cells import cell_len

from planloom.errors import UsageError
from planloom.text import shorten
from planloom.values.tables import as_text, cells_of

_BATCH_ROWS = 8192
_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767
_NAME_CHARACTERS = 31
_SHEET_DIGITS = 15
_SHEET_EXPONENT = 307
# Excel counts a 29 February 1900, so programs disagree about the days before it.
_FIRST_DAY = date(1900, 3, 1)
_OTHER_FORMATS = "Export the table as .csv or .parquet."
_TIME_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}
_MOST_PLACES = 6
# In characters. Excel shows a number in the General format in up to 11.
_LEAST_WIDTH, _GENERAL_WIDTH, _MOST_WIDTH, _MARGIN = 8, 11, 60, 2


class Sheet(NamedTuple):
    """`name` is an artifact's identifier. `picture` is a PNG file to set beside the table."""

    name: str
    table: pa.Table
    picture: bytes | None = None


def write_xlsx(table: pa.Table, file: BinaryIO) -> None:
    write_workbook([Sheet("Sheet1", table)], file)


def write_workbook(sheets: Sequence[Sheet], file: BinaryIO) -> None:
    import xlsxwriter

    for name, table, _ in sheets:
        sizes = {"rows": (table.num_rows, _SHEET_ROWS - 1), "columns": (table.num_columns, _SHEET_COLUMNS)}
        which = f'The table "{name}"' if len(sheets) > 1 else "The table"
        for noun, (size, most) in sizes.items():
            if size > most:
                raise UsageError(f"{which} has {size:,} {noun}, and an xlsx sheet holds {most:,}. {_OTHER_FORMATS}")
    with tempfile.TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(file, options) as book:
                for name, (identifier, table, picture) in zip(_sheet_names(sheets), sheets, strict=True):
                    which = f' of the table "{identifier}"' if len(sheets) > 1 else ""
                    _fill(book, sheet := book.add_worksheet(name), table, which)
                    if picture:
                        sheet.insert_image(1, table.num_columns + 1, name, {"image_data": io.BytesIO(picture)})
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # The OSError, as the other writers raise it.


def lines_of(text: str) -> Iterator[str]:
    """Its lines that aren't empty, in pieces that a cell can hold even if each character takes two places."""
    most = _CELL_CHARACTERS // 2
    for line in text.splitlines():
        yield from (line[start : start + most] for start in range(0, len(line), most))


def _sheet_names(sheets: Sequence[Sheet]) -> Iterator[str]:
    """Excel's are short, differ in more than case, and are never "History"."""
    taken = {"history"}
    for sheet in sheets:
        suffixes = chain([""], (f" ({number})" for number in count(2)))
        names = (sheet.name[: _NAME_CHARACTERS - len(suffix)] + suffix for suffix in suffixes)
        taken.add((name := next(each for each in names if each.lower() not in taken)).lower())
        yield name


def is_sheet_number(cell: Any) -> bool:
    """Whether a sheet can hold it. It may round a long fraction, such as an average's, but no digit of a whole part."""
    if isinstance(cell, float):
        return math.isfinite(cell) and (not cell or abs(Decimal(cell).adjusted()) <= _SHEET_EXPONENT)
    if type(cell) is int:
        return bool(abs(cell) < 10**_SHEET_DIGITS)
    if isinstance(cell, Decimal) and cell.is_finite():
        return not cell or -_SHEET_EXPONENT <= cell.adjusted() < _SHEET_DIGITS
    return False


def is_sheet_time(cell: Any) -> bool:
    """A sheet's times have no zone, and nothing finer than a millisecond."""
    if isinstance(cell, datetime | time) and (cell.tzinfo or cell.microsecond % 1000 or getattr(cell, "nanosecond", 0)):
        return False
    return cell.toordinal() >= _FIRST_DAY.toordinal() if isinstance(cell, date) else isinstance(cell, time)


class _ExactFloat(float):
    """xlsxwriter formats a number to 16 digits, and a float can need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def _fill(book: Any, sheet: Any, table: pa.Table, which: str) -> None:
    names = table.column_names
    style = cache(lambda pattern: book.add_format({"num_format": pattern}))

    def put_text(row: int, column: int, text: str, *look: Any) -> None:
        if (length := len(text.encode("utf-16-le")) // 2) > _CELL_CHARACTERS:
            place = f"Row {row:,}" if row else "The name"
            raise UsageError(
                f'{place} of the column "{shorten(names[column], 80)}"{which} has {length:,} characters, and an xlsx '
                f"cell holds {_CELL_CHARACTERS:,}. {_OTHER_FORMATS}"
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # xlsxwriter would take this for its own markup, and copy it into the sheet unescaped.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], *look)
        else:
            sheet.write_string(row, column, text, *look)

    sheet.freeze_panes(1, 0)
    numbers, widths = [], []
    for column, (field, data) in enumerate(zip(table.schema, table.columns, strict=True)):
        pattern, width = _number_format(_cells(field, data))
        numbers.append(style(pattern))
        widths.append(max(width, cell_len(field.name)))
        heading = {"bold": True, "bottom": 1, "align": "right" if width else "left"}
        put_text(0, column, field.name, book.add_format(heading))
    for row, cells in enumerate(zip(*map(_cells, table.schema, table.columns), strict=True), start=1):
        for column, cell in enumerate(cells):
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif is_sheet_number(cell):
                sheet.write_number(row, column, _ExactFloat(cell), numbers[column])
            elif is_sheet_time(cell):
                pattern = next(pattern for kind, pattern in _TIME_FORMATS.items() if isinstance(cell, kind))
                sheet.write_datetime(row, column, cell, style(pattern))
                widths[column] = max(widths[column], len(pattern))
            elif cell is not None:
                put_text(row, column, text := as_text(cell))
                widths[column] = max(widths[column], cell_len(text[:_MOST_WIDTH]))
    for column, width in enumerate(widths):
        sheet.set_column(column, column, min(max(width, _LEAST_WIDTH), _MOST_WIDTH) + _MARGIN)


def _cells(field: pa.Field, data: pa.ChunkedArray) -> Iterator[Any]:
    for start in range(0, len(data), _BATCH_ROWS):
        yield from cells_of(field, data.slice(start, _BATCH_ROWS))


def _number_format(cells: Iterator[Any]) -> tuple[str, int]:
    """One for all of a column's numbers, with the width that it needs, which is 0 if there are none."""
    places, least, most = -1, math.inf, 0.0
    for cell in filter(is_sheet_number, cells):
        size = abs(float(cell))
        least, most = min(least, size or math.inf), max(most, size)
        if places <= _MOST_PLACES:
            places = max(places, _places(cell))
    if places < 0:
        return "General", 0
    if places > _MOST_PLACES:
        # They are results of division. Two places, or as many as show three digits of the smallest.
        places = 2 if least >= 1 else 2 - math.floor(math.log10(least))
    if places > _MOST_PLACES or most >= 10**_SHEET_DIGITS:
        return "General", _GENERAL_WIDTH
    # A whole number may be a year or an id, so it gets no thousands marks.
    shown = f"{-most:,.{places}f}" if places else f"{-most:.0f}"
    return f"#,##0.{'0' * places}" if places else "0", len(shown)


def _places(number: int | float | Decimal) -> int:
    if isinstance(number, int):
        return 0
    # Past fifteen digits a float holds only noise, as in 0.30000000000000004.
    exact = number if isinstance(number, Decimal) else Decimal(f"{number:.15g}")
    return max(0, -int(exact.as_tuple().exponent))
