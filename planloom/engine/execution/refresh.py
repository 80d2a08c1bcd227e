"""Keeps an approval from acting on stale reads: the run's queries are repeated before the approved actions are made.

A query whose result has changed gets the new one in the journal, so the plan itself decides what is still wanted, and
the run replays as if it had read that in the first place.

A query that the run has already acted on is different, because its own actions may have changed the result. It is
tried once as the run pauses. If the plan would then still ask for the pending actions, it can be repeated on approval,
and its result is replaced only when one of them is no longer wanted.
"""

import re
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from planloom.engine.execution.context import RunContext
from planloom.engine.execution.executor import CallExecutor
from planloom.engine.execution.gate import EndPass, Gate, GateCall, RehearsalPolicy
from planloom.engine.execution.journal import Journal
from planloom.errors import ToolError
from planloom.sandbox import Failure, Program
from planloom.storage.packing import pack
from planloom.storage.runs import Entry, Slot
from planloom.tools import Bound
from planloom.values import fingerprint

# A database's own clock and random numbers, which differ at every call although no data has changed.
_VOLATILE = re.compile(r"(?i)\b(now|rand|random|\w*uuid\w*|newid|\w*date|\w*time\w*)\s*\(|\b(current_|local)time")


@dataclass(frozen=True)
class Refresher:
    run_ctx: RunContext
    program: Program
    journal: Journal
    # The actions that the plan would ask for, were this its journal.
    actions_ahead: Callable[[Journal], list[GateCall]]

    def can_repeat_all(self) -> bool:
        """As the run pauses, whether the queries that it has acted on still lead to its pending actions."""
        try:
            return self._still_wanted(self._repeat(self._acted_on()))
        except ToolError:
            return False

    def refresh(self, *, can_repeat_all: bool) -> bool:
        """Gives whether any result was replaced. It raises ToolError if a query now fails."""
        acted_on = self._acted_on()
        queries = {entry.slot for entry in self.journal if entry.is_query and entry.is_settled}
        changed = self._repeat(queries if can_repeat_all else queries - acted_on)
        if any(entry.slot in acted_on for entry in changed) and self._still_wanted(changed):
            changed = [entry for entry in changed if entry.slot not in acted_on]
        _replace(self.journal, changed)
        return bool(changed)

    def apply_present_rights(self) -> bool:
        """Repeats what was read under other limits than the owner has now, and gives whether any result was replaced.

        Unlike a change in the data, this can't be left out for a query that the run has acted on. So if the result of
        such a query differs, or a query is now refused, it raises ToolError.
        """
        if self.run_ctx.session.rights is None:
            return False
        acted_on = self._acted_on()
        changed = self._repeat({entry.slot for entry in self._outdated() if entry.is_settled})
        for entry in (entry for entry in changed if entry.slot in acted_on):
            raise ToolError(
                f"The run has acted on the query at line {entry.line}, and its owner's role now shows something else "
                "there, so it can't go on. Start a new run for what is left to do."
            )
        _replace(self.journal, changed)
        for entry in self._outdated():  # The plan didn't come to them.
            self.journal.drop(entry)
        return bool(changed)

    def _outdated(self) -> list[Entry]:
        return [entry for entry in self.journal if _is_outdated(entry, self.run_ctx.session.rights)]

    def _acted_on(self) -> set[Slot]:
        made = [entry.position for entry in self.journal if entry.was_made and not entry.cached]
        queries = [entry for entry in self.journal if entry.is_query and entry.is_settled] if made else []
        # An action that the plan has since passed by has no position, and may have followed any of them.
        last = max(made, default=0) if min(made, default=0) >= 0 else float("inf")
        return {entry.slot for entry in queries if entry.position < last}

    def _repeat(self, slots: Collection[Slot]) -> list[Entry]:
        """The entries of those whose results have changed, with the new results. Only a pass has their artifacts."""
        if not slots:
            return []
        with closing(CallExecutor(self.run_ctx)) as executor, suppress(EndPass):
            policy = _RepeatPolicy(executor, self.journal, set(slots))
            self.run_ctx.session.services.sandbox.run(self.program, Gate(self.journal, executor, policy))
        return policy.changed

    def _still_wanted(self, changed: list[Entry]) -> bool:
        if not changed:
            return True
        trial = Journal(self.journal, self.run_ctx.session.repos.blobs)
        _replace(trial, changed)
        waiting = {entry.slot for entry in self.journal if entry.status in ("pending", "approved")}
        return waiting <= {attempt.slot for attempt in self.actions_ahead(trial)}


def _is_outdated(entry: Entry, rights: str | None) -> bool:
    return entry.is_query and entry.result is not None and rights is not None and entry.note("rights") != rights


def _replace(journal: Journal, changed: list[Entry]) -> None:
    for entry in changed:
        journal.put(entry)
    if changed:
        journal.set_aside(entry for entry in journal if entry.is_settled and entry.position > changed[0].position)


@dataclass
class _RepeatPolicy(RehearsalPolicy):
    """Follows the recorded calls, and makes some of them again on the way."""

    executor: CallExecutor
    journal: Journal
    slots: set[Slot]
    changed: list[Entry] = field(default_factory=list)

    def recall(self, attempt: GateCall, entry: Entry) -> None:
        if entry.slot not in self.slots:
            return
        self.slots.remove(entry.slot)
        self.executor.restore(attempt.call, entry)  # It reads the versions of artifacts that it read before.
        if isinstance(bound := attempt.validated(self.executor), Bound):
            self._compare(attempt, bound, entry)
        if not self.slots:
            raise EndPass

    def answer(self, attempt: GateCall) -> Any:
        raise EndPass

    def _compare(self, attempt: GateCall, bound: Bound, entry: Entry) -> None:
        ctx = attempt.context(self.executor, "")
        value = self.executor.perform(entry.name, bound, ctx)
        is_outdated = _is_outdated(entry, self.executor.run_ctx.session.rights)
        if isinstance(value, Failure):
            if entry.status == "failed":
                return
            if is_outdated:
                raise ToolError(
                    f"The query at line {entry.line} can't be repeated in its owner's present role, so the run can't "
                    f"go on. {value.message}"
                )
            raise ToolError(
                f"The approved actions rest on the query at line {entry.line}, which could not be repeated, so none "
                f"was made. {value.message} Once that is put right, resume the run."
            )
        digest = fingerprint(value)
        if entry.status == "succeeded" and digest == fingerprint(self.journal.result(entry)):
            if is_outdated:
                self.journal.put(entry._replace(notes=ctx.notes() or None))
            return
        if entry.status == "succeeded" and not is_outdated and _VOLATILE.search(str(bound.arguments.get("sql"))):
            again = self.executor.perform(entry.name, bound, attempt.context(self.executor, ""))
            if isinstance(again, Failure) or fingerprint(again) != digest:
                warning = f"The query at line {entry.line} gives another result each time, so its first one was kept."
                warnings = list(dict.fromkeys([*entry.note("warnings", ()), warning]))
                self.journal.put(entry._replace(notes={**(entry.notes or {}), "warnings": warnings}))
                return
        run_ctx = self.executor.run_ctx
        result = pack(value, run_ctx.session.repos.blobs, run_ctx.run_id)
        self.changed.append(entry._replace(status="succeeded", result=result, notes=ctx.notes() or None))
