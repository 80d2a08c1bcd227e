"""One process's share of a workspace's stored jobs: it accepts and runs them, and takes over any that nobody holds.

Only the workspace says what is to be done. A job's lock says who is doing it.
"""

import hashlib
import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from planloom import background, forks
from planloom.cancellation import Interrupted, Token
from planloom.engine import holding
from planloom.engine.caller import Caller
from planloom.engine.jobs import commands, serialization
from planloom.engine.jobs.attempt import CANCELLED, JobAttempt, failure
from planloom.engine.jobs.events import EventBuffer
from planloom.engine.jobs.queue import JobQueue
from planloom.engine.jobs.schedules.scheduler import Scheduler
from planloom.engine.jobs.watchers import Watchers
from planloom.engine.jobs.writer import BatchWriter
from planloom.engine.session import Session
from planloom.errors import ConflictError, NotFoundError, StorageError
from planloom.storage.database import new_id
from planloom.storage.fence import Fence
from planloom.storage.jobs import JobRow, JobTable, Unfinished

log = logging.getLogger("planloom")

_SCAN_SECONDS = 0.25
_REST_SECONDS = 5
_PRUNE_SECONDS = 60
_DECISIONS = (commands.Approve.kind, commands.Resolve.kind)


class JobService:
    """It serves the owners that `session` may act for. `to_json` writes an event as its clients are to read it."""

    def __init__(
        self, session: Session, workers: int, max_queued: int, keep_days: float, to_json: Callable[[Any], Any]
    ) -> None:
        self._session = replace(session, caller=replace(session.caller, is_remote=True))
        self._store = session.services.store
        self._workers, self._keep, self._to_json = workers, timedelta(days=keep_days), to_json
        self.queue, self.watchers = JobQueue(workers, max_queued), Watchers()
        self._table, self._writer = JobTable(self._store.database), BatchWriter(self._store.database)
        self._scheduler = Scheduler(self._session)
        # A stored job outlives this process, so stopping interrupts it, where the queue's own token would cancel it.
        self._token, self._stopped = Token(shield=True), threading.Event()
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        self._running: set[str] = set()
        self._adopted: dict[str, Unfinished] = {}
        self._scanner: list[Future[None]] = []

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    def accept(
        self, caller: Caller, key_id: str, key: str | None, asked: Any, command: Callable[[], commands.AnyCommand]
    ) -> JobRow:
        """The new job, once it is on disk; or the one that this key started, if `asked` is the same as it was."""
        owner, role = caller.owner, caller.role
        session = self._session.with_key(owner, role, key_id)
        fingerprint = key and hashlib.sha256(json.dumps(asked, sort_keys=True, default=str).encode()).hexdigest()

        def keyed() -> JobRow | None:
            return next(iter(session.repos.jobs.find(key=key)), None) if key else None

        if not (row := keyed()):
            job_id = new_id("job")
            try:
                self.queue.reserve(job_id, owner)
                columns = serialization.to_columns(command().admit(session))
                row = self._add(
                    session,
                    JobRow(job_id, owner, **columns, key_id=key_id, key=key, fingerprint=fingerprint, role=role),
                )
            except Exception:
                # A retry may have overtaken this request, and then what it did is no reason to refuse this one.
                if not (row := keyed()):
                    raise
            finally:
                if row and row.id == job_id:
                    self._enqueue(row)
                else:
                    self.queue.release(job_id)
        holding.require_same_request("This Idempotency-Key", row.id, row.fingerprint, fingerprint)
        return row

    def cancel(self, job_id: str) -> None:
        """A queued job ends at once. One that has begun is stopped by whoever holds it, or next takes it over."""

        def change() -> JobRow | None:
            is_queued = (row := self._table.get(job_id)) and row.status == "queued"
            return self._table.advance(job_id, [], failure(*CANCELLED) if is_queued else {"cancel_requested": True})[0]

        if (row := self._writer.write(change)) and row.finished:
            self.queue.release(job_id)
            self.watchers.notify_end(job_id)
        else:
            holding.notify_cancelled(job_id)

    def start(self) -> None:
        self._scanner.append(background.start_service(self._keep_scanning, "job-scanner"))
        self._scheduler.start()

    def stop(self) -> None:
        """Takes on nothing more, interrupts what is running, and lets go of those who wait. It doesn't block."""
        self._stopped.set()
        self._scheduler.stop()
        self._token.cancel(Interrupted())
        self.queue.close()
        for job_id in self.watchers.watched():
            self.watchers.notify_end(job_id)

    def join(self, deadline: float) -> bool:
        """After `stop`, whether all work stopped in time."""
        is_idle = self.queue.join(deadline) and self._scheduler.join(deadline)
        wait(self._scanner, max(0, deadline - time.monotonic()))
        self._writer.close()
        return is_idle

    def _session_of(self, job: JobRow) -> Session:
        return self._session.with_key(job.owner, job.role, job.key_id).with_present_role()

    def _add(self, session: Session, new: JobRow) -> JobRow:
        row = self._writer.write(partial(session.repos.jobs.add, new))
        subject = new.run_id or new.answer_id or new.thread
        if row is None:
            raise NotFoundError(f"{subject} has just been deleted.")
        if row.id != new.id and (new.key is None or row.key != new.key):
            raise ConflictError(f"{row.id} is already resuming {subject}. Wait for it, or cancel it.")
        return row

    def _enqueue(self, job: JobRow) -> None:
        self.queue.start(job.id, job.owner, partial(self._run, job.id), is_decision=job.kind in _DECISIONS)

    def _run(self, job_id: str) -> None:
        try:
            if not (self.is_stopped or self._store.locks.is_held(job_id)):
                with suppress(ConflictError), self._token:  # Another server may be quicker.
                    self._attempt(job_id)
        except StorageError as error:
            # The job is still unfinished, so it is taken up again. A full disk won't have emptied by the next scan.
            log.warning("%s has to wait. %s", job_id, error)
            self._stopped.wait(_REST_SECONDS)
        except Exception:
            log.exception("%s could not be run", job_id)
        finally:
            self._running.discard(job_id)

    def _attempt(self, job_id: str) -> None:
        with holding.hold(self._store, job_id, self._table.is_cancel_requested, every=_SCAN_SECONDS) as token:
            if job := self._writer.write(partial(self._table.claim, job_id, Fence.here())):
                self._running.add(job_id)
                if job.cancel_requested:
                    token.cancel()
                attempt = JobAttempt(job, self._table, self._writer, self.watchers, EventBuffer(self._to_json))
                changes = attempt.work(partial(self._session_of, job))
                # First, so that a client that sees this job end is not refused its next for lack of room.
                self.queue.release(job_id)
                attempt.conclude(changes)

    def _keep_scanning(self) -> None:
        """Follows what other servers do to the jobs, and what they have left undone."""
        last_events: dict[str, int] = {}
        next_pruning = rest = 0.0
        while not self._stopped.wait(rest):
            try:
                last_events = self._scan(last_events)
                before = (datetime.now(UTC) - self._keep).isoformat(timespec="microseconds")
                if time.monotonic() >= next_pruning and not self._table.prune(before):
                    next_pruning = time.monotonic() + _PRUNE_SECONDS
                rest = _SCAN_SECONDS
            except Exception:
                log.exception("The workspace's jobs could not be read")
                rest = _REST_SECONDS

    def _scan(self, last_events: dict[str, int]) -> dict[str, int]:
        watched = [job_id for job_id in self.watchers.watched() if job_id not in self._running]
        unfinished = {job.id: job for job in self._table.unfinished()}
        for job_id in watched:
            if job_id not in unfinished:
                self.watchers.notify_end(job_id)
            elif unfinished[job_id].last_event != last_events.get(job_id, 0):
                self.watchers.notify_events(job_id, [])
        self._adopt(list(unfinished.values()))
        return {job_id: unfinished[job_id].last_event for job_id in watched if job_id in unfinished}

    def _adopt(self, unfinished: list[Unfinished]) -> None:
        """A few of each owner's at a time, as they may be the queue of a server that is alive and well."""
        self._adopted = adopted = {job_id: job for job_id, job in self._adopted.items() if job_id in self.queue}
        counts = Counter(job.owner for job in adopted.values())
        for job in unfinished:
            if counts[job.owner] >= self._workers:
                continue
            if job.id in self.queue or not self._session.may_act_for(job.owner) or self._store.locks.is_held(job.id):
                continue
            # It may have ended since the list was read, and would then take a place from a new job.
            if not (row := self._table.get(job.id)) or row.finished:
                continue
            if not (
                holding.is_suspect(job.attempts) and any(holding.is_suspect(each.attempts) for each in adopted.values())
            ):
                adopted[job.id] = job
                counts[job.owner] += 1
                self._enqueue(row)
