"""Jobs as a caller may see them: their results, their ends and their events.

A key that is limited to saved plans sees only the jobs that it started. A job's result is read from its run or question
each time, so it is that record as it stands now.
"""

import json
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple

from fastapi.concurrency import run_in_threadpool

from planloom import Plan
from planloom.engine.admission import Admission
from planloom.engine.jobs.watchers import Watch
from planloom.errors import NotFoundError
from planloom.interfaces.http.access import Caller
from planloom.interfaces.http.jobs.shapes import Job, JobSummary
from planloom.storage import jobs
from planloom.storage.database import Database
from planloom.storage.jobs import JobRow, Numbered

if TYPE_CHECKING:
    from planloom.engine.jobs.service import Jobs

HEARTBEAT_SECONDS = 15.0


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


def shown(caller: Caller, row: JobRow) -> Job:
    if row.status != "done":
        return Job.holding(row, None)
    if row.outcome:
        return Job.holding(row, Plan(row.outcome["source"]))
    if row.run_id:
        return Job.holding(row, caller.engine.runs.get(row.run_id))
    return Job.holding(row, Admission(caller.engine).answer_as_it_stands(str(row.answer_id)))


async def end_of(service: "Jobs", caller: Caller, job_id: str) -> Job:
    """The job once it has ended, or as it stands when the server stops."""
    with service.watchers.watch(job_id, hears_events=False) as watch:
        # While it has its place here, the news of its end is still to come.
        if job_id in service.pool and not service.is_halted:
            await watch.news()
        while not watch.ended:
            job = await run_in_threadpool(lambda: shown(caller, get(caller, job_id)))
            if job.has_ended or service.is_halted:
                return job
            await watch.news()
        return watch.ended.job


async def stream(service: "Jobs", caller: Caller, job_id: str, after: int) -> AsyncIterator[str]:
    """Server-sent events, until the job's last. It ends sooner if the job is deleted or the server stops.

    Its first item comes at once. There is none only if the job has ended, and `after` is past its last event.
    """
    with service.watchers.watch(job_id, hears_events=True) as watch:
        part = await run_in_threadpool(_read, caller, job_id, after)
        if part.is_last and not part.events:
            return
        yield "retry: 1000\n\n" + part.text
        while not (part.is_last or service.is_halted):
            after = part.events[-1][0] if part.events else after
            while not (part.has_more or await watch.news(HEARTBEAT_SECONDS)):
                yield ": still working\n\n"
            try:
                part = _heard(watch, after) or await run_in_threadpool(_read, caller, job_id, after)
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


def _heard(watch: Watch, after: int) -> _Part | None:
    """What the job's worker has passed on, unless that may leave something out."""
    ended = watch.ended
    batches = [watch.batches.popleft() for _ in range(len(watch.batches))]
    events = [each for batch in batches for each in batch if each[0] > after]
    if not events or events[-1][0] != after + len(events):
        return None
    if ended and ended.last_event == events[-1][0]:
        return _Part([*events, _closing(ended.job, ended.last_event)], is_last=True)
    return _Part(events) if all(batches) and not ended else None


def _read(caller: Caller, job_id: str, after: int) -> _Part:
    # The job is read first: if it has ended, every event is already there.
    row = get(caller, job_id)
    events: list[Numbered] = []
    if after < row.last_event:
        with _database(caller).read() as connection:
            events = jobs.events_after(connection, job_id, after)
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


def _database(caller: Caller) -> Database:
    return caller.engine._scope.store.database
