"""Excel workbooks, in which each sheet that holds a value is a table.

Calamine reads the cells. It gives an error cell as an empty one, and can only tell that a sheet is empty by loading
it, so those two facts are taken from the sheet's XML.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from planloom import cancellation
from planloom.data.files.formats import Findings, TableLocation, UnreadableFile, calamine, renamed
from planloom.data.files.formats.cell_formats import STAYED_TEXT
from planloom.data.files.formats.header import Row, filled, header_position, title_doubts
from planloom.data.files.formats.inference import ColumnConverter
from planloom.data.files.formats.options import FileOptions
from planloom.data.names import find, listing, unique
from planloom.data.records import Doubt
from planloom.errors import suggest
from planloom.values.tables import as_text, from_columns

_TOTAL = re.compile(r"\s*(grand |sub[- ]?)?totals?:?\s*", re.IGNORECASE)


def sheets(path: Path) -> list[str]:
    """Those that are not empty."""
    if path.suffix.lower() in (".xls", ".ods"):
        return calamine.sheets_with_cells(path)
    with _archive(path) as archive:
        return [name for name, member in _members(archive).items() if _has_value(archive, member)]


def cells(part: TableLocation) -> list[Row]:
    rows = []
    for row in calamine.load_sheet(part.path, _chosen(part)).rows:
        cancellation.check()
        rows.append([_value(cell) for cell in row])
    return rows


def read(part: TableLocation) -> tuple[pa.Table, Findings]:
    sheet = _chosen(part)
    rows, errors = cells(part), []
    if part.path.suffix.lower() not in (".xls", ".ods"):
        with _archive(part.path) as archive:
            errors = _error_cells(archive, _members(archive)[sheet])
    used = [index for index, cells in enumerate(zip(*rows, strict=True)) if filled(cells)]
    if not used:
        raise UnreadableFile(f'Sheet "{sheet}" has only blanks and errors. It needs at least a row of column names.')
    rows = [[row[index] for index in used] for row in rows]
    named = part.options.header_row
    start = named - 1 if named else header_position(rows)
    if start >= len(rows) or not filled(rows[start]):
        raise UnreadableFile(f'Row {named} of sheet "{sheet}" is empty. Set ?header_row= to the row of column names.')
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
        warnings.append(Doubt("Error cells became NULL", f"Cells that hold an error became NULL: {listing(errors)}."))
    notes, typed = Findings(doubts=warnings), {}
    for name, (_, column) in zip(names, columns, strict=True):
        typed[name], more = _from_text(name, column, part.options)
        notes.add(more)
    return from_columns(typed), notes


def _chosen(part: TableLocation) -> str:
    present = sheets(part.path)
    if not present:
        raise UnreadableFile("Every sheet is empty. It needs at least a row of column names.")
    if part.sheet is None:
        if len(present) > 1:
            example = f"{part.path.name}#{present[0]}"
            raise UnreadableFile(f'It has several sheets ({listing(present)}). Name one, as "{example}".')
        return present[0]
    if (found := find(part.sheet, present)) is None:
        hint = suggest(part.sheet, present)
        raise UnreadableFile(
            f'It has no sheet "{part.sheet}" with data.{hint} Those with data are: {listing(present)}.'
        )
    return found


def _value(cell: Any) -> Any:
    # A workbook stores every number as a float.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell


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
        return _one_kind_of_date(cells), Findings()
    if kinds != {str}:
        return _partly_text(name, cells, kinds - {str}, options)
    column = ColumnConverter(name, options, ",")
    converted = column.convert(pa.array(cells, pa.string()))
    if converted.type == pa.string() or pa.types.is_temporal(converted.type) or options.decimal:
        return converted.to_pylist(), column.findings()
    return cells, Findings()


def _partly_text(name: str, cells: Row, kinds: set[type], options: FileOptions) -> tuple[Row, Findings]:
    """Text among numbers or dates, as where the spreadsheet itself couldn't read some: only an option says how to."""
    column = ColumnConverter(name, options, ",")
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
    return _one_kind_of_date(merged), column.findings()


def _one_kind_of_date(cells: Row) -> Row:
    """Midnight is read as a date, even in a column of timestamps."""
    if set(map(type, cells)) - {type(None)} == {date, datetime}:
        return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return cells


@contextmanager
def _archive(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except (BadZipFile, ElementTree.ParseError, KeyError, EOFError, zlib.error) as error:
        raise UnreadableFile(
            f"It is damaged, has a password, or is no xlsx workbook ({error}). Save it again as .xlsx."
        ) from None


def _members(archive: ZipFile) -> dict[str, str]:
    """Where in the archive each sheet is."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    return {
        sheet.attrib["name"]: targets[link][1:] if targets[link].startswith("/") else f"xl/{targets[link]}"
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _has_value(archive: ZipFile, member: str) -> bool:
    with archive.open(member) as file:
        return any(node.text and node.tag.endswith(("}v", "}t")) for _, node in ElementTree.iterparse(file))


def _error_cells(archive: ZipFile, member: str) -> list[str]:
    """Such as `B7 (#DIV/0!)`."""
    if not re.search(rb"""t=["']e["']""", archive.read(member)):
        return []
    found = []
    with archive.open(member) as file:
        for _, node in ElementTree.iterparse(file):
            if node.get("t") == "e":
                found.append(f"{node.get('r', 'a cell')} ({node.findtext('{*}v')})")
            elif node.tag.endswith("}row"):
                node.clear()
    return found
