"""`planloom serve`: the routes and the console as one app, run under uvicorn and stopped so that nothing is lost."""

import errno
import socket
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Literal

import uvicorn
from fastapi import APIRouter, FastAPI
from fastapi.concurrency import run_in_threadpool

from planloom import Engine
from planloom.engine.internal import Internals, JobService
from planloom.errors import UsageError
from planloom.interfaces import console, promptql
from planloom.interfaces.http import routes
from planloom.interfaces.http.auth import AnyKey
from planloom.interfaces.http.errors import declared, handle_errors
from planloom.interfaces.http.json_values import whole
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.http.middleware import protect
from planloom.interfaces.http.shapes import Shape

# Longer than the idle time of common clients and proxies, so that it is they who close a connection.
_KEEP_ALIVE_SECONDS = 75
_REQUEST_GRACE_SECONDS = 2
_DESCRIPTION = (
    "A model writes a Python plan, a sandbox runs it, and every run replays. Long work is a job: it is stored and "
    "given back at once, and its events can be streamed."
)


class Health(Shape):
    status: Literal["ok"]


def create_app(engine: Engine, key: str, limits: Limits) -> FastAPI:
    """`key` is the server's own, which acts as `engine` does. `Server` starts and stops `app.state.jobs`."""
    app = FastAPI(
        title="Planloom",
        version=version("planloom"),
        description=_DESCRIPTION,
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine, app.state.key, app.state.limits = engine, key, limits
    app.state.jobs = Internals(engine).job_service(limits.workers, limits.max_queued, limits.keep_jobs_days, whole)
    for router in routes.ROUTERS:
        app.include_router(router, prefix="/v1", responses=declared(400, 401, 403, 404, 409, 413, 422, 503))
    app.include_router(_about(app), prefix="/v1")
    app.include_router(promptql.router)
    console.mount(app)
    handle_errors(app)
    protect(app, limits)
    return app


def _about(app: FastAPI) -> APIRouter:
    router = APIRouter(tags=["server"])

    @router.get("/health", summary="See that the server is up")
    async def health() -> Health:
        """It needs no key."""
        return Health(status="ok")

    @router.get("/openapi.json", summary="Get this document", responses=declared(401, 403))
    def get_openapi(_: AnyKey) -> dict[str, Any]:
        return app.openapi()

    return router


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"Port {port} of {host} is in use. Give another --port, or 0 for any free one.") from None
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise UsageError(
            f"The server can't listen on {host}, port {port}: {reason}. Check --host and --port."
        ) from None
    # Connections inherit it. asyncio would set it only on a socket whose protocol was named when it was made.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """After `run`, `is_idle` says whether all work has stopped. If it hasn't, closing the Engine would fail it."""

    def __init__(self, engine: Engine, key: str, limits: Limits, on_ready: Callable[[], None] = lambda: None) -> None:
        self.app = create_app(engine, key, limits)
        config = uvicorn.Config(
            self.app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
        )
        super().__init__(config)
        self._jobs: JobService = self.app.state.jobs
        self._limits, self._on_ready = limits, on_ready
        self.is_idle = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()
        self._jobs.start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        deadline = time.monotonic() + self._limits.stop_seconds
        self.is_idle = False
        # First, because uvicorn waits for the requests that wait on jobs.
        self._jobs.stop()
        await super().shutdown(sockets)
        while not (self.is_idle or self.force_exit):
            self.is_idle = await run_in_threadpool(self._jobs.join, time.monotonic() + 0.1)
            if time.monotonic() > deadline:
                return
