"""Every error has one shape: `{"error": {"type", "message"}}`. PLACEHOLDER: validation, 404, 405, OpenAPI."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from planloom import errors

_STATUSES = {errors.NotFoundError: 404, errors.ConflictError: 409, errors.UsageError: 422}


class Refusal(Exception):
    """A request that the server itself turns away."""

    def __init__(self, status: int, kind: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.kind, self.headers = status, kind, headers


def error_response(status: int, kind: str, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": {"type": kind, "message": errors.redact(message)}}, status, headers)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    def refused(_: Request, error: Refusal) -> JSONResponse:
        return error_response(error.status, error.kind, str(error), error.headers)

    @app.exception_handler(errors.PlanloomError)
    def failed(_: Request, error: errors.PlanloomError) -> JSONResponse:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
        return error_response(status, type(error).__name__, str(error))
