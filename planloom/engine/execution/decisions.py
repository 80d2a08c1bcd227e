"""What a person does to a run that has stopped: approve, reject, resume, resolve or cancel it.

Each takes hold of the run, checks that it is still as the caller believes, and changes it in one transaction, so
that of two people who decide at once, one gets a `ConflictError`.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from planloom.cancellation import Token
from planloom.engine import holding
from planloom.engine.execution import late_actions
from planloom.engine.execution.decider import Decider
from planloom.engine.execution.ending import Ending
from planloom.engine.execution.functions import offered_functions
from planloom.engine.execution.held_run import APPROVABLE, RESOLVABLE, RESUMABLE, HeldRun, Precondition, held
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.rules import Rules, rules_for
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.execution.runner import execute
from planloom.engine.options import OnEvent
from planloom.engine.plans.plan import Plan, named_calls
from planloom.engine.records import Run
from planloom.engine.session import RunWork, Session
from planloom.errors import ConflictError, UsageError
from planloom.models import Meter
from planloom.storage import Repositories
from planloom.storage.packing import pack

_CANCEL_PATIENCE_SECONDS = 2.0


def approve(
    session: Session,
    run_id: str,
    calls: Collection[str] | None,
    decider: Decider,
    further: int,
    on_event: OnEvent | None,
) -> Run:
    """`session` is that of the run's owner, whoever decides."""

    def decide(change: HeldRun) -> None:
        _approve(change, calls, decider, further)
        _require_sources(change)

    return _execute(session, run_id, partial(_decide_and_execute, run_id, APPROVABLE, decide), on_event)


def approve_for_later(
    session: Session, run_id: str, calls: Collection[str] | None, decider: Decider, further: int
) -> None:
    """For a run whose context only its owner can give again. The approved actions are made when they resume it."""
    with held(session.repos, run_id, APPROVABLE) as change:
        config = RunConfig(**change.row.terms)
        change.mode = session.tightened(config.actions)
        change.rules = rules_for(session, Plan(change.row.source), config)
        _approve(change, calls, decider, further)
        message = "It is approved. Its context was not all stored, so resume it from a view that has that context."
        change.commit(status="interrupted", error={"type": "ContextNeeded", "message": message})


def _approve(change: HeldRun, calls: Collection[str] | None, decider: Decider, further: int) -> None:
    """What waits for someone else is listed again when the run comes to it."""
    change.require_may_act()
    theirs = decider.reviewed(change.rules, change.row, pending := change.having("pending"), calls)
    allowance: dict[str, Any] = (
        {"further": further, "actions": sorted({entry.name for entry in theirs})} if further else {}
    )
    notes = {"approved_as": role} if (role := decider.second_role(change.row)) else None
    approved = {entry.slot: entry._replace(status="approved", notes=notes) for entry in theirs}
    change.decide("approved", list(approved.values()), decider, **allowance)
    change.dropped += [entry for entry in pending if entry.slot not in approved]


def listed_calls(calls: Collection[str] | None) -> list[str] | None:
    if isinstance(calls, str) or not isinstance(calls, Iterable | None):
        raise UsageError("calls is a list of the ids that were reviewed: [call.id for call in run.pending].")
    return None if calls is None else list(calls)


def resume(session: Session, run_id: str, on_event: OnEvent | None) -> Run:
    return _execute(session, run_id, partial(_decide_and_execute, run_id, RESUMABLE, _retry), on_event)


def resumption(run_id: str) -> RunWork:
    """Resumes a run whose holder was lost, unless someone else has since."""
    return partial(_decide_and_execute, run_id, Precondition("resumed", ("interrupted",)), _retry)


def take_over(session: Session, run_id: str, on_event: OnEvent | None) -> Run:
    """The run once it has ended or needs a person, whoever has to resume it."""
    history = RunHistory.of(session)
    holding.take_over(
        session.repos.store,
        run_id,
        load=partial(history.row, run_id),
        is_unfinished=lambda row: row.status in ("running", "interrupted"),
        resume=partial(_execute, session, run_id, resumption(run_id), on_event),
    )
    return history.get(run_id)


def _retry(change: HeldRun) -> None:
    change.row.require_recorded("resumed")
    fatal = Ending(change.row.status, change.row.error).failed_call
    change.dropped += [entry for entry in change.entries if entry.slot == fatal and entry.kind != "action"]
    change.dropped += change.having("stopped", "pending")
    # Resuming is how a run that has used up its time goes on.
    change.row = replace(change.row, details={**(change.row.details or {}), "uncounted_seconds": change.row.seconds})


