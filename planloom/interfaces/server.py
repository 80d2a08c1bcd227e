"""Runs the app under uvicorn, and stops it so that nothing is lost."""

import errno
import socket
import time
from collections.abc import Callable

import uvicorn
from fastapi.concurrency import run_in_threadpool

from planloom import Engine
from planloom.errors import UsageError
from planloom.interfaces.http.app import create_app
from planloom.interfaces.http.jobs import Jobs
from planloom.interfaces.http.limits import Limits

# Longer than the idle time of common clients and proxies, so that it is they who close a connection.
_KEEP_ALIVE_SECONDS = 75
_REQUEST_GRACE_SECONDS = 2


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
        self._jobs: Jobs = self.app.state.jobs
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
        self._jobs.halt()
        await super().shutdown(sockets)
        while not (self.is_idle or self.force_exit):
            self.is_idle = await run_in_threadpool(self._jobs.join, time.monotonic() + 0.1)
            if time.monotonic() > deadline:
                return
