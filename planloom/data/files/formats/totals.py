"""Rows that add up other rows. One is set aside only if its label, or its lack of one, and the arithmetic agree."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from planloom import cancellation
from planloom.data.files.formats.grid import SAMPLE_ROWS, Kind, Line, Profile, is_blank, kind_of, one_line, year_of
from planloom.data.files.formats.numbers import Amount, amount
from planloom.data.files.formats.vocabulary import Label, label_of
from planloom.data.names import listing
from planloom.data.records import Doubt
from planloom.text import shorten

MAY_BE_TOTALS = "Rows that may be totals are read as data"
# A total is compared with the rows from each of this many earlier headings and totals.
_MOST_STARTS = 40
# After so many rows of one label that add nothing up, it is taken for a name, as in a year of payments to Total.
_MOST_MISSES = 50
# Rounded figures may miss their total by this share of it.
_ROUNDING = 0.005


class Summary(NamedTuple):
    """Of some rows' numbers in one column."""

    rows: int
    total: float
    least: float
    most: float


@dataclass
class Totals:
    aside: list[Line]
    kept: list[Line]
    """They look like totals in one way, but not in the other."""

    def doubts(self) -> list[Doubt]:
        found = []
        if self.aside:
            said = f"Rows that total other rows were set aside, so that sums don't count twice: {_named(self.aside)}."
            found.append(Doubt("Total rows were set aside", said))
        if self.kept:
            said = f"Rows that may be totals of other rows are read as data: {_named(self.kept)}."
            found.append(Doubt(MAY_BE_TOTALS, said))
        return found


def _named(lines: list[Line]) -> str:
    def named(line: Line) -> str:
        label = " ".join(one_line(cell) for cell in line.values if kind_of(cell) is Kind.TEXT)
        return (f"row {line.number:,}" if line.number > 0 else "the last row") + (
            f' ("{shorten(label, 40)}")' if label else " (no label)"
        )

    return listing([named(line) for line in lines])


def agreement(stated: Sequence[Amount | None], summaries: Sequence[Summary]) -> tuple[int, int]:
    """In how many columns a row is the sum, and in how many it is neither that nor a rate or an average."""
    sums = others = 0
    for cell, (rows, total, least, most) in zip(stated, summaries, strict=True):
        if cell is None or not rows or least == most == cell.value == 0:
            continue
        step = cell.step or (1 if float(cell.value).is_integer() else 0.01)
        rounding = min(step * (rows + 1) / 2, abs(total) * _ROUNDING) if rows > 2 or step < 1 else 0
        if abs(total - cell.value) <= rounding + 1e-9 * max(abs(total), abs(least), abs(most)):
            sums += 1
        else:
            others += not least <= cell.value <= most
    return sums, others


def find_totals(body: list[Line], starts: set[int], mark: str) -> Totals:
    """`starts` are the positions at which blocks begin, and `mark` is the file's for decimals."""
    return _Search(body, starts, mark).run() if len(body) > 1 else Totals([], [])


