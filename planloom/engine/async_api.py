"""The `_async` calls. Each runs its synchronous call on a thread of its own, with async tools on the caller's loop.

Cancelling the task that awaits one cancels its token, and so stops its work and its spending.
"""

import asyncio
import copy
import functools
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from planloom import background
from planloom.cancellation import Token
from planloom.engine.records import Answer, Event, Run
from planloom.engine.session import Session


class _Engine(Protocol):
    _session: Session

    def cancel(self, run_id: str) -> object: ...


E = TypeVar("E", bound=_Engine)
P = ParamSpec("P")
T = TypeVar("T")


def async_version(call: Callable[Concatenate[E, P], T]) -> Callable[Concatenate[E, P], Coroutine[Any, Any, T]]:
    @functools.wraps(call, assigned=("__module__", "__doc__"))
    async def call_async(engine: E, /, *args: P.args, **kwargs: P.kwargs) -> T:
        loop, token = asyncio.get_running_loop(), Token()
        view = copy.copy(engine)
        view._session = replace(engine._session, loop=loop)
        if callable(on_event := kwargs.get("on_event")):
            kwargs["on_event"] = functools.partial(_deliver, on_event, loop)

        def work() -> T:
            with token:
                return call(view, *args, **kwargs)

        # Not the loop's own executor: it has few threads, and async tools may need them.
        outcome = background.start(work, "call", daemon=False)
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            token.cancel()
            # A replay, or a key that was used before, gives back work that this call didn't start.
            if call.__name__ != "replay" and not kwargs.get("key"):
                background.start(functools.partial(_withdraw, view, outcome), "call", daemon=False)
            raise

    call_async.__name__ = call_async.__qualname__ = f"{call.__name__}_async"
    return call_async


def _withdraw(engine: _Engine, outcome: Future[Any]) -> None:
    """The work may have paused for a person just before it was cancelled. Nobody is given it, so it must not wait."""
    result = outcome.result()
    for record in result if isinstance(result, list) else [result]:
        if isinstance(record, Run | Answer) and record.status in ("needs_approval", "needs_review"):
            engine.cancel(record.id)


def _deliver(on_event: Callable[[Event], object], loop: asyncio.AbstractEventLoop, event: Event) -> None:
    if inspect.iscoroutine(result := on_event(event)):
        asyncio.run_coroutine_threadsafe(result, loop).result()
