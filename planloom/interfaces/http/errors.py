"""Every error has one shape, `{"error": {"type", "message"}}`, whoever found it: a route, the Engine or FastAPI."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.routing import Match

from planloom import errors
from planloom.engine.internal import UNEXPECTED
from planloom.text import shorten

_STATUSES: dict[type[Exception], int] = {
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.ReplayError: 409,
    errors.ModelError: 502,
    errors.SandboxError: 503,
    errors.StorageError: 503,
}
_MEANINGS = {
    400: "The body is not JSON.",
    401: "There is no valid key or session.",
    403: "This key may not do this.",
    404: "There is no such thing, or it is another owner's.",
    409: "The state is not what the request assumed. Nothing was changed.",
    413: "The body is too large.",
    422: "An argument is wrong, or the request needs a model and none is configured.",
    429: "The owner has too many jobs, or the key is one of many wrong ones. `Retry-After` says when to try again.",
    503: "The workspace or the sandbox can't be used, or the server is stopping.",
}
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_MOST_FAULTS = 5
_LONGEST_MESSAGE = 10_000


class Refusal(Exception):
    """A request that the server itself turns away."""

    def __init__(self, status: int, kind: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.kind, self.headers = status, kind, headers


class ErrorDetail(BaseModel):
    type: str = Field(description="For programs, such as `NotFoundError`.")
    message: str = Field(description="For people: what happened, and what to do.")


class Error(BaseModel):
    error: ErrorDetail


def declared(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """These errors, for the OpenAPI document."""
    return {status: {"model": Error, "description": _MEANINGS[status]} for status in statuses}


def status_of(error: errors.PlanloomError) -> int:
    """Whatever is not listed is a fault in what was asked for, so that asking again would not help."""
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)


def error_response(status: int, kind: str, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # A message may quote the request: at any length, and with text that only JSON's escapes can write.
    said = shorten(errors.redact(message[: 2 * _LONGEST_MESSAGE]), _LONGEST_MESSAGE)
    return Response(json.dumps({"error": {"type": kind, "message": said}}), status, headers, "application/json")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, error: Refusal) -> Response:
        return error_response(error.status, error.kind, str(error), error.headers)

    @app.exception_handler(errors.PlanloomError)
    async def failed(_: Request, error: errors.PlanloomError) -> Response:
        return error_response(status_of(error), type(error).__name__, errors.for_a_client(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        faults = error.errors()
        if faults[0]["type"] == "json_invalid":
            where = f"{faults[0]['ctx']['error']}, at character {faults[0]['loc'][-1]}"
            return error_response(400, "BadRequest", f"The body is not JSON: {where}.")
        if isinstance(error.body, bytes):
            return error_response(400, "BadRequest", "Send the body as JSON, with `Content-Type: application/json`.")
        return error_response(422, "UsageError", " ".join(map(_described, faults[:_MOST_FAULTS])))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        status, path, headers = error.status_code, request.scope["path"], dict(error.headers or {})
        if status == 404:
            return error_response(404, "NotFoundError", f"There is no route {path}. /v1/openapi.json lists them.")
        message = f"{str(error.detail).rstrip('.')}."
        if status == 405:
            headers["Allow"] = _methods_for(app, request) or headers.get("Allow", "")
            message = f"{path} takes {headers['Allow']}, not {request.method}."
        return error_response(status, HTTPStatus(status).phrase.replace(" ", ""), message, headers)

    @app.exception_handler(Exception)
    async def crashed(_: Request, error: Exception) -> Response:
        # Starlette raises it again, and uvicorn then logs it and drops the connection.
        return error_response(500, *UNEXPECTED, {"Connection": "close"})


def _described(fault: Mapping[str, Any]) -> str:
    place, *path = fault["loc"]
    subject = f'"{".".join(map(str, path))}" in the {place}' if path else f"The {place}"
    if fault["type"] == "missing":
        return f"{subject} is missing."
    if fault["type"] == "extra_forbidden":
        return f"{subject} is not a field of this request."
    return f"{subject} is wrong: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."


def _methods_for(app: FastAPI, request: Request) -> str:
    """Starlette names only those of the first route that has the path."""
    scopes = ({**request.scope, "method": method} for method in _METHODS)
    return ", ".join(scope["method"] for scope in scopes if any(r.matches(scope)[0] is Match.FULL for r in app.routes))
