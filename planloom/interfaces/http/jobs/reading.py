"""Jobs as a caller may see them: their shapes, their ends and their events.

A key that is limited to saved plans sees only the jobs that it started. A job's result is read from its run or question
each time, so it is that record as it stands now.
"""

import json
from collections.abc import AsyncIterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self

from fastapi.concurrency import run_in_threadpool
from pydantic import Field

import planloom
from planloom.engine.admission import Admission
from planloom.errors import NotFoundError
from planloom.interfaces.http import shapes
from planloom.interfaces.http.access import Caller
from planloom.interfaces.http.errors import ErrorDetail
from planloom.interfaces.http.jobs.watchers import Ended
from planloom.interfaces.http.values import whole
from planloom.storage import jobs
from planloom.storage.database import Database
from planloom.storage.jobs import JobRow

if TYPE_CHECKING:
    from planloom.interfaces.http.jobs.service import Jobs

JobStatus = Literal["queued", "running", "done", "failed"]

HEARTBEAT_SECONDS = 15.0


class JobSummary(shapes.Shape):
    """A job that is `done` has a result, even if that is a run that failed. One that `failed` has an error."""

    id: str
    kind: Literal["ask", "continue", "plan_from", "plan", "revise", "run", "approve", "resume", "resolve", "replay"]
    status: JobStatus
    run_id: str | None = Field(description="The run that it works on. A new one's id comes as the run starts.")
    answer_id: str | None = Field(description="The question that it works on, likewise.")
    error: ErrorDetail | None
    events: str = Field(description="The path of its stream of events.")
    created: datetime

    @classmethod
    def of(cls, row: JobRow, **more: Any) -> Self:
        names = ("id", "kind", "status", "run_id", "answer_id", "created")
        error = whole((row.outcome or {}).get("error"))
        return cls(
            **{name: getattr(row, name) for name in names}, error=error, events=f"/v1/jobs/{row.id}/events", **more
        )


class Job(JobSummary):
    """Long work. `result` is its run, answer or plan, once it is `done`."""

    result: shapes.Run | shapes.Answer | shapes.Plan | None


def started_by(caller: Caller, run_id: str) -> bool:
    """Whether a job of the caller's own key started this run, and has not been pruned."""
    with _database(caller).read() as connection:
        return bool(jobs.find(connection, caller.owner, run_id=run_id, key_id=caller.key_id, kind="run"))


def find(caller: Caller, *, limit: int, offset: int, **equal: str | None) -> list[JobSummary]:
    key_id = caller.key_id if caller.saved_plans_only else None
    with _database(caller).read() as connection:
        rows = jobs.find(connection, caller.owner, limit=limit, offset=offset, key_id=key_id, **equal)
    return [JobSummary.of(row) for row in rows]


def get(caller: Caller, job_id: str) -> JobRow:
    with _database(caller).read() as connection:
        row = jobs.get(connection, job_id)
    if row is None or row.owner != caller.owner or (caller.saved_plans_only and row.key_id != caller.key_id):
        raise NotFoundError(f'No job "{job_id}". A job goes when its run or thread is deleted, or when it is old.')
    return row


def shown(caller: Caller, row: JobRow, record: planloom.Run | planloom.Answer | planloom.Plan | None = None) -> Job:
    if row.status == "done" and record is None:
        if row.outcome:
            record = planloom.Plan(row.outcome["source"])
        elif row.run_id:
            record = caller.engine.runs.get(row.run_id)
        else:
            record = Admission(caller.engine).answer_as_it_stands(str(row.answer_id))
    return Job.of(row, result=None if record is None else shapes.shape_of(record))


async def end_of(service: "Jobs", caller: Caller, row: JobRow) -> Ended:
    """The job once it has ended, or as it stands when the server stops."""
    with service.watchers.watch(row.id, hears_events=False) as watch:
        # While it has its place here, the news of its end is still to come.
        if not row.finished and row.id in service.pool and not service.is_halted:
            await watch.news()
        while not watch.ended:
            row = await run_in_threadpool(get, caller, row.id)
            if row.finished or service.is_halted:
                return Ended(row)
            await watch.news()
        return watch.ended


async def stream(service: "Jobs", caller: Caller, job_id: str, after: int) -> AsyncIterator[str]:
    """Server-sent events, until the job's last. It ends sooner if the job is deleted or the server stops."""
    with service.watchers.watch(job_id, hears_events=True) as watch:
        yield "retry: 1000\n\n"
        while not service.is_halted:
            try:
                text, after, is_over = await run_in_threadpool(_next_events, caller, job_id, after)
            except NotFoundError:
                return
            if text:
                yield text
            if is_over:
                return
            if not text and not await watch.news(HEARTBEAT_SECONDS):
                yield ": still working\n\n"


def _next_events(caller: Caller, job_id: str, after: int) -> tuple[str, int, bool]:
    # The job is read first: if it has ended, every event is already there.
    row = get(caller, job_id)
    if after < row.last_event:
        with _database(caller).read() as connection:
            if events := jobs.events_after(connection, job_id, after):
                return "".join(_framed(number, event) for number, event in events), events[-1][0], False
    if not row.finished:
        return "", after, False
    job = shown(caller, row).model_dump(mode="json")
    last = {"type": "job_finished", "run_id": row.run_id or row.answer_id or row.id, "step": None, "data": job}
    return _framed(row.last_event + 1, last), after, True


def _framed(number: int, event: dict[str, Any]) -> str:
    # As ASCII, because some clients would take a Unicode line separator for the end of the line.
    return f"id: {number}\ndata: {json.dumps(event)}\n\n"


def _database(caller: Caller) -> Database:
    return caller.engine._scope.store.database
