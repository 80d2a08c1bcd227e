"""An artifact's rows, picture and files. Each kind of work has a few threads of its own, so none starves the rest."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from planloom.artifacts.draft import checked_identifier
from planloom.interfaces.http.auth import AnyKey, FullKey
from planloom.interfaces.http.content.downloads import INERT, MEDIA_TYPES, Format, described, download
from planloom.interfaces.http.content.paging import Pager, Rows
from planloom.interfaces.http.content.pictures import Marks, Pictures, Theme
from planloom.interfaces.http.content.uploads import Upload
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.parameters import NAME, Id, InThread, Offset, Selected
from planloom.interfaces.http.shapes import PAGE, Artifact

router = APIRouter(tags=["artifacts"])

_Option = Annotated[str | None, Query(**NAME)]
_Sort = Annotated[str | None, Query(description="A column's name.")]
_Width = Annotated[int | None, Query(ge=200, le=2000, description="In pixels. By default the chart's own.")]
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@dataclass(frozen=True)
class _ContentWorkers:
    pager: Pager = field(default_factory=Pager)
    pictures: Pictures = field(default_factory=Pictures)
    paging: CapacityLimiter = field(default_factory=partial(CapacityLimiter, 4))
    drawing: CapacityLimiter = field(default_factory=partial(CapacityLimiter, 4))
    writing: CapacityLimiter = field(default_factory=partial(CapacityLimiter, 4))
    reading: CapacityLimiter = field(default_factory=partial(CapacityLimiter, 2))


async def _content_workers(request: Request) -> _ContentWorkers:
    state = request.app.state
    if not hasattr(state, "content_workers"):
        state.content_workers = _ContentWorkers()
    workers: _ContentWorkers = state.content_workers
    return workers


_Workers = Annotated[_ContentWorkers, Depends(_content_workers)]


class Uploaded(Artifact):
    warnings: list[str] = Field(description="What was guessed, skipped or left as text in reading the file.")


@router.get("/artifacts/{identifier}/rows")
async def list_rows(
    caller: AnyKey,
    identifier: Id,
    selector: Selected,
    workers: _Workers,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=0, le=1000)] = 100,
    sort: _Sort = None,
    descending: bool = False,
) -> Rows:
    """A page of a table, or of a chart's data. Equal values keep the table's order, and missing ones come last."""
    artifact = await run_sync(selector.find, caller, identifier)
    return await run_sync(workers.pager.page, artifact, offset, limit, sort, descending, limiter=workers.paging)


@router.get("/artifacts/{identifier}/chart", response_class=Response, responses=described(MEDIA_TYPES["svg"]))
async def draw_chart(
    caller: AnyKey, identifier: Id, selector: Selected, workers: _Workers, theme: Theme = "light", width: _Width = None
) -> Response:
    """A chart as a picture for an `<img>`. The dark one has no background. It needs the `charts` extra."""
    artifact = await run_sync(selector.find, caller, identifier)
    picture = await run_sync(workers.pictures.svg, artifact, theme, width, limiter=workers.drawing)
    return Response(picture, headers=INERT, media_type=MEDIA_TYPES["svg"])


@router.get("/artifacts/{identifier}/marks")
async def list_marks(
    caller: AnyKey, identifier: Id, selector: Selected, workers: _Workers, theme: Theme = "light", width: _Width = None
) -> Marks:
    """Where each bar, point or slice lies in the picture of this theme and width, and the values that it stands for."""
    artifact = await run_sync(selector.find, caller, identifier)
    return await run_sync(workers.pictures.marks, artifact, theme, width, limiter=workers.drawing)


@router.get("/artifacts/{identifier}/download", response_class=Response, responses=described(*MEDIA_TYPES.values()))
async def download_artifact(
    caller: AnyKey,
    identifier: Id,
    selector: Selected,
    workers: _Workers,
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


async def _upload(
    filename: Annotated[str, Query(**NAME, description="Its suffix gives the format.")],
    sheet: _Option = None,
    dates: Literal["day-first", "month-first"] | None = None,
    decimal: Literal[".", ","] | None = None,
    delimiter: Annotated[str | None, Query(max_length=3, description="One character, or `tab`.")] = None,
    encoding: _Option = None,
    header_row: Annotated[int | None, Query(ge=1, lt=10**9)] = None,
    tidy: Annotated[bool | None, Query(description="By default the setting.")] = None,
    text: Annotated[list[str] | None, Query(max_length=1000, description="Columns to keep as text.")] = None,
) -> Upload:
    given = {"dates": dates, "decimal": decimal, "delimiter": delimiter, "encoding": encoding, "header_row": header_row}
    options = [(name, str(value)) for name, value in (given | {"tidy": tidy}).items() if value is not None]
    return Upload(filename, sheet, options + [("text", column) for column in text or ()])


@router.put("/artifacts/{identifier}", openapi_extra={"requestBody": {"required": True, "content": _FILE}})
async def upload_artifact(
    caller: FullKey,
    identifier: Id,
    upload: Annotated[Upload, Depends(_upload)],
    request: Request,
    workers: _Workers,
    title: Annotated[str | None, Query(max_length=1000, description="By default the identifier.")] = None,
    thread: InThread = None,
) -> Uploaded:
    """Stores the request's body, which is the file itself, as a new version: a table, or a text."""
    checked_identifier(identifier)
    if thread is not None:
        await run_sync(caller.internals.threads.row, thread)

    def store(path: Path) -> Uploaded:
        content, warnings = upload.read(path, caller.engine.settings)
        stored, cut = Artifact.of(caller.engine.artifacts.put(identifier, content, title=title, thread=thread)), Cuts()
        warnings = cut("warnings", warnings, PAGE)
        stored.cut.extend(cut.names)
        return Uploaded(**dict(stored), warnings=warnings)

    async with upload.received(request) as path:
        return await run_sync(store, path, limiter=workers.reading)
