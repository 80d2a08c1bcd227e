"""Sends a run to a worker and follows it there. If the worker is lost, the run is resumed on another.

Only the workspace says how far a lost run got, and it is read once the lost worker's lock has lapsed. The
caller's own leases, on a question or a job, can't go with the run, so it waits at its start until they are checked.
"""

import logging
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

from opentelemetry import propagate

from planloom import cancellation
from planloom.cancellation import Cancelled, Interrupted, Stop, Token
from planloom.engine import holding
from planloom.engine.cluster import connection
from planloom.engine.cluster.permits import Permits
from planloom.engine.cluster.pool import WorkerHandle, WorkerPool
from planloom.engine.cluster.spec import EngineSpec, pack
from planloom.engine.cluster.worker import RunRequest, Update
from planloom.engine.execution import decisions
from planloom.engine.execution.history import RunHistory
from planloom.engine.options import OnEvent, emit
from planloom.engine.records import Event, Run
from planloom.engine.session import LocalRunner, RunWork, Services, Session
from planloom.errors import NotFoundError, PlanloomError, SandboxError
from planloom.models import Dispatcher, Meter, Usage
from planloom.storage.fence import Fence, LeaseLost
from planloom.storage.runs import RunRow

log = logging.getLogger("planloom")

# A dead node's idle workers are only found out by being sent a run, which is no mark against that run.
_MAX_UNANSWERED = 50
_POLL_SECONDS = 0.1
log = logging.getLogger("planloom")


def on_cluster(services: Services, spec: EngineSpec) -> Services:
    """The services, with their runs sent to the cluster, and their own model calls counted with those."""
    runner = RayRunner(services, spec)
    return replace(services, runner=runner, dispatcher=Dispatcher(services.settings.concurrency, runner.permits.hold))


class RayRunner:
    def __init__(self, services: Services, spec: EngineSpec) -> None:
        self._pool = WorkerPool(services, spec)
        self.permits = Permits(services.store.id, services.settings.concurrency, self._pool.connect)

    @property
    def slots(self) -> int:
        return LocalRunner.slots if connection.is_inherited() else max(self._pool.slots, 1)

    def execute(
        self, session: Session, run_id: str, work: RunWork, on_event: OnEvent | None, meter: Meter | None
    ) -> Run:
        if connection.is_inherited():
            log.warning("%s executes in this process, which was forked after Ray was connected.", run_id)
            return work(session, on_event, meter)
        run = _RemoteRun(self._pool, session, run_id, on_event, meter).run(work)
        if meter is not None and session.services.models.fast_is_embedded:
            meter.count_local(run.usage.model_calls)
            meter.count_cache_hits(run.usage.cache_hits)
        elif meter is not None:
            meter.count_elsewhere(run.usage)
        return run

    def close(self) -> None:
        if not connection.is_inherited():
            self.permits.close()
            self._pool.close()


def _ends_the_run(cause: BaseException) -> bool:
    """Any other cause is the caller's own affair: it is raised here, and the run is left `interrupted`."""
    return isinstance(cause, Stop | PlanloomError) and not isinstance(cause, LeaseLost)


