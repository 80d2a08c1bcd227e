"""The calls that have been foreseen, shared by the real worker and its scouts. One lock guards all of it."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from planloom.engine.execution.context import Use
from planloom.engine.execution.executor import World
from planloom.engine.execution.gate import Attempt, Stop
from planloom.engine.execution.rehearsal.guesses import Guesses, Site, row_keys, site_of
from planloom.errors import PlanloomError
from planloom.storage.runs import Slot
from planloom.tools import Bound

# A scout's window starts at a few rows and widens by two for each that is used, up to some rounds of requests.
_FIRST_WINDOW = 4
_ROUNDS_AHEAD = 4
# Prefetch stops for good once it has wasted a full window and this share of what it got right.
_WASTE_SHARE = 0.05


class Recalled(Stop):
    """Ends a scout's worker, or a call that nobody wants any more."""


@dataclass(eq=False)
class Foreseen:
    """One call. `lane` is None for a call that the real worker makes itself."""

    attempt: Attempt
    bound: Bound
    rows: int
    lane: "Lane | None"
    use: Use | None = None
    is_done: bool = False
    is_dropped: bool = False
    result: Any = None

    @property
    def is_over(self) -> bool:
        return self.is_done or self.is_dropped


@dataclass(eq=False)
class Lane:
    """One scout's calls that the real worker has not reached, in the plan's order."""

    depth: int
    last_used: int
    ahead: OrderedDict[Slot, Foreseen] = field(default_factory=OrderedDict)
    unstarted: deque[Foreseen] = field(default_factory=deque)
    rows_started: int = 0
    rows_used: int = 0
    # Where it has guessed wrong. Those calls are left to a scout that follows.
    banned: set[Site] = field(default_factory=set)
    is_closed: bool = False


class Board:
    def __init__(self, world: World) -> None:
        self.changed = threading.Condition()
        self.calls: dict[Slot, Foreseen] = {}
        self.guesses = Guesses()
        self.is_closed = False
        self._world = world
        self._concurrency = world.means.scope.dispatcher.concurrency
        # A second round waits in the dispatcher, so that no place at the model stands idle.
        self._threads = ThreadPoolExecutor(2 * self._concurrency, "planloom-prefetch")
        self._rows: set[str] = set()
        self._unused: list[Use] = []
        self._rows_used = self._rows_dropped = 0

    @property
    def wasted_calls(self) -> int:
        return sum(use.meter.usage.model_calls for use in self._unused if use.meter)

    def is_small(self, rows: int) -> bool:
        """A larger call fills the model's places by itself, and would be dear to waste."""
        return 0 < rows < self._concurrency

    def in_hand(self, lane: Lane) -> float:
        """Rounds of calls that are foreseen and not started. A scout that follows waits at them, and can't overtake."""
        return len(lane.unstarted) / self._concurrency

    def foresee(self, call: Foreseen, lane: Lane) -> None:
        """A call that shares a row with another is left to the real worker, which will find that row paid for."""
        rows = row_keys(call.bound) if self._world.means.terms.cache else set()
        if not self._rows.isdisjoint(rows):
            return
        self._rows |= rows
        self.calls[call.attempt.slot] = lane.ahead[call.attempt.slot] = call
        lane.unstarted.append(call)
        self._start_more(lane)

    def reach(self, call: Foreseen, lane: Lane) -> None:
        """The real worker has come to this call, so it has passed by those before it."""
        while (first := next(iter(lane.ahead.values()))) is not call:
            lane.banned.add(site_of(first.attempt))
            self._drop(first, lane)
        self._leave(call, lane)
        lane.rows_used += call.rows
        self._rows_used += call.rows
        self._start_more(lane)

    def close_lane(self, lane: Lane) -> None:
        lane.is_closed = True
        for call in list(lane.ahead.values()):
            self._drop(call, lane)

    def finish(self, call: Foreseen, result: Any) -> None:
        with self.changed:
            call.result, call.is_done = result, True
            self.guesses.learn(call.attempt, call.bound, result)
            self.changed.notify_all()

    def wait(self, is_ready: Callable[[], object], poll: Callable[[], None]) -> None:
        while True:
            with self.changed:
                if self.changed.wait_for(is_ready, 0.05):
                    return
            poll()

    def join(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _start_more(self, lane: Lane) -> None:
        window = min(_FIRST_WINDOW + 2 * lane.rows_used, _ROUNDS_AHEAD * self._concurrency)
        while lane.unstarted and lane.rows_started < window and not self.is_closed:
            call = lane.unstarted.popleft()
            if site_of(call.attempt) in lane.banned:
                self._drop(call, lane)
                continue
            call.use = use = call.attempt.use(self._world, lambda call=call: _require_wanted(call), "")  # type: ignore[misc]
            lane.rows_started += call.rows
            self._threads.submit(self._make, call, use)
        self.changed.notify_all()

    def _make(self, call: Foreseen, use: Use) -> None:
        try:
            use.poll()
            self.finish(call, self._world.perform(call.attempt.call.name, call.bound, use))
        except (Recalled, PlanloomError) as error:
            # A spent budget or a bad key is for the real worker to meet, at its own place in the plan.
            self.is_closed |= not isinstance(error, Recalled)
        finally:
            with self.changed:
                call.is_dropped |= not call.is_done
                self.changed.notify_all()

    def _drop(self, call: Foreseen, lane: Lane) -> None:
        self._leave(call, lane)
        call.is_dropped = True
        del self.calls[call.attempt.slot]
        self._rows -= row_keys(call.bound)
        if call.use is not None:
            self._unused.append(call.use)
            self._rows_dropped += call.rows
            self.is_closed |= self._rows_dropped > _ROUNDS_AHEAD * self._concurrency + _WASTE_SHARE * self._rows_used
        self.changed.notify_all()

    def _leave(self, call: Foreseen, lane: Lane) -> None:
        del lane.ahead[call.attempt.slot]
        if call.use is not None:
            lane.rows_started -= call.rows
        elif call in lane.unstarted:
            lane.unstarted.remove(call)


def _require_wanted(call: Foreseen) -> None:
    if call.is_dropped:
        raise Recalled
