"""The two routes. Work lasts only as long as its connection, as a client has no way to come back for it."""

import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from planloom.engine.internal import UNEXPECTED
from planloom.errors import PlanloomError, redact
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.errors import Error, Refusal, declared
from planloom.interfaces.promptql import schemas
from planloom.interfaces.promptql.program import run_program
from planloom.interfaces.promptql.query import answer_query
from planloom.interfaces.promptql.streaming import relay

log = logging.getLogger("planloom")

_ERRORS: dict[int | str, dict[str, Any]] = {
    **declared(400, 401, 403, 413, 429, 503),
    422: {"model": schemas.BadRequest | Error, "description": "The request is malformed, or no model is configured."},
    502: {"model": Error, "description": "The model failed."},
}


class _Route(APIRoute):
    """Answers a bad request with PromptQL's `detail`. FastAPI's own would also quote the request, keys and all."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except RequestValidationError as error:
                return await _response(schemas.BadRequest.model_validate({"detail": error.errors()}), 422)

        return handle


router = APIRouter(route_class=_Route, tags=["PromptQL"], responses=_ERRORS)


@router.post("/query", response_model=schemas.QueryResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def query(body: schemas.QueryRequest, request: Request, caller: FullKey) -> Response:
    """Answers the last of `interactions`, as PromptQL's Natural Language API does."""
    chunks = relay(request, partial(answer_query, caller, body, request.app.state.limits))
    # The status waits for the first chunk, so that a refusal is never dressed as a stream.
    first = await anext(chunks)
    assert isinstance(first, schemas.ThreadChunk)
    if body.stream:
        return StreamingResponse(_stream(first, chunks), 200, {"x-accel-buffering": "no"}, "text/event-stream")
    rest = [chunk async for chunk in chunks]
    reply = schemas.QueryResponse(
        thread_id=first.thread_id,
        assistant_actions=schemas.joined(chunk for chunk in rest if isinstance(chunk, schemas.ActionChunk)),
        modified_artifacts=[chunk.artifact for chunk in rest if isinstance(chunk, schemas.ArtifactChunk)],
    )
    return await _response(reply)


@router.post("/execute_program", response_model=schemas.ProgramResponse)
async def execute_program(body: schemas.ProgramRequest, request: Request, caller: FullKey) -> Response:
    """Runs a program, as PromptQL's Execute Program API does. Its failure is a 200 with `error`."""
    [reply] = [each async for each in relay(request, partial(run_program, caller, body))]
    return await _response(reply)


async def _stream(first: schemas.Chunk, chunks: AsyncGenerator[schemas.Chunk, None]) -> AsyncIterator[str]:
    async with aclosing(chunks):
        yield await _line(first)
        try:
            async for chunk in chunks:
                yield await _line(chunk)
        except ClientDisconnect:
            return
        except (PlanloomError, Refusal) as error:
            yield await _line(schemas.ErrorChunk(error=redact(str(error))))
        except Exception:
            # The format has no end marker, so a stream that only stopped would pass for a whole one.
            log.exception("A streamed question failed")
            yield await _line(schemas.ErrorChunk(error=UNEXPECTED[1]))


async def _line(chunk: schemas.Chunk) -> str:
    return f"data: {await run_in_threadpool(_json, chunk)}\n\n"


async def _response(reply: BaseModel, status: int = 200) -> Response:
    return Response(await run_in_threadpool(_json, reply), status, media_type="application/json")


def _json(record: BaseModel) -> str:
    """As ASCII, which holds lone surrogates and has nothing that a client could take for the end of a line."""
    return json.dumps(record.model_dump(), default=str, separators=(",", ":"))
