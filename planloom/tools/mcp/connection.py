"""One session with a server, on a thread and an event loop of its own. The only module that uses the SDK."""

import asyncio
import os
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

from planloom import background
from planloom.errors import SettingsError
from planloom.tools.mcp.config import ServerConfig, expand

# A command such as `npx` may have to install the server first.
_LEAST_START_SECONDS = 30
_CLOSE_SECONDS = 10
_MOST_PAGES = 1000
_LOG_BYTES, _LOG_LINES = 65_536, 5

Json = dict[str, Any]


class McpConnection:
    """Its methods raise whatever the SDK does, or TimeoutError. `explain` puts that into words."""

    def __init__(self, config: ServerConfig, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._ready: Future[Client] = Future()
        self._stopping: Future[None] = Future()
        self._loop = asyncio.new_event_loop()
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it lasts until `close`)
        self._status: int | None = None
        self._closing = threading.Lock()
        self._ended = background.start_service(self._run, "mcp")

    def wait_until_open(self) -> None:
        self._ready.result(max(self._config.timeout, _LEAST_START_SECONDS))

    def probe(self) -> None:
        """Not a ping, which newer versions of the protocol lack."""
        self._request(lambda client: client.list_tools())

    def list_tools(self) -> list[Json]:
        tools: list[Json] = []
        cursor: str | None = None
        for _ in range(_MOST_PAGES):
            page = self._request(lambda client: client.list_tools(cursor=cursor))
            tools += page["tools"]
            if not (cursor := page.get("next_cursor")):
                return tools
        raise SettingsError(f"Its list of tools had not ended after {_MOST_PAGES:,} pages")

    def call(self, name: str, arguments: Json) -> Json:
        """A request that the server refused to run comes back as a failed result."""
        try:
            return self._request(lambda client: client.call_tool(name, arguments))
        except MCPError as error:
            if error.code not in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise
            return {"is_error": True, "content": [{"type": "text", "text": error.message}]}

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            seconds = self._config.timeout
            waited = seconds if self._ready.done() else max(seconds, _LEAST_START_SECONDS)
            return f"It gave no answer within {waited:g} seconds. If that is expected, raise its timeout."
        reason = (str(error) or "The connection was lost").rstrip(".")
        status = f" (HTTP {self._status})" if self._status else ""
        return f"{reason}{status}.{self._stderr_tail()}"

    def close(self) -> None:
        with self._closing:
            if not self._stopping.done():
                self._stopping.set_result(None)
            wait([self._ended], _CLOSE_SECONDS)
            self._log.close()

    def _stderr_tail(self) -> str:
        try:
            start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_BYTES)
            lines = os.pread(self._log.fileno(), _LOG_BYTES, start).decode(errors="replace").strip().splitlines()
        except (ValueError, OSError):
            return ""
        # Whole lines only: a secret that was cut in two would not be recognised.
        last = " | ".join(line.strip() for line in lines[bool(start) :][-_LOG_LINES:])
        return f" It last wrote: {last.rstrip('.')}." if last else ""

    def _request(self, send: Callable[[Client], Awaitable[Any]]) -> Json:
        async def request() -> Json:
            reply: Json = (await send(self._ready.result())).model_dump(exclude_none=True)
            return reply

        if self._loop.is_closed():
            raise ConnectionError
        future = asyncio.run_coroutine_threadsafe(request(), self._loop)
        try:
            return future.result(self._config.timeout)
        finally:
            with suppress(RuntimeError):
                future.cancel()

    def _run(self) -> None:
        failure: Exception = ConnectionError()
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve())
        except Exception as error:
            failure = error
        finally:
            if not self._ready.done():
                self._ready.set_exception(failure)

    async def _serve(self) -> None:
        # The SDK's contexts must be left by the task that entered them, and only a scope cancels them cleanly.
        with anyio.CancelScope() as scope:
            stopping = asyncio.wrap_future(self._stopping)
            stopping.add_done_callback(lambda _: None if self._ready.done() else scope.cancel())
            transport = self._http() if self._config.url else self._stdio()
            # An action that was done must not look failed because its result strays from its schema.
            async with Client(transport, cache=None, validate_tool_results=False) as client:
                self._ready.set_result(client)
                await asyncio.shield(stopping)
                scope.deadline = anyio.current_time() + _CLOSE_SECONDS / 2

    def _stdio(self) -> Any:
        config = self._config
        command = [os.path.expanduser(expand(config.command)), *map(expand, config.args)]  # noqa: PTH111
        parameters = StdioServerParameters(
            command=sys.executable,
            args=["-I", "-S", str(Path(__file__).with_name("keeper.py")), str(os.getpid()), *command],
            env={name: expand(value) for name, value in config.env.items()},
            cwd=self._folder,
        )
        return stdio_client(parameters, errlog=self._log)

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code if response.is_error else None

        headers = {name: expand(value).strip() for name, value in self._config.headers.items()}
        timeout = httpx2.Timeout(None, connect=self._config.timeout)
        async with (
            httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [note_status]}) as http,
            streamable_http_client(expand(self._config.url), http_client=http, max_sse_event_size=None) as streams,
        ):
            yield streams
