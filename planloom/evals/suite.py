"""Reads a suite: JSON Lines, a case on each. Whatever is wrong with it is refused here, before anything is spent."""

import codecs
import hashlib
import json
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from planloom.engine.internal import Plan, as_plan, checked_params
from planloom.errors import UsageError, redact, suggest
from planloom.text import shorten

_CASE_KEYS = ("id", "question", "plan", "params", "sources", "tools", "notes", "expect")
_OPTIONS = {"rows": ("ordered", "tolerance", "artifact"), "value": ("tolerance", "artifact"), "text": ()}
_FILE_URLS = ("sqlite:///", "duckdb:///")


@dataclass(frozen=True)
class Expect:
    """The right answer. With `any_table`, as for a question, it need not be in the main table."""

    kind: Literal["rows", "value", "text"]
    wanted: Any
    ordered: bool = False
    tolerance: float = 1e-6
    artifact: str | None = None
    any_table: bool = False


@dataclass(frozen=True)
class Case:
    """A question or a plan, and its right answer. Paths are absolute. `fingerprint` covers the line and the plan."""

    id: str
    line: int
    question: str | None
    plan: Plan | None
    params: dict[str, Any]
    sources: dict[str, str]
    tools: tuple[Path, ...]
    notes: str | None
    expect: Expect
    fingerprint: str