class Columns(NamedTuple):
    """What each column is for."""

    labels: list[int]
    figures: list[int]
    dates: list[int]

    @staticmethod
    def of(body: Sequence[Line]) -> "Columns":
        step = max(1, len(body) // SAMPLE_ROWS)
        sample = [line for line in body[::step] if not any(map(label_of, line.values))] or body[:SAMPLE_ROWS]
        kinds = dict(sorted((Profile.of(body[::step]).kinds | Profile.of(sample).kinds).items()))
        figures = [at for at, kind in kinds.items() if kind is Kind.NUMBER]
        labels = [at for at, kind in kinds.items() if kind in (Kind.TEXT, Kind.DATE)]
        is_first = len(figures) > 1 and figures[0] == min(kinds)
        if is_first and (not labels or all(year_of(line.cells[figures[0]]) for line in sample[:-1])):
            labels.insert(0, figures.pop(0))  # A year or an id.
        return Columns(labels, figures, [at for at, kind in kinds.items() if kind is Kind.DATE])

    def label(self, line: Line) -> Label | None:
        """The plainest word for a total among its cells."""
        found = {label_of(cell) for cell in line.cells if isinstance(cell, str)}
        return next((label for label in Label if label in found), None)

    def is_unlabelled(self, line: Line) -> bool:
        return bool(self.labels) and all(is_blank(line.cells[at]) for at in self.labels)


class _Search:
    def __init__(self, body: list[Line], starts: set[int], mark: str) -> None:
        self._body = body
        self._mark = mark
        self._columns = Columns.of(body)
        self._starts = sorted({0, *starts, *(at + 1 for at, line in enumerate(body) if line.count == 1)})
        self._is_data = np.ones(len(body), bool)

    def run(self) -> Totals:
        body, columns = self._body, self._columns
        if not columns.figures:
            return Totals([], [])
        labelled = self._labelled()
        # Where a label is missing from most rows, its lack says nothing.
        lacking = [[at for at, line in enumerate(body) if is_blank(line.cells[column])] for column in columns.labels]
        lacking = [[at for at in rows if at not in labelled and self._has_figures(at)] for rows in lacking]
        lacking = [rows for rows in lacking if 0 < 2 * len(rows) <= len(body) and self._may_all_be_totals(rows)]
        while True:
            unlabelled = {at for rows in lacking for at in rows}
            sizes = self._confirm(labelled, unlabelled)
            # A lack of a label is a sign only if every row that lacks it is a total, and one is of several rows.
            sound = [rows for rows in lacking if min(each := [sizes.get(at, 0) for at in rows]) and max(each) > 1]
            if len(sound) == len(lacking):
                break
            lacking = sound
        kept = [at for at, label in labelled.items() if at not in sizes and self._is_suspect(at, label, bool(sizes))]
        kept += [at for at in (0, len(body) - 1) if at not in sizes and at not in kept and self._sums_the_rest(at)]
        return Totals([body[at] for at in sorted(sizes)], [body[at] for at in sorted(kept)])

    def _labelled(self) -> dict[int, Label]:
        found: dict[int, Label] = {}
        for column, cells in enumerate(zip(*(line.cells for line in self._body), strict=True)):
            cancellation.check()
            texts = {cell for cell in cells if isinstance(cell, str) and not cell[-1:].isdigit()}
            if column not in self._columns.figures[1:]:
                texts |= {cell for cell in cells if isinstance(cell, str) and not cell[:1].isdigit()}
            if labels := set(filter(label_of, texts)):
                rows = (at for at, cell in enumerate(cells) if cell in labels)
                found |= {at: label for at in rows if (label := self._columns.label(self._body[at]))}
        return found

    def _has_figures(self, at: int) -> bool:
        return any(kind_of(self._body[at].cells[column]) is Kind.NUMBER for column in self._columns.figures)

    def _may_all_be_totals(self, rows: list[int]) -> bool:
        """The last of them must end the table or a block, or come just before another total."""
        after = rows[-1] + 1
        following = self._body[after] if after < len(self._body) else None
        return not following or after in self._starts or bool(following.gap or self._columns.label(following))

    @cached_property
    def _values(self) -> np.ndarray:
        values = np.full((len(self._body), len(self._columns.figures)), np.nan)
        for position, column in enumerate(self._columns.figures):
            cancellation.check()
            cells = [line.cells[column] for line in self._body]
            known = {cell: found.value for cell in set(cells) if (found := amount(cell, self._mark))}
            values[:, position] = [known.get(cell, np.nan) for cell in cells]
        return values

    def _confirm(self, labelled: dict[int, Label], unlabelled: set[int]) -> dict[int, int]:
        """The rows that are totals, each with how many rows it adds up."""
        self._is_data[:] = True
        candidates = sorted({*unlabelled, *(at for at, label in labelled.items() if label is not Label.STATISTIC)})
        sizes, after_totals = dict[int, int](), list[int]()
        plain = [at for at in candidates if labelled.get(at) is Label.TOTAL]
        self._is_data[plain] = False
        misses: Counter[Label | None] = Counter()
        for at in candidates:
            cancellation.check()
            if misses[label := labelled.get(at)] < _MOST_MISSES or at >= len(self._body) - 2:
                misses[label] += 1
                if size := self._size(at, self._above(at, after_totals), at in unlabelled):
                    sizes[at], self._is_data[at], misses[label] = size, False, 0
            if not self._is_data[at]:
                after_totals.append(at + 1)
        # A total may also stand above its rows.
        ends: list[int] = []
        missed = 0
        for at in reversed([at for at in candidates if at in labelled]):
            cancellation.check()
            if (missed := missed + 1) > _MOST_MISSES and at:
                continue
            later = [*ends[-_MOST_STARTS:][::-1], *[start for start in self._starts if start > at][:1], len(self._body)]
            if at not in sizes and (size := self._size(at, ((at + 1, end) for end in later), False)) > 1:
                sizes[at], self._is_data[at], missed = size, False, 0
            ends.append(at)
        return sizes

    def _above(self, at: int, after_totals: list[int]) -> Iterator[tuple[int, int]]:
        """The runs of rows that a total there may add up."""
        headings = self._starts[: np.searchsorted(self._starts, at)]
        starts = {0, *after_totals[-_MOST_STARTS:], *headings[-_MOST_STARTS:]}
        nearest = max(start for start in starts if start < at) if at else 0
        starts.update([n for n in range(max(nearest, at - 1000), at) if self._body[n].gap][-2:])
        for column in self._columns.labels if at else ():
            start = at - 1
            while start > nearest and self._body[start - 1].cells[column] == self._body[at - 1].cells[column]:
                start -= 1
            if start < at - 1:
                starts.add(start)
        # The nearest run is the likeliest, and then the whole table.
        return ((start, at) for start in sorted(starts, key=lambda start: (start not in (nearest, 0), -start)))

    def _size(self, at: int, runs: Iterator[tuple[int, int]], is_strict: bool) -> int:
        """How many rows it is the total of, or 0."""
        line = self._body[at]
        stated = [amount(line.cells[column], self._mark) for column in self._columns.figures]
        own = [column for column in self._columns.labels if kind_of(line.cells[column]) is not Kind.NOTHING]
        own = [column for column in own if not label_of(line.cells[column])]
        if at == len(self._body) - 1 and at > 1 and self._columns.label(line) is Label.TOTAL:
            own = []  # A closing total may well have a date.
        for start, end in runs:
            # A date or a name of its own, which the rows don't share, makes it a record like them.
            if start >= end or not self._is_shared(line, own, start, end):
                continue
            summaries = self._summaries(start, end)
            sums, others = agreement(stated, summaries)
            if not sums and not others and self._columns.label(line) is Label.TOTAL:
                pairs = [(cell, summary) for cell, summary in zip(stated, summaries, strict=True) if cell]
                sums = bool(pairs) and all(cell.value == its.least == its.most == 0 for cell, its in pairs)
            # With no label, 3 after 1 and 2 is as likely to be chance.
            is_chance = (
                is_strict and sums == 1 and all(abs(cell.value) < 10 and cell.step in (0, 1) for cell in stated if cell)
            )
            if sums and others <= (0 if is_strict else sums) and not is_chance:
                return max(summary.rows for summary in summaries)
        return 0

    def _is_shared(self, line: Line, columns: list[int], start: int, end: int) -> bool:
        if len(columns) + 1 < len(self._columns.labels) and self._columns.label(line):
            return True  # It lacks labels that a record has.
        rows = (self._body[at] for at in range(start, end) if self._is_data[at] and self._body[at].count > 1)
        return not columns or all(row.cells[at] in (line.cells[at], None) for row in rows for at in columns)

    def _summaries(self, start: int, end: int) -> list[Summary]:
        values = self._values[start:end][self._is_data[start:end]]
        present = (column[~np.isnan(column)] for column in values.T)
        return [Summary(len(v), v.sum(), v.min(initial=np.inf), v.max(initial=-np.inf)) for v in present]

    def _is_suspect(self, at: int, label: Label, has_totals: bool) -> bool:
        is_last = at == len(self._body) - 1
        if label is Label.WITH_TOTAL:
            first, above = self._body[at].values[0], range(max(0, at - (2 if has_totals else SAMPLE_ROWS)), at)
            near = [self._body[n] for n in above if self._is_data[n]]
            is_new = bool(label_of(first)) and all(row.values[0] != first for row in near)
            return is_new and (is_last or has_totals) and self._exceeds(self._body[at], near)
        return label is Label.TOTAL or has_totals or (is_last and self._body[at].gap > 0)

    def _exceeds(self, line: Line, rows: list[Line]) -> bool:
        """Whether one of its figures is larger than theirs, as a sum usually is."""
        for column in self._columns.figures if rows else ():
            own, *others = (amount(row.cells[column], self._mark) for row in (line, *rows))
            if own and all(abs(other.value) < abs(own.value) for other in others if other):
                return True
        return False

    def _sums_the_rest(self, at: int) -> bool:
        """For a first or last row, such as a country above its regions, or a last row that has no label."""
        line, body = self._body[at], self._body
        stated = [amount(line.cells[column], self._mark) for column in self._columns.figures]
        is_bare = at > 1 and self._columns.is_unlabelled(line) and sum(map(self._columns.is_unlabelled, body)) == 1
        # A few rows rule most tables out, before every number is read.
        near = [row for row in body[1:SAMPLE_ROWS] if row is not line and not self._columns.label(row)]
        if not self._exceeds(line, near):
            return False
        summaries = self._summaries(*((0, at) if at else (1, len(body))))
        exact = [cell and Amount(cell.value, 1e-9) for cell in stated]
        sums, others = agreement(exact, summaries)
        is_telling = sums > 1 or any(cell and abs(cell.value) >= 100 for cell in stated)
        return is_bare or (sums > others and is_telling and max(summary.rows for summary in summaries) > 1 + bool(at))
