"""The gate's policy for a replay: only the journal answers, and any difference from it is reported.

No tool, source or model is present, and nothing is written.
"""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NoReturn

from planloom.artifacts import Draft
from planloom.cancellation import Token
from planloom.engine.execution.ending import Ending
from planloom.engine.execution.executor import CallExecutor
from planloom.engine.execution.gate import EndPass, Gate, GateCall
from planloom.engine.execution.journal import Journal, written
from planloom.engine.execution.run_config import RunConfig, library_versions, program_for
from planloom.engine.execution.runner import run_context_of
from planloom.engine.plans.plan import Plan
from planloom.engine.session import Session
from planloom.errors import ReplayError
from planloom.sandbox import Fault
from planloom.storage.packing import BlobReader
from planloom.storage.runs import Entry, RunRow
from planloom.values import decode

_SHOWN_CHARACTERS = 160


@dataclass(frozen=True)
class Recording:
    """All that a replay needs, from a workspace or a bundle. `digests` is by artifact identifier."""

    row: RunRow
    entries: list[Entry]
    digests: dict[str, str]
    blobs: BlobReader


def replay(session: Session, recording: Recording) -> dict[str, Draft]:
    """Gives the artifacts, made anew and found identical."""
    row = recording.row
    if row.status == "running":
        raise ReplayError(f"{row.id} is still running. Replay it when it has ended.")
    nothing = replace(session, caller=replace(session.caller.narrowed([], []), context={}))
    run_ctx = run_context_of(nothing, row, session.meter())
    program = program_for(Plan(row.source), decode(row.params), run_ctx.config, session.settings)
    policy = _ReplayPolicy(recording)
    with closing(CallExecutor(run_ctx)) as executor, Token(policy.poll):
        try:
            policy.compare_end(session.services.sandbox.run(program, Gate(policy.journal, executor, policy)))
        except EndPass:  # It has reached the point at which the run was stopped from outside.
            policy.compare_output()
    policy.compare_artifacts(executor.staging.drafts)
    return executor.staging.drafts


class _ReplayPolicy:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._row = recording, recording.row
        self.journal = Journal(recording.entries, recording.blobs)
        self._expected = [entry for entry in recording.entries if entry.is_settled and entry.position >= 0]
        self._is_whole = Ending(self._row.status, self._row.error).is_whole
        self._calls = self._characters = 0
        self._printed: list[str] = []

    def recall(self, attempt: GateCall, entry: Entry) -> None:
        if self._calls >= len(self._expected) or self._expected[self._calls] is not entry:
            self.answer(attempt)
        self._calls += 1

    def answer(self, attempt: GateCall) -> NoReturn:
        call = attempt.call
        made = written(call.name, call.args, call.kwargs)
        where = f"call {self._calls + 1}, at line {call.line}"
        if self._calls < len(self._expected):
            self._differ(f"{where}, is {made}, but the record has {self._describe(self._expected[self._calls])}")
        if self._is_whole:
            self._differ(f"{where}, is {made}, but the record has no more calls")
        raise EndPass

    def step(self, index: int) -> None:
        pass

    def output(self, text: str) -> None:
        self._printed.append(text)
        self._characters += len(text)

    def poll(self) -> None:
        if not self._is_whole and self._calls == len(self._expected) and self._characters >= len(self._row.output):
            raise EndPass

    def compare_end(self, fault: Fault | None) -> None:
        ended = _ending(vars(fault) if fault else None)
        if self._calls < len(self._expected):
            missed = self._describe(self._expected[self._calls])
            self._differ(f"the plan never made call {self._calls + 1}, {missed}. It {ended}")
        if self._is_whole and ended != _ending(self._row.error):
            self._differ(f"the plan {ended}, but the run {_ending(self._row.error)}")
        self.compare_output()

    def compare_output(self) -> None:
        recorded, printed = self._row.output, "".join(self._printed)
        if not self._is_whole:
            printed = printed[: len(recorded)]
        for number, (was, now) in enumerate(zip_longest(recorded.splitlines(True), printed.splitlines(True)), 1):
            if was != now:
                was, now = _from_first_difference(was or "", now or "")
                self._differ(f"line {number} of the output is {now!r}, but the record has {was!r}")

    def compare_artifacts(self, drafts: dict[str, Draft]) -> None:
        journaled = {note["artifact"]: note["digest"] for entry in self._expected if (note := entry.note("stored"))}
        # The artifacts of a run that died are from an earlier point than its journal.
        stored = self._recording.digests if self._is_whole else {}
        for identifier, digest in [*journaled.items(), *stored.items()]:
            made = drafts[identifier].digest if identifier in drafts else "none"
            if made != digest:
                self._differ(f'the artifact "{identifier}" has digest {made:.12}, but the record has {digest:.12}')

    def _describe(self, entry: Entry) -> str:
        return f"{self.journal.written(entry)} at line {entry.line}"

    def _differ(self, difference: str) -> NoReturn:
        then, now = RunConfig(**self._row.terms).versions, library_versions()
        changed = [f"{name} {then[name]} is now {now[name]}" for name in now if then.get(name, now[name]) != now[name]]
        hint = f" Since the run, {', '.join(changed)}." if changed else ""
        raise ReplayError(f"The replay of {self._row.id} differs: {difference}.{hint}")


def _ending(error: dict[str, Any] | None) -> str:
    if error is None:
        return "succeeded"
    return f"failed with {error['type']} at line {error.get('line')}: {error['message']}".rstrip(".")


def _from_first_difference(one: str, other: str) -> tuple[str, str]:
    same = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
    start = max(0, same - _SHOWN_CHARACTERS // 2)
    return one[start : start + _SHOWN_CHARACTERS], other[start : start + _SHOWN_CHARACTERS]
