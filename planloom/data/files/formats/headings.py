"""A table's header: where it is below a preamble, how many rows it has, and whether there is one at all.

The evidence is contrast: a name is text, or a period, above cells that are numbers or dates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise

from planloom.data.files.formats.grid import (
    SAMPLE_ROWS,
    TYPED,
    Kind,
    Line,
    Merge,
    Profile,
    is_blank,
    kind_of,
    one_line,
    year_of,
)
from planloom.data.files.formats.vocabulary import ends_in_colon, is_footnote, is_key, is_unit, label_of
from planloom.data.records import Doubt

_MOST_ROWS = 4
_RECENT_YEARS = range(2005, 2041)


class Verdict(Enum):
    HEADER = "names above numbers or dates"
    LIKELY = "a year, or a run of numbers, above other numbers"
    PLAIN = "text above text, which is a header for want of any other sign"
    DATA = "like the rows below it"


@dataclass
class Heading:
    start: int
    """The position of its first line."""
    end: int
    """The position of the first line of data. It is `start` where there is no header."""
    names: dict[int, str] = field(default_factory=dict)
    """By column."""
    units: dict[int, str] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)


def find_heading(lines: Sequence[Line], first: int, floor: int, merges: Sequence[Merge]) -> Heading:
    """`first` is the first line of more than one cell. The lone cells above it, from `floor`, may be a header too."""
    at = _below_preamble(lines, first)
    verdict, number = judge(lines, at), lines[at].number
    if verdict is Verdict.DATA or (at > floor and _is_corner(lines, at - 1, verdict)):
        if at > floor and not lines[at].gap and _is_name(lines[at - 1], lines[at]):
            return named_heading(lines, at - 1)
        said = f"Row {number} looks like data, so the table has no header, and its columns are named by position."
        advice = f"If that row holds the column names, add ?header_row={number} after the path."
        return Heading(at, at, doubts=[Doubt("Tables have no header row", said, advice=advice)])
    heading = Heading(at, at + 1)
    if verdict is Verdict.LIKELY:
        said = f"Row {number} holds numbers, and was taken for the header."
        advice = f"If it is data, put a line of names above it. Otherwise add ?header_row={number} after the path."
        heading.doubts.append(Doubt("Headers were guessed", said, advice=advice))
    while heading.start > floor and at - heading.start < _MOST_ROWS and _groups(lines, heading.start - 1, merges):
        heading.start -= 1
    while heading.end - at < _MOST_ROWS and _continues(lines, heading, merges):
        heading.end += 1
    heading.names = _joined(lines[heading.start : heading.end], merges)
    _take_units(lines, heading)
    return heading


def named_heading(lines: Sequence[Line], at: int) -> Heading:
    """The header that is known to be this one line."""
    heading = Heading(at, at + 1, _joined(lines[at : at + 1], ()))
    _take_units(lines, heading)
    return heading


def run_from(lines: Sequence[Line], at: int) -> Sequence[Line]:
    """The first few lines from there to the next empty row."""
    run = lines[at : at + SAMPLE_ROWS]
    return run[: next((n for n, line in enumerate(run) if n and line.gap), len(run))]


def could_be_names(line: Line) -> bool:
    kinds = [Kind.DATE if year_of(cell) else kind_of(cell) for cell in line.values]
    # A row of data usually starts with its date.
    return not {Kind.NUMBER, Kind.BOOLEAN} & set(kinds) and (kinds[0] is not Kind.DATE or len(set(kinds)) == 1)


def has_total_label(line: Line) -> bool:
    return any(map(label_of, line.values[:3]))


def is_preamble(lines: Sequence[Line]) -> bool:
    """Whether they are mostly facts about the file, each after its name."""
    keys = [is_key(line.values[0]) or is_footnote(line.values[0]) for line in lines if line.count > 1]
    return 2 * sum(keys) > len(keys)


def judge(lines: Sequence[Line], at: int, below: Sequence[Line] | None = None) -> Verdict:
    line, below = lines[at], _beneath(lines, at) if below is None else below
    kinds, names, years, data = Profile.of(below).kinds, 0, [], []
    for column in line.columns:
        cell = line.cells[column]
        kind, under = kind_of(cell), kinds.get(column)
        if under in TYPED and (kind is Kind.TEXT or (kind, under) == (Kind.DATE, Kind.NUMBER)):
            names += 1
        elif (year := year_of(cell)) and not (below and all(year_of(other.cells[column]) for other in below[:5])):
            years.append(year)
        elif kind in TYPED and (under is kind or not below):
            data.append(kind)
    if names and Kind.DATE not in data:
        return Verdict.HEADER
    if len(set(years)) > 1 and not data and (max(years) - min(years) <= 10 or _is_progression(years)):
        return Verdict.HEADER
    if data:
        return Verdict.LIKELY if _counts_columns(line) and not any(map(_counts_columns, below[:2])) else Verdict.DATA
    if years:
        return Verdict.LIKELY if len(set(years)) == 1 and years[0] in _RECENT_YEARS else Verdict.DATA
    return Verdict.PLAIN


def _beneath(lines: Sequence[Line], at: int) -> list[Line]:
    """The rows that a header there would name. An empty row may come first, unless another header follows it."""
    run = run_from(lines, at + 1)
    if run and not run[0].gap and len(run) < _MOST_ROWS and all(map(could_be_names, run)):
        at += len(run)  # The rest of a header, or all of a table of text.
        if (following := run_from(lines, at + 1)) and not could_be_names(following[0]):
            run = following
    run = [line for line in run if not line.is_lone_text]
    if run and run[0].number > lines[at].number and lines[at + 1].gap and could_be_names(run[0]):
        return []
    return [line for line in run if not has_total_label(line)] or run


def _is_progression(values: list[int]) -> bool:
    steps = {after - before for before, after in pairwise(values)}
    return len(values) > 2 and len(steps) == 1 and 0 not in steps


def _counts_columns(line: Line) -> bool:
    """As in `Size,10,20,30`, or the `0,1,2` that pandas writes."""
    texts = [one_line(cell) for cell in line.values]
    if kind_of(line.values[0]) is Kind.TEXT:
        return all(map(str.isdecimal, texts[1:])) and _is_progression([int(text[:18]) for text in texts[1:]])
    return len(texts) > 2 and texts == [str(n) for n in range(len(texts))]


def _below_preamble(lines: Sequence[Line], first: int) -> int:
    """The position of the header, or of the first row of data, where no empty row parts it from a preamble."""
    run, found = run_from(lines, first), None
    for offset, line in enumerate(run):
        above = run[:offset]
        if not above or line.count < 2 or not could_be_names(line) or _is_units(line, line.columns):
            continue
        is_wider = line.count > max(other.count for other in above)
        if is_preamble(above) and found is None:
            is_dated = Profile.of(_beneath(lines, first + offset)).kinds.get(line.columns[0]) is Kind.DATE
            fits = is_wider or _states_a_fact(above[0]) or (is_dated and above[0].count == 2)
        else:
            fits = is_wider and (offset < _MOST_ROWS or not _is_table(above))
        if fits and judge(lines, first + offset) is Verdict.HEADER:
            found = offset
    if found is not None:
        return first + found
    widest = max(line.count for line in run)
    wide = next(offset for offset, line in enumerate(run) if 2 * line.count > widest)
    if could_be_names(run[wide]) and judge(lines, first) is not Verdict.HEADER and wide:
        return first + wide
    facts = (line.count == 1 or (line.count < widest and _states_a_fact(line)) for line in run)
    return first + next(offset for offset, is_fact in enumerate(facts) if not is_fact)


def _states_a_fact(line: Line) -> bool:
    key, *values = line.values
    if ends_in_colon(key):
        return not all(map(ends_in_colon, values))
    is_sentence = line.length < len(line.cells) and all(str(value).startswith(" ") for value in values)
    return is_sentence or (is_key(key) and any(kind_of(value) in TYPED and not year_of(value) for value in values))


def _is_table(lines: Sequence[Line]) -> bool:
    kinds = {kind_of(line.values[-1]) for line in lines[1:] if line.count > 1}
    return len(kinds) == 1 and judge(lines, 0) is Verdict.HEADER and not is_preamble(lines)


def _is_corner(lines: Sequence[Line], at: int, verdict_below: Verdict) -> bool:
    """Whether the line is the header of two columns, of which the first has no name."""
    line, below = lines[at], lines[at + 1]
    is_over_second = line.count == 1 and below.count == 2 and line.columns == below.columns[1:]
    return is_over_second and not below.gap and verdict_below is Verdict.PLAIN and _is_name(line, below)


def _is_name(line: Line, below: Line) -> bool:
    """Whether a lone cell just above data is a column's name, and not a title."""
    # One column of numbers with commas in them looks like several, which must not pass in silence.
    is_split = line.length == 1 and all(str(cell).strip("-$").replace(".", "").isdigit() for cell in below.values)
    return line.is_lone_text and (line.columns != [0] or is_split or (line.length > 1 and " " not in line.text))


