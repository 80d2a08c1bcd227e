"""The cells of a workbook (.xlsx, .xlsm, .xls or .ods), and the tables in each of its sheets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from planloom import cancellation
from planloom.data.files.formats import Findings, TableLocation, UnreadableFile, calamine, sheet_facts
from planloom.data.files.formats.finder import FoundTable, find_tables
from planloom.data.files.formats.grid import Grid, Merge, Row
from planloom.data.files.formats.sheet_facts import Place, SheetFacts, cell_name, facts_of
from planloom.data.names import find, listing
from planloom.data.records import Doubt
from planloom.errors import suggest

__all__ = ["cells", "chosen_sheet", "facts_of", "grid_of", "sheets", "tables_of"]


def sheets(path: Path) -> list[str]:
    """Those that are not empty."""
    if path.suffix.lower() in (".xls", ".ods"):
        return calamine.sheets_with_cells(path)
    return sheet_facts.xlsx_sheets(path)


def chosen_sheet(part: TableLocation) -> str:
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


def cells(part: TableLocation) -> list[Row]:
    return grid_of(part.path, chosen_sheet(part)).rows


def grid_of(path: Path, sheet: str) -> Grid:
    rows, merged = calamine.load_sheet(path, sheet)
    for row in rows:
        cancellation.check()
        row[:] = map(_value, row)
    return Grid(rows, [Merge(top + 1, left, bottom + 1, right) for (top, left), (bottom, right) in merged])


def tables_of(part: TableLocation) -> list[FoundTable]:
    """With all their findings but those of their types."""
    sheet = chosen_sheet(part)
    grid, facts = grid_of(part.path, sheet), facts_of(part.path, sheet)
    grid.merges = grid.merges or facts.merges
    for row, column in facts.uncalculated:
        if row <= len(grid.rows) and column < len(grid.rows[row - 1]):
            grid.rows[row - 1][column] = None  # Some programs save 0 in place of a result.
    if all(cell is None for row in grid.rows for cell in row):
        raise UnreadableFile(f'Sheet "{sheet}" has only blanks and errors. It needs at least a row of column names.')
    tables = find_tables(grid, part.options.header_row)
    for table in tables:
        table.findings.doubts += table.totals.doubts()
        table.findings.add(table.row_findings())
        table.findings.add(_findings(table, facts, [other for other in tables if other is not table]))
    return tables


def _findings(table: FoundTable, facts: SheetFacts, others: Sequence[FoundTable]) -> Findings:
    """What the sheet shows to a person, besides the values."""
    found, rows = Findings(), {line.number for line in table.body}
    names = dict(zip(table.positions, table.names, strict=False))

    def is_ours(place: Place) -> bool:
        return not any(place[1] in other.positions and _spans(other, place[0]) for other in others)

    if errors := [text for place, text in facts.errors.items() if is_ours(place)]:
        found.doubts.append(
            Doubt("Error cells became NULL", f"Cells that hold an error became NULL: {listing(errors)}.")
        )
    if formulas := [cell_name(place) for place in facts.uncalculated if is_ours(place)]:
        said = f"Cells whose formula was never calculated are NULL: {listing(formulas)}."
        advice = "Open the workbook in a spreadsheet program, and save it."
        found.doubts.append(Doubt("Formulas were never calculated", said, advice=advice))
    if hidden := [f"{number:,}" for number in sorted(rows) if facts.hides_row(number)]:
        said = f"Rows that are hidden or filtered out in the sheet are read like the others: {listing(hidden)}."
        found.doubts.append(Doubt("Hidden rows are read", said))
    if hidden := [name for column, name in names.items() if any(column in span for span in facts.hidden_columns)]:
        found.notes.append(f"Hidden in the sheet: {listing(hidden)}.")
    for column, name in names.items():
        units = sorted(unit for unit, where in facts.units.get(column, {}).items() if not rows.isdisjoint(where))
        if len(units) == 1:
            found.units[name] = units[0]
        elif units:
            said = f'Column "{name}" has numbers that the sheet shows in different units: {listing(units)}.'
            found.doubts.append(Doubt("Columns mix currencies or units", said, name))
    return found


def _spans(table: FoundTable, row: int) -> bool:
    return any(block.lines[0].number <= row <= block.lines[-1].number for block in table.blocks)


def _value(cell: Any) -> Any:
    # A workbook stores every number as a float.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell
