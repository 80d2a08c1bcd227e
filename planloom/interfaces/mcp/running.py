"""The assistant's runs. Each is on the job queue, so neither a plan nor a user's async tool can hold up the protocol.

A run may outlast the request that started it, because clients give up on a long request, but never the server.
"""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

import anyio

from planloom import Event, Plan, Run
from planloom.engine.internal import JobQueue, Options, QueueFull, commands
from planloom.errors import ConflictError
from planloom.interfaces.mcp.connection import Connection
from planloom.text import shorten

MAX_RUNNING = 8
_TICK_SECONDS = 0.05
_DETAIL_SECONDS = 0.5


class BackgroundRun:
    """One run, from its start to its first stop."""

    def __init__(self, connection: Connection, queue: JobQueue, command: commands.StartRun) -> None:
        self.id = command.id
        self._connection, self._command = connection, command
        self._progress: deque[str] = deque(maxlen=20)
        self._detailed = 0.0
        self._is_stored = False
        self.task = queue.submit(self._run)

    async def follow(self, seconds: float, report: Callable[[str], Awaitable[None]]) -> None:
        """Returns when the run stops, or is stored and `seconds` have passed. Cancelling this cancels the run."""
        deadline = time.monotonic() + seconds
        try:
            while True:
                is_over = self.task.done() or (self._is_stored and time.monotonic() >= deadline)
                while self._progress:
                    await report(shorten(self._progress.popleft(), 300))
                if is_over:
                    return
                await anyio.sleep(_TICK_SECONDS)
        except BaseException:
            self.task.cancel()
            raise

    def _run(self) -> Run:
        command = replace(self._command, thread=self._connection.thread_for_a_run())
        return self._connection.internals.run(command, self._observe)

    def _observe(self, event: Event) -> None:
        if event.type == "run_started":
            self._is_stored = True
            self._progress.append(f"Run {self.id} has started")
        elif event.type == "step_started":
            self._progress.append(f"Step {event.data['number']} of {len(self._command.plan.steps)}: {event.step}")
        elif event.type in ("progress", "call_started") and time.monotonic() - self._detailed > _DETAIL_SECONDS:
            self._detailed = time.monotonic()
            count = f": {event.data['done']:,} of {event.data['total']:,}" if event.type == "progress" else ""
            self._progress.append(f"Calling {event.data['name']}{count}")


class BackgroundRuns:
    """Used from the event loop alone."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._queue = connection, JobQueue(MAX_RUNNING, max_queued=0)
        self._started: set[str] = set()
        self._live: list[BackgroundRun] = []

    def start(self, plan: Plan, params: Mapping[str, Any]) -> BackgroundRun:
        options = Options.of({"actions": self._connection.actions}, self._connection.engine.settings)
        self._live = [run for run in self._live if not run.task.done()]
        try:
            run = BackgroundRun(self._connection, self._queue, commands.StartRun(plan, params, None, options))
        except QueueFull:
            running = ", ".join(each.id for each in self._live)
            message = f"{MAX_RUNNING} runs are going already ({running}). Wait for one, or cancel one."
            raise ConflictError(message) from None
        self._live.append(run)
        self._started.add(run.id)
        return run

    def has_started(self, run_id: str) -> bool:
        return run_id in self._started

    def close(self) -> None:
        """Cancels what is running, and waits: an action that has begun is allowed to finish."""
        self._queue.close()
        self._queue.join()
