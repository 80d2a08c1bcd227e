"""Rows drawn as a table: fitted to a terminal, and whole, as aligned plain text, in a pipe.

A table says when it leaves out rows or columns.
"""

import textwrap
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from planloom.display.text import cell_text, visible
from planloom.interfaces.cli.terminal import Stream, counted
from planloom.text import shorten

Rows = Sequence[Mapping[str, Any]]

SCREEN_ROWS = 200
_CELL_CHARACTERS = 240
# Prose is wrapped to no less than this, and a word (an id, say) is kept whole up to that.
_MIN_WRAP_WIDTH, _MAX_WORD_WIDTH = 16, 40
_GAP = 2
# One long cell must not pad every other row of a piped table.
_MAX_PADDING = 60


def draw_rows(out: Stream, rows: Rows, *, columns: Sequence[str] = (), total: int | None = None) -> None:
    """`total` is the size of the table that `rows` are the start of."""
    total = len(rows) if total is None else total
    rows = rows[:SCREEN_ROWS] if out.is_terminal else rows
    names = list(columns or (rows[0] if rows else ()))
    if out.quiet:
        return
    if names:
        cells = [[_one_line(name), *(_one_line(cell_text(row.get(name))) for row in rows)] for name in names]
        numeric = [_is_numeric([row.get(name) for row in rows]) for name in names]
        (_draw_fitted if out.is_terminal else _write_aligned)(out, cells, numeric)
    if len(rows) < total:
        out.say(f"The first {len(rows):,} of {counted(total, 'row')}.", "dim")
    elif not rows:
        out.say("No rows.", "dim")


def draw_fields(out: Stream, fields: Mapping[str, str | None]) -> None:
    """Names beside their values. Those with no value are left out."""
    width = max(map(len, fields)) + _GAP
    for name, value in fields.items():
        lines = visible(value or "").splitlines()
        if out.is_terminal:
            lines = [part for line in lines for part in textwrap.wrap(line, max(out.width - width, _MIN_WRAP_WIDTH))]
        if lines:
            out.draw(Text.assemble((name.ljust(width), "dim"), ("\n" + " " * width).join(lines)))


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def _is_numeric(values: list[Any]) -> bool:
    present = [value for value in values if value is not None]
    return bool(present) and all(type(value) in (int, float, Decimal) for value in present)


def _write_aligned(out: Stream, columns: list[list[str]], numeric: list[bool]) -> None:
    padded = []
    for cells, to_right in zip(columns, numeric, strict=True):
        width = min(max(map(cell_len, cells)), _MAX_PADDING)
        ruled = [cells[0], "-" * width, *cells[1:]]
        spaced = ((cell, " " * (width - cell_len(cell))) for cell in ruled)
        padded.append([space + cell if to_right else cell + space for cell, space in spaced])
    out.write("".join((" " * _GAP).join(row).rstrip() + "\n" for row in zip(*padded, strict=True)))


def _draw_fitted(out: Stream, columns: list[list[str]], numeric: list[bool]) -> None:
    columns = [[shorten(cell, _CELL_CHARACTERS) for cell in cells] for cells in columns]
    widths = _widths(columns, out.width)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), border_style="dim")
    for cells, width, to_right in zip(columns, widths, numeric, strict=False):
        table.add_column(Text(cells[0]), width=width, justify="right" if to_right else "left", overflow="fold")
    for row in zip(*(cells[1:] for cells in columns[: len(widths)]), strict=True):
        table.add_row(*map(Text, row))
    out.draw(table)
    if hidden := [cells[0] for cells in columns[len(widths) :]]:
        out.prose(Text(f"No room for {counted(len(hidden), 'column')}: {shorten(', '.join(hidden), 200)}.", "dim"))


def _widths(columns: list[list[str]], room: int) -> list[int]:
    """A width for each of the first columns that fit. Spare room goes to the narrowest of those that wrap."""
    natural = [max(1, *map(cell_len, cells)) for cells in columns]
    widths: list[int] = []
    for cells, whole in zip(columns, natural, strict=True):
        word = max((cell_len(word) for cell in cells for word in cell.split()), default=1)
        least = min(whole, max(_MIN_WRAP_WIDTH, min(word, _MAX_WORD_WIDTH)), room)
        if sum(widths) + _GAP * len(widths) + least > room:
            break
        widths.append(least)
    for _ in range(room - sum(widths) - _GAP * (len(widths) - 1)):
        if wrapped := [index for index, width in enumerate(widths) if width < natural[index]]:
            widths[min(wrapped, key=widths.__getitem__)] += 1
    return widths
