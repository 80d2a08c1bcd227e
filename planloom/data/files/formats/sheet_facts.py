"""What Calamine doesn't tell of a sheet, from the workbook itself: errors, hidden rows, formulas and currencies.

It gives an error cell as an empty one, and can only tell that a sheet is empty by loading it.
"""

import re
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from planloom import cancellation
from planloom.data.files.formats import UnreadableFile, limits
from planloom.data.files.formats.grid import Merge
from planloom.data.files.formats.numbers import CURRENCY
from planloom.data.files.formats.xls_records import sheet_records

Place = tuple[int, int]
"""A cell's row, from 1, and its column, from 0."""
_BUILT_IN_UNITS = {"9": "%", "10": "%"}
_NODE_BYTES = 150
_TRUE = ("1", "true")
_XLS_ROW, _XLS_FORMULA, _XLS_BOOLEAN_OR_ERROR = 0x208, 0x6, 0x205
_XLS_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class SheetFacts:
    errors: dict[Place, str] = field(default_factory=dict)
    """Such as `B7 (#DIV/0!)`."""
    uncalculated: list[Place] = field(default_factory=list)
    hidden_rows: list[range] = field(default_factory=list)
    """In order."""
    hidden_columns: list[range] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    units: dict[int, dict[str, list[int]]] = field(default_factory=dict)
    """For each column, the rows whose number is shown with each currency, or as a percentage."""

    def hides_row(self, number: int) -> bool:
        at = bisect_right(self.hidden_rows, number, key=lambda span: span.start)
        return at > 0 and number in self.hidden_rows[at - 1]

    def add_unit(self, place: Place, unit: str) -> None:
        self.units.setdefault(place[1], {}).setdefault(unit, []).append(place[0])


def cell_name(place: Place) -> str:
    letters, rest = "", place[1] + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{place[0]}"


def xlsx_sheets(path: Path) -> list[str]:
    with _archive(path) as archive:
        return [name for name, member in _members(archive).items() if _has_value(archive, member)]


def facts_of(path: Path, sheet: str) -> SheetFacts:
    if path.suffix.lower() == ".xls":
        return _xls_facts(path, sheet)
    with _archive(path) as archive:
        return _ods_facts(archive, sheet) if path.suffix.lower() == ".ods" else _xlsx_facts(archive, sheet)


