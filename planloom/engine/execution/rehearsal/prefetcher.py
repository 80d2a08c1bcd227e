"""The real worker's side: takes a call that was started early, or makes it, and decides when to send a scout."""

import time
from collections import Counter
from typing import Any

from planloom.engine.execution.context import Use
from planloom.engine.execution.executor import World
from planloom.engine.execution.gate import Attempt
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.rehearsal.guesses import Site, row_count, site_of
from planloom.engine.execution.rehearsal.lookahead import Scout
from planloom.engine.execution.rehearsal.schedule import Board, Foreseen, Lane
from planloom.models import LocalModel
from planloom.sandbox import Job
from planloom.tools import Bound

# Each scout is two processes with the plan's memory, and hides one link of a chain of calls.
_MOST_SCOUTS = 4
# A quicker call is over before a scout could help.
_SLOW_SECONDS = 0.005
# A scout that the plan has had no use of for so many calls has lost its way.
_STALE_AFTER_CALLS = 100
_LANDING_SECONDS = 10.0


class Prefetcher:
    def __init__(self, world: World, journal: Journal, job: Job) -> None:
        scope = world.means.scope
        self._world, self._journal, self._job = world, journal, job
        self._is_on = scope.settings.prefetch and not isinstance(scope.models.fast, LocalModel)
        self._board = Board(world)
        self._scouts: list[Scout] = []
        self._sent: list[Scout] = []
        self._slow_at: Counter[Site] = Counter()
        self._calls = self._misses = 0
        self._patience = 1

    def perform(self, attempt: Attempt, bound: Bound, use: Use) -> Any:
        """As `World.perform`."""
        if attempt.kind != "primitive" or not self._is_on:
            return self._world.perform(attempt.call.name, bound, use)
        call = self._claim(attempt, bound)
        if call.use is not None:
            self._board.wait(lambda: call.is_over, use.poll)
            if call.is_done:
                use.warnings, use.meter, use.corrected = call.use.warnings, call.use.meter, call.use.corrected
                return call.result
        started = time.monotonic()
        self._board.finish(call, self._world.perform(attempt.call.name, bound, use))
        self._slow_at[site_of(attempt)] += not use.was_cached and time.monotonic() - started > _SLOW_SECONDS
        return call.result

    def close(self) -> None:
        board = self._board
        with board.changed:
            board.is_closed = True
            for scout in self._scouts:
                board.close_lane(scout.lane)
            for call in board.calls.values():
                call.is_dropped |= not call.is_done
        board.join()
        for scout in self._sent:
            scout.join()

    def land(self) -> None:
        """Waits, once closed, for the requests that were already sent, so that they are kept and counted."""
        deadline = min(time.monotonic() + _LANDING_SECONDS, self._world.means.deadline)
        while self._sent and self._world.means.meter.in_flight and time.monotonic() < deadline:
            time.sleep(0.005)

    def warnings(self) -> list[str]:
        if not (wasted := self._board.wasted_calls):
            return []
        return [
            f"Prefetch made {wasted:,} model call{'s' * (wasted != 1)} that the plan did not go on to make, at the "
            "run's expense. To send only what the plan asks for, set prefetch to false."
        ]

    def _claim(self, attempt: Attempt, bound: Bound) -> Foreseen:
        board = self._board
        with board.changed:
            self._calls += 1
            call = board.calls.get(attempt.slot)
            if call is not None and (lane := call.lane) is not None and attempt.slot in lane.ahead:
                lane.last_used = self._calls
                board.reach(call, lane)
            elif call is None:
                call = board.calls[attempt.slot] = Foreseen(attempt, bound, row_count(bound) or 1, None)
                is_repeat = attempt.slot[1] > 0 and self._world.means.terms.cache
                if self._slow_at[site_of(attempt)] and board.is_small(call.rows) and not is_repeat:
                    self._missed()
            return call

    def _missed(self) -> None:
        board = self._board
        for scout in self._scouts:
            if scout.is_spent or (scout.is_resting and self._calls - scout.lane.last_used > _STALE_AFTER_CALLS):
                board.close_lane(scout.lane)
        self._scouts = [scout for scout in self._scouts if not scout.lane.is_closed]
        if board.is_closed or len(self._scouts) == _MOST_SCOUTS or not all(scout.is_ahead for scout in self._scouts):
            return
        self._misses += 1
        last = self._sent[-1].lane if self._sent else None
        was_useful = last is None or last.rows_used > 0 or bool(last.ahead)
        # Each scout that found nothing makes the next wait longer, so a fold costs only a few of them.
        if was_useful or self._misses > self._patience:
            self._misses, self._patience = 0, 1 if was_useful else 4 * self._patience
            lane = Lane(depth=len(self._sent), last_used=self._calls)
            scout = Scout(board, lane, self._world.means, self._job, self._journal, list(self._scouts))
            self._scouts.append(scout)
            self._sent.append(scout)
