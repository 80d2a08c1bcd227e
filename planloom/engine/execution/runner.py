"""Starts runs, and takes a held run as far as it will go."""

import contextvars
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from planloom import cancellation
from planloom.cancellation import Cancelled, Stop, Token
from planloom.engine import holding
from planloom.engine.execution import ending as endings
from planloom.engine.execution.approval import ApprovalPolicy
from planloom.engine.execution.changes import record_changes
from planloom.engine.execution.context import RunContext
from planloom.engine.execution.ending import Ending
from planloom.engine.execution.executor import CallExecutor
from planloom.engine.execution.functions import YIELDING, environment_of, offered_functions
from planloom.engine.execution.gate import Gate
from planloom.engine.execution.growth import growth_warnings
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.intent import Intent
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.live import LivePolicy, Paused
from planloom.engine.execution.pausing import Pauses
from planloom.engine.execution.recorder import Recorder
from planloom.engine.execution.rehearsal.prefetcher import Prefetcher
from planloom.engine.execution.reporter import Reporter
from planloom.engine.execution.rules import Rules, rules_for
from planloom.engine.execution.run_config import RunConfig, library_versions, program_for
from planloom.engine.execution.unexpected import explained, is_unexpected
from planloom.engine.options import OnEvent, Options
from planloom.engine.plans.drift import drift, redefined_views
from planloom.engine.plans.environment import tools_for
from planloom.engine.plans.params import declared_params, resolve_params
from planloom.engine.plans.plan import Plan, syntax_tree
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import PlanloomError, RunError, StorageError
from planloom.models import Meter, Usage, cache_id
from planloom.primitives import Primitives
from planloom.storage import Repositories
from planloom.storage.artifacts import WORKSPACE
from planloom.storage.database import new_id
from planloom.storage.fence import LeaseLost
from planloom.storage.runs import RunRow
from planloom.values import decode, encode, fingerprint


def start(
    session: Session,
    plan: Plan,
    options: Options,
    *,
    run_id: str | None = None,
    params: Mapping[str, Any] | None = None,
    thread: str | None = None,
    seed: int | None = None,
    answer_id: str | None = None,
    meter: Meter | None = None,
    probe: bool = False,
    intent: str | None = None,
    amends: str | None = None,
) -> Run:
    """Records a new run and executes it. With an `intent` it takes the place of that intent's earlier runs."""
    values, config = (
        checked_params(plan, params),
        replace(config_for(session, plan, options, seed, probe), amends=amends),
    )
    rules_for(session, plan, config)
    cancellation.check()
    isolation = session.services.sandbox.isolation
    row = RunRow(run_id or new_id("run"), session.caller.owner, plan.source, encode(values), asdict(config), isolation)
    row = replace(row, thread=thread, answer_id=answer_id, intent=intent or row.id)
    if options.key is not None and answer_id is None:
        row = replace(row, key=options.key, fingerprint=run_fingerprint(plan, values, thread, seed, options))
    work = partial(_begin, row, plan)
    return session.services.runner.execute(session, row.id, work, options.on_event, meter.child() if meter else None)


def _begin(row: RunRow, plan: Plan, session: Session, on_event: OnEvent | None, meter: Meter | None) -> Run:
    sandbox, repos = session.services.sandbox, session.repos
    sandbox.warm()
    row = replace(row, isolation=sandbox.isolation)
    with holding.hold(repos.store, row.id, repos.runs.is_cancel_requested):
        with repos.transaction():
            # Whoever cancels the question after this finds the run, whose id the question has stored.
            if row.answer_id is not None and repos.answers.is_cancel_requested(row.answer_id):
                raise Cancelled
            if not (first := first_run(repos, row.thread, row.key, row.fingerprint)):
                row = row if row.intent == row.id else _joined(repos, row)
                repos.runs.add(row)
        if not first:
            return execute(session, row, plan, on_event, meter)
    holding.wait_until_free(repos.store, first.id, session.settings.wall_seconds)
    return RunHistory.of(session).get(first.id)


def _joined(repos: Repositories, row: RunRow) -> RunRow:
    """A new run, as the only unfinished one of its intent, and with that intent's seed and clock."""
    intent, config = Intent(repos, row.intent), RunConfig(**row.terms)
    intent.withdraw(row.id)
    for last in intent.runs()[:1]:
        config = replace(config, seed=last.terms["seed"], now=last.terms["now"])
    if config.amends:
        config = replace(config, replaced=intent.replaced_versions(config.amends, row.thread or WORKSPACE))
    return replace(row, terms=asdict(config))


def first_run(repos: Repositories, thread: str | None, key: str | None, fingerprint: str | None) -> RunRow | None:
    """The run that this key has already started. It refuses a key with other arguments, and an unknown thread."""
    repos.threads.require(thread)
    if first := repos.runs.with_key(key) if key else None:
        holding.require_same_request(f'The key "{key}"', first.id, first.fingerprint, fingerprint)
    return first