def _groups(lines: Sequence[Line], at: int, merges: Sequence[Merge]) -> bool:
    """Whether the line names groups of the columns that the next line names."""
    line, below = lines[at], lines[at + 1]
    if below.gap or ends_in_colon(line.values[0]) or not could_be_names(line):
        return False
    first, last = below.columns[0], below.columns[-1]
    spans = [merge for merge in merges if merge.top == line.number]
    if line.count == 1:
        if line.columns[0] <= first:
            return line.columns[0] == first > min(other.columns[0] for other in run_from(lines, at + 1))
        return bool(spans or year_of(line.values[0]) or _repeats(below)) and line.columns[0] <= last
    has_corner = line.columns[0] != first
    return bool(spans) or has_corner or _repeats(below) or (_repeats(line) and line.columns[-1] <= last)


def _continues(lines: Sequence[Line], heading: Heading, merges: Sequence[Merge]) -> bool:
    """Whether the line after the header so far is more of it."""
    at = heading.end
    if at + 1 >= len(lines) or lines[at].gap or not could_be_names(lines[at]):
        return False
    above, line = lines[at - 1], lines[at]
    if line.cells == lines[heading.start].cells:
        return False
    if any(merge.top <= above.number and merge.bottom == line.number for merge in merges):
        return True
    typed = Profile.of(_beneath(lines, at)).typed
    named = [column for column in typed if not is_blank(line.cells[column])]
    if not named or judge(lines, at) is not Verdict.HEADER or line.is_lone_text:
        return False
    if _repeats(above) or any(is_blank(above.cells[column]) for column in line.columns if column > above.columns[0]):
        return True
    words = {line.cells[column] for column in named if kind_of(line.cells[column]) is Kind.TEXT}
    if len(words) < max(2, len(typed)) or _is_units_row(lines, at):
        return False
    said = f"Row {line.number} has words where the rows below it have numbers, and was taken for part of the header."
    advice = f"If it is data, add ?header_row={above.number} after the path."
    heading.doubts.append(Doubt("Headers were guessed", said, advice=advice))
    return True