def load_suite(path: str | os.PathLike[str]) -> list[Case]:
    try:
        content = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise UsageError(f"The suite {path} can't be read: {error.strerror}. Check the path.") from None
    folder = Path(path).absolute().parent
    cases: dict[str, Case] = {}
    # Split as bytes: text would also be split at separators that a JSON string may hold.
    for number, line in enumerate(content.splitlines(), 1):
        if not line.strip():
            continue
        try:
            case = _case(_parsed(line), number, folder)
            if case.id in cases:
                raise UsageError(f'The id "{case.id}" is also on line {cases[case.id].line}. Give each case its own.')
        except UsageError as error:
            raise UsageError(f"{path}, line {number}: {error}") from None
        cases[case.id] = case
    if not cases:
        raise UsageError(f"The suite {path} has no cases. Write one JSON object on each line.")
    return list(cases.values())


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line.decode(), object_pairs_hook=_without_repeats)
    except UsageError:
        raise
    except UnicodeError:
        raise UsageError("This is not UTF-8 text. Save the suite as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"This is not JSON ({error.msg}, column {error.colno}). Keep a case on one line.") from None
    except (ValueError, RecursionError):
        raise UsageError("This JSON is nested too deeply, or has too long a number.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise UsageError(f'The key "{key}" is given twice. Remove one.')
    return fields


def _case(fields: Any, line: int, folder: Path) -> Case:
    _check_keys(fields, _CASE_KEYS, "A case")
    identifier = str(fields["id"]) if type(fields.get("id")) is int else _text(fields, "id")
    if identifier is None:
        raise UsageError('The case has no "id". Give it one that no other case has.')
    question, plan_path = _text(fields, "question"), _text(fields, "plan")
    if (question is None) == (plan_path is None):
        raise UsageError(f'A case has a "question" or a "plan", and this has {"both" if question else "neither"}.')
    plan = as_plan(_existing(plan_path, folder, "plan")) if plan_path else None
    params = _optional(fields, "params", dict, "an object from names to values") or {}
    if plan is not None:
        checked_params(plan, params)
    elif params:
        raise UsageError('"params" goes with a "plan". Write the values into the question.')
    sources = _optional(fields, "sources", dict, "an object from names to paths or URLs") or {}
    tools = _optional(fields, "tools", list, "a list of paths") or []
    if "expect" not in fields:
        raise UsageError('The case has no "expect". Give it the right "rows", "value" or "text".')
    return Case(
        id=identifier,
        line=line,
        question=question,
        plan=plan,
        params=params,
        sources={name: _source(name, place, folder) for name, place in sources.items()},
        tools=tuple(_existing(tool, folder, "tools file") for tool in tools),
        notes=_optional(fields, "notes", str, "text"),
        expect=_expect(fields["expect"], any_table=plan is None),
        fingerprint=hashlib.sha256(json.dumps([fields, str(plan)], sort_keys=True).encode()).hexdigest()[:32],
    )


def _expect(fields: Any, *, any_table: bool) -> Expect:
    _check_keys(fields, (*_OPTIONS, *_OPTIONS["rows"]), '"expect"')
    kinds = [kind for kind in fields if kind in _OPTIONS]
    if len(kinds) != 1:
        raise UsageError(f'"expect" has one of "rows", "value" and "text", and this has {len(kinds)}.')
    [kind] = kinds
    for option in fields:
        if option not in (kind, *_OPTIONS[kind]):
            raise UsageError(f'"{option}" has no effect on "{kind}". Remove it.')
    if kind == "rows":
        _check_rows(fields["rows"])
    if kind == "text" and _text(fields, "text") is None:
        raise UsageError('"text" is text, not null.')
    tolerance = fields.get("tolerance", Expect.tolerance)
    if type(tolerance) not in (int, float) or not 0 <= tolerance <= sys.float_info.max:
        raise UsageError(f'"tolerance" is a number from 0 up, not {_brief(tolerance)}.')
    ordered = _optional(fields, "ordered", bool, "true or false") or False
    return Expect(kind, fields[kind], ordered, tolerance, _text(fields, "artifact"), any_table)


def _check_rows(rows: Any) -> None:
    if not isinstance(rows, list):
        raise UsageError(f'"rows" is a list, not {_brief(rows)}.')
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | dict) or not row:
            raise UsageError(f'Row {number} is {_brief(row)}. A row is a list or an object of cells, such as ["a", 1].')
        if type(row) is not type(rows[0]):
            raise UsageError(f"Row {number} is not of the same kind as row 1. Make all rows lists, or all objects.")
        if isinstance(row, list) and len(row) != len(rows[0]):
            raise UsageError(f"Row {number} has a length of {len(row)} and row 1 of {len(rows[0])}. Make them equal.")


def _source(name: str, place: Any, folder: Path) -> str:
    if not name.isidentifier():
        raise UsageError(f'The source name "{name}" must be letters, digits and underscores, with no digit first.')
    if isinstance(place, str) and "://" in place:
        scheme = next((scheme for scheme in _FILE_URLS if place.startswith(scheme)), None)
        return f"{scheme}{_existing(place.removeprefix(scheme), folder, 'source')}" if scheme else place
    return str(_existing(place, folder, "source"))


def _existing(place: Any, folder: Path, what: str) -> Path:
    if not isinstance(place, str) or not place.strip() or "\0" in place:
        raise UsageError(f"A {what} is given by its path, not {_brief(place)}.")
    try:
        return (folder / Path(place).expanduser()).resolve(strict=True)
    except (OSError, RuntimeError, UnicodeError):
        raise UsageError(f"There is no {what} at {folder / place}. Paths are relative to the suite.") from None


def _check_keys(fields: Any, known: tuple[str, ...], what: str) -> None:
    if not isinstance(fields, dict):
        raise UsageError(f"{what} is a JSON object, not {_brief(fields)}.")
    for key in fields:
        if key not in known:
            hint = suggest(key, known) or f" Its keys are {', '.join(known)}."
            raise UsageError(f'{what} has no key "{key}".{hint}')


def _optional(fields: dict[str, Any], key: str, kind: type, described: str) -> Any:
    value = fields.get(key)
    if value is not None and not isinstance(value, kind):
        raise UsageError(f'"{key}" is {described}, not {_brief(value)}.')
    return value


def _text(fields: dict[str, Any], key: str) -> str | None:
    text: str | None = _optional(fields, key, str, "text")
    if text is not None and not text.strip():
        raise UsageError(f'"{key}" is empty. Fill it in.')
    return text


def _brief(value: Any) -> str:
    if value and isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return shorten(redact(json.dumps(value)), 60)