def run_fingerprint(plan: Plan, values: dict[str, Any], thread: str | None, seed: int | None, options: Options) -> str:
    chosen = [options.actions, options.cache, options.now, options.timezone]
    return fingerprint([plan.source, values, thread, seed, *chosen])


def checked_params(plan: Plan, params: Mapping[str, Any] | None) -> dict[str, Any]:
    """A plan that doesn't parse, or doesn't declare its parameters properly, fails as a run whatever is passed."""
    declared, faults = declared_params(syntax_tree(plan))
    return {} if faults or not syntax_tree(plan).body else resolve_params(declared, params)


def execute(session: Session, row: RunRow, plan: Plan, on_event: OnEvent | None, meter: Meter | None = None) -> Run:
    """Runs the plan from its first line, with the journal answering what it can. The caller holds the run."""
    try:
        return _Execution(session, row, plan, on_event, meter).run()
    except LeaseLost as loss:
        if loss.name != row.id:  # The question or the job that it is a part of can't go on either.
            raise
        # Read outside the lost lease, as by any onlooker, who may have to mark the run as interrupted.
        run = contextvars.Context().run(RunHistory.of(session).get, row.id)
        return replace(run, warnings=[*run.warnings, str(loss)])


def run_context_of(session: Session, row: RunRow, meter: Meter, seconds_spent: float = 0.0) -> RunContext:
    config, services = RunConfig(**row.terms), session.services
    primitives = Primitives(services.models.fast, services.dispatcher, session.repos.cache() if config.cache else None)
    deadline = time.monotonic() + session.settings.wall_seconds - seconds_spent
    return RunContext(session, row.id, row.thread, config, meter, primitives, deadline)


def charged(usage: Usage, model: str) -> Usage:
    """What counts against the budget, of what a run has spent on this model. The embedded model's rows are free."""
    return Usage() if model.partition(":")[0] == "local" else usage


def config_for(session: Session, plan: Plan, options: Options, seed: int | None, probe: bool) -> RunConfig:
    words = set(re.findall(r"\w+", plan.source))
    # Without the new names that it doesn't use, so that an earlier release can still read its bundle.
    unused = YIELDING - words
    functions = {name: function.kind for name, function in offered_functions(session).items() if name not in unused}
    tools = tools_for(session.tools, plan)
    functions |= {name: "action" if tool.is_action else "tool" for name, tool in tools.items() if name in words}
    return RunConfig(
        seed=secrets.randbits(32) if seed is None else seed,
        now=(options.now or datetime.now(UTC)).isoformat(),
        timezone=options.timezone,
        actions="deny" if probe else options.actions,
        cache=options.cache,
        functions=functions,
        access=session.access(),
        model=session.services.models.fast.id,
        versions=library_versions(),
        probe=probe,
        plan_name=plan.name,
        plan_version=plan.version,
    )


