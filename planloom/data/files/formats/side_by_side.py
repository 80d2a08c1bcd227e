"""Parts tables that stand side by side. An empty column alone doesn't: it may be a spacer within one table."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from planloom import cancellation
from planloom.data.files.formats.grid import SAMPLE_ROWS, Kind, Line, Profile, is_blank, lines_of, one_line, year_of
from planloom.data.files.formats.headings import Verdict, find_heading, judge

_MOST_REMARKS = 5


def regions(lines: list[Line]) -> tuple[list[list[Line]], list[Line]]:
    """The lines of each region, from the left, with the other regions' cells emptied. Then remarks in the margin."""
    found, margin = _split(lines)
    if len(found) == 1:
        # Only some of the stacked tables may have a neighbour.
        rest = found[0]
        edges = [0, *(at for at, line in enumerate(rest) if at and line.gap), len(rest)]
        bands = [_split(rest[start:end]) for start, end in pairwise(edges)] if len(edges) > 2 else []
        if any(len(parts) > 1 for parts, _ in bands):
            lefts = (line for parts, _ in bands for line in parts[0])
            found = [_within(list(lefts), range(len(lines[0].cells)))]
            found += [part for parts, _ in bands for part in parts[1:]]
            margin += [line for _, remarks in bands for line in remarks]
    return found, margin


def _split(lines: list[Line]) -> tuple[list[list[Line]], list[Line]]:
    cancellation.check()
    width = len(lines[0].cells)
    wide = [line for line in lines if line.count > 1]
    used = [at for at in range(width) if not all(is_blank(line.cells[at]) for line in wide)]
    edges = [after for before, after in pairwise(used) if after > before + 1]
    found, margin, start = [], [], 0
    for edge, end in pairwise([*edges, width]) if len(edges) < SAMPLE_ROWS else ():
        left, right = _within(lines, range(start, edge)), _within(lines, range(edge, end))
        if end == width and _are_remarks(left, right):
            margin, width = right, edge
        elif _are_apart(left, right):
            found.append(left)
            start = edge
    return [*found, _within(lines, range(start, width)) if found or margin else lines], margin


def _within(lines: Sequence[Line], columns: range) -> list[Line]:
    width, before = len(lines[0].cells), [None] * columns.start
    rows = ((line.number, before + line.cells[columns.start : columns.stop]) for line in lines)
    return [replace(line, length=width) for line in lines_of(rows, width)]


def _first_rows(lines: list[Line]) -> tuple[list[str], list[Line], bool] | None:
    """The names and the rows of the first table there, and whether it surely has a header."""
    first = next((at for at, line in enumerate(lines) if line.count > 1), None)
    if first is None:
        return None
    heading = find_heading(lines, first, 0, ())
    if len(heading.names) < 2 or heading.end >= len(lines):
        return None
    end = next((at for at in range(heading.end + 1, len(lines)) if lines[at].gap), len(lines))
    is_sure = judge(lines, heading.start, lines[heading.end : end][:SAMPLE_ROWS]) is not Verdict.PLAIN
    return list(heading.names.values()), lines[heading.end : end], is_sure


def _are_apart(left: list[Line], right: list[Line]) -> bool:
    ours, theirs = _first_rows(left), _first_rows(right)
    if not ours or not theirs:
        return False
    (names, rows, is_sure), (other_names, other_rows, is_other_sure) = ours, theirs
    kinds, other_kinds = (list(Profile.of(each[:SAMPLE_ROWS]).kinds.values()) for each in (rows, other_rows))
    if names == other_names:
        return True
    starts_with_years = all(year_of(row.values[0]) for row in other_rows)
    if not other_kinds or (other_kinds[0] is Kind.NUMBER and not starts_with_years):
        # More figures for the same labels, unless they have labels of their own or rows that the left lacks.
        is_longer = other_rows[-1].number > left[-1].number or other_rows[0].number < rows[0].number
        return is_longer or (Kind.TEXT in other_kinds and len(rows) != len(other_rows))
    if (rows[0].number, rows[-1].number) != (other_rows[0].number, other_rows[-1].number):
        return True
    is_titled = right[0].count == 1 and left[0].count == 1
    return is_titled or (is_sure and is_other_sure and Kind.NUMBER in kinds[1:])


def _are_remarks(left: list[Line], right: list[Line]) -> bool:
    """Whether a few sentences stand to the right of a table, under no name."""
    header = next((line.number for line in left if line.count > 1), None)
    return (
        len(right) <= _MOST_REMARKS
        and all(line.is_lone_text for line in right)
        and all(len(one_line(line.values[0]).split()) > (3 if line.number == header else 1) for line in right)
    )
