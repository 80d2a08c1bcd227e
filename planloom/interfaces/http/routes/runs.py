"""Runs as they are recorded."""

from functools import partial
from typing import Self

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import Field

from planloom.engine.internal import RunStatus
from planloom.interfaces.http.auth import AnyKey, FullKey, KeyHolder
from planloom.interfaces.http.content.downloads import INERT, attachment, described
from planloom.interfaces.http.json_values import MOST_ITEMS, valid_text
from planloom.interfaces.http.routes.parameters import Id, InThread, Limit, Offset, reader_of
from planloom.interfaces.http.shapes import Call, Page, Run, RunSummary

router = APIRouter(tags=["runs"])


class RunPage(Page[RunSummary]):
    """Some of the runs, which are `total` in all."""


class CallPage(Page[Call]):
    """Some of a run's calls, which are `total` in all."""


class Effects(Page[Call]):
    """Some of the actions that a run began, which are `total` in all. Those that it inherited are left out."""

    step_number: int | None = Field(description="The step in which it stopped, from 1, if that is known.")
    deleted_artifacts: list[str] = Field(description="Those that it stored, and that have been deleted since.")

    @classmethod
    def of(cls, caller: KeyHolder, run_id: str, offset: int, limit: int) -> Self:
        effects = caller.internals.effects(run_id, offset, limit)
        return cls(
            items=[Call.of(call) for call in effects.actions],
            offset=offset,
            total=effects.action_count,
            step_number=None if effects.step is None else effects.step + 1,
            deleted_artifacts=effects.deleted[:MOST_ITEMS],
        )


@router.get("/runs")
def list_runs(
    caller: FullKey, thread: InThread = None, status: RunStatus | None = None, offset: Offset = 0, limit: Limit = 50
) -> RunPage:
    """The newest first. Those that need approval include other owners' runs that wait for your role."""
    runs = caller.internals.inbox.find(thread, status, limit, offset, with_output=False)
    total = caller.internals.inbox.count(thread, status)
    return RunPage(items=[RunSummary.of(run) for run in runs], offset=offset, total=total)


@router.get("/runs/{id}")
def get_run(caller: AnyKey, id: Id) -> Run:
    """A run with all its pending actions, and the count of its calls."""
    if not caller.saved_plans_only and (request := caller.internals.inbox.request(id)):
        return Run.of(request)
    return Run.of(reader_of(caller, id).internals.runs.summary(id))


@router.delete("/runs/{id}", status_code=204)
def delete_run(caller: FullKey, id: Id) -> None:
    """Erases a run, its journal and its unpublished artifacts. Those that it published stay."""
    caller.engine.runs.delete(id)


@router.get("/runs/{id}/output", response_class=Response, responses=described("text/plain"))
def get_output(caller: AnyKey, id: Id) -> Response:
    """All that a run printed."""
    return PlainTextResponse(valid_text(reader_of(caller, id).internals.runs.summary(id).output), headers=INERT)


@router.get("/runs/{id}/calls")
def list_calls(caller: FullKey, id: Id, offset: Offset = 0, limit: Limit = 100) -> CallPage:
    """A run's calls, in the order made."""
    # One row more than is shown, so that a longer table is seen to be cut.
    calls, total = caller.internals.runs.calls(id, offset, limit, table_rows=MOST_ITEMS + 1)
    return CallPage(items=[Call.of(call) for call in calls], offset=offset, total=total)


@router.get("/runs/{id}/effects")
def get_effects(caller: AnyKey, id: Id, offset: Offset = 0, limit: Limit = 100) -> Effects:
    """The actions that a run began, and how far it came. A key that is limited to saved plans gets only their count."""
    return Effects.of(reader_of(caller, id), id, offset, 0 if caller.saved_plans_only else limit)


@router.get("/runs/{id}/bundle", response_class=Response, responses=described("application/zip"))
def download_bundle(caller: FullKey, id: Id) -> StreamingResponse:
    """One file that replays anywhere. It holds the data that the run read."""
    return attachment(f"{id}.zip", "application/zip", partial(caller.engine.runs.export, id))
