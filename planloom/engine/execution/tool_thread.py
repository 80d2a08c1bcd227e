"""Calls users' tools off the run's own thread, so that one that hangs can't outlast a limit or a cancellation.

A tool sees the caller's context variables, but not its tokens. An async one runs on the caller's loop if there is one,
and otherwise on one loop that lasts as long as the process, because clients stay bound to their first loop.
"""

import asyncio
import contextvars
import functools
import math
import os
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from planloom import background, cancellation, forks
from planloom.cancellation import Token
from planloom.storage.fence import Fence
from planloom.tools import Bound, Tool, ToolContext


class TimedOut(Exception):
    """The tool's own timeout has passed. It may still be running."""


class Outcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None


class ToolThread:
    def __init__(
        self, loop: asyncio.AbstractEventLoop | None, on_abandoned: Callable[[str, Callable[[], bool]], None]
    ) -> None:
        """`on_abandoned` gets the name of an action that is left running, and a wait for whether it succeeds."""
        self._loop, self._on_abandoned = loop, on_abandoned
        self._work: SimpleQueue[Callable[[], None] | None] | None = None

    def call(self, tool: Tool, bound: Bound, context: ToolContext) -> Outcome:
        fence, is_abandoned, is_running = Fence.here(), False, False

        def invoke() -> Any:
            nonlocal is_running
            is_running = True
            # A busy loop may come to the call long after it was handed over.
            fence.check()
            if is_abandoned:
                raise TimedOut
            return tool.invoke(bound, context)

        done: SimpleQueue[Outcome] = SimpleQueue()
        start = self._start_async if tool.is_async else self._start
        abandon = start(invoke, done)
        deadline = time.monotonic() + (tool.timeout or math.inf)
        try:
            while (left := deadline - time.monotonic()) > 0:
                try:
                    outcome = done.get(timeout=min(left, cancellation.CHECK_SECONDS))
                except Empty:
                    cancellation.check()
                    continue
                is_running = False
                if outcome.error is not None:  # A lost lease is no failure of the tool's.
                    fence.check()
                return outcome
            raise TimedOut
        except BaseException:
            is_abandoned = True
            abandon()
            if tool.is_action and is_running:
                self._on_abandoned(tool.name, lambda: done.get().error is None)
            raise

    def close(self) -> None:
        """The thread ends when its tool returns. Another call gets another thread."""
        if self._work is not None:
            self._work.put(None)
            self._work = None

    def _start(self, invoke: Callable[[], Any], done: SimpleQueue[Outcome]) -> Callable[[], object]:
        def work() -> None:
            try:
                with Token(shield=True), forks.contained():
                    done.put(Outcome(invoke()))
            except BaseException as error:
                done.put(Outcome(error=error))

        if self._work is None:
            self._work = SimpleQueue()
            background.start_service(functools.partial(_serve, self._work), "tool")
        # Copied for each call, because the current span is among the variables.
        self._work.put(functools.partial(contextvars.copy_context().run, work))
        return self.close

    def _start_async(self, invoke: Callable[[], Any], done: SimpleQueue[Outcome]) -> Callable[[], object]:
        async def work() -> None:
            try:
                with Token(shield=True), forks.contained():
                    done.put(Outcome(await invoke()))
            except BaseException as error:
                done.put(Outcome(error=error))

        return asyncio.run_coroutine_threadsafe(work(), self._loop or _shared_loop()).cancel


def _serve(queue: SimpleQueue[Callable[[], None] | None]) -> None:
    while work := queue.get():
        work()


_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = forks.lock()


def _shared_loop() -> asyncio.AbstractEventLoop:
    # By process, because a forked child has the loop but not its thread.
    with _starting:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            background.start_service(loop.run_forever, "async-tools")
        return _loops[os.getpid()]
