"""Runs as they are recorded."""

from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from planloom.engine.internal import RunStatus
from planloom.interfaces.http.auth import AnyKey, FullKey
from planloom.interfaces.http.content.downloads import INERT, attachment, described
from planloom.interfaces.http.json_values import MOST_ITEMS, valid_text
from planloom.interfaces.http.routes.parameters import Id, InThread, Limit, Offset, require_readable
from planloom.interfaces.http.shapes import Call, Page, Run, RunSummary

router = APIRouter(tags=["runs"])


class RunPage(Page[RunSummary]):
    """Some of the runs, which are `total` in all."""


class CallPage(Page[Call]):
    """Some of a run's calls, which are `total` in all."""


@router.get("/runs")
def list_runs(
    caller: FullKey, thread: InThread = None, status: RunStatus | None = None, offset: Offset = 0, limit: Limit = 50
) -> RunPage:
    """The newest first."""
    runs = caller.internals.runs.find(thread, status, limit, offset, with_output=False)
    total = caller.internals.runs.count(thread, status)
    return RunPage(items=[RunSummary.of(run) for run in runs], offset=offset, total=total)


@router.get("/runs/{id}")
def get_run(caller: AnyKey, id: Id) -> Run:
    """A run with all its pending actions, and the count of its calls."""
    require_readable(caller, id)
    return Run.of(caller.internals.runs.summary(id))


@router.delete("/runs/{id}", status_code=204)
def delete_run(caller: FullKey, id: Id) -> None:
    """Erases a run, its journal and its unpublished artifacts. Those that it published stay."""
    caller.engine.runs.delete(id)


@router.get("/runs/{id}/output", response_class=Response, responses=described("text/plain"))
def get_output(caller: AnyKey, id: Id) -> Response:
    """All that a run printed."""
    require_readable(caller, id)
    return PlainTextResponse(valid_text(caller.internals.runs.summary(id).output), headers=INERT)


@router.get("/runs/{id}/calls")
def list_calls(caller: FullKey, id: Id, offset: Offset = 0, limit: Limit = 100) -> CallPage:
    """A run's calls, in the order made."""
    # One row more than is shown, so that a longer table is seen to be cut.
    calls, total = caller.internals.runs.calls(id, offset, limit, table_rows=MOST_ITEMS + 1)
    return CallPage(items=[Call.of(call) for call in calls], offset=offset, total=total)


@router.get("/runs/{id}/bundle", response_class=Response, responses=described("application/zip"))
def download_bundle(caller: FullKey, id: Id) -> StreamingResponse:
    """One file that replays anywhere. It holds the data that the run read."""
    return attachment(f"{id}.zip", "application/zip", partial(caller.engine.runs.export, id))
