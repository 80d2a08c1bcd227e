"""Sends a run to a worker and follows it there. If the worker is lost, the run is resumed on another.

Only the workspace says how far a lost run got, and it is read once the lost worker's lock has lapsed. The
caller's own leases, on a question or a job, can't go with the run, so it waits at its start until they are checked.
"""

import logging
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

from opentelemetry import propagate

from planloom.engine.cluster import connection
from planloom.engine.cluster.permits import Permits
from planloom.engine.cluster.pool import WorkerHandle, WorkerPool
from planloom.engine.cluster.spec import EngineSpec, pack
from planloom.engine.cluster.worker import RunRequest, Update
from planloom.engine.execution import decisions
from planloom.engine.execution.gate import Halted, Stop
from planloom.engine.execution.history import Runs, current_row
from planloom.engine.execution.recorder import Cancelled
from planloom.engine.execution.runner import enclosed_by
from planloom.engine.options import OnEvent, emit
from planloom.engine.records import Event, Run
from planloom.engine.session import Scope, Work
from planloom.errors import ConflictError, NotFoundError, PlanloomError, SandboxError
from planloom.models import Dispatcher, Meter, Usage
from planloom.storage import runs
from planloom.storage.fence import Fence, LeaseLost
from planloom.storage.runs import RunRow

log = logging.getLogger("planloom")

MAX_ATTEMPTS = 4
_SUSPECT_LOSSES = 2
# A dead node's idle workers are only found out by being sent a run, which is no mark against that run.
_MAX_UNANSWERED = 50
_POLL_SECONDS = 0.1
_LAPSE_SECONDS = 0.25


def on_cluster(scope: Scope, spec: EngineSpec) -> Scope:
    """The scope, with its runs sent to the cluster, and its own model calls counted with theirs."""
    runner = RayRunner(scope, spec)
    return replace(scope, runner=runner, dispatcher=Dispatcher(scope.settings.concurrency, runner.permits.hold))


class RayRunner:
    def __init__(self, scope: Scope, spec: EngineSpec) -> None:
        self._pool = WorkerPool(scope, spec)
        self.permits = Permits(scope.store.id, scope.settings.concurrency, self._pool.connect)

    @property
    def slots(self) -> int:
        return max(self._pool.slots, 1)

    def execute(self, scope: Scope, run_id: str, work: Work, on_event: OnEvent | None, meter: Meter | None) -> Run:
        with enclosed_by(run_id):
            run = _RemoteRun(self._pool, scope, run_id, on_event, meter).make(work)
        if meter is not None and scope.models.fast_is_embedded:
            meter.count_local(run.usage.model_calls)
            meter.count_cache_hits(run.usage.cache_hits)
        elif meter is not None:
            meter.count_elsewhere(run.usage)
        return run

    def close(self) -> None:
        self.permits.close()
        self._pool.close()


def _ends_the_run(cause: BaseException) -> bool:
    """Any other cause is the caller's own affair: it is raised here, and the run is left `interrupted`."""
    return isinstance(cause, Stop | PlanloomError) and not isinstance(cause, LeaseLost)


