"""The gate's policy for a prefetch rehearsal: two workers with different stand-ins, and what they agree on."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from planloom.engine.execution.context import Means
from planloom.engine.execution.executor import World, is_store
from planloom.engine.execution.gate import Attempt, Gate, Rehearsal
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.rehearsal.guesses import row_count, site_of
from planloom.engine.execution.rehearsal.schedule import Board, Foreseen, Lane, Recalled
from planloom.errors import PlanloomError
from planloom.sandbox import Failure, Job
from planloom.storage.runs import Slot
from planloom.tools import Bound
from planloom.values import Unknown

# After so many guesses with no agreement, the plan is taken for one that can't be run ahead, such as a fold.
_MOST_GUESSES = 300
# A lookup between calls is worth making three times. A slower query is not.
_QUERY_SECONDS = 1.0


class Scout:
    def __init__(
        self, board: Board, lane: Lane, means: Means, job: Job, journal: Journal, leaders: list["Scout"]
    ) -> None:
        self.board, self.lane, self.leaders = board, lane, leaders
        self._workers = [_Worker(self, World(means), journal, variant) for variant in (0, 1)]
        self._workers[0].partner, self._workers[1].partner = reversed(self._workers)
        self._threads = [
            threading.Thread(target=worker.run, args=(job,), name="planloom-scout", daemon=True)
            for worker in self._workers
        ]
        for thread in self._threads:
            thread.start()

    @property
    def is_resting(self) -> bool:
        """Whether it has gone as far as it can for now."""
        return all(worker.is_resting for worker in self._workers)

    @property
    def is_ahead(self) -> bool:
        """Whether it has passed whoever waits for its answers, so that a call it left is one it can't foresee."""
        furthest = next(reversed(self.lane.ahead.values()), None)
        return (furthest is not None and not furthest.is_done) or self.is_resting

    @property
    def is_spent(self) -> bool:
        return not self.lane.ahead and all(worker.has_ended for worker in self._workers)

    def join(self) -> None:
        for thread in self._threads:
            thread.join()


class _Worker(Rehearsal):
    partner: "_Worker"

    def __init__(self, scout: Scout, world: World, journal: Journal, variant: int) -> None:
        self._scout, self._board, self._lane = scout, scout.board, scout.lane
        self._world, self._journal, self._variant = world, journal, variant
        self._waits_for: Callable[[], object] | None = None
        # The calls that only this worker has asked for, each with how many guesses it had made by then.
        self._asked: dict[Slot, int] = {}
        self._guesses = self._agreed_at = 0
        self.has_ended = False

    @property
    def is_resting(self) -> bool:
        return self.has_ended or (self._waits_for is not None and not self._waits_for())

    @property
    def _is_lost(self) -> bool:
        return self._guesses - self._agreed_at > _MOST_GUESSES

    def run(self, job: Job) -> None:
        try:
            with closing(self._world), suppress(Recalled, PlanloomError):
                self._world.means.scope.sandbox.run(job, Gate(self._journal, self._world, self))
        finally:
            with self._board.changed:
                self.has_ended = True
                self._board.changed.notify_all()

    def poll(self) -> None:
        if self._lane.is_closed or self._board.is_closed:
            raise Recalled

    def answer(self, attempt: Attempt) -> Any:
        self.poll()
        if attempt.kind in ("tool", "action"):
            return self._skip(attempt)
        if attempt.holds_a_stand_in and attempt.kind != "primitive":
            return None if is_store(attempt.call.name) else self._guessed(Unknown(self._variant))
        if isinstance(bound := attempt.validated(self._world), Failure):
            return bound
        return self._ask(attempt, bound) if attempt.kind == "primitive" else self._read(attempt, bound)

    def _skip(self, attempt: Attempt) -> Any:
        means = self._world.means
        if attempt.kind == "action" and means.terms.actions == "deny":
            raise Recalled
        return self._guessed(self._world.stand_in(attempt.call.name, self._variant))

    def _read(self, attempt: Attempt, bound: Bound) -> Any:
        deadline = time.monotonic() + _QUERY_SECONDS

        def poll() -> None:
            self.poll()
            if time.monotonic() > deadline:
                raise Recalled

        return self._world.perform(attempt.call.name, bound, attempt.use(self._world, poll, ""))

    def _ask(self, attempt: Attempt, bound: Bound) -> Any:
        board, rows = self._board, row_count(bound)
        if rows == 0:
            return []
        # With the cache on, a repeated call gets the first one's answer.
        slot = (attempt.slot[0], 0) if self._world.means.terms.cache else attempt.slot
        if not attempt.holds_a_stand_in:
            self._wait(lambda: slot in board.calls or all(leader.is_ahead for leader in self._scout.leaders))
            call = board.calls.get(slot)
            if call is not None and (call.lane is None or call.lane.depth < self._lane.depth):
                self._wait(lambda: call.is_over)
                if call.is_done:
                    return call.result
            elif call is None and slot == attempt.slot and board.is_small(rows or 1):
                self._propose(Foreseen(attempt, bound, rows or 1, self._lane))
        return self._guessed(board.guesses.guess(attempt, bound, self._variant))

    def _propose(self, call: Foreseen) -> None:
        board, slot = self._board, call.attempt.slot
        with board.changed:
            if slot in board.calls or site_of(call.attempt) in self._lane.banned or self._lane.is_closed:
                return
            if slot in self.partner._asked:
                self._agreed_at, self.partner._agreed_at = self._guesses, self.partner._asked.pop(slot)
                if self._journal.get(slot) is None:
                    board.foresee(call, self._lane)
            else:
                self._asked[slot] = self._guesses
        if board.in_hand(self._lane) >= 2:
            self._wait(lambda: board.in_hand(self._lane) < 1)

    def _guessed(self, stand_in: Any) -> Any:
        self._guesses += 1
        if self._is_lost:
            self._wait(lambda: not self._is_lost or self.partner._is_lost or self.partner.has_ended)
            if self._is_lost and (self.partner._is_lost or self.partner.has_ended):
                raise Recalled
        return stand_in

    def _wait(self, is_ready: Callable[[], object]) -> None:
        with self._board.changed:
            if is_ready():
                return
            self._waits_for = is_ready
            self._board.changed.notify_all()
        self._board.wait(is_ready, self.poll)
        self._waits_for = None