class _RemoteRun:
    """One run, over as many workers as it takes."""

    def __init__(
        self, pool: WorkerPool, session: Session, run_id: str, on_event: OnEvent | None, meter: Meter | None
    ) -> None:
        self._pool, self._session, self._run_id, self._on_event, self._meter = pool, session, run_id, on_event, meter
        self._fence, self._history = Fence.here(), RunHistory.of(session)
        self._before = self._row()
        self._result: Run | None = None
        self._losses = self._unanswered = 0
        self._has_started = self._has_finished = self._is_stopped = False
        # Characters of output that on_event has had, and those of them that this pass has yet to print again.
        self._printed = self._repeated = 0

    def run(self, work: RunWork) -> Run:
        with Token(self._fence.check):
            self._attempt(work)
            run = self._result or self._recover(work)
        if self._has_started and not self._has_finished:
            emit(self._on_event, Event("run_finished", run.id, data={"status": run.status}))
        return run

    def _recover(self, work: RunWork) -> Run:
        """After a lost worker. If the run had begun, it is resumed; otherwise its work is sent again."""

        def attempt() -> None:
            self._attempt(work if self._row() == self._before else decisions.resumption(self._run_id))

        def can_try_again(row: RunRow | None) -> bool:
            is_hopeless = holding.should_give_up(self._losses) or self._unanswered >= _MAX_UNANSWERED
            return self._result is None and self._is_unfinished(row) and not is_hopeless

        try:
            row = holding.take_over(self._session.repos.store, self._run_id, self._row, can_try_again, attempt)
        except Cancelled:
            if self._row() == self._before:
                raise
            with Token(self._pool.require_open, shield=True):
                cancellation.wait_until(lambda: decisions.cancel(self._session, self._run_id).status != "running")
        else:
            if self._result is None and self._is_unfinished(row):
                self._give_up(row)
        return self._result or self._history.get(self._run_id)

    def _is_unfinished(self, row: RunRow | None) -> bool:
        return row is None or row == self._before or row.status in ("running", "interrupted")

    def _attempt(self, work: RunWork) -> None:
        """Sets `_result`, unless the worker or its lease was lost."""
        request, ticket = self._packed(work), uuid4().hex
        with self._pool.slot(is_suspect=holding.is_suspect(self._losses)) as worker, holding.enclosed_by(self._run_id):
            self._fence.check()
            update = self._follow(worker, ticket, connection.send(worker.actor.begin, ticket, request))
        if update and isinstance(update.outcome, Exception):
            raise update.outcome
        if update and isinstance(update.outcome, str):
            run = self._history.get(update.outcome)
            if run.id != self._run_id or run.status not in ("interrupted", "running") or self._is_stopped:
                self._result = run
            else:
                self._count_loss("its lease")
            return
        self._pool.remove(worker)
        if update:
            self._count_loss(f"its worker on {worker.host}")
        else:
            self._unanswered += 1

    def _count_loss(self, what: str) -> None:
        self._losses += 1
        self._repeated = self._printed
        log.warning("%s lost %s", self._run_id, what)

    def _packed(self, work: RunWork) -> bytes:
        caller, trace = self._session.caller, dict[str, str]()
        own = Usage(**row.usage) if (row := self._row()) else Usage()
        propagate.inject(trace)
        request = RunRequest(
            work=work,
            settings=self._session.services.settings.model_copy(update={"model": None, "fast_model": None}),
            caller=caller,
            spent=(self._meter.budget.spent + own, own) if self._meter else None,
            is_watched=self._on_event is not None or bool(self._fence.leases),
            trace=trace,
        )
        return pack(request, {f'The context\'s "{name}"': value for name, value in caller.context.items()})

    def _follow(self, worker: WorkerHandle, ticket: str, coming: Future[Update] | None) -> Update | None:
        """The last update. Whatever breaks the wait off goes to the worker, which ends the run as it would end here."""
        cause: BaseException | None = None
        update: Update | None = None
        stopping: list[Future[None]] = []
        while not worker.is_lost and not (update and update.outcome is not None):
            try:
                if cause is None:
                    cancellation.check()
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
                stopping = [
                    connection.send(worker.actor.stop, ticket, error if _ends_the_run(error) else Interrupted())
                ]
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
            return self._history.row(self._run_id)
        return None

    def _give_up(self, row: RunRow | None) -> None:
        message = (
            f"Its worker was lost {self._losses + self._unanswered} times, and the run may be the cause, so it is "
            "not taken up again. Find out why in the nodes' Ray logs before you resume it."
        )
        if row is None or row.status != "interrupted":
            raise SandboxError(f"{self._run_id} could not begin. {message}")
        repos = self._session.repos
        with repos.transaction():
            if repos.runs.get(row.id) == row:
                repos.runs.update(row.id, error={"type": "WorkerLost", "message": message})