def resolve(
    session: Session, run_id: str, happened: bool, result: Any, decider: Decider, on_event: OnEvent | None
) -> Run:
    def decide(change: HeldRun) -> None:
        if not happened:
            change.require_may_act()
            late_actions.require_ended(change.repos, run_id)
        outcome = pack(result, change.repos.blobs, run_id) if happened else None
        status = "succeeded" if happened else "approved"
        settled = [entry._replace(status=status, result=outcome) for entry in change.having("started")]
        change.decide("happened" if happened else "did_not_happen", settled, decider)

    return _execute(session, run_id, partial(_decide_and_execute, run_id, RESOLVABLE, decide), on_event)


def reject(
    repos: Repositories, rules: Rules, run_id: str, calls: Collection[str] | None, reason: str | None, decider: Decider
) -> None:
    """`repos` are those of the run's owner. Anyone's rejection ends the whole run."""
    calls = listed_calls(calls)
    with held(repos, run_id, Precondition("rejected", APPROVABLE.statuses)) as change:
        decider.reviewed(rules, change.row, change.having("pending"), calls, "rejected")
        unmade = change.having("pending", "approved")
        change.decide("rejected", [entry._replace(status="rejected") for entry in unmade], decider, reason)
        change.commit(status="rejected")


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
    with suppress(ConflictError), held(repos, run_id, Precondition("cancelled", waiting)) as change:
        change.changed += [entry._replace(status="rejected") for entry in change.having("pending", "approved")]
        change.commit(status="cancelled")
    return RunHistory.of(session).get(run_id)


def _execute(session: Session, run_id: str, work: RunWork, on_event: OnEvent | None) -> Run:
    return session.services.runner.execute(session, run_id, work, on_event, None)


def _decide_and_execute(
    run_id: str,
    precondition: Precondition,
    decide: Callable[[HeldRun], None],
    session: Session,
    on_event: OnEvent | None,
    meter: Meter | None,
) -> Run:
    with held(session.repos, run_id, precondition) as change:
        config, plan = RunConfig(**change.row.terms), Plan(change.row.source)
        if not change.entries:  # It has done nothing yet, so a saved plan is checked for drift again.
            plan = Plan(plan.source, name=config.plan_name, version=config.plan_version)
        session = session.resuming(config.access, run_id)
        _require_functions(session, change, plan, config)
        change.mode, change.sources = session.tightened(config.actions), session.sources.names
        change.rules = rules_for(session, plan, config)
        decide(change)
        # A run's level is the weakest at which any part of it ran.
        isolation = "process" if session.services.sandbox.isolation == "process" else change.row.isolation
        reset = {"error": None, "cancel_requested": False, "details": change.row.details}
        row = change.commit(status="running", isolation=isolation, **reset)
        return execute(session, replace(row, terms={**row.terms, "actions": change.mode}), plan, on_event, meter)


def _require_functions(session: Session, change: HeldRun, plan: Plan, config: RunConfig) -> None:
    """Before anything changes, so that the run can still be resumed by someone who has them."""
    run_id, built_in = change.row.id, offered_functions(session)
    # The journal also knows of the calls that the plan makes through a variable.
    called = {name for name, _ in named_calls(plan)} | {entry.name for entry in change.entries}
    for name, kind in config.functions.items():
        tool = session.tools.get(name)
        if tool is not None and tool.is_action != (kind == "action"):
            raise ConflictError(f'"{name}" has changed between tool and action since {run_id} began. Start a new run.')
        if name in called and tool is None and name not in built_in:
            if session.role.tools is not None and name not in session.role.tools:
                raise UsageError(f'{run_id} needs "{name}", which the role "{session.caller.role}" no longer allows.')
            raise UsageError(
                f'{run_id} needs "{name}", which this Engine lacks. Give it the tools and sources that the run began '
                "with: on the command line, the same --tools and --source."
            )


def _require_sources(change: HeldRun) -> None:
    """An approval repeats the run's queries."""
    tables = {read["table"] for entry in change.entries for read in entry.note("reads", ()) if "table" in read}
    for source in sorted(
        {table.partition(".")[0] for table in tables} - {*change.sources, "views", "information_schema"}
    ):
        raise UsageError(
            f'{change.row.id} has read the source "{source}", which this Engine lacks or its owner\'s role no longer '
            "allows, and an approval reads it again. Give the Engine the sources that the run began with: on the "
            "command line, the same --source."
        )
