"""Which row of a sheet or a CSV file holds the column names. An empty cell is None."""

from typing import Any

from planloom.data.names import listing
from planloom.data.records import Doubt
from planloom.text import shorten
from planloom.values.tables import as_text

HEADER_WITHIN = 50
Row = list[Any]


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
