"""Each owner's share of the threads that answer requests, so that one's slow requests can't take them all.

A request holds one of its owner's slots until its response begins, or until it calls `release`.
"""

import asyncio
from contextlib import ExitStack
from contextvars import ContextVar
from weakref import WeakValueDictionary

from anyio.to_thread import current_default_thread_limiter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SLOTS = 40
_THREADS = 5 * SLOTS

_held: ContextVar[ExitStack] = ContextVar("request_slot")


def release() -> None:
    """For a request that is about to wait on something other than a request thread."""
    if held := _held.get(None):
        held.close()


class RequestSlots:
    """Middleware, for after the caller has been identified."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (caller := scope.get("state", {}).get("caller")):
            return await self._app(scope, receive, send)
        # The limiter belongs to the event loop, which doesn't exist yet when the app is made.
        current_default_thread_limiter().total_tokens = _THREADS
        slots = self._slots.setdefault(caller.owner, asyncio.Semaphore(SLOTS))

        async def release_and_send(message: Message) -> None:
            held.close()
            await send(message)

        await slots.acquire()
        with ExitStack() as held:
            held.callback(slots.release)
            _held.set(held)
            await self._app(scope, receive, release_and_send)
