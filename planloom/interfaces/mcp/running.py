"""Runs in flight. Each has a thread of its own, so neither a plan nor a user's async tool can hold up the protocol.

A run may outlast the request that started it, because clients give up on a long request, but never the server.
"""

import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import anyio

from planloom import Event, Plan, Run
from planloom.errors import ConflictError, PlanloomError
from planloom.interfaces.mcp.session import Session

MAX_RUNNING = 8
_TICK_SECONDS = 0.05
_DETAIL_SECONDS = 0.5


class Flight:
    """One run, from its start to its first stop."""

    def __init__(self, session: Session, plan: Plan, params: Mapping[str, Any]) -> None:
        self.run_id: str | None = None
        self.outcome: Future[Run] = Future()
        self._session, self._step_count = session, len(plan.steps)
        self._news: deque[str] = deque(maxlen=20)
        self._detailed = 0.0
        self._is_cancelled = False
        self.thread = threading.Thread(target=self._run, args=(plan, params), name="planloom-mcp-run")
        self.thread.start()

    async def follow(self, seconds: float, tell: Callable[[str], Awaitable[None]]) -> None:
        """Returns when the run stops, or has an id and `seconds` have passed. Cancelling this cancels the run."""
        deadline = time.monotonic() + seconds
        try:
            while True:
                is_over = self.outcome.done() or (self.run_id is not None and time.monotonic() >= deadline)
                while self._news:
                    await tell(self._news.popleft())
                if is_over:
                    return
                await anyio.sleep(_TICK_SECONDS)
        except BaseException:
            self.cancel()
            raise

    def cancel(self) -> None:
        """Returns at once. A run that has no id yet is cancelled when it gets one."""
        self._is_cancelled = True
        if self.run_id is not None and not self.outcome.done():
            threading.Thread(target=self._cancel, args=(self.run_id,), name="planloom-mcp-cancel").start()

    def _cancel(self, run_id: str) -> None:
        with suppress(PlanloomError):
            self._session.engine.cancel(run_id)

    def _run(self, plan: Plan, params: Mapping[str, Any]) -> None:
        session = self._session
        try:
            thread = session.thread_for_a_run()
            run = session.engine.run(plan, params=params, thread=thread, actions=session.actions, on_event=self._hear)
            self.outcome.set_result(run)
        except BaseException as error:
            self.outcome.set_exception(error)

    def _hear(self, event: Event) -> None:
        if event.type == "run_started":
            self.run_id = event.run_id
            self._news.append(f"Run {event.run_id} has started")
            if self._is_cancelled:  # On this thread, so that the plan can't get ahead of it.
                self._cancel(event.run_id)
        elif event.type == "step_started":
            self._news.append(f"Step {event.data['number']} of {self._step_count}: {event.step}"[:300])
        elif event.type in ("progress", "call_started") and time.monotonic() - self._detailed > _DETAIL_SECONDS:
            self._detailed = time.monotonic()
            count = f": {event.data['done']:,} of {event.data['total']:,}" if event.type == "progress" else ""
            self._news.append(f"Calling {event.data['name']}{count}"[:300])


class Flights:
    """Used from the event loop alone."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._live: list[Flight] = []
        self._ended: set[str | None] = set()

    def start(self, plan: Plan, params: Mapping[str, Any]) -> Flight:
        for flight in [flight for flight in self._live if flight.outcome.done()]:
            self._ended.add(flight.run_id)
            self._live.remove(flight)
        if len(self._live) >= MAX_RUNNING:
            running = ", ".join(flight.run_id for flight in self._live if flight.run_id)
            raise ConflictError(f"{MAX_RUNNING} runs are going already ({running}). Wait for one, or cancel one.")
        self._live.append(flight := Flight(self._session, plan, params))
        return flight

    def has_started(self, run_id: str) -> bool:
        return run_id in self._ended or any(flight.run_id == run_id for flight in self._live)

    def close(self) -> None:
        """Cancels what is running, and waits: an action that has begun is allowed to finish."""
        for flight in self._live:
            flight.cancel()
        for flight in self._live:
            flight.thread.join()
