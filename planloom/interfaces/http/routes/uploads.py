"""A file as an artifact, and a preview of what it would be."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from anyio import from_thread
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Query, Request
from pydantic import Field
from starlette.requests import ClientDisconnect

from planloom.artifacts.draft import checked_identifier
from planloom.errors import UsageError
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.content.paging import Rows, first_rows
from planloom.interfaces.http.content.uploads import Upload
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.content import Workers
from planloom.interfaces.http.routes.parameters import NAME, Id, InThread
from planloom.interfaces.http.shapes import PAGE, PARAGRAPH, Artifact, Cut, Shape
from planloom.values import Table

router = APIRouter(tags=["artifacts"])

_PREVIEW_ROWS, _MOST_SHEETS = 8, 1000
_Option = Annotated[str | None, Query(**NAME)]
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_TAKES_A_FILE = {"requestBody": {"required": True, "content": _FILE}}


class Uploaded(Artifact):
    warnings: list[str] = Field(description="What was guessed, skipped or left as text in reading the file.")


class Preview(Shape):
    """A file has a `table` or a `text`, or else a `problem`."""

    sheets: list[str] = Field(description="Its tables, by the names that `sheet` takes.")
    options: list[str] = Field(description="The reading options that bear on its format.")
    table: Rows | None
    text: str | None
    notes: list[str] = Field(description="Its titles and footnotes, and how it was read.")
    warnings: list[str]
    problem: str | None
    cut: Cut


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


_Upload = Annotated[Upload, Depends(_upload)]


@router.post("/uploads/preview", openapi_extra=_TAKES_A_FILE)
async def preview_upload(caller: FullKey, upload: _Upload, request: Request, workers: Workers) -> Preview:
    """How the request's body would be read. Nothing is stored. With no `sheet`, it gives the first."""

    def preview(path: Path) -> Preview:
        is_abandoned = partial(from_thread.run, request.is_disconnected)
        content, cut = upload.read(path, caller.engine.settings, is_abandoned, lists_sheets=True), Cuts()
        data = content.data
        return Preview(
            sheets=cut("sheets", content.sheets, PAGE, _MOST_SHEETS),
            options=list(upload.applicable),
            table=first_rows(data, _PREVIEW_ROWS, content.units) if isinstance(data, Table) else None,
            text=cut("text", data, PARAGRAPH) if isinstance(data, str) else None,
            notes=cut("notes", content.notes, PAGE),
            warnings=cut("warnings", content.warnings, PAGE),
            problem=cut("problem", content.problem, PAGE),
            cut=cut.names,
        )

    async with upload.received(request) as path:
        return await run_sync(preview, path, limiter=workers.reading)


@router.put("/artifacts/{identifier}", openapi_extra=_TAKES_A_FILE)
async def upload_artifact(
    caller: FullKey,
    identifier: Id,
    upload: _Upload,
    request: Request,
    workers: Workers,
    title: Annotated[str | None, Query(max_length=1000, description="By default the identifier.")] = None,
    thread: InThread = None,
) -> Uploaded:
    """Stores the request's body, which is the file itself, as a new version: a table, or a text.

    Nothing is stored if the client goes away before the file has been read.
    """
    checked_identifier(identifier)
    if thread is not None:
        await run_sync(caller.internals.threads.row, thread)

    def store(path: Path) -> Uploaded:
        is_abandoned = partial(from_thread.run, request.is_disconnected)
        content, cut = upload.read(path, caller.engine.settings, is_abandoned, lists_sheets=False), Cuts()
        if content.data is None:
            raise UsageError(str(content.problem))
        if is_abandoned():
            raise ClientDisconnect
        stored = Artifact.of(caller.engine.artifacts._put(identifier, content.data, title, thread, content.units))
        warnings = cut("warnings", content.warnings, PAGE)
        stored.cut.extend(cut.names)
        return Uploaded(**dict(stored), warnings=warnings)

    async with upload.received(request) as path:
        return await run_sync(store, path, limiter=workers.reading)
