"""One server's share of a workspace's jobs: it accepts them, carries them out, and takes up those that nobody holds.

Only the workspace says what is to be done. A job's lock says who is doing it, and is dropped by its holder's death.
"""

import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from planloom import Engine
from planloom.engine.jobs.attempt import Attempt, cancellation
from planloom.engine.jobs.queue import JobQueue, stopping
from planloom.engine.jobs.watchers import Watchers
from planloom.engine.jobs.writer import BatchWriter
from planloom.engine.session import DEFAULT_OWNER
from planloom.errors import ConflictError, NotFoundError, StorageError
from planloom.interfaces.http.access import Caller
from planloom.interfaces.http.jobs.orders import Order
from planloom.interfaces.http.limits import Limits
from planloom.storage import jobs
from planloom.storage.database import new_id
from planloom.storage.fence import Fence
from planloom.storage.jobs import JobRow, Unfinished

log = logging.getLogger("planloom")

T = TypeVar("T")

_LOOK_SECONDS = 0.25
_REST_SECONDS = 5
_PRUNE_SECONDS = 60
# After so many deaths a job is taken up apart from other such jobs, so that the guilty one can't use up their attempts.
_SUSPECT_ATTEMPTS = 2


class Jobs:
    def __init__(self, engine: Engine, limits: Limits) -> None:
        self._engine, self._limits = engine, limits
        self._store, self._owner = engine._scope.store, engine._scope.owner
        self.pool = JobQueue(limits.workers, limits.max_queued)
        self.watchers = Watchers()
        self._writer = BatchWriter(self._store.database)
        self._halt = threading.Event()
        self._attempts: dict[str, Attempt] = {}
        self._adopted: dict[str, Unfinished] = {}
        self._lookout = threading.Thread(target=self._look_out, name="planloom-lookout", daemon=True)

    @property
    def is_halted(self) -> bool:
        return self._halt.is_set()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Calls `work` on a worker, under the same limits as jobs. It is not stored, so it ends with the server.

        Raises a `Refusal` at once if the queue is full (429) or the server is stopping (503). Await the result with
        `asyncio.wrap_future`. Cancelling the future withdraws work that has not begun.
        """
        name, future = new_id("work"), Future[T]()

        def call() -> None:
            if not future.set_running_or_notify_cancel():
                return
            try:
                if self.is_halted:
                    raise stopping()
                settle = partial(future.set_result, work())
            except BaseException as error:
                settle = partial(future.set_exception, error)
            self.pool.vacate(name)
            settle()

        self.pool.reserve(name)
        future.add_done_callback(lambda _: self.pool.vacate(name))
        self.pool.start(name, call)
        return future

    def accept(self, caller: Caller, kind: str, asked: Any, key: str | None, order: Callable[[], Order]) -> JobRow:
        """The new job, once it is on disk; or the one that this key started, if `asked` is the same as it was."""
        fingerprint = (
            key and hashlib.sha256(json.dumps([kind, asked], sort_keys=True, default=str).encode()).hexdigest()
        )
        if not (row := self._keyed(caller, key)):
            job_id = new_id("job")
            try:
                self.pool.reserve(job_id)
                known: dict[str, Any] = {"key_id": caller.key_id, "key": key, "fingerprint": fingerprint}
                row = self._add(JobRow(job_id, caller.owner, kind, **vars(order()), **known))
            except Exception:
                # A retry may have overtaken this request, and then what it did is no reason to refuse this one.
                if not (row := self._keyed(caller, key)):
                    raise
            finally:
                if row and row.id == job_id:
                    self.pool.start(job_id, partial(self._carry_out, job_id))
                else:
                    self.pool.vacate(job_id)
        if row.fingerprint != fingerprint:
            raise ConflictError(f"This Idempotency-Key already started {row.id}, with other arguments. Use a new key.")
        return row

    def cancel(self, job_id: str) -> None:
        """A queued job ends at once. One that has begun is stopped by whoever holds it, or next takes it up."""

        def change(connection: sa.Connection) -> JobRow | None:
            is_queued = (row := jobs.get(connection, job_id)) and row.status == "queued"
            return jobs.advance(connection, job_id, [], cancellation() if is_queued else {"cancel_requested": True})[0]

        if (row := self._writer.write(change)) and row.finished:
            self.pool.vacate(job_id)
            self.watchers.tell_of_end(job_id)
        elif attempt := self._attempts.get(job_id):
            attempt.is_cancelled = True

    def start(self) -> None:
        self._lookout.start()

    def halt(self) -> None:
        """Takes on nothing more, breaks off what is running, and lets go of those who wait. It doesn't block."""
        self._halt.set()
        self.pool.close()
        for job_id in self.watchers.watched():
            self.watchers.tell_of_end(job_id)

    def join(self, deadline: float) -> bool:
        """After `halt`, whether all work stopped in time. An action that has begun is never broken off."""
        is_idle = self.pool.join(deadline)
        if self._lookout.is_alive():
            self._lookout.join(max(0, deadline - time.monotonic()))
        self._writer.close()
        return is_idle

    def _keyed(self, caller: Caller, key: str | None) -> JobRow | None:
        if key is None:
            return None
        with self._store.database.read() as connection:
            return next(iter(jobs.find(connection, caller.owner, key=key)), None)

    def _add(self, new: JobRow) -> JobRow:
        row = self._writer.write(lambda connection: jobs.add(connection, new))
        subject = new.run_id or new.answer_id or new.thread
        if row is None:
            raise NotFoundError(f"{subject} has just been deleted.")
        if row.id != new.id and (new.key is None or row.key != new.key):
            raise ConflictError(f"{row.id} is already carrying {subject} on. Wait for it, or cancel it.")
        return row

    def _carry_out(self, job_id: str) -> None:
        try:
            self._attempt(job_id)
        except StorageError as error:
            # The job is still unfinished, so it is taken up again. A full disk won't have emptied by the next look.
            log.warning("%s has to wait. %s", job_id, error)
            self._halt.wait(_REST_SECONDS)

    def _attempt(self, job_id: str) -> None:
        if self.is_halted or self._store.locks.is_held(job_id):
            return
        with ExitStack() as held:
            try:
                held.enter_context(self._store.locks.hold(job_id))
            except ConflictError:  # Another server was quicker.
                return
            if job := self._writer.write(partial(jobs.claim, job_id=job_id, fence=Fence.here())):
                attempt = self._attempts[job_id] = Attempt(job, self._writer, self.watchers, self._halt)
                held.callback(self._attempts.pop, job_id)
                attempt.work(self._engine if job.owner == self._owner else self._engine.as_user(job.owner))
                # First, so that a client that sees this job end is not refused its next for lack of room.
                self.pool.vacate(job_id)
                attempt.conclude()

    def _look_out(self) -> None:
        """Follows what other servers do to the jobs, and what they have left undone."""
        last_events: dict[str, int] = {}
        next_pruning = rest = 0.0
        while not self._halt.wait(rest):
            try:
                last_events = self._look(last_events)
                if time.monotonic() >= next_pruning and not self._prune():
                    next_pruning = time.monotonic() + _PRUNE_SECONDS
                rest = _LOOK_SECONDS
            except Exception:
                log.exception("The workspace's jobs could not be read")
                rest = _REST_SECONDS

    def _look(self, last_events: dict[str, int]) -> dict[str, int]:
        watched = [job_id for job_id in self.watchers.watched() if job_id not in self._attempts]
        with self._store.database.read() as connection:
            unfinished = {job.id: job for job in jobs.unfinished(connection)}
        for job_id in watched:
            if job_id not in unfinished:
                self.watchers.tell_of_end(job_id)
            elif unfinished[job_id].last_event != last_events.get(job_id, 0):
                self.watchers.tell_of_events(job_id, [])
        for job_id, attempt in self._attempts.copy().items():
            if job_id in unfinished and unfinished[job_id].cancel_requested:
                attempt.is_cancelled = True
        self._adopt(list(unfinished.values()))
        return {job_id: unfinished[job_id].last_event for job_id in watched if job_id in unfinished}

    def _adopt(self, unfinished: list[Unfinished]) -> None:
        """A few at a time, as they may be the queue of a server that is alive and well."""
        self._adopted = adopted = {job_id: job for job_id, job in self._adopted.items() if job_id in self.pool}
        for job in unfinished:
            if len(adopted) >= self._limits.workers:
                return
            is_servable = self._owner in (job.owner, DEFAULT_OWNER)
            if job.id in self.pool or not is_servable or self._store.locks.is_held(job.id):
                continue
            # It may have ended since the list was read, and would then take a place from a new job.
            with self._store.database.read() as connection:
                if not (row := jobs.get(connection, job.id)) or row.finished:
                    continue
            if job.attempts < _SUSPECT_ATTEMPTS or all(
                other.attempts < _SUSPECT_ATTEMPTS for other in adopted.values()
            ):
                adopted[job.id] = job
                self.pool.start(job.id, partial(self._carry_out, job.id))

    def _prune(self) -> bool:
        """Deletes some of the jobs that ended long ago, and says whether there were any."""
        before = datetime.now(UTC) - timedelta(days=self._limits.keep_jobs_days)
        with self._store.database.read() as connection:
            due = jobs.are_due(connection, before.isoformat(timespec="microseconds"))
        if due:
            self._writer.write(lambda connection: jobs.remove(connection, due))
        return bool(due)
