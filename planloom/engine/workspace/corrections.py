"""A person's answers, which later runs use in place of a model's. The runs that are recorded never change."""

import builtins
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from planloom.engine.execution import journal
from planloom.engine.execution.functions import FUNCTIONS
from planloom.errors import NotFoundError, PrimitiveError, UsageError
from planloom.primitives import PrimitiveCall, row_key
from planloom.storage import Repositories
from planloom.storage.corrections import CorrectionRow
from planloom.storage.database import new_id, timestamp
from planloom.storage.packing import unpack
from planloom.storage.runs import Entry
from planloom.values import as_rows, decode, encode

_CALL_ID = re.compile(r"call_(\w+)_(\w+)_\d+")


@dataclass(frozen=True)
class Correction:
    """`primitive` is `classify`, `extract` or `summarize`. `call_id` and `row` are where it was made."""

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
class CallRow:
    """One row of a call, as its run had it. `answer` is None if the row or the call failed."""

    row: int
    input: Any
    answer: Any
    corrected: bool


class Corrections:
    def __init__(self, repos: Repositories) -> None:
        self._repos = repos

    def list(self) -> builtins.list[Correction]:
        """The newest first."""
        return [_record(row) for row in self._repos.corrections.all()]

    def rows(self, call_id: str) -> builtins.list[CallRow]:
        """The inputs of a primitive's call, with the answers that its plan received."""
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
    return call, [CallRow(row, given, answers[row], row in corrected) for row, given in enumerate(inputs)]


def standing_corrections(repos: Repositories, call: PrimitiveCall, inputs: list[Any]) -> list[Correction | None]:
    """For each of these inputs of the call, the correction that a later run would use, wherever it was made."""
    try:
        digest, keys = call.question().digest, [row_key(each) for each in inputs]
    except PrimitiveError:  # A call that is itself wrong can't have been corrected.
        return [None] * len(inputs)
    rows = {row.key: row for row in repos.corrections.all(question=digest)}
    return [_record(rows[key]) if key in rows else None for key in keys]


def correct(repos: Repositories, call_id: str, value: Any, row: int | None, by: str | None) -> Correction:
    if not isinstance(by, str | None):
        raise UsageError(f"by is a person's name, not {type(by).__name__}.")
    entry = _entry(repos, call_id)
    call = _call(repos, entry)
    inputs = _inputs(call)
    row = _chosen(call_id, row, len(inputs))
    try:
        question = call.question()
        key, accepted = row_key(inputs[row]), question.validate(value)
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
    kept = CorrectionRow(new_id("correction"), question.digest, key, encode(accepted), encode(details), timestamp())
    repos.corrections.put(kept)
    return _record(kept)


def _record(row: CorrectionRow) -> Correction:
    return Correction(
        row.id, value=decode(row.value), created=datetime.fromisoformat(row.created), **decode(row.details)
    )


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
