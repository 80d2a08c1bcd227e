"""The `_async` twins: each runs its synchronous call on a thread of its own, with async tools on the caller's loop."""

import asyncio
import contextvars
import copy
import functools
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from planloom.engine.options import OnEvent
from planloom.engine.records import Event
from planloom.errors import PlanloomError

if TYPE_CHECKING:
    from planloom.engine.engine import Engine

P = ParamSpec("P")
T = TypeVar("T")


def async_version(
    call: Callable[Concatenate["Engine", P], T],
) -> Callable[Concatenate["Engine", P], Coroutine[Any, Any, T]]:
    has_events = bool({"on_event", "options"} & inspect.signature(call).parameters.keys())

    @functools.wraps(call, assigned=("__module__", "__doc__"))
    async def call_async(engine: "Engine", /, *args: P.args, **kwargs: P.kwargs) -> T:
        loop = asyncio.get_running_loop()
        view = copy.copy(engine)
        view._scope = replace(engine._scope, loop=loop)
        watcher = _Watcher(view, kwargs.get("on_event"), loop)  # type: ignore[arg-type]
        if has_events:
            kwargs["on_event"] = watcher
        try:
            return await asyncio.wrap_future(_on_a_thread(functools.partial(call, view, *args, **kwargs)))
        except asyncio.CancelledError:
            _on_a_thread(watcher.abandon)
            raise

    call_async.__name__ = call_async.__qualname__ = f"{call.__name__}_async"
    return call_async


class _Watcher:
    """Passes events on, and cancels the work if the task that awaits it is cancelled."""

    def __init__(self, engine: "Engine", on_event: OnEvent | None, loop: asyncio.AbstractEventLoop) -> None:
        self._engine, self._on_event, self._loop = engine, on_event, loop
        self._ids: list[str] = []
        self._is_abandoned = False

    def __call__(self, event: Event) -> None:
        if event.type in ("run_started", "answer_started"):
            self._ids.append(event.run_id)
            if self._is_abandoned:
                self._cancel(event.run_id)
        if self._on_event is not None and inspect.iscoroutine(result := self._on_event(event)):
            asyncio.run_coroutine_threadsafe(result, self._loop).result()

    def abandon(self) -> None:
        self._is_abandoned = True
        for started in list(self._ids):
            self._cancel(started)

    def _cancel(self, started: str) -> None:
        with suppress(PlanloomError):
            self._engine.cancel(started)


def _on_a_thread(work: Callable[[], T]) -> Future[T]:
    """Not the loop's own executor: it has few threads, and async tools may need them."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="planloom-call").start()
    return future
