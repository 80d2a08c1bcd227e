"""A person's answers, which later runs use in place of a model's. The runs that are recorded never change."""

import builtins
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from planloom.engine.execution import journal
from planloom.engine.execution.functions import FUNCTIONS
from planloom.errors import NotFoundError, PrimitiveError, UsageError
from planloom.primitives import PrimitiveCall, row_key
from planloom.primitives.inputs import text_of
from planloom.primitives.match import Match
from planloom.storage import Repositories
from planloom.storage.corrections import CorrectionRow
from planloom.storage.database import new_id, timestamp
from planloom.storage.packing import unpack
from planloom.storage.runs import Entry
from planloom.values import as_rows, decode, encode

_CALL_ID = re.compile(r"call_(\w+)_(\w+)_\d+")


@dataclass(frozen=True)
class Correction:
    """`primitive` is `classify`, `extract`, `match` or `summarize`. `call_id` and `row` are where it was made.

    For `match`, `value` is an index in that call, and a further field, `candidate`, is what it stood for.
    """

    id: str
    primitive: str
    instructions: str
    input: Any
    value: Any
    call_id: str
    row: int
    by: str | None
    created: datetime


@dataclass(frozen=True)
class MatchCorrection(Correction):
    candidate: Any


@dataclass(frozen=True)
class CallRow:
    """One row of a call, as its run had it. `answer` is None if the row or the call failed."""

    row: int
    input: Any
    answer: Any
    corrected: bool


@dataclass(frozen=True)
class MatchRow(CallRow):
    candidate: Any


@dataclass(frozen=True)
class LearningRow(CallRow):
    """A row of a call that learned some of its labels, of which this may be one."""

    learned: bool


class Corrections:
    def __init__(self, repos: Repositories) -> None:
        self._repos = repos

    def list(self) -> builtins.list[Correction]:
        """The newest first."""
        return [_record(row) for row in self._repos.corrections.all()]

    def rows(self, call_id: str) -> builtins.list[CallRow]:
        """The inputs of a primitive's call, with the answers that its plan received. Learned ones come first.

        Those are in order of review, the least sure first. Each has its number in the call as `row`.
        """
        return asked_in(self._repos, call_id)[1]

    def delete(self, correction_id: str) -> None:
        """Later runs go back to the model's answer."""
        if not self._repos.corrections.remove(correction_id):
            raise NotFoundError(f'No correction "{correction_id}". `planloom corrections list` shows them.')
        self._repos.scrub()


def asked_in(repos: Repositories, call_id: str) -> tuple[PrimitiveCall, list[CallRow]]:
    """A primitive's call: its arguments by name, and its rows."""
    entry = _entry(repos, call_id)
    call = _call(repos, entry)
    inputs = _inputs(call)
    answers = [None] * len(inputs)
    if entry.status == "succeeded" and entry.result is not None:
        result = unpack(entry.result, repos.blobs)
        answers = [result] if call.is_single else result
    corrected = set(entry.note("corrected", ()))
    rows = [CallRow(row, given, answers[row], row in corrected) for row, given in enumerate(inputs)]
    if (candidates := call.candidates()) is not None:
        rows = [MatchRow(**vars(row), candidate=_chosen_from(candidates, row.answer)) for row in rows]
    if entry.status == "succeeded" and (rank := {row: place for place, row in enumerate(entry.note("learned", ()))}):
        rows.sort(key=lambda each: rank.get(each.row, len(rank)))
        rows = [LearningRow(**vars(each), learned=each.row in rank) for each in rows]
    return call, rows


def row_errors(repos: Repositories, call_id: str, rows: list[CallRow]) -> list[str | None]:
    """For each of these rows of the call, why its plan got no answer. A match's None is otherwise "no match"."""
    entry = _entry(repos, call_id)
    reasons = {row: reason for reason, failed in entry.note("failed", {}).items() for row in failed}
    otherwise = "the call did not finish" if entry.result is None else None
    return [reasons.get(each.row, otherwise) for each in rows]