def _repeats(line: Line) -> bool:
    return len({one_line(cell) for cell in line.values}) < line.count


def _is_units(line: Line, columns: Sequence[int]) -> bool:
    return 2 * sum(is_unit(line.cells[column]) for column in columns) > len(columns)


def _is_units_row(lines: Sequence[Line], at: int) -> bool:
    if at + 1 >= len(lines) or lines[at].gap:
        return False
    line, profile = lines[at], Profile.of(_beneath(lines, at))
    if any(kind_of(cell) in TYPED and not is_unit(cell) for cell in line.values):
        return False
    over = [column for column in line.columns if profile.kinds.get(column) is Kind.NUMBER]
    over = [column for column in over if kind_of(line.cells[column]) is not Kind.NOTHING]
    has_no_label = line.columns[0] > min(profile.kinds, default=0)
    is_labelled = not has_no_label and line.columns[0] not in over and not is_unit(line.values[0])
    units = sum(is_unit(line.cells[column]) for column in over)
    return (units > 0 and 2 * units >= len(over) + is_labelled) or (has_no_label and len(over) > 1)


def _take_units(lines: Sequence[Line], heading: Heading) -> None:
    if _is_units_row(lines, heading.end):
        line = lines[heading.end]
        cells = {column: line.cells[column] for column in line.columns}
        texts = {column: one_line(cell) for column, cell in cells.items() if kind_of(cell) is not Kind.NOTHING}
        heading.units = {column: text[1:-1] if text[0] in "([" else text for column, text in texts.items()}
        heading.end += 1


def _joined(rows: Sequence[Line], merges: Sequence[Merge]) -> dict[int, str]:
    """Each column's name: its cells from the top down, where a group's name reaches over all of its columns."""
    parts: dict[int, list[str]] = {}
    edges: set[int] = set()
    for depth, line in enumerate(rows):
        named_below = {column for lower in rows[depth + 1 :] for column in lower.columns}
        spans = {merge.left: merge.right for merge in merges if merge.top == line.number}
        edges.update(line.columns)
        widths: list[int] = []
        for column in line.columns:
            end = column
            if spans and len(rows) > 1:
                end = spans.get(column, column)
            elif column in named_below:
                while end + 1 in named_below and end + 1 not in edges:
                    end += 1
                if column == line.columns[-1] and len(widths) and max(widths) > 0 and _repeats(rows[-1]):
                    end = min(end, column + max(widths))  # The last group is no wider than the others.
            widths.append(end - column)
            for covered in range(column, min(end + 1, len(line.cells))):
                parts.setdefault(covered, []).append(one_line(line.cells[column]))
    return {column: " ".join(dict.fromkeys(texts)) for column, texts in sorted(parts.items())}
