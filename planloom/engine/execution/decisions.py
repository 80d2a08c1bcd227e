"""What a person does to a run that has stopped: approve, reject, resume, resolve or cancel it.

Each takes hold of the run, checks that it is still as the caller believes, and changes it in one transaction, so
that of two people who decide at once, one gets a `ConflictError`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from planloom.engine.caller import restored
from planloom.engine.execution.ending import Ending
from planloom.engine.execution.functions import FUNCTIONS
from planloom.engine.execution.history import Runs, current_row, mark_dead
from planloom.engine.execution.journal import call_id
from planloom.engine.execution.recorder import cancelled_here
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.execution.runner import execute, wait_for
from planloom.engine.options import OnEvent
from planloom.engine.plans.plan import Plan, named_calls
from planloom.engine.records import Run
from planloom.engine.session import Scope, Work
from planloom.errors import ConflictError, UsageError
from planloom.models import Meter
from planloom.storage import Store, runs
from planloom.storage.database import timestamp
from planloom.storage.packing import pack
from planloom.storage.runs import Entry, RunRow

_CANCEL_PATIENCE_SECONDS = 2.0
_NEXT_MOVE = {
    "needs_approval": " Approve or reject it.",
    "in_doubt": " Settle its action with `resolve`.",
    "interrupted": " Resume it.",
}


@dataclass
class _Change:
    """What a decision does to a held run."""

    store: Store
    row: RunRow
    entries: list[Entry]
    changed: list[Entry] = field(default_factory=list)
    dropped: list[Entry] = field(default_factory=list)
    decision: dict[str, Any] | None = None

    def having(self, *statuses: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.status in statuses]

    def decide(self, verdict: str, entries: list[Entry], by: str | None = None, reason: str | None = None) -> None:
        if not isinstance(by, str | None) or not isinstance(reason, str | None):
            raise UsageError("by and reason are text.")
        self.changed += entries
        calls = [call_id(self.row.id, entry.slot) for entry in entries]
        self.decision = {"verdict": verdict, "calls": calls, "by": by, "reason": reason, "at": timestamp()}


def approve(scope: Scope, run_id: str, calls: Collection[str] | None, by: str | None, on_event: OnEvent | None) -> Run:
    if isinstance(calls, str) or not isinstance(calls, Iterable | None):
        raise UsageError("calls is a list of the ids that were reviewed: [call.id for call in run.pending].")
    calls = None if calls is None else list(calls)

    def decide(change: _Change) -> None:
        pending = change.having("pending")
        if calls is not None:
            require_reviewed(run_id, calls, [call_id(run_id, entry.slot) for entry in pending])
        change.decide("approved", [entry._replace(status="approved") for entry in pending], by)

    return _carry_on(scope, run_id, "approved", ["needs_approval"], decide, on_event)


def require_reviewed(run_id: str, calls: Collection[str], pending: Collection[str]) -> None:
    if set(map(str, calls)) != set(pending):
        raise ConflictError(
            f"The calls that were reviewed are not those that {run_id} has pending, so nothing was approved. "
            "Pending calls are decided together: review all of them again."
        )


def require_status(run_id: str, status: str, verb: str, statuses: Collection[str]) -> None:
    if status not in statuses:
        raise ConflictError(f"{run_id} can't be {verb}: its status is {status}.{_NEXT_MOVE.get(status, '')}")


def resume(scope: Scope, run_id: str, on_event: OnEvent | None) -> Run:
    return _carry_on(scope, run_id, "resumed", ["interrupted", "failed"], _retry, on_event)


def resumption(run_id: str) -> Work:
    """Takes on a run whose holder was lost, unless someone else has since."""
    return partial(_decide_and_execute, run_id, "resumed", ["interrupted"], _retry)


def _retry(change: _Change) -> None:
    fatal = Ending(change.row.status, change.row.error).failed_call
    change.dropped += [entry for entry in change.entries if entry.slot == fatal and entry.kind != "action"]
    change.dropped += change.having("stopped", "pending")


def resolve(scope: Scope, run_id: str, happened: bool, result: Any, by: str | None, on_event: OnEvent | None) -> Run:
    if not isinstance(happened, bool) or (result is not None and not happened):
        raise UsageError("Give happened=True, with the action's result if it has one, or else happened=False.")

    def decide(change: _Change) -> None:
        outcome = pack(result, change.store.blobs, run_id) if happened else None
        status = "succeeded" if happened else "approved"
        settled = [entry._replace(status=status, result=outcome) for entry in change.having("started")]
        change.decide("happened" if happened else "did_not_happen", settled, by)

    return _carry_on(scope, run_id, "resolved", ["in_doubt"], decide, on_event)


def reject(scope: Scope, run_id: str, reason: str | None, by: str | None) -> Run:
    with _held(scope, run_id, "rejected", ["needs_approval"]) as change:
        unmade = change.having("pending", "approved")
        change.decide("rejected", [entry._replace(status="rejected") for entry in unmade], by, reason)
        _commit(scope, change, status="rejected")
    return Runs(scope).get(run_id)


def cancel(scope: Scope, run_id: str) -> Run:
    """A run that has already ended is left as it is."""
    with scope.store.database.write() as connection:
        status = runs.get_run(connection, scope.owner, run_id).status
        if status == "running":
            runs.update_run(connection, run_id, cancel_requested=True)
            cancelled_here.add(run_id)
    run = wait_for(scope, run_id, _CANCEL_PATIENCE_SECONDS)
    if run.status == "running":
        return run
    cancelled_here.discard(run_id)
    # One that is found in doubt only now stays so: its action still has to be looked into.
    waiting = ["needs_approval", "interrupted", *(["in_doubt"] if status == "in_doubt" else [])]
    with suppress(ConflictError), _held(scope, run_id, "cancelled", waiting) as change:
        change.changed += [entry._replace(status="rejected") for entry in change.having("pending", "approved")]
        _commit(scope, change, status="cancelled")
    return Runs(scope).get(run_id)


def _carry_on(
    scope: Scope,
    run_id: str,
    verb: str,
    statuses: list[str],
    decide: Callable[[_Change], None],
    on_event: OnEvent | None,
) -> Run:
    require_status(run_id, current_row(scope, run_id).status, verb, statuses)
    work = partial(_decide_and_execute, run_id, verb, statuses, decide)
    return scope.runner.execute(scope, run_id, work, on_event, None)


def _decide_and_execute(
    run_id: str,
    verb: str,
    statuses: list[str],
    decide: Callable[[_Change], None],
    scope: Scope,
    on_event: OnEvent | None,
    meter: Meter | None,
) -> Run:
    with _held(scope, run_id, verb, statuses) as change:
        terms, plan = RunConfig(**change.row.terms), Plan(change.row.source)
        if not change.entries:  # It has done nothing yet, so a saved plan is checked for drift again.
            plan = Plan(plan.source, name=terms.plan_name, version=terms.plan_version)
        scope = restored(scope, terms.access)
        _require_functions(scope, change, plan, terms)
        decide(change)
        # A run's level is the weakest at which any part of it ran.
        isolation = "process" if scope.sandbox.isolation == "process" else change.row.isolation
        row = _commit(scope, change, status="running", error=None, cancel_requested=False, isolation=isolation)
        cancelled_here.discard(run_id)
        return execute(scope, row, plan, on_event, meter)


def _require_functions(scope: Scope, change: _Change, plan: Plan, terms: RunConfig) -> None:
    """Before anything changes, so that the run can still be carried on by someone who has them."""
    run_id = change.row.id
    # The journal also knows of the calls that the plan makes through a variable.
    called = {name for name, _ in named_calls(plan)} | {entry.name for entry in change.entries}
    for name, kind in terms.functions.items():
        tool = scope.tools.get(name)
        if tool is not None and tool.is_action != (kind == "action"):
            raise ConflictError(f'"{name}" has changed between tool and action since {run_id} began. Start a new run.')
        if name in called and tool is None and not (name in FUNCTIONS and FUNCTIONS[name].is_offered(scope)):
            raise UsageError(
                f'{run_id} needs "{name}", which this Engine lacks. Give it the tools and sources that the run began '
                "with: on the command line, the same --tools and --source."
            )


@contextmanager
def _held(scope: Scope, run_id: str, verb: str, statuses: list[str]) -> Iterator[_Change]:
    require_status(run_id, current_row(scope, run_id).status, verb, statuses)
    with scope.store.locks.hold(run_id):
        with scope.store.database.write() as connection:
            # Whoever ran it no longer holds it.
            row = mark_dead(connection, runs.get_run(connection, scope.owner, run_id))
            entries = runs.get_entries(connection, run_id)
        require_status(run_id, row.status, verb, statuses)
        yield _Change(scope.store, row, entries)


def _commit(scope: Scope, change: _Change, **values: Any) -> RunRow:
    row, database = change.row, scope.store.database
    decisions = [*row.decisions, *filter(None, [change.decision])]
    with database.write() as connection:
        runs.delete_entries(connection, row.id, change.dropped)
        runs.put_entries(database, connection, row.id, change.changed)
        runs.update_run(connection, row.id, decisions=decisions, **values)
        return runs.get_run(connection, row.owner, row.id)