def closest_candidates(call: PrimitiveCall, like: Any) -> dict[int, Any]:
    """By index, those of a `match` that are spelled most like an input, or like what a person has typed."""
    with suppress(PrimitiveError):  # A call that is itself wrong has none.
        if (candidates := call.candidates()) and isinstance(question := call.question(), Match):
            return {index: candidates[index] for index in question.closest(text_of(like))}
    return {}


def standing_corrections(repos: Repositories, call: PrimitiveCall, rows: list[CallRow]) -> list[Correction | None]:
    """For each of these rows of the call, the correction that a later run would use, with the value that it gives."""
    try:
        question, keys = call.question(), [row_key(each.input) for each in rows]
    except PrimitiveError:  # A call that is itself wrong can't have been corrected.
        return [None] * len(rows)
    stored = {each.key: each for each in repos.corrections.all(question=question.digest)}

    def standing(row: int, key: str) -> Correction | None:
        if key not in stored or not question.is_settled_by(row, value := decode(stored[key].value)):
            return None
        return replace(_record(stored[key]), value=question.delivered(row, value))

    return [standing(each.row, key) for each, key in zip(rows, keys, strict=True)]


def correct(repos: Repositories, call_id: str, value: Any, row: int | None, by: str | None) -> Correction:
    if not isinstance(by, str | None):
        raise UsageError(f"by is a person's name, not {type(by).__name__}.")
    entry = _entry(repos, call_id)
    call = _call(repos, entry)
    inputs = _inputs(call)
    row = _chosen(call_id, row, len(inputs))
    try:
        question = call.question()
        key, accepted = row_key(inputs[row]), question.correction(row, value)
    except PrimitiveError as error:
        raise UsageError(f"{call_id} can't be corrected, because the call itself is wrong: {error}") from None
    details = {
        "primitive": call.primitive.name,
        "instructions": question.instructions,
        "input": inputs[row],
        "call_id": call_id,
        "row": row,
        "by": by,
    }
    if (candidates := call.candidates()) is not None:
        details |= {"value": value, "candidate": _chosen_from(candidates, value)}
    kept = CorrectionRow(new_id("correction"), question.digest, key, encode(accepted), encode(details), timestamp())
    repos.corrections.put(kept)
    return _record(kept)


def _record(row: CorrectionRow) -> Correction:
    fields = {"value": decode(row.value), "created": datetime.fromisoformat(row.created), **decode(row.details)}
    return MatchCorrection(row.id, **fields) if "candidate" in fields else Correction(row.id, **fields)


def _chosen_from(candidates: list[Any], index: int | None) -> Any:
    return None if index is None else candidates[index]


def _entry(repos: Repositories, call_id: str) -> Entry:
    if match := _CALL_ID.fullmatch(str(call_id)):
        with suppress(NotFoundError):
            run = repos.runs.get(f"run_{match[1]}").require_recorded("corrected")
            for entry in repos.runs.entries_with_key(run.id, match[2]):
                if journal.call_id(run.id, entry.slot) != call_id:
                    continue
                if entry.kind != "primitive":
                    raise UsageError(
                        f"{call_id} is a call of {entry.name}. Only a primitive's answers can be corrected."
                    )
                return entry
    raise NotFoundError(f'No call "{call_id}". `planloom runs show RUN_ID` gives the ids of a run\'s primitive calls.')


def _call(repos: Repositories, entry: Entry) -> PrimitiveCall:
    written = unpack(entry.arguments, repos.blobs, as_rows)
    call = FUNCTIONS[entry.name].bind([], written)
    assert isinstance(call, PrimitiveCall)
    return call


def _inputs(call: PrimitiveCall) -> list[Any]:
    try:
        return call.rows()
    except PrimitiveError:
        raise UsageError("The call has no rows, because its plan gave it no list of inputs. Fix the plan.") from None


def _chosen(call_id: str, row: int | None, count: int) -> int:
    if row is None and count == 1:
        return 0
    if type(row) is int and 0 <= row < count:
        return row
    if not count:
        raise UsageError(f"{call_id} has no rows to correct.")
    fault = "Say which row to correct" if row is None else f"There is no row {row!r}"
    rows = f"rows 0 to {count - 1}" if count > 1 else "only row 0"
    raise UsageError(f"{fault}: the call has {rows}. `planloom correct {call_id}` shows them.")
