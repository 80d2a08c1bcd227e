"""A stopped run while someone holds it to decide: what must be true of it, and the one transaction that changes it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from planloom.engine import holding
from planloom.engine.execution.audit import log_decision
from planloom.engine.execution.decider import Decider
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.intent import Intent
from planloom.engine.execution.journal import call_id
from planloom.engine.execution.rules import Rules
from planloom.engine.settings import Actions
from planloom.errors import ConflictError, UsageError
from planloom.storage import Repositories
from planloom.storage.database import timestamp
from planloom.storage.runs import Entry, RunRow

_NEXT_MOVE = {
    "needs_approval": " Approve or reject it.",
    "in_doubt": " Settle its action with `resolve`.",
    "interrupted": " Resume it.",
}


@dataclass(frozen=True)
class Precondition:
    """The statuses from which a run can be `verb`. It is checked when asked for, and again once the run is held."""

    verb: str
    statuses: tuple[str, ...]

    def require(self, row: RunRow) -> RunRow:
        if row.status not in self.statuses:
            advice = _NEXT_MOVE.get(row.status, "")
            raise ConflictError(f"{row.id} can't be {self.verb}: its status is {row.status}.{advice}")
        return row


APPROVABLE = Precondition("approved", ("needs_approval",))
RESUMABLE = Precondition("resumed", ("interrupted", "failed"))
RESOLVABLE = Precondition("resolved", ("in_doubt",))


@dataclass
class HeldRun:
    """It gathers what a decision does to the run."""

    repos: Repositories
    row: RunRow
    entries: list[Entry]
    precondition: Precondition
    changed: list[Entry] = field(default_factory=list)
    dropped: list[Entry] = field(default_factory=list)
    decision: dict[str, Any] | None = None
    is_audited: bool = False
    # What the run may do in the hands of whoever goes on with it.
    mode: Actions = "deny"
    rules: Rules = field(default_factory=Rules)
    sources: Collection[str] = ()

    def having(self, *statuses: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.status in statuses]

    def decide(
        self, verdict: str, entries: list[Entry], decider: Decider, reason: str | None = None, **more: Any
    ) -> None:
        if not isinstance(reason, str | None):
            raise UsageError("by and reason are text.")
        self.changed += entries
        calls = [call_id(self.row.id, entry.slot) for entry in entries]
        self.decision = {"verdict": verdict, "calls": calls, "reason": reason, "at": timestamp(), **more}
        self.decision |= decider.signature(self.row)
        self.is_audited = decider.is_audited

    def require_may_act(self) -> None:
        if self.mode == "deny":
            raise ConflictError(
                f'Actions are denied here, so {self.row.id} is left as it was. Set actions to "ask" to decide.'
            )

    def commit(self, **values: Any) -> RunRow:
        decisions = [*self.row.decisions, *filter(None, [self.decision])]
        with self.repos.transaction():
            # An amendment withdraws a run without holding it.
            self.precondition.require(self.repos.runs.get(self.row.id))
            if values["status"] == "running":
                Intent(self.repos, self.row.intent).require_turn(self.row.id)
            self.repos.runs.update(self.row.id, self.changed, self.dropped, decisions=decisions, **values)
            row = self.repos.runs.get(self.row.id)
            if self.is_audited:
                log_decision(self.repos, row)
            return row


@contextmanager
def held(repos: Repositories, run_id: str, precondition: Precondition) -> Iterator[HeldRun]:
    history = RunHistory(repos)
    precondition.require(history.row(run_id))
    with holding.hold(repos.store, run_id, repos.runs.is_cancel_requested):
        with repos.transaction():
            # Whoever ran it no longer holds it.
            row, entries = history.mark_dead(repos.runs.get(run_id)), repos.runs.entries(run_id)
        yield HeldRun(repos, precondition.require(row), entries, precondition)
