"""Scores an outcome against what a case expects, and says what differs in a diff of bounded size."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from planloom.evals.cells import same, steady
from planloom.evals.suite import Expect
from planloom.text import shorten
from planloom.values import jsonable, to_json

_ENTRIES_OF_A_KIND = 25
_CHARACTERS_OF_A_CELL = 300
_CELLS_OF_A_ROW = 30

# A whole number token: not a part of a longer number, a word, a date, a time or a version.
_NUMBER = re.compile(
    r"(?<![\w.])(?<!\d[-:/])(?<!\w-)(?:[-\u2212][$€£]?)?"
    r"(?>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(?>[eE][-+]?\d{1,3})?+(?!\w|[-:/.]\d)"
)
_SIGNS = str.maketrans("\u2212", "-", ",$€£")


@dataclass(frozen=True)
class Outcome:
    """An answer's text or a plan's output, and its tables by identifier, the main one last."""

    text: str
    tables: dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Score:
    """All of it is ready for JSON. `answer` is what was compared, in a form that is equal for equal answers."""

    passed: bool
    diff: list[dict[str, Any]]
    metrics: dict[str, Any]
    answer: Any


def score(expect: Expect, outcome: Outcome) -> Score:
    if expect.kind == "text":
        return _score_text(expect.wanted, outcome.text)
    if expect.artifact is not None:
        names = [expect.artifact] if expect.artifact in outcome.tables else []
    else:
        names = list(reversed(outcome.tables))[: None if expect.any_table else 1]
    tables = [outcome.tables[name] for name in names]
    if not tables and (expect.kind == "rows" or expect.artifact):
        return Score(
            False, [{"kind": "no_table", "artifact": expect.artifact, "tables": list(outcome.tables)}], {}, None
        )
    if expect.kind == "rows":
        return _score_rows(expect, tables)
    return _score_value(expect, tables, "" if expect.artifact else outcome.text)


def describe_diff(diff: list[dict[str, Any]]) -> list[str]:
    """A line for each entry."""
    return [_describe(entry) for entry in diff]


def _score_rows(expect: Expect, tables: list[list[dict[str, Any]]]) -> Score:
    from planloom.evals.rows import compare_rows  # It loads numpy.

    tried = []
    for table in tables:
        tried.append(compare_rows(expect, table))
        if not tried[-1].diff:
            break
    closest = min(tried, key=lambda comparison: (bool(comparison.diff), comparison.distance))
    return Score(not closest.diff, _bounded(closest.diff), closest.metrics, closest.answer)


def _score_value(expect: Expect, tables: list[list[dict[str, Any]]], text: str) -> Score:
    wanted = expect.wanted
    cells = [cell for table in tables if len(table) == 1 for cell in table[0].values()]
    is_number = type(wanted) in (int, float)
    numbers = _numbers(text) if is_number else []
    for found in [*cells, *_readings(text), *numbers]:
        if same(wanted, found, expect.tolerance):
            return Score(True, [], _value_error(wanted, found), steady(found))
    shown = cells or numbers or [text.strip()]
    actual = shown[0] if len(shown) == 1 else shown
    diff = [{"kind": "value", "expected": wanted, "actual": steady(actual)}]
    return Score(False, _bounded(diff), _value_error(wanted, actual), steady(actual))


def _value_error(wanted: Any, actual: Any) -> dict[str, Any]:
    if isinstance(wanted, bool) or not all(isinstance(steady(side), int | float) for side in (wanted, actual)):
        return {}
    error = abs(Decimal(str(steady(wanted))) - Decimal(str(steady(actual))))
    return {"mean_error": {"value": float(error)}} if error < Decimal("1e308") else {}


def _numbers(text: str) -> list[Decimal]:
    return [Decimal(number.translate(_SIGNS)) for number in _NUMBER.findall(text)]


def _readings(text: str) -> list[Any]:
    """What the whole output may stand for: itself, or the value that it spells in JSON or as Python prints it."""
    text = text.strip()
    if not text:
        return []
    try:
        return [text, json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))]
    except (ValueError, RecursionError):
        return [text]


def _score_text(wanted: str, text: str) -> Score:
    phrase, whole = (" ".join(words.casefold().split()) for words in (wanted, text))
    start = (
        r"(?<![\w.])(?<!\d,)(?<!\s-)(?<!^-)" if phrase[0].isdigit() else r"(?<![a-z])" if phrase[0].isalpha() else ""
    )
    end = r"(?![.,]?\d)" if phrase[-1].isdigit() else r"(?![a-z])" if phrase[-1].isalpha() else ""
    if re.search(start + re.escape(phrase) + end, whole):
        return Score(True, [], {}, phrase)
    return Score(False, _bounded([{"kind": "text", "expected": wanted, "actual": text}]), {}, whole)


def _bounded(diff: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first entries of each kind, so that many of one kind don't hide another, and a count of the rest."""
    counts: Counter[str] = Counter()
    kept = []
    for entry in diff:
        counts[entry["kind"]] += 1
        if counts[entry["kind"]] <= _ENTRIES_OF_A_KIND:
            kept.append(_shortened(entry))
    rest = {kind: count - _ENTRIES_OF_A_KIND for kind, count in counts.items() if count > _ENTRIES_OF_A_KIND}
    return [*kept, {"kind": "more", "counts": rest}] if rest else kept


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _shortened(cell) for name, cell in list(value.items())[:_CELLS_OF_A_ROW]}
    if isinstance(value, list):
        return [_shortened(cell) for cell in value[:_CELLS_OF_A_ROW]]
    value = jsonable(value)
    is_long = isinstance(value, str) and len(value) > _CHARACTERS_OF_A_CELL
    return shorten(value, _CHARACTERS_OF_A_CELL + 1) if is_long else value


def _describe(entry: dict[str, Any]) -> str:
    expected, actual = to_json(entry.get("expected")), to_json(entry.get("actual"))
    match entry:
        case {"kind": "changed", "row": row, "key": key, "field": field}:
            named = ", ".join(f"{name} {to_json(cell)}" for name, cell in key.items())
            return f"row {row}{f' ({named})' if named else ''}: {field} is {actual}, expected {expected}"
        case {"kind": "missing", "row": row}:
            return f"row {row} is missing: {expected}"
        case {"kind": "extra", "actual_row": row}:
            return f"extra row, at {row}: {actual}"
        case {"kind": "out_of_order", "row": row, "actual_row": place}:
            return f"row {row} is out of order, at {place}: {expected}"
        case {"kind": "missing_field", "field": field, "columns": columns}:
            return f"no column for field {to_json(field)}; the table has {', '.join(columns) or 'none'}"
        case {"kind": "no_table", "artifact": artifact, "tables": tables}:
            return (
                f'no table "{artifact}"; the answer has {", ".join(tables) or "none"}'
                if artifact
                else "no table was made"
            )
        case {"kind": "value"}:
            return f"the value is {actual}, expected {expected}"
        case {"kind": "text"}:
            return f"the text lacks {expected}: {actual}"
        case {"kind": "more", "counts": counts}:
            return "and more: " + ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items())
    return to_json(entry)