@contextmanager
def _archive(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except (BadZipFile, ElementTree.ParseError, KeyError, ValueError, EOFError, zlib.error) as error:
        raise UnreadableFile(
            f"It is damaged, has a password, or is no {path.suffix[1:].lower()} workbook ({error}). Save it again."
        ) from None


def _holds(archive: ZipFile, member: str, pattern: bytes) -> bool:
    """For a short pattern."""
    with archive.open(member) as file:
        text = b""
        while block := file.read(2**20):
            cancellation.check()
            if re.search(pattern, text := text[-100:] + block):
                return True
    return False


def _tree(archive: ZipFile, member: str) -> ElementTree.Element:
    with archive.open(member) as file:
        # No more than the archive declares, which is what was held to the limits.
        data = file.read(archive.getinfo(member).file_size)
    limits.require_room(_NODE_BYTES * data.count(b"<"))
    return ElementTree.fromstring(data)


def _nodes(
    file: IO[bytes], events: tuple[Literal["start", "end"], ...] = ("end",)
) -> Iterator[tuple[str, ElementTree.Element]]:
    """Each row is emptied once it has been given."""
    held = rows = 0
    for number, (event, node) in enumerate(ElementTree.iterparse(file, events), 1):
        if not number % 1000:
            cancellation.check()
            limits.require_room(_NODE_BYTES * (held + rows))
        yield event, node
        held += 1
        if event == "end" and node.tag.endswith(("}row", "}table-row")):
            held, rows = 0, rows + 1
            node.clear()


def _members(archive: ZipFile) -> dict[str, str]:
    """Where in the archive each sheet is."""
    links = _tree(archive, "xl/_rels/workbook.xml.rels")
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    return {
        sheet.attrib["name"]: targets[link][1:] if targets[link].startswith("/") else f"xl/{targets[link]}"
        for sheet in _tree(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _has_value(archive: ZipFile, member: str) -> bool:
    with archive.open(member) as file:
        return any(node.text and node.tag.endswith(("}v", "}t")) for _, node in _nodes(file))


def _xlsx_facts(archive: ZipFile, sheet: str) -> SheetFacts:
    facts, member, units = SheetFacts(), _members(archive)[sheet], _style_units(archive)
    if not units and not _holds(archive, member, rb"""t=["']e["']|hidden=["'][1t]|[<:]f[ >]"""):
        return facts
    zeros, has_result, number = [], False, 0
    with archive.open(member) as file:
        for _, node in _nodes(file):
            if node.tag.endswith("}col") and node.get("hidden") in _TRUE:
                facts.hidden_columns.append(range(int(node.attrib["min"]) - 1, int(node.attrib["max"])))
            if not node.tag.endswith("}row"):
                continue
            number, column, namespace = int(node.get("r", number + 1)), -1, node.tag[:-3]
            if node.get("hidden") in _TRUE:
                facts.hidden_rows.append(range(number, number + 1))
            for cell in node:
                column = _column(name) if (name := cell.get("r")) else column + 1
                place, value, kind = (number, column), cell.findtext(f"{namespace}v"), cell.get("t", "n")
                if kind == "e":
                    facts.errors[place] = f"{cell_name(place)} ({value})"
                if kind == "n" and value and (unit := units.get(cell.get("s", "0"))):
                    facts.add_unit(place, unit)
                if cell.find(f"{namespace}f") is None:
                    continue
                if value is None or (not value and kind != "str"):
                    facts.uncalculated.append(place)
                elif value == "0":
                    zeros.append(place)
                else:
                    has_result = True
    # A program that can't calculate saves 0 for each formula, and asks the next one to do it.
    if not has_result and _holds(archive, "xl/workbook.xml", rb"""fullCalcOnLoad=["'][1t]"""):
        facts.uncalculated += zeros
    return facts


def _column(name: str) -> int:
    column = 0
    for letter in name.rstrip("0123456789")[:3]:
        column = 26 * column + ord(letter) - ord("A") + 1
    return column - 1


def _style_units(archive: ZipFile) -> dict[str, str]:
    """The unit that each style shows, for those that show one."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles, units = _tree(archive, "xl/styles.xml"), dict(_BUILT_IN_UNITS)
    for node in styles.iterfind("{*}numFmts/{*}numFmt"):
        # [$€-407] is a currency with its locale, and _€ only leaves room for one.
        code = re.sub(r"\[\$([^]-]*)[^]]*\]|\[[^]]*\]|_.", r"\1", node.get("formatCode", "")[:255])
        if found := re.search(rf"(?<![A-Za-z])(?:{CURRENCY})(?![A-Za-z])|(?<![\\\" ])%", code):
            units[node.get("numFmtId", "")] = found[0]
    formats = (node.get("numFmtId", "") for node in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(style): units[each] for style, each in enumerate(formats) if each in units}


def _xls_facts(path: Path, sheet: str) -> SheetFacts:
    facts, blanks, has_result = SheetFacts(), [], False
    # Calamine has read the cells by now, so what fails here is a format older than Excel 97's.
    with suppress(struct.error, LookupError, ValueError):
        for kind, data in sheet_records(path.read_bytes(), sheet):
            if kind not in (_XLS_ROW, _XLS_FORMULA, _XLS_BOOLEAN_OR_ERROR):
                continue
            cancellation.check()
            row, column = struct.unpack_from("<HH", data)
            place, error = (row + 1, column), None
            if kind == _XLS_ROW and data[12] & 0x20:
                facts.hidden_rows.append(range(row + 1, row + 2))
            elif kind == _XLS_BOOLEAN_OR_ERROR and data[7]:
                error = data[6]
            elif kind == _XLS_FORMULA:
                result = data[6] if data[12:14] == b"\xff\xff" else None  # 2 is an error, and 3 is empty.
                error, has_result = data[8] if result == 2 else None, has_result or result != 3
                blanks += [place] * (result == 3)
            if error is not None:
                facts.errors[place] = f"{cell_name(place)} ({_XLS_ERRORS.get(error, 'an error')})"
    facts.uncalculated = [] if has_result else blanks
    return facts


def _ods_facts(archive: ZipFile, sheet: str) -> SheetFacts:
    facts, number, is_ours = SheetFacts(), 1, False
    with archive.open("content.xml") as file:
        for event, node in _nodes(file, ("start", "end")):
            if node.tag == f"{_TABLE}table":
                if is_ours:
                    break
                is_ours = event == "start" and node.get(f"{_TABLE}name") == sheet
            elif node.tag == f"{_TABLE}table-row" and event == "end" and is_ours:
                after = number + int(node.get(f"{_TABLE}number-rows-repeated", 1))
                if node.get(f"{_TABLE}visibility", "visible") != "visible":
                    facts.hidden_rows.append(range(number, after))
                _add_ods_cells(facts, node, number)
                number = after
    return facts


def _add_ods_cells(facts: SheetFacts, row: ElementTree.Element, number: int) -> None:
    column = 0
    for cell in row:
        place, kind = (number, column), cell.get(f"{_OFFICE}value-type")
        down, across = (int(cell.get(f"{_TABLE}number-{side}-spanned", 1)) - 1 for side in ("rows", "columns"))
        if down or across:
            facts.merges.append(Merge(number, column, number + down, column + across))
        if any(name.endswith("}value-type") and value == "error" for name, value in cell.items()):
            facts.errors[place] = f"{cell_name(place)} ({''.join(cell.itertext())})"
        elif cell.get(f"{_TABLE}formula") and kind is None and not len(cell):
            facts.uncalculated.append(place)
        elif unit := "%" if kind == "percentage" else cell.get(f"{_OFFICE}currency"):
            facts.add_unit(place, unit)
        column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
