"""The calls that have been predicted, shared by the real worker and its lookaheads. One lock guards all of it."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from planloom import background, cancellation
from planloom.cancellation import Cancelled, Token
from planloom.engine.execution.context import CallContext
from planloom.engine.execution.executor import CallExecutor
from planloom.engine.execution.gate import GateCall
from planloom.engine.execution.rehearsal.guesses import Guesses, Site, row_keys, site_of
from planloom.errors import PlanloomError
from planloom.storage.runs import Slot
from planloom.tools import Bound

# A lookahead's window starts at a few rows. For each that is used it widens by eight until it fills the model's
# places, and by two up to some rounds of requests. Any lookahead's rows count, so a chain's next link starts wide.
_FIRST_WINDOW = 4
_ROUNDS_AHEAD = 4
# Prefetch stops for good once it has wasted a full window and this share of what it got right.
_WASTE_SHARE = 0.05


@dataclass(eq=False)
class PredictedCall:
    """One call. `queue` is None for a call that the real worker makes itself. A pack counts as one of its `rows`."""

    attempt: GateCall
    bound: Bound
    rows: int
    queue: "CallQueue | None"
    ctx: CallContext | None = None
    is_done: bool = False
    is_dropped: bool = False
    result: Any = None

    @property
    def is_over(self) -> bool:
        return self.is_done or self.is_dropped


@dataclass(eq=False)
class CallQueue:
    """One lookahead's calls that the real worker has not reached, in the plan's order."""

    depth: int
    last_used: int
    ahead: OrderedDict[Slot, PredictedCall] = field(default_factory=OrderedDict)
    unstarted: deque[PredictedCall] = field(default_factory=deque)
    rows_started: int = 0
    rows_used: int = 0
    # Where it has guessed wrong. Those calls are left to a lookahead that follows.
    banned: set[Site] = field(default_factory=set)
    is_closed: bool = False


class PrefetchSchedule:
    def __init__(self, executor: CallExecutor) -> None:
        self.changed = threading.Condition()
        self.calls: dict[Slot, PredictedCall] = {}
        self.guesses = Guesses()
        self.is_closed = False
        self._executor = executor
        self._concurrency = executor.run_ctx.session.services.dispatcher.concurrency
        # A few more wait in the dispatcher, so that no place at the model stands idle. Each costs CPU while it waits.
        self._threads = background.ThreadPool(self._concurrency + self._concurrency // 4 + 1, "prefetch")
        self._rows: set[str] = set()
        self._unused: list[CallContext] = []
        self._rows_used = self._rows_dropped = 0

    @property
    def wasted_calls(self) -> int:
        return sum(ctx.meter.usage.model_calls for ctx in self._unused if ctx.meter)

    def is_small(self, rows: int) -> bool:
        """A larger call fills the model's places by itself, and would be dear to waste."""
        return 0 < rows < self._concurrency

    def backlog(self, queue: CallQueue) -> float:
        """Rounds of calls that are predicted and not started. A later lookahead waits at them."""
        return len(queue.unstarted) / self._concurrency

    def add(self, call: PredictedCall, queue: CallQueue) -> None:
        """A call that shares a row with another is left to the real worker, which will find that row paid for."""
        rows = row_keys(call.bound) if self._executor.run_ctx.config.cache else set()
        if not self._rows.isdisjoint(rows):
            return
        self._rows |= rows
        self.calls[call.attempt.slot] = queue.ahead[call.attempt.slot] = call
        queue.unstarted.append(call)
        self._start_more(queue)

    def reach(self, call: PredictedCall, queue: CallQueue) -> None:
        """The real worker has come to this call, so it has passed by those before it."""
        while (first := next(iter(queue.ahead.values()))) is not call:
            queue.banned.add(site_of(first.attempt))
            self._drop(first, queue)
        self._leave(call, queue)
        queue.rows_used += call.rows
        self._rows_used += call.rows
        self._start_more(queue)

    def close_queue(self, queue: CallQueue) -> None:
        queue.is_closed = True
        for call in list(queue.ahead.values()):
            self._drop(call, queue)

    def finish(self, call: PredictedCall, result: Any) -> None:
        with self.changed:
            call.result, call.is_done = result, True
            self.guesses.learn(call.attempt, call.bound, result)
            self.changed.notify_all()

    def wait(self, is_ready: Callable[[], object]) -> None:
        while True:
            with self.changed:
                if self.changed.wait_for(is_ready, cancellation.CHECK_SECONDS):
                    return
            cancellation.check()

    def join(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _start_more(self, queue: CallQueue) -> None:
        filling = min(_FIRST_WINDOW + 8 * self._rows_used, self._concurrency)
        window = max(filling, min(_FIRST_WINDOW + 2 * self._rows_used, _ROUNDS_AHEAD * self._concurrency))
        while queue.unstarted and queue.rows_started < window and not self.is_closed:
            call = queue.unstarted.popleft()
            if site_of(call.attempt) in queue.banned:
                self._drop(call, queue)
                continue
            call.ctx = ctx = call.attempt.context(self._executor, "")
            queue.rows_started += call.rows
            self._threads.submit(self._make, call, ctx)
        self.changed.notify_all()

    def _make(self, call: PredictedCall, ctx: CallContext) -> None:
        try:
            with Token(partial(_require_wanted, call), shield=True):
                cancellation.check()
                self.finish(call, self._executor.perform(call.attempt.call.name, call.bound, ctx))
        except (Cancelled, PlanloomError) as error:
            # A spent budget or a bad key is for the real worker to meet, at its own place in the plan.
            self.is_closed |= not isinstance(error, Cancelled)
        finally:
            with self.changed:
                call.is_dropped |= not call.is_done
                self.changed.notify_all()

    def _drop(self, call: PredictedCall, queue: CallQueue) -> None:
        self._leave(call, queue)
        call.is_dropped = True
        del self.calls[call.attempt.slot]
        self._rows -= row_keys(call.bound)
        if call.ctx is not None:
            self._unused.append(call.ctx)
            self._rows_dropped += call.rows
            self.is_closed |= self._rows_dropped > _ROUNDS_AHEAD * self._concurrency + _WASTE_SHARE * self._rows_used
        self.changed.notify_all()

    def _leave(self, call: PredictedCall, queue: CallQueue) -> None:
        del queue.ahead[call.attempt.slot]
        if call.ctx is not None:
            queue.rows_started -= call.rows
        elif call in queue.unstarted:
            queue.unstarted.remove(call)


def _require_wanted(call: PredictedCall) -> None:
    if call.is_dropped:
        raise Cancelled
