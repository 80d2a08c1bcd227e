"""Runs a request's work on the server's queue, and streams what it produces. The work ends when the request does."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect

from planloom.engine.internal import JobService
from planloom.interfaces.http import request_slots
from planloom.interfaces.http.errors import Refusal
from planloom.interfaces.http.jobs import admission

Item = TypeVar("Item")

_CHECK_SECONDS = 0.25
_STOPPED = "The server is stopping, so this was cancelled. Any action that it had already made stands."


async def relay(request: Request, work: Callable[[Callable[[Item], None]], None]) -> AsyncGenerator[Item, None]:
    """What `work` sends to the function that it is given, then what it raises. Leaving early cancels it."""
    service: JobService = request.app.state.jobs
    loop = asyncio.get_running_loop()
    # None is the end.
    items: asyncio.Queue[Item | BaseException | None] = asyncio.Queue()

    def send(item: Item | BaseException | None) -> None:
        with suppress(RuntimeError):  # The server has stopped, and its loop is closed.
            loop.call_soon_threadsafe(
                items.put_nowait, Refusal(503, "Stopping", _STOPPED) if service.is_stopped else item
            )

    async def watch_client() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        items.put_nowait(ClientDisconnect())

    async def watch_server() -> None:
        """An action that has begun may go on for long after the work is cancelled."""
        while not service.is_stopped:
            await asyncio.sleep(_CHECK_SECONDS)
        send(None)

    with admission(request.app.state.limits):
        task = service.queue.submit(partial(work, send), request.state.caller.owner)
    request_slots.release()
    task.add_done_callback(lambda _: send(None if task.cancelled() else task.exception()))
    watchers = [asyncio.create_task(watch()) for watch in (watch_client, watch_server)]
    try:
        while (item := await items.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        task.cancel()
        for watcher in watchers:
            watcher.cancel()