class _Execution:
    def __init__(
        self, session: Session, row: RunRow, plan: Plan, on_event: OnEvent | None, meter: Meter | None
    ) -> None:
        self._session, self._row, self._plan = session, row, plan
        self._started = time.monotonic()
        self._redefined: list[str] = []
        repos, intent, spent = session.repos, Intent(session.repos, row.intent), Usage(**row.usage)
        meter = meter or session.meter(charged(spent, row.terms["model"])).child(spent)
        seconds = row.seconds - (row.details or {}).get("uncounted_seconds", 0.0)
        self._run_ctx = run_context_of(session, row, meter, seconds)
        with repos.snapshot():
            self._journal = Journal(repos.runs.entries(row.id), repos.blobs)
            earlier = [entry for _, entry in repos.runs.actions_made(reversed(intent.runs(but=row.id)))]
        rules = Rules(session.settings.approvals)
        self._approvals = ApprovalPolicy(self._run_ctx.config.actions, rules, self._journal, earlier, row.decisions)
        self._recorder = Recorder(repos, row, self._journal, self._run_ctx.meter)
        self._reporter = Reporter(row.id, plan, on_event, len(row.output))
        self._executor = CallExecutor(self._run_ctx)
        self._program = program_for(plan, decode(row.params), self._run_ctx.config, session.settings)
        self._prefetcher = Prefetcher(self._executor, self._journal, self._program)
        parts = (self._executor, self._journal, self._recorder, self._approvals, self._reporter, self._prefetcher)
        self._live = LivePolicy(*parts, intent=row.intent)
        self._pauses = Pauses(row, self._run_ctx, self._program, self._journal, self._approvals, self._prefetcher)

    def run(self) -> Run:
        try:
            return self._reporter.telemetry.follow(self._run, self._run_ctx.meter.usage)
        finally:
            self._session.services.dispatcher.give_up(self._run_ctx.meter)

    def _run(self) -> Run:
        try:
            self._reporter.emit("run_started", goal=self._plan.goal, steps=self._plan.steps)
            with closing(self._executor), closing(self._prefetcher), Token(self._live.poll):
                ending = self._pass()
            self._prefetcher.drain()
        except (Stop, PlanloomError) as cause:
            ending = self._stopped(cause)
        except BaseException as cause:
            if not is_unexpected(cause):
                self._finish(self._stopped(cause))
                raise
            ending = self._stopped(RunError(f"The run could not go on: {explained(cause)}"))
        try:
            self._finish(ending)
        except Exception as error:
            if not is_unexpected(error):
                raise
            ending = Ending("failed", {"type": "RunError", "message": f"The run can't be stored: {explained(error)}"})
            self._recorder.abandon({"error": ending.error})
        if self._run_ctx.config.amends and ending.status == "succeeded":
            record_changes(self._session.repos, self._run_ctx.config.amends, self._row.id)
        run = RunHistory.of(self._session).with_journal(self._row.id, self._journal)
        self._reporter.current_step = None
        for warning in run.warnings:
            self._reporter.emit("warning", message=warning)
        self._reporter.emit("run_finished", status=run.status)
        return run

    def _pass(self) -> Ending:
        for line, message in declared_params(syntax_tree(self._plan))[1]:
            return Ending("failed", {"type": "UsageError", "message": message, "line": line})
        if self._plan.name is not None and (problems := drift(environment_of(self._session), self._plan)):
            message = f"{self._plan.name} no longer fits its workspace. {' '.join(map(str, problems))}"
            return Ending("failed", {"type": "Drift", "message": message, "line": problems[0].line})
        if self._plan.name is not None:
            self._redefined = [each.message for each in redefined_views(environment_of(self._session), self._plan)]
        self._reuse_model_answers()
        if self._pauses.refresh():
            self._recorder.start_over()
            self._reporter.start_over()
        self._live.begin()
        try:
            fault = self._session.services.sandbox.run(self._program, Gate(self._journal, self._executor, self._live))
        except Paused:
            self._pauses.pause(self._live.has_changed_course)
            raise
        return endings.returned(fault, self._live)

    def _reuse_model_answers(self) -> None:
        """Where no cache does it, so that a repair or an amendment neither pays for them again nor gets other texts."""
        row, is_cached = self._row, self._run_ctx.config.cache and cache_id(self._session.services.models.fast)
        if row.intent != row.id and not is_cached and not any(self._journal):
            for entry in Intent(self._session.repos, row.intent).model_answers(row):
                self._journal.put(entry._replace(serial=self._journal.serial(entry.slot)))

    def _stopped(self, cause: BaseException) -> Ending:
        return endings.stopped(cause, self._live, self._journal, self._reporter.current_step)

    def _finish(self, ending: Ending) -> None:
        session, reached, config = self._session, self._live.reached, self._run_ctx.config
        if ending.error:
            ending = replace(ending, error=ending.error | {"message": session.caller.shown(ending.error["message"])})
        warnings = endings.call_warnings(self._journal, reached, ending.failed_call)
        if ending.is_whole:
            endings.prune_unreached(self._journal, reached)
        for entry in self._journal:
            if entry.status == "prepared" and entry.is_query:  # It would be stale by the time that it is reached.
                self._journal.drop(entry)
        warnings[:0] = self._pauses.about_actions(is_paused=ending.status == "needs_approval")
        self._pauses.details.pop("alerts", None)
        if alerts := endings.alerts(map(self._journal.get, reached)):
            self._pauses.details["alerts"] = alerts
        warnings += self._prefetcher.warnings() + self._redefined
        if ending.status in ("succeeded", "needs_approval") and session.sources.folders:
            with Token(shield=True):  # The plan has ended, and its record must be written.
                warnings += growth_warnings(session, self._plan, self._journal)
        if session.settings.isolation == "auto" and session.services.sandbox.isolation != "kernel":
            warnings.append(f"This run had only process isolation. {session.services.sandbox.reason}")
        seconds = self._row.seconds + time.monotonic() - self._started
        record: dict[str, Any] = {
            "output": self._reporter.printed,
            "warnings": endings.condensed(warnings),
            "seconds": seconds,
        }
        try:
            # An exploration with no thread has nowhere of its own to publish.
            publish = not config.probe or self._row.thread is not None
            record["details"] = self._pauses.details or None
            self._recorder.finish({**vars(ending), **record}, self._executor.staging, publish=publish)
        except StorageError as error:
            self._recorder.abandon({"error": {"type": "StorageError", "message": str(error)}, "seconds": seconds})
