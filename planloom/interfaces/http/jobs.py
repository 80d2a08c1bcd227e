"""Jobs as a caller may see them: their results, their ends and their events.

A key that is limited to saved plans sees only the jobs that it started. A job's result is read from its run or question
each time, so it is that record as it stands now.
"""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from fastapi.concurrency import run_in_threadpool
from pydantic import Field

import planloom
from planloom.engine.internal import JobRow, JobService, Numbered, QueueClosed, QueueFull, Watch
from planloom.errors import NotFoundError
from planloom.interfaces.http import request_slots, shapes
from planloom.interfaces.http.auth import KeyHolder
from planloom.interfaces.http.errors import ErrorDetail, Refusal
from planloom.interfaces.http.json_values import whole
from planloom.interfaces.http.limits import Limits

HEARTBEAT_SECONDS = 15.0
JobStatus = Literal["queued", "running", "done", "failed"]


class JobSummary(shapes.Shape):
    """A job that is `done` has a result, even if that is a run that failed. One that `failed` has an error."""

    id: str
    kind: Literal[
        "ask",
        "continue",
        "amend",
        "plan_from",
        "plan",
        "revise",
        "run",
        "approve",
        "resume",
        "resolve",
        "replay",
        "schedule",
    ]
    status: JobStatus
    run_id: str | None = Field(description="The run that it works on. A new one's id comes as the run starts.")
    answer_id: str | None = Field(description="The question that it works on, likewise.")
    error: ErrorDetail | None
    events: str = Field(description="The path of its stream of events.")
    created: datetime

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "failed")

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

    @classmethod
    def holding(cls, row: JobRow, record: planloom.Run | planloom.Answer | planloom.Plan | None) -> Self:
        return cls.of(row, result=None if record is None else shapes.shape_of(record))


@contextmanager
def admission(limits: Limits) -> Iterator[None]:
    """Around the queueing of work, so that a client learns why there is no room for it."""
    try:
        yield
    except QueueClosed:
        message = "The server is stopping. Send this again when it is back."
        raise Refusal(503, "Stopping", message, {"Retry-After": "5"}) from None
    except QueueFull:
        message = (
            f"You have {limits.workers + limits.max_queued} jobs running or queued, which is all that the server takes "
            "from one owner. Send this again shortly, or raise its --workers or --max-queued."
        )
        raise Refusal(429, "Busy", message, {"Retry-After": "1"}) from None


def started_by(caller: KeyHolder, run_id: str) -> bool:
    """Whether a job of the caller's own key started this run, and has not been pruned."""
    return bool(caller.internals.jobs.find(run_id=run_id, key_id=caller.key_id, kind="run"))


def find(caller: KeyHolder, *, limit: int, offset: int, **equal: str | None) -> list[JobSummary]:
    key_id = caller.key_id if caller.saved_plans_only else None
    return [
        JobSummary.of(row) for row in caller.internals.jobs.find(limit=limit, offset=offset, key_id=key_id, **equal)
    ]


def get(caller: KeyHolder, job_id: str) -> JobRow:
    row = caller.internals.jobs.get(job_id)
    if row is None or (caller.saved_plans_only and row.key_id != caller.key_id):
        raise NotFoundError(f'No job "{job_id}". A job goes when its run or thread is deleted, or when it is old.')
    return row


def shown(caller: KeyHolder, row: JobRow) -> Job:
    if row.status != "done":
        return Job.holding(row, None)
    if row.outcome:
        return Job.holding(row, planloom.Plan(row.outcome["source"]))
    if row.run_id:
        return Job.holding(row, caller.internals.inbox.outcome(row.run_id))
    return Job.holding(row, caller.internals.threads.answer(str(row.answer_id)))


async def end_of(service: JobService, caller: KeyHolder, job_id: str) -> Job:
    """The job once it has ended, or as it stands when the server stops."""
    request_slots.release()
    with service.watchers.watch(job_id, hears_events=False) as watch:
        # While it has its place here, notice of its end is still to come.
        if job_id in service.queue and not service.is_stopped:
            await watch.changed()
        while not watch.ended:
            job = await run_in_threadpool(lambda: shown(caller, get(caller, job_id)))
            if job.has_ended or service.is_stopped:
                return job
            await watch.changed()
        return await run_in_threadpool(Job.holding, watch.ended.job, watch.ended.result)


async def stream(service: JobService, caller: KeyHolder, job_id: str, after: int) -> AsyncIterator[str]:
    """Server-sent events, until the job's last. It ends sooner if the job is deleted or the server stops.

    Its first item comes at once. There is none only if the job has ended, and `after` is past its last event.
    """
    with service.watchers.watch(job_id, hears_events=True) as watch:
        part = await run_in_threadpool(_read, caller, job_id, after)
        if part.is_last and not part.events:
            return
        yield "retry: 1000\n\n" + part.text
        while not (part.is_last or service.is_stopped):
            after = part.events[-1][0] if part.events else after
            while not (part.has_more or await watch.changed(HEARTBEAT_SECONDS)):
                yield ": still working\n\n"
            try:
                part = await _heard(watch, after) or await run_in_threadpool(_read, caller, job_id, after)
            except NotFoundError:
                return
            if part.events:
                yield part.text


class _Part(NamedTuple):
    events: list[Numbered]
    has_more: bool = False
    is_last: bool = False

    @property
    def text(self) -> str:
        # As ASCII, because some clients would take a Unicode line separator for the end of the line.
        return "".join(f"id: {number}\ndata: {json.dumps(event)}\n\n" for number, event in self.events)


async def _heard(watch: Watch, after: int) -> _Part | None:
    """What the job's worker has passed on, unless that may leave something out."""
    ended = watch.ended
    batches = [watch.batches.popleft() for _ in range(len(watch.batches))]
    events = [each for batch in batches for each in batch if each[0] > after]
    if not events or events[-1][0] != after + len(events):
        return None
    if ended and ended.job.last_event == events[-1][0]:
        job = await run_in_threadpool(Job.holding, ended.job, ended.result)
        return _Part([*events, _closing(job, ended.job.last_event)], is_last=True)
    return _Part(events) if all(batches) and not ended else None


def _read(caller: KeyHolder, job_id: str, after: int) -> _Part:
    # The job is read first: if it has ended, every event is already there.
    row = get(caller, job_id)
    events = caller.internals.jobs.events_after(job_id, after) if after < row.last_event else []
    if events and events[-1][0] < row.last_event:
        return _Part(events, has_more=True)
    if row.finished and after <= row.last_event:
        events.append(_closing(shown(caller, row), row.last_event))
    return _Part(events, is_last=bool(row.finished))


def _closing(job: Job, last_event: int) -> Numbered:
    """It is not stored, as it holds the job's result."""
    subject = job.run_id or job.answer_id or job.id
    return last_event + 1, {
        "type": "job_finished",
        "run_id": subject,
        "step": None,
        "data": job.model_dump(mode="json"),
    }
