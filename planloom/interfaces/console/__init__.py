"""The console: static files that use the `/v1` API from a browser. They hold no data, so they need no key."""

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response

from planloom.interfaces.console import rendering

_STATIC = Path(__file__).with_name("static")
# Not from `mimetypes`: it reads the machine's own tables, and a browser refuses a module of the wrong type.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def mount(app: FastAPI) -> None:
    """Serves the page at `/`, and its files and own routes under `/console/`, outside the OpenAPI document."""
    app.include_router(rendering.router)
    files = {path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.suffix in _TYPES}
    for name, path in files.items():
        address = "/" if name == "index.html" else f"/console/{name}"
        app.add_route(address, _serving(path), methods=["GET"], include_in_schema=False)


def _serving(path: Path) -> Callable[[Request], Awaitable[Response]]:
    content = path.read_bytes()
    # A browser asks again each time, and the tag is of the content, so an upgrade is never stale.
    headers = {"etag": f'"{hashlib.sha256(content).hexdigest()[:32]}"', "cache-control": "no-cache"}

    async def serve(request: Request) -> Response:
        if headers["etag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(content, media_type=_TYPES[path.suffix], headers=headers)

    return serve
