"""A run or an answer as one file."""

from functools import partial
from typing import Any, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Response

from planloom.interfaces.http.auth import AnyKey, FullKey, KeyHolder
from planloom.interfaces.http.content.downloads import MEDIA_TYPES, attachment, described
from planloom.interfaces.http.routes.content import Workers
from planloom.interfaces.http.routes.parameters import Id, reader_of

router = APIRouter(tags=["reports"])

_Format = Literal["html", "xlsx"]
_MEDIA_TYPES = {"html": "text/html", "xlsx": MEDIA_TYPES["xlsx"]}
_AS_A_FILE: dict[str, Any] = {"response_class": Response, "responses": described(*_MEDIA_TYPES.values())}


@router.get("/runs/{id}/report", **_AS_A_FILE)
async def download_run_report(caller: AnyKey, id: Id, workers: Workers, format: _Format = "html") -> Response:
    """A self-contained page, or a workbook with a sheet for each table."""
    await run_sync(lambda: reader_of(caller, id).internals.runs.row(id))
    return await run_sync(_report, caller, id, format, limiter=workers.writing)


@router.get("/answers/{id}/report", **_AS_A_FILE)
async def download_answer_report(caller: FullKey, id: Id, workers: Workers, format: _Format = "html") -> Response:
    """A self-contained page, or a workbook with a sheet for each table."""
    return await run_sync(_report, caller, id, format, limiter=workers.writing)


def _report(caller: KeyHolder, work_id: str, suffix: _Format) -> Response:
    return attachment(f"{work_id}.{suffix}", _MEDIA_TYPES[suffix], partial(caller.engine.report, work_id))
