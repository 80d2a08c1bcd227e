"""Reading with `tidy` off: one table for each CSV file or sheet, with the rows, names and types of release 0.1.0.

Saved plans depend on every rule here, so none may change.
"""

import re
from datetime import date, datetime
from itertools import islice
from typing import Any

import pyarrow as pa

from planloom.data.files.formats import Findings, TableLocation, UnreadableFile, limits, renamed, workbook
from planloom.data.files.formats.cell_formats import STAYED_TEXT
from planloom.data.files.formats.grid import Row
from planloom.data.files.formats.inference import ColumnConverter
from planloom.data.files.formats.layout import HEADER_WITHIN, CsvLayout, csv_file
from planloom.data.files.formats.numbers import NumberStyle
from planloom.data.files.formats.options import FileOptions
from planloom.data.files.formats.sheet_columns import one_kind_of_date
from planloom.data.names import find, listing, unique
from planloom.data.records import Doubt
from planloom.text import shorten
from planloom.values.tables import as_text, from_columns

_TOTAL = re.compile(r"\s*(grand |sub[- ]?)?totals?:?\s*", re.IGNORECASE)


def layout_of(part: TableLocation) -> CsvLayout:
    file, options = csv_file(part), part.options
    numbered = file.rows()
    top = list(islice(numbered, options.header_row or HEADER_WITHIN))
    while not options.header_row and not any(any(row) for _, row in top) and (following := next(numbered, None)):
        top.append(following)
    grid = [[] if file.states_delimiter and line == 1 else list(map(_kind_of_cell, row)) for line, row in top]
    if options.header_row and (len(grid) < options.header_row or not filled(grid[-1])):
        raise UnreadableFile(f"Row {options.header_row} is empty.", "Set ?header_row= to the row of column names.")
    if not any(map(filled, grid)):
        raise UnreadableFile("It is empty. It needs at least a line of column names.")
    start = options.header_row - 1 if options.header_row else _header(grid)
    line, header = top[start]
    limits.require_columns(len(header))
    names, repeats = unique([name.strip() or f"column_{n}" for n, name in enumerate(header, 1)])
    doubts = renamed(repeats)
    if not options.header_row:
        doubts += title_doubts(grid[:start])
        if all(name.strip().lstrip("-").replace(".", "", 1).isdigit() for name in header):
            said = f"Row {start + 1} holds only numbers, and was taken for the column names."
            advice = (
                f"If it is data, put a line of names above it. Otherwise add ?header_row={start + 1} after the path."
            )
            doubts.append(Doubt("Headers were guessed", said, advice=advice))
    findings, width = Findings(doubts=[*doubts, *file.doubts]), len(names)
    return CsvLayout(file, tuple(names), tuple(range(width)), width, line, NumberStyle(file.delimiter), findings)


def read_sheet(part: TableLocation) -> tuple[pa.Table, Findings]:
    sheet = workbook.chosen_sheet(part)
    rows, errors = workbook.grid_of(part.path, sheet).rows, workbook.facts_of(part.path, sheet).errors
    used = [index for index, cells in enumerate(zip(*rows, strict=True)) if filled(cells)]
    if not used:
        raise UnreadableFile(f'Sheet "{sheet}" has only blanks and errors. It needs at least a row of column names.')
    rows = [[row[index] for index in used] for row in rows]
    named = part.options.header_row
    start = named - 1 if named else header_position(rows)
    if start >= len(rows) or not filled(rows[start]):
        raise UnreadableFile(
            f'Row {named} of sheet "{sheet}" is empty.', "Set ?header_row= to the row of column names."
        )
    body = [row for row in rows[start + 1 :] if filled(row)]
    columns = [(name, [row[index] for row in body]) for index, name in enumerate(rows[start])]
    columns = [(name, cells) for name, cells in columns if name is not None or filled(cells)]
    headers = ["" if name is None else as_text(name).strip() for name, _ in columns]
    names, repeats = unique([name or f"column_{n}" for n, name in enumerate(headers, 1)])
    warnings = renamed(repeats)

    if not named:
        warnings += title_doubts(rows[:start])
    if empty := len(rows) - start - 1 - len(body):
        warnings.append(Doubt("Empty rows were skipped", f"Rows with nothing in any cell ({empty:,}) were skipped."))
    warnings += _total_warnings(rows, start + 1)
    if errors:
        warnings.append(
            Doubt("Error cells became NULL", f"Cells that hold an error became NULL: {listing(errors.values())}.")
        )
    notes, typed = Findings(doubts=warnings), {}
    for name, (_, column) in zip(names, columns, strict=True):
        typed[name], more = _from_text(name, column, part.options)
        notes.add(more)
    return from_columns(typed), notes


def filled(cells: Row | tuple[Any, ...]) -> Row:
    return [cell for cell in cells if cell is not None]


