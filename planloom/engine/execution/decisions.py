"""What a person does to a run that has stopped: approve, reject, resume, resolve or cancel it.

Each takes hold of the run, checks that it is still as the caller believes, and changes it in one transaction, so
that of two people who decide at once, one gets a `ConflictError`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from planloom.cancellation import Token
from planloom.engine import holding
from planloom.engine.execution import late_actions
from planloom.engine.execution.ending import Ending
from planloom.engine.execution.functions import offered_functions
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.intent import Intent
from planloom.engine.execution.journal import call_id
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.execution.runner import execute
from planloom.engine.options import OnEvent
from planloom.engine.plans.plan import Plan, named_calls
from planloom.engine.records import Run
from planloom.engine.session import RunWork, Session
from planloom.engine.settings import Actions
from planloom.errors import ConflictError, UsageError
from planloom.models import Meter
from planloom.storage import Repositories
from planloom.storage.database import timestamp
from planloom.storage.packing import pack
from planloom.storage.runs import Entry, RunRow

_CANCEL_PATIENCE_SECONDS = 2.0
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
class _Change:
    """What a decision does to a held run."""

    repos: Repositories
    row: RunRow
    entries: list[Entry]
    precondition: Precondition
    changed: list[Entry] = field(default_factory=list)
    dropped: list[Entry] = field(default_factory=list)
    decision: dict[str, Any] | None = None
    # What the run may do in the hands of whoever goes on with it.
    mode: Actions = "deny"
    sources: Collection[str] = ()

    def having(self, *statuses: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.status in statuses]

    def decide(
        self, verdict: str, entries: list[Entry], by: str | None = None, reason: str | None = None, **more: Any
    ) -> None:
        if not isinstance(by, str | None) or not isinstance(reason, str | None):
            raise UsageError("by and reason are text.")
        self.changed += entries
        calls = [call_id(self.row.id, entry.slot) for entry in entries]
        self.decision = {"verdict": verdict, "calls": calls, "by": by, "reason": reason, "at": timestamp(), **more}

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
            return self.repos.runs.get(self.row.id)


def approve(
    session: Session, run_id: str, calls: Collection[str] | None, by: str | None, further: int, on_event: OnEvent | None
) -> Run:
    def decide(change: _Change) -> None:
        change.require_may_act()
        _require_sources(change)
        require_reviewed(run_id, calls, pending := change.having("pending"))
        allowance: dict[str, Any] = (
            {"further": further, "actions": sorted({entry.name for entry in pending})} if further else {}
        )
        change.decide("approved", [entry._replace(status="approved") for entry in pending], by, **allowance)

    return _execute(session, run_id, partial(_decide_and_execute, run_id, APPROVABLE, decide), on_event)


def listed_calls(calls: Collection[str] | None) -> list[str] | None:
    if isinstance(calls, str) or not isinstance(calls, Iterable | None):
        raise UsageError("calls is a list of the ids that were reviewed: [call.id for call in run.pending].")
    return None if calls is None else list(calls)


def require_reviewed(
    run_id: str, calls: Collection[str] | None, pending: Iterable[Entry], verb: str = "approved"
) -> None:
    if calls is not None and set(map(str, calls)) != {call_id(run_id, entry.slot) for entry in pending}:
        raise ConflictError(
            f"The calls that were reviewed are not those that {run_id} has pending, so nothing was {verb}. "
            "Pending calls are decided together: review all of them again."
        )


def resume(session: Session, run_id: str, on_event: OnEvent | None) -> Run:
    return _execute(session, run_id, partial(_decide_and_execute, run_id, RESUMABLE, _retry), on_event)


def resumption(run_id: str) -> RunWork:
    """Resumes a run whose holder was lost, unless someone else has since."""
    return partial(_decide_and_execute, run_id, Precondition("resumed", ("interrupted",)), _retry)


def take_over(session: Session, run_id: str, on_event: OnEvent | None) -> Run:
    """The run once it has ended or needs a person, whoever has to resume it."""
    history = RunHistory(session.repos)
    holding.take_over(
        session.repos.store,
        run_id,
        load=partial(history.row, run_id),
        is_unfinished=lambda row: row.status in ("running", "interrupted"),
        resume=partial(_execute, session, run_id, resumption(run_id), on_event),
    )
    return history.get(run_id)


def _retry(change: _Change) -> None:
    change.row.require_recorded("resumed")
    fatal = Ending(change.row.status, change.row.error).failed_call
    change.dropped += [entry for entry in change.entries if entry.slot == fatal and entry.kind != "action"]
    change.dropped += change.having("stopped", "pending")
    # Resuming is how a run that has used up its time goes on.
    change.row = replace(change.row, details={**(change.row.details or {}), "uncounted_seconds": change.row.seconds})


def resolve(
    session: Session, run_id: str, happened: bool, result: Any, by: str | None, on_event: OnEvent | None
) -> Run:
    def decide(change: _Change) -> None:
        if not happened:
            change.require_may_act()
            late_actions.require_ended(change.repos, run_id)
        outcome = pack(result, change.repos.blobs, run_id) if happened else None
        status = "succeeded" if happened else "approved"
        settled = [entry._replace(status=status, result=outcome) for entry in change.having("started")]
        change.decide("happened" if happened else "did_not_happen", settled, by)

    return _execute(session, run_id, partial(_decide_and_execute, run_id, RESOLVABLE, decide), on_event)


def reject(session: Session, run_id: str, calls: Collection[str] | None, reason: str | None, by: str | None) -> Run:
    calls = listed_calls(calls)
    with _held(session.repos, run_id, Precondition("rejected", APPROVABLE.statuses)) as change:
        require_reviewed(run_id, calls, change.having("pending"), "rejected")
        unmade = change.having("pending", "approved")
        change.decide("rejected", [entry._replace(status="rejected") for entry in unmade], by, reason)
        change.commit(status="rejected")
    return RunHistory(session.repos).get(run_id)


def cancel(session: Session, run_id: str) -> Run:
    """A run that has already ended is left as it is. It works for a caller that has itself been cancelled."""
    repos = session.repos
    with repos.transaction():
        if (status := repos.runs.get(run_id).status) == "running":
            repos.runs.update(run_id, cancel_requested=True)
            holding.notify_cancelled(run_id)
    with Token(shield=True):
        holding.wait_until_free(repos.store, run_id, _CANCEL_PATIENCE_SECONDS)
    # One that is found in doubt only now stays so: its action still has to be looked into.
    waiting = ("needs_approval", "interrupted", *(["in_doubt"] if status == "in_doubt" else []))
    with suppress(ConflictError), _held(repos, run_id, Precondition("cancelled", waiting)) as change:
        change.changed += [entry._replace(status="rejected") for entry in change.having("pending", "approved")]
        change.commit(status="cancelled")
    return RunHistory(repos).get(run_id)


def _execute(session: Session, run_id: str, work: RunWork, on_event: OnEvent | None) -> Run:
    return session.services.runner.execute(session, run_id, work, on_event, None)


def _decide_and_execute(
    run_id: str,
    precondition: Precondition,
    decide: Callable[[_Change], None],
    session: Session,
    on_event: OnEvent | None,
    meter: Meter | None,
) -> Run:
    with _held(session.repos, run_id, precondition) as change:
        config, plan = RunConfig(**change.row.terms), Plan(change.row.source)
        if not change.entries:  # It has done nothing yet, so a saved plan is checked for drift again.
            plan = Plan(plan.source, name=config.plan_name, version=config.plan_version)
        session = session.resuming(config.access, run_id)
        _require_functions(session, change, plan, config)
        change.mode, change.sources = session.tightened(config.actions), session.sources.names
        decide(change)
        # A run's level is the weakest at which any part of it ran.
        isolation = "process" if session.services.sandbox.isolation == "process" else change.row.isolation
        reset = {"error": None, "cancel_requested": False, "details": change.row.details}
        row = change.commit(status="running", isolation=isolation, **reset)
        return execute(session, replace(row, terms={**row.terms, "actions": change.mode}), plan, on_event, meter)


def _require_functions(session: Session, change: _Change, plan: Plan, config: RunConfig) -> None:
    """Before anything changes, so that the run can still be resumed by someone who has them."""
    run_id, built_in = change.row.id, offered_functions(session)
    # The journal also knows of the calls that the plan makes through a variable.
    called = {name for name, _ in named_calls(plan)} | {entry.name for entry in change.entries}
    for name, kind in config.functions.items():
        tool = session.tools.get(name)
        if tool is not None and tool.is_action != (kind == "action"):
            raise ConflictError(f'"{name}" has changed between tool and action since {run_id} began. Start a new run.')
        if name in called and tool is None and name not in built_in:
            raise UsageError(
                f'{run_id} needs "{name}", which this Engine lacks. Give it the tools and sources that the run began '
                "with: on the command line, the same --tools and --source."
            )


def _require_sources(change: _Change) -> None:
    """An approval repeats the run's queries."""
    tables = {read["table"] for entry in change.entries for read in entry.note("reads", ()) if "table" in read}
    for source in sorted(
        {table.partition(".")[0] for table in tables} - {*change.sources, "views", "information_schema"}
    ):
        raise UsageError(
            f'{change.row.id} has read the source "{source}", which this Engine lacks, and an approval reads it again. '
            "Give it the sources that the run began with: on the command line, the same --source."
        )


@contextmanager
def _held(repos: Repositories, run_id: str, precondition: Precondition) -> Iterator[_Change]:
    history = RunHistory(repos)
    precondition.require(history.row(run_id))
    with holding.hold(repos.store, run_id, repos.runs.is_cancel_requested):
        with repos.transaction():
            # Whoever ran it no longer holds it.
            row, entries = history.mark_dead(repos.runs.get(run_id)), repos.runs.entries(run_id)
        yield _Change(repos, precondition.require(row), entries, precondition)
