"""Starts runs, and takes a held run as far as it will go."""

import contextvars
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

from planloom.engine.caller import access_of
from planloom.engine.execution import ending as endings
from planloom.engine.execution.approval import ApprovalPolicy
from planloom.engine.execution.context import RunContext
from planloom.engine.execution.ending import Ending
from planloom.engine.execution.executor import CallExecutor
from planloom.engine.execution.functions import FUNCTIONS
from planloom.engine.execution.gate import Gate, Stop
from planloom.engine.execution.history import Runs, run_after_loss, run_with
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.live import LivePolicy, Paused
from planloom.engine.execution.recorder import Recorder, cancelled_here
from planloom.engine.execution.rehearsal import Prefetcher
from planloom.engine.execution.rehearsal.preview import actions_ahead
from planloom.engine.execution.reporter import Reporter
from planloom.engine.execution.run_config import RunConfig, library_versions, program_for
from planloom.engine.options import OnEvent, Options
from planloom.engine.plans.drift import drift
from planloom.engine.plans.names import tools_for
from planloom.engine.plans.params import declared_params, resolve_params
from planloom.engine.plans.plan import Plan, syntax_tree
from planloom.engine.records import Run
from planloom.engine.session import Scope
from planloom.errors import ConflictError, PlanloomError, StorageError, UsageError
from planloom.models import Meter, Usage
from planloom.primitives import Primitives
from planloom.storage import runs
from planloom.storage.cache import Cache
from planloom.storage.database import new_id
from planloom.storage.fence import LeaseLost
from planloom.storage.runs import RunRow
from planloom.storage.threads import require_thread
from planloom.tools import Bound
from planloom.values import decode, encode, fingerprint

# The runs inside which this code is running, as a tool or a callback. It can't wait for them to end.
_enclosing_runs: contextvars.ContextVar[tuple[str, ...]] = contextvars.ContextVar("enclosing_runs", default=())


def start(
    scope: Scope,
    plan: Plan,
    options: Options,
    *,
    params: Mapping[str, Any] | None = None,
    thread: str | None = None,
    seed: int | None = None,
    answer_id: str | None = None,
    meter: Meter | None = None,
    probe: bool = False,
) -> Run:
    """Records a new run and executes it. The runs of one `answer_id` inherit each other's completed actions."""
    if seed is not None and (type(seed) is not int or not 0 <= seed < 2**63):
        raise UsageError(f"seed is a whole number from 0 up to 2**63, not {seed!r}.")
    values = checked_params(plan, params)
    terms = _terms(scope, plan, options, seed, probe)
    row = RunRow(new_id("run"), scope.owner, plan.source, encode(values), asdict(terms), scope.sandbox.isolation)
    row = replace(row, thread=thread, answer_id=answer_id)
    if options.key is not None and answer_id is None:
        row = replace(row, key=options.key, fingerprint=run_fingerprint(plan, values, thread, seed, options))
    work = partial(_begin, row, plan)
    return scope.runner.execute(scope, row.id, work, options.on_event, meter.child() if meter else None)


def _begin(row: RunRow, plan: Plan, scope: Scope, on_event: OnEvent | None, meter: Meter | None) -> Run:
    scope.sandbox.warm()
    row = replace(row, isolation=scope.sandbox.isolation)
    with scope.store.locks.hold(row.id):
        with scope.store.database.write() as connection:
            if row.thread is not None:
                require_thread(connection, scope.owner, row.thread)
            same_key = runs.keyed_run(connection, scope.owner, row.key) if row.key else None
            if not same_key:
                runs.insert_run(connection, row)
        if not same_key:
            return execute(scope, row, plan, on_event, meter)
    require_same_run(same_key, row.fingerprint)
    return wait_for(scope, same_key.id, scope.settings.wall_seconds)


def run_fingerprint(plan: Plan, values: dict[str, Any], thread: str | None, seed: int | None, options: Options) -> str:
    chosen = [options.actions, options.cache, options.now, options.timezone]
    return fingerprint([plan.source, values, thread, seed, *chosen])


def require_same_run(first: RunRow, asked: str | None) -> None:
    if first.fingerprint != asked:
        raise ConflictError(f'The key "{first.key}" already started {first.id}, with other arguments. Use a new key.')


def checked_params(plan: Plan, params: Mapping[str, Any] | None) -> dict[str, Any]:
    """A plan that doesn't parse, or doesn't declare its parameters properly, fails as a run whatever is passed."""
    declared, faults = declared_params(syntax_tree(plan))
    return {} if faults or not syntax_tree(plan).body else resolve_params(declared, params)


def wait_for(scope: Scope, run_id: str, seconds: float) -> Run:
    """The run once nobody holds it, or as it stands after so long."""
    deadline = time.monotonic() + (0 if run_id in _enclosing_runs.get() else seconds)
    while scope.store.locks.is_held(run_id) and time.monotonic() < deadline:
        scope.poll()
        time.sleep(0.02)
    return Runs(scope).get(run_id)


def execute(scope: Scope, row: RunRow, plan: Plan, on_event: OnEvent | None, meter: Meter | None = None) -> Run:
    """Runs the plan from its first line, with the journal answering what it can. The caller holds the run."""
    with enclosed_by(row.id):
        try:
            return _Execution(scope, row, plan, on_event, meter).run()
        except LeaseLost as loss:
            return run_after_loss(scope, row.id, loss)


@contextmanager
def enclosed_by(run_id: str) -> Iterator[None]:
    """Around whatever the run waits for: its tools, and its watcher."""
    token = _enclosing_runs.set((*_enclosing_runs.get(), run_id))
    try:
        yield
    finally:
        _enclosing_runs.reset(token)
        cancelled_here.discard(run_id)


