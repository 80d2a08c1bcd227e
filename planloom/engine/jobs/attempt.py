"""One worker's turn at a job. Its maker holds the job's lock, and has counted the attempt."""

import logging
import threading
from concurrent.futures import Future
from functools import partial
from typing import Any

import sqlalchemy as sa

from planloom import Answer, Engine, Event, Plan, Run
from planloom.engine.admission import Cancelled, Halted, polled
from planloom.engine.jobs.commands import TASKS, Task
from planloom.engine.jobs.events import EventBuffer
from planloom.engine.jobs.watchers import Ended, Watchers
from planloom.engine.jobs.writer import BatchWriter
from planloom.errors import PlanloomError, redact
from planloom.interfaces.http.errors import UNEXPECTED
from planloom.interfaces.http.jobs.shapes import Job
from planloom.storage import jobs
from planloom.storage.fence import Fence
from planloom.storage.jobs import JobRow, Numbered

log = logging.getLogger("planloom")

MAX_ATTEMPTS = 4

_Stored = tuple[JobRow | None, list[Numbered]]


def failure(kind: str, message: str) -> dict[str, Any]:
    """The changes that end a job with an error."""
    return jobs.ending("failed", {"error": {"type": kind, "message": redact(message)}})


def cancellation() -> dict[str, Any]:
    return failure("Cancelled", "The job was cancelled.")


class Attempt:
    def __init__(self, job: JobRow, writer: BatchWriter, watchers: Watchers, halt: threading.Event) -> None:
        self._job, self._writer, self._watchers, self._halt = job, writer, watchers, halt
        self.is_cancelled = job.cancel_requested
        self._events, self._fence = EventBuffer(), Fence.here()
        self._has_acted = False
        self._links: dict[str, Any] = {}
        self._changes: dict[str, Any] = {}
        self._record: Run | Answer | Plan | None = None

    def work(self, engine: Engine) -> None:
        """Does the job, or as much of it as the server's life allows. It raises nothing."""
        job = self._job
        if job.attempts > MAX_ATTEMPTS:
            message = (
                f"The server died {MAX_ATTEMPTS} times during this job, which may be the cause, so it is not taken up "
                "again. Find out why before you resume its run or continue its question."
            )
            self._changes = failure("TooManyAttempts", message)
            return
        is_repeat = job.attempts > 1 or job.last_event > 0
        if is_repeat:
            self._observe(Event("job_resumed", job.run_id or job.answer_id or job.id))
        try:
            record = TASKS[job.kind](Task(polled(engine, self._poll), job, is_repeat, self._observe, self._poll))
        except Halted:
            # A server that was asked to stop is no mark against the job.
            self._events.add(Event("job_suspended", job.run_id or job.answer_id or job.id))
            self._changes = {"attempts": job.attempts - 1}
        except Cancelled:
            self._changes = cancellation()
        except PlanloomError as error:
            self._changes = failure(type(error).__name__, str(error))
        except BaseException:  # A tool may raise anything, and the worker has other jobs to do.
            log.exception("%s failed unexpectedly", job.id)
            self._changes = failure(*UNEXPECTED)
        else:
            self._record = record
            if isinstance(record, Plan):
                self._changes = jobs.ending("done", {"source": record.source})
            else:
                self._link(record.id, record.thread)
                self._changes = jobs.ending("done", None)

    def conclude(self) -> None:
        """Stores what came of the work, with its last events, and tells those who wait."""
        store = partial(self._store, **self._changes)
        row, events = self._writer.write(store, instead_of=self._job.id, then=lambda _: self._events.confirm())
        ended = None
        try:
            # While the result is in hand: it would be slower to read it back.
            if row and row.finished and self._watchers.is_watched(row.id):
                ended = Ended(Job.holding(row, self._record), row.last_event, events)
        finally:
            self._watchers.tell_of_end(self._job.id, ended)

    def _poll(self) -> None:
        self._fence.check()
        if self.is_cancelled:
            raise Cancelled
        if self._halt.is_set():
            raise Halted

    def _observe(self, event: Event) -> None:
        if not self._links and event.type in ("run_started", "answer_started"):
            self._link(event.run_id, event.data.get("thread"))
        self._events.add(event)
        if event.type == "call_started" and event.data["kind"] == "action" and not self._has_acted:
            # Once it has acted, a job must be tied to its run: were that deleted, it would otherwise start another.
            self._has_acted = True
            self._writer.write(self._store, instead_of=self._job.id, then=self._stored)
        else:
            self._writer.write_soon(self._job.id, self._store, self._stored)

    def _link(self, subject: str, thread: str | None) -> None:
        column = "run_id" if subject.startswith("run_") else "answer_id"
        self._links = {column: subject, "thread": thread or self._job.thread}

    def _store(self, connection: sa.Connection, **changes: Any) -> _Stored:
        self._fence.confirm(connection)
        return jobs.advance(connection, self._job.id, self._events.offer(), self._links | changes)

    def _stored(self, write: Future[_Stored]) -> None:
        if write.exception() is None:
            self._events.confirm()
            self._watchers.tell_of_events(self._job.id, write.result()[1])
