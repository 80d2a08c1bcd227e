"""One worker's turn at a stored job. Its maker holds the job, and has counted the attempt."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from planloom.cancellation import Cancelled, Interrupted
from planloom.engine import holding
from planloom.engine.jobs import serialization
from planloom.engine.jobs.events import EventBuffer
from planloom.engine.jobs.watchers import Ended, Watchers
from planloom.engine.jobs.writer import BatchWriter
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Event, Run
from planloom.engine.session import Session
from planloom.errors import PlanloomError, for_a_client, redact
from planloom.storage.fence import Fence
from planloom.storage.jobs import JobRow, JobTable, Numbered, ending

log = logging.getLogger("planloom")

# The type and message of a fault in the server itself. What it was is for the log alone.
UNEXPECTED = ("InternalError", "The server failed unexpectedly. Its log says why.")
CANCELLED = ("Cancelled", "The job was cancelled.")
_Stored = tuple[JobRow | None, list[Numbered]]


def failure(kind: str, message: str) -> dict[str, Any]:
    """The changes that end a job with an error."""
    return ending("failed", {"error": {"type": kind, "message": redact(message)}})


class JobAttempt:
    def __init__(
        self, job: JobRow, table: JobTable, writer: BatchWriter, watchers: Watchers, events: EventBuffer
    ) -> None:
        self._job, self._table, self._writer, self._watchers, self._events = job, table, writer, watchers, events
        self._fence = Fence.here()
        self._has_acted = False
        self._links: dict[str, Any] = {}
        self._result: Run | Answer | Plan | None = None

    def work(self, owners_session: Callable[[], Session]) -> dict[str, Any]:
        """Does the job, or as much as the process's life allows, and gives the changes to its row. It never raises."""
        job = self._job
        if holding.should_give_up(deaths := job.attempts - 1):
            message = (
                f"The server died {deaths} times during this job, which may be the cause, so it is not taken up "
                "again. Find out why before you resume its run or continue its question."
            )
            return failure("TooManyAttempts", message)
        if is_repeat := deaths > 0 or job.last_event > 0:
            self._observe(Event("job_resumed", job.subject))
        try:
            session = owners_session()
            command = serialization.from_job(job, session.settings)
            result = self._result = command.complete(session, self._observe, is_repeat=is_repeat)
        except Interrupted:
            # A server that was asked to stop is no mark against the job.
            self._events.add(Event("job_suspended", job.subject))
            return {"attempts": deaths}
        except Cancelled:
            return failure(*CANCELLED)
        except PlanloomError as error:
            return failure(type(error).__name__, for_a_client(error))
        except BaseException:  # A tool may raise anything, and the worker has other jobs to do.
            log.exception("%s failed unexpectedly", job.id)
            return failure(*UNEXPECTED)
        if isinstance(result, Plan):
            return ending("done", {"source": result.source})
        self._link(result.id, result.thread)
        return ending("done", None)

    def conclude(self, changes: dict[str, Any]) -> None:
        """Stores what came of the work, with its last events, and wakes those who wait."""
        store = partial(self._store, **changes)
        row, events = self._writer.write(store, instead_of=self._job.id, then=lambda _: self._events.confirm())
        self._watchers.notify_end(self._job.id, Ended(row, self._result, events) if row and row.finished else None)

    def _observe(self, event: Event) -> None:
        # The job can refer to a new run or question only once that has been stored.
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

    def _store(self, **changes: Any) -> _Stored:
        return self._table.advance(self._job.id, self._events.offer(), self._links | changes, self._fence)

    def _stored(self, write: Future[_Stored]) -> None:
        if write.exception() is None:
            self._events.confirm()
            self._watchers.notify_events(self._job.id, write.result()[1])
