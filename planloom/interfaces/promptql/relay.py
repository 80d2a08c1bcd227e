"""Carries what a worker produces to a request, and the end of that request back to the worker."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect

from planloom import Engine, Event
from planloom.interfaces.http.errors import Refusal
from planloom.interfaces.http.jobs import Jobs

Item = TypeVar("Item")

_LOOK_SECONDS = 0.25
_STOPPED = "The server is stopping, so this was cancelled. Any action that it had already made stands."


class Line(Generic[Item]):
    """The worker calls `send` and `observe`. The request reads `results`."""

    def __init__(self, request: Request, engine: Engine) -> None:
        self._request, self._engine = request, engine
        self._jobs: Jobs = request.app.state.jobs
        self._loop = asyncio.get_running_loop()
        # None is the end.
        self._queue: asyncio.Queue[Item | BaseException | None] = asyncio.Queue()
        self._work_id: str | None = None
        self.is_abandoned = False

    def send(self, item: Item | BaseException | None) -> None:
        with suppress(RuntimeError):  # The server has stopped, and its loop is closed.
            self._loop.call_soon_threadsafe(self._queue.put_nowait, item)

    def observe(self, event: Event) -> None:
        """The first event has the id that cancels the work. The client may have gone before it."""
        if self._work_id is None:
            self._work_id = event.run_id
            if self.is_abandoned:
                self._engine.cancel(event.run_id)

    async def results(self, work: Callable[["Line[Item]"], None]) -> AsyncGenerator[Item, None]:
        """What `work` sends, then what it raises. It takes its turn with the jobs, and leaving early cancels it."""
        future = self._jobs.submit(lambda: work(self))
        future.add_done_callback(lambda _: self.send(None if future.cancelled() else future.exception()))
        watchers = [asyncio.create_task(watch) for watch in (self._watch_client(), self._watch_server())]
        try:
            while (item := await self._queue.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
        finally:
            for watcher in watchers:
                watcher.cancel()
            if not (future.cancel() or future.done()):
                self.is_abandoned = True
                if self._work_id is not None:
                    self._loop.run_in_executor(None, self._engine.cancel, self._work_id)

    async def _watch_client(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._queue.put_nowait(ClientDisconnect())

    async def _watch_server(self) -> None:
        while not self._jobs.is_halted:
            await asyncio.sleep(_LOOK_SECONDS)
        self._queue.put_nowait(Refusal(503, "Stopping", _STOPPED))