def run_context_of(scope: Scope, row: RunRow, meter: Meter) -> RunContext:
    terms = RunConfig(**row.terms)
    cache = Cache(scope.store.database, scope.owner) if terms.cache else None
    primitives = Primitives(scope.models.fast, scope.dispatcher, cache)
    return RunContext(
        scope, row.id, row.thread, terms, meter, primitives, time.monotonic() + scope.settings.wall_seconds
    )


def _terms(scope: Scope, plan: Plan, options: Options, seed: int | None, probe: bool) -> RunConfig:
    words = set(re.findall(r"\w+", plan.source))
    functions = {name: function.kind for name, function in FUNCTIONS.items() if function.is_offered(scope)}
    tools = tools_for(scope.tools, plan)
    functions |= {name: "action" if tool.is_action else "tool" for name, tool in tools.items() if name in words}
    return RunConfig(
        seed=secrets.randbits(32) if seed is None else seed,
        now=(options.now or datetime.now(UTC)).isoformat(),
        timezone=options.timezone,
        actions="deny" if probe else options.actions,
        cache=options.cache,
        functions=functions,
        access=access_of(scope),
        model=scope.models.fast.id,
        versions=library_versions(),
        probe=probe,
        plan_name=plan.name,
        plan_version=plan.version,
    )


class _Execution:
    def __init__(self, scope: Scope, row: RunRow, plan: Plan, on_event: OnEvent | None, meter: Meter | None) -> None:
        self._scope, self._row, self._plan = scope, row, plan
        self._started = time.monotonic()
        self._run_ctx = run_context_of(scope, row, meter or scope.meter(Usage(**row.usage)))
        earlier = []
        with scope.store.database.read() as connection:
            self._journal = Journal(runs.get_entries(connection, row.id), scope.store.blobs)
            for other in runs.find_runs(connection, row.owner, answer_id=row.answer_id) if row.answer_id else ():
                if other.id != row.id:
                    earlier += runs.get_entries(connection, other.id, kind="action")
        self._approvals = ApprovalPolicy(self._run_ctx.terms.actions, self._journal, earlier)
        self._recorder = Recorder(scope.store, row, self._journal, self._run_ctx.meter)
        self._reporter = Reporter(row.id, plan, on_event, len(row.output))
        self._executor = CallExecutor(self._run_ctx)
        self._program = program_for(plan, decode(row.params), self._run_ctx.terms, scope.settings)
        self._prefetcher = Prefetcher(self._executor, self._journal, self._program)
        parts = (self._executor, self._journal, self._recorder, self._approvals, self._reporter, self._prefetcher)
        self._live = LivePolicy(*parts, intent=row.answer_id or row.id)

    def run(self) -> Run:
        return self._reporter.telemetry.follow(self._run, self._run_ctx.meter.usage)

    def _run(self) -> Run:
        try:
            self._reporter.emit("run_started", goal=self._plan.goal, steps=self._plan.steps)
            with closing(self._executor), closing(self._prefetcher):
                ending = self._pass()
            self._prefetcher.drain()
        except (Stop, PlanloomError) as cause:
            ending = self._stopped(cause)
        except BaseException as cause:
            self._finish(self._stopped(cause))
            raise
        self._finish(ending)
        run = run_with(self._scope, self._row.id, self._journal)
        self._reporter.current_step = None
        for warning in run.warnings:
            self._reporter.emit("warning", message=warning)
        self._reporter.emit("run_finished", status=run.status)
        return run

    def _pass(self) -> Ending:
        for line, message in declared_params(syntax_tree(self._plan))[1]:
            return Ending("failed", {"type": "UsageError", "message": message, "line": line})
        if self._plan.name is not None and (problems := drift(self._scope, self._plan)):
            message = f"{self._plan.name} no longer fits its workspace. {' '.join(map(str, problems))}"
            return Ending("failed", {"type": "Drift", "message": message, "line": problems[0].line})
        try:
            fault = self._scope.sandbox.run(self._program, Gate(self._journal, self._executor, self._live))
        except Paused:
            self._list_actions()
            raise
        return endings.returned(fault, self._live)

    def _list_actions(self) -> None:
        ahead = actions_ahead(
            self._run_ctx, self._program, self._journal, self._approvals, self._prefetcher, self._live.poll
        )
        for attempt in ahead:
            self._journal.put(attempt.entry("pending", self._recorder.pack(cast(Bound, attempt.bound).arguments)))

    def _stopped(self, cause: BaseException) -> Ending:
        return endings.stopped(cause, self._live, self._journal, self._reporter.current_step)

    def _finish(self, ending: Ending) -> None:
        scope, reached, terms = self._scope, self._live.reached, self._run_ctx.terms
        warnings = endings.call_warnings(self._journal, reached, ending.failed_call)
        if ending.is_whole:
            warnings += endings.prune_unreached(self._journal, reached)
        warnings += self._prefetcher.warnings()
        if scope.settings.isolation == "auto" and scope.sandbox.isolation != "kernel":
            warnings.append(f"This run had only process isolation. {scope.sandbox.reason}")
        seconds = self._row.seconds + time.monotonic() - self._started
        record = {"output": self._reporter.printed, "warnings": endings.condensed(warnings), "seconds": seconds}
        try:
            # An exploration with no thread has nowhere of its own to publish.
            publish = not terms.probe or self._row.thread is not None
            self._recorder.finish({**vars(ending), **record}, self._executor.staging.drafts.values(), publish=publish)
        except StorageError as error:
            self._recorder.abandon({"error": {"type": "StorageError", "message": str(error)}, "seconds": seconds})
