"""An artifact's rows, picture and files. Each kind of work has a few threads of its own, so none starves the rest."""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Literal

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Query, Request, Response

from planloom.interfaces.http import request_slots
from planloom.interfaces.http.auth import AnyKey
from planloom.interfaces.http.content.cache import Cache
from planloom.interfaces.http.content.downloads import INERT, MEDIA_TYPES, Format, described, download
from planloom.interfaces.http.content.paging import Pager, Rows
from planloom.interfaces.http.content.pictures import Marks, Pictures, Theme
from planloom.interfaces.http.routes.parameters import Id, Offset, SelectedToRead

router = APIRouter(tags=["artifacts"])

_Sort = Annotated[str | None, Query(description="A column's name.")]
_Width = Annotated[int | None, Query(ge=200, le=2000, description="In pixels. By default the chart's own.")]


@dataclass(frozen=True)
class _ContentWorkers:
    pager: Pager = field(default_factory=Pager)
    pictures: Pictures = field(default_factory=Pictures)
    units: Cache = field(default_factory=partial(Cache, 8 * 2**20, lambda units: len(str(units))))
    paging: CapacityLimiter = field(default_factory=partial(CapacityLimiter, 4))
    drawing: CapacityLimiter = field(default_factory=partial(CapacityLimiter, 4))
    writing: CapacityLimiter = field(default_factory=partial(CapacityLimiter, 4))
    reading: CapacityLimiter = field(default_factory=partial(CapacityLimiter, 2))


async def _content_workers(request: Request) -> _ContentWorkers:
    request_slots.release()
    state = request.app.state
    if not hasattr(state, "content_workers"):
        state.content_workers = _ContentWorkers()
    workers: _ContentWorkers = state.content_workers
    return workers


Workers = Annotated[_ContentWorkers, Depends(_content_workers)]


@router.get("/artifacts/{identifier}/rows")
async def list_rows(
    caller: AnyKey,
    identifier: Id,
    selector: SelectedToRead,
    workers: Workers,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=0, le=1000)] = 100,
    sort: _Sort = None,
    descending: bool = False,
) -> Rows:
    """A page of a table, or of a chart's data. Equal values keep the table's order, and missing ones come last."""
    artifact = await run_sync(selector.find, caller, identifier)
    units = await run_sync(
        workers.units.get,
        (caller.owner, artifact._id),
        partial(caller.internals.units, artifact),
        limiter=workers.paging,
    )
    return await run_sync(workers.pager.page, artifact, offset, limit, sort, descending, units, limiter=workers.paging)


@router.get("/artifacts/{identifier}/chart", response_class=Response, responses=described(MEDIA_TYPES["svg"]))
async def draw_chart(
    caller: AnyKey,
    identifier: Id,
    selector: SelectedToRead,
    workers: Workers,
    theme: Theme = "light",
    width: _Width = None,
) -> Response:
    """A chart as a picture for an `<img>`. The dark one has no background. It needs the `charts` extra."""
    artifact = await run_sync(selector.find, caller, identifier)
    picture = await run_sync(workers.pictures.svg, artifact, theme, width, limiter=workers.drawing)
    return Response(picture, headers=INERT, media_type=MEDIA_TYPES["svg"])


@router.get("/artifacts/{identifier}/marks")
async def list_marks(
    caller: AnyKey,
    identifier: Id,
    selector: SelectedToRead,
    workers: Workers,
    theme: Theme = "light",
    width: _Width = None,
) -> Marks:
    """Where each bar, point or slice lies in the picture of this theme and width, and the values that it stands for."""
    artifact = await run_sync(selector.find, caller, identifier)
    return await run_sync(workers.pictures.marks, artifact, theme, width, limiter=workers.drawing)


@router.get("/artifacts/{identifier}/download", response_class=Response, responses=described(*MEDIA_TYPES.values()))
async def download_artifact(
    caller: AnyKey,
    identifier: Id,
    selector: SelectedToRead,
    workers: Workers,
    format: Format | None = None,
    excel: Annotated[bool, Query(description="A csv file for Excel to open.")] = False,
    decimal: Annotated[Literal[".", ","], Query(description="With `excel`. A comma gives semicolons too.")] = ".",
    sort: _Sort = None,
    descending: bool = False,
) -> Response:
    """The whole artifact as a file: by default csv, or txt for a text. A chart's json is its Vega-Lite spec."""
    artifact = await run_sync(selector.find, caller, identifier)
    if sort is not None:
        artifact = await run_sync(workers.pager.sorted, artifact, sort, descending, limiter=workers.paging)
    return await run_sync(download, artifact, format, excel, decimal, limiter=workers.writing)