class _RemoteRun:
    """One run, over as many workers as it takes."""

    def __init__(
        self, pool: WorkerPool, scope: Scope, run_id: str, on_event: OnEvent | None, meter: Meter | None
    ) -> None:
        self._pool, self._scope, self._run_id, self._on_event, self._meter = pool, scope, run_id, on_event, meter
        self._fence = Fence.here()
        self._losses = self._unanswered = 0
        self._has_started = self._has_finished = self._is_stopped = False
        # Characters of output that the watcher has had, and those of them that this pass has yet to print again.
        self._printed = self._repeated = 0

    def make(self, work: Work) -> Run:
        row = before = self._row()
        first = work
        while True:
            try:
                if run_id := self._attempt(work, Usage(**row.usage) if row else Usage()):
                    run = Runs(self._scope).get(run_id)
                    if run.id != self._run_id or run.status not in ("interrupted", "running") or self._is_stopped:
                        return self._ended(run)
                    self._count_loss("its lease")
            except Cancelled:
                if work is first:
                    raise
                return self._cancelled()
            except ConflictError:
                # While it had no worker, someone else cancelled or resumed it.
                if work is first or self._row() == row:
                    raise
            try:
                row = self._row_once_free()
            except Cancelled:
                if self._row() == before:
                    raise
                return self._cancelled()
            has_begun = row is not None and row != before
            if row is not None and has_begun and row.status != "interrupted":
                return self._record(row.id)
            if self._losses >= MAX_ATTEMPTS or self._unanswered >= _MAX_UNANSWERED:
                return self._give_up(row)
            work = decisions.resumption(self._run_id) if has_begun else first

    def _attempt(self, work: Work, own: Usage) -> str | None:
        """The id of the run, or None if its worker was lost."""
        request, ticket = self._packed(work, own), uuid4().hex
        with self._pool.slot(self._poll, is_suspect=self._losses >= _SUSPECT_LOSSES) as worker:
            self._fence.check()
            update = self._follow(worker, ticket, connection.send(worker.actor.begin, ticket, request))
        if update and isinstance(update.outcome, Exception):
            raise update.outcome
        if update and isinstance(update.outcome, str):
            return update.outcome
        self._pool.remove(worker)
        if update:
            self._count_loss(f"its worker on {worker.host}")
        else:
            self._unanswered += 1
        return None

    def _poll(self) -> None:
        self._fence.check()
        self._scope.poll()

    def _count_loss(self, what: str) -> None:
        self._losses += 1
        self._repeated = self._printed
        log.warning("%s lost %s", self._run_id, what)

    def _packed(self, work: Work, own: Usage) -> bytes:
        scope, trace = self._scope, dict[str, str]()
        propagate.inject(trace)
        request = RunRequest(
            work=work,
            settings=scope.settings.model_copy(update={"model": None, "fast_model": None}),
            owner=scope.owner,
            context=dict(scope.context),
            tools=scope.only_tools,
            sources=scope.only_sources,
            spent=(self._meter.budget.spent + own, own) if self._meter else None,
            is_watched=self._on_event is not None or bool(self._fence.leases),
            trace=trace,
        )
        return pack(request, {f'The context\'s "{name}"': value for name, value in scope.context.items()})

    def _follow(self, worker: WorkerHandle, ticket: str, coming: Future[Update] | None) -> Update | None:
        """The last news. Whatever breaks the wait off goes to the worker, which ends the run as it would end here."""
        cause: BaseException | None = None
        update: Update | None = None
        stopping: list[Future[None]] = []
        while not worker.is_lost and not (update and update.outcome is not None):
            try:
                if cause is None:
                    self._poll()
                # Asking for more lets the run go on, so it comes after the poll, and never overtakes a stop.
                if wait(stopping, _POLL_SECONDS).not_done:
                    continue
                coming = coming or connection.send(worker.actor.follow, ticket)
                if not wait([coming], _POLL_SECONDS).done:
                    continue
                if coming.exception() is not None:
                    break
                events = (update := coming.result()).events
                while events:
                    self._relay(events.pop(0))
                coming = None
            except BaseException as error:
                if cause is not None:  # A second Ctrl-C doesn't wait for an action.
                    raise
                cause = error
                stopping = [connection.send(worker.actor.stop, ticket, error if _ends_the_run(error) else Halted())]
        self._is_stopped = cause is not None or self._pool.is_closed
        if cause is not None and not _ends_the_run(cause):
            raise cause
        return update

    def _relay(self, event: Event) -> None:
        """A run that has moved is not said to start again, nor to print what it had printed."""
        if event.type == "run_started" and self._has_started:
            event = Event("run_moved", event.run_id, data={"attempt": self._losses + 1})
        elif event.type == "output":
            text = event.data["text"][self._repeated :]
            self._repeated -= len(event.data["text"]) - len(text)
            self._printed += len(text)
            if not text:
                return
            event = replace(event, data={"text": text})
        self._has_started = True
        self._has_finished |= event.type == "run_finished"
        emit(self._on_event, event)

    def _row(self) -> RunRow | None:
        with suppress(NotFoundError):
            return current_row(self._scope, self._run_id)
        return None

    def _row_once_free(self) -> RunRow | None:
        while True:
            self._pool.require_open()
            if not self._scope.store.locks.is_held(self._run_id) and (
                (row := self._row()) is None or row.status != "running"
            ):
                return row
            self._poll()
            time.sleep(_LAPSE_SECONDS)

    def _cancelled(self) -> Run:
        while decisions.cancel(self._scope, self._run_id).status == "running":
            self._pool.require_open()
            time.sleep(_LAPSE_SECONDS)
        return self._record(self._run_id)

    def _give_up(self, row: RunRow | None) -> Run:
        message = (
            f"Its worker was lost {self._losses + self._unanswered} times, and the run may be the cause, so it is "
            "not taken up again. Find out why in the nodes' Ray logs before you resume it."
        )
        if row is None or row.status != "interrupted":
            raise SandboxError(f"{self._run_id} could not begin. {message}")
        with self._scope.store.database.write() as database:
            if runs.get_run(database, row.owner, row.id) == row:
                runs.update_run(database, row.id, error={"type": "WorkerLost", "message": message})
        return self._record(row.id)

    def _record(self, run_id: str) -> Run:
        return self._ended(Runs(self._scope).get(run_id))

    def _ended(self, run: Run) -> Run:
        if self._has_started and not self._has_finished:
            emit(self._on_event, Event("run_finished", run.id, data={"status": run.status}))
        return run
