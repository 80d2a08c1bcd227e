"""The routes that follow a job, or cancel it."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from planloom.interfaces.http import jobs
from planloom.interfaces.http.auth import AnyKey, FullKey
from planloom.interfaces.http.bodies import Name
from planloom.interfaces.http.jobs import Job, JobStatus, JobSummary
from planloom.interfaces.http.routes.parameters import LARGEST, Id, Offset
from planloom.interfaces.http.shapes import Shape

router = APIRouter(prefix="/jobs", tags=["jobs"])


class JobList(Shape):
    items: list[JobSummary]


@router.get("", summary="List jobs")
def list_jobs(
    caller: AnyKey,
    status: JobStatus | None = None,
    run: Name | None = None,
    answer: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Offset = 0,
) -> JobList:
    """The newest first, without their results."""
    return JobList(items=jobs.find(caller, limit=limit, offset=offset, status=status, run_id=run, answer_id=answer))


@router.get("/{id}", summary="Get a job")
def get_job(caller: AnyKey, id: Id) -> Job:
    return jobs.shown(caller, jobs.get(caller, id))


@router.post("/{id}/cancel", summary="Cancel a job")
def cancel_job(request: Request, caller: FullKey, id: Id) -> Job:
    """A queued job fails at once. One that has begun ends shortly, and cancels its run or question."""
    request.app.state.jobs.cancel(jobs.get(caller, id).id)
    return get_job(caller, id)


@router.get(
    "/{id}/events",
    summary="Stream a job's events",
    response_class=Response,
    responses={
        200: {"description": "Server-sent events.", "content": {"text/event-stream": {}}},
        204: {"description": "The job has ended, and the client has had every event."},
    },
)
async def stream_job_events(
    request: Request,
    caller: AnyKey,
    id: Id,
    after: Annotated[int, Query(ge=0, le=LARGEST, description="The id of the last event already seen.")] = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST, description="It takes the place of `after`.")] = None,
) -> Response:
    """Each has an `id`, and as its `data` the JSON `{type, run_id, step, data}`. The last is `job_finished`."""
    events = jobs.stream(request.app.state.jobs, caller, id, after if last_event_id is None else last_event_id)
    if (first := await anext(events, None)) is None:
        return Response(status_code=204)  # This is what stops a browser from reconnecting.
    # The header keeps nginx from holding events back.
    return StreamingResponse(
        _chained(first, events), headers={"x-accel-buffering": "no"}, media_type="text/event-stream"
    )


async def _chained(first: str, rest: AsyncIterator[str]) -> AsyncIterator[str]:
    yield first
    async for text in rest:
        yield text
