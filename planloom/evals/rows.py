"""Compares one table with expected rows, by row and field. Rows are numbered from 1."""

import json
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from planloom.evals import matching
from planloom.evals.cells import ANY, Column, Field, steady
from planloom.evals.suite import Expect

# Choices of columns that fit equally well are compared in full, until so many rows have been.
_ROWS_TRIED = 10_000


@dataclass(frozen=True)
class RowComparison:
    """`diff` is whole, with cells as they came. `distance` counts the cells that are wrong."""

    diff: list[dict[str, Any]]
    metrics: dict[str, Any]
    answer: list[list[Any]]
    distance: int


def compare_rows(expect: Expect, table: list[dict[str, Any]]) -> RowComparison:
    rows = expect.wanted
    if not rows or not table:
        diff = [{"kind": "missing", "row": number, "expected": row} for number, row in enumerate(rows, 1)]
        diff += [{"kind": "extra", "actual_row": number, "actual": row} for number, row in enumerate(table, 1)]
        answer = _answer(expect, [list(row.values()) for row in table])
        return RowComparison(diff, _metrics(expect, {}, {}), answer, sum(map(len, [*rows, *table])))
    got = {name: Column([row.get(name) for row in table]) for name in _names(table)}
    return _by_name(expect, got) if isinstance(rows[0], dict) else _by_fit(expect, got)


def _by_name(expect: Expect, got: dict[str, Column]) -> RowComparison:
    names = _names(expect.wanted)
    fields = {
        name: Field(Column([row.get(name, ANY) for row in expect.wanted]), got[name], expect.tolerance)
        for name in names
        if name in got
    }
    return _compare(expect, got, fields, {name: name for name in fields}, [name for name in names if name not in got])


def _by_fit(expect: Expect, got: dict[str, Column]) -> RowComparison:
    wanted = [Column(cells) for cells in zip(*expect.wanted, strict=True)]
    names = list(got)
    # A table that is too narrow is filled out with columns that match nothing.
    nothing = Column([ANY] * max((len(column.cells) for column in got.values()), default=0))
    columns = [*got.values(), *[nothing] * (len(wanted) - len(got))]
    grid = [[Field(cells, column, expect.tolerance) for column in columns] for cells in wanted]
    tried = []
    for choice in matching.assignments(grid, ordered=expect.ordered)[: max(2, _ROWS_TRIED // len(expect.wanted))]:
        places = {names[column]: place for place, column in enumerate(choice) if column < len(names)}
        fields = {name: grid[place][choice[place]] for name, place in places.items()}
        absent = [place + 1 for place in range(len(wanted)) if place not in places.values()]
        tried.append(_compare(expect, got, fields, places, absent))
        if not tried[-1].diff:
            break
    return min(tried, key=lambda comparison: comparison.distance)


def _compare(
    expect: Expect, got: dict[str, Column], fields: dict[str, Field], places: dict[str, Any], absent: list[Any]
) -> RowComparison:
    """`places` says where in an expected row each actual column is, and `absent` which fields have no column."""
    rows = expect.wanted
    diff: list[dict[str, Any]] = [{"kind": "missing_field", "field": name, "columns": list(got)} for name in absent]
    distance = len(absent) * len(rows)
    if not fields:
        answer = _answer(expect, list(zip(*(column.cells for column in got.values()), strict=True)))
        return RowComparison(diff, _metrics(expect, {}, {}), answer, 2 * distance)
    table = list(zip(*(got[name].cells for name in fields), strict=True))
    equal = matching.equal_pairs(list(fields.values()))
    pairs = equal | matching.similar_pairs(list(fields.values()), equal)
    moved = set(matching.misplaced(pairs) if expect.ordered else ())
    for index, row in enumerate(rows):
        if index not in pairs:
            diff.append({"kind": "missing", "row": index + 1, "expected": row})
            distance += len(fields)
            continue
        other = pairs[index]
        where = {"row": index + 1, "actual_row": other + 1}
        wrong = [] if index in equal else [name for name, field in fields.items() if not field.agrees(index, other)]
        for name in wrong:
            key = {right: row[places[right]] for right in fields if right not in wrong and _has(row, places[right])}
            cells = {"expected": row[places[name]], "actual": got[name].cells[other]}
            diff.append({"kind": "changed", **where, "key": dict(list(key.items())[:2]), "field": name, **cells})
        if index in moved:
            diff.append({"kind": "out_of_order", **where, "expected": row})
        distance += len(wrong) + (index in moved)
    for other in sorted(set(range(len(table))) - set(pairs.values())):
        actual = dict(zip(fields, table[other], strict=True))
        diff.append({"kind": "extra", "actual_row": other + 1, "actual": actual})
        distance += len(fields)
    return RowComparison(diff, _metrics(expect, fields, pairs), _answer(expect, table), distance)


def _metrics(expect: Expect, fields: dict[str, Field], pairs: matching.Pairs) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for name, field in fields.items():
        if errors := [error for pair in pairs.items() if (error := field.error(*pair)) is not None]:
            metrics.setdefault("mean_error", {})[name] = fmean(errors)
    if expect.ordered and (tau := matching.kendall_tau(pairs)) is not None:
        metrics["kendall_tau"] = tau
    return metrics


def _answer(expect: Expect, table: list[Any]) -> list[list[Any]]:
    rows = [steady(row) for row in table]
    return rows if expect.ordered else sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))


def _names(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _has(row: list[Any] | dict[str, Any], place: Any) -> bool:
    return isinstance(row, list) or place in row