def header_position(rows: list[Row]) -> int:
    """The first row about as wide as the table, if what is above it looks like a title. Otherwise the first of all."""
    top = [index for index, row in enumerate(rows) if filled(row)][:HEADER_WITHIN]
    width = max(len(filled(rows[index])) for index in top)
    wide = next(index for index in top if 2 * len(filled(rows[index])) > width)
    above, names = [rows[index] for index in top if index < wide], filled(rows[wide])
    if not above or not filled(rows[wide - 1]):
        return wide
    if all(isinstance(name, str) for name in names):
        # A header with a blank corner is as narrow as a title, but doesn't start at the left.
        return wide if width > 2 or above[0][0] is not None else top[0]
    lone_titles = all(len(filled(row)) == 1 for row in above)
    return wide if lone_titles and width > 2 and isinstance(names[0], str) else top[0]


def title_doubts(above: list[Row]) -> list[Doubt]:
    """What to say of the rows above a header that was found, not named."""
    if not (titles := [f'"{shorten(as_text(cell), 60)}"' for row in above for cell in filled(row)]):
        return []
    number = len(above) + 1
    said = f"Row {number} is the header. Left out above it: {listing(titles)}."
    advice = f"Add ?header_row={number} after the path to confirm that, or name another row."
    return [Doubt("Rows above the header were left out", said, advice=advice)]


def _header(grid: list[Row]) -> int:
    """Unlike a sheet's, a row has a length of its own, which a header shares with the rows below it."""
    first, found = next(index for index, row in enumerate(grid) if filled(row)), header_position(grid)
    below = [row for row in grid[found + 1 :] if filled(row)]
    fits = 2 * sum(len(row) == len(grid[found]) for row in below) > len(below)
    # Rows of one length may as well be a header with blank names above its data, so these need to look like names.
    is_padded = len(grid[first]) >= len(grid[found]) and not all(isinstance(c, str) for c in filled(grid[found]))
    return found if fits and not (is_padded and filled(grid[found - 1])) else first


def _kind_of_cell(cell: str) -> str | int | None:
    text = cell.strip()
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text or None


def _total_warnings(rows: list[Row], first: int) -> list[Doubt]:
    """A row that starts with a word such as "Total" is kept, as it may be data."""
    labels = {number: filled(row)[0] for number, row in enumerate(rows[first:], first + 1) if len(filled(row)) > 1}
    found = [f'{n} ("{label}")' for n, label in labels.items() if isinstance(label, str) and _TOTAL.fullmatch(label)]
    if not found:
        return []
    return [
        Doubt(
            "Rows that look like totals are read as data",
            f"Rows that look like totals are read as data: {listing(found)}. Leave them out of sums and counts.",
        )
    ]


def _from_text(name: str, cells: Row, options: FileOptions) -> tuple[Row, Findings]:
    """Dates typed as text are read. Numbers typed so may be codes, and are read only if `decimal` is given."""
    if find(name, options.text):
        return [None if cell is None else as_text(cell) for cell in cells], Findings()
    kinds = set(map(type, filled(cells)))
    if str not in kinds:
        return one_kind_of_date(cells), Findings()
    if kinds != {str}:
        return _partly_text(name, cells, kinds - {str}, options)
    column = ColumnConverter(name, options, NumberStyle(","))
    converted = column.convert(pa.array(cells, pa.string()))
    if converted.type == pa.string() or pa.types.is_temporal(converted.type) or options.decimal:
        return converted.to_pylist(), column.findings()
    return cells, Findings()


def _partly_text(name: str, cells: Row, kinds: set[type], options: FileOptions) -> tuple[Row, Findings]:
    """Text among numbers or dates, as where the spreadsheet itself couldn't read some: only an option says how to."""
    column = ColumnConverter(name, options, NumberStyle(","))
    texts = [cell if isinstance(cell, str) else None for cell in cells]
    converted = column.convert(pa.array(texts, pa.string()))
    if kinds <= {int, float} and (pa.types.is_integer(converted.type) or pa.types.is_floating(converted.type)):
        what, given, fix = "numbers", options.decimal, '"?decimal=." or "?decimal=,"'
    elif kinds <= {date, datetime} and converted.type in (pa.date32(), pa.timestamp("us")):
        what, given, fix = "dates", options.dates, "?dates=day-first or ?dates=month-first"
    else:
        return cells, column.findings() if converted.type == pa.string() else Findings()
    if not given:
        said = f'Column "{name}" has {what} typed as text, such as "{filled(texts)[0]}".'
        return cells, Findings(doubts=[Doubt(STAYED_TEXT, said, name, f"To read them, add {fix} after the path.")])
    merged = [new if isinstance(old, str) else old for old, new in zip(cells, converted.to_pylist(), strict=True)]
    return one_kind_of_date(merged), column.findings()
