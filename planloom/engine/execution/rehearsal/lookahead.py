"""The gate's policy for a prefetch rehearsal: two workers with different stand-ins, and what they agree on."""

from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing, suppress
from functools import partial
from typing import Any

from planloom import background, cancellation
from planloom.cancellation import Cancelled, Token
from planloom.engine.execution.context import RunContext
from planloom.engine.execution.executor import CallExecutor, is_store
from planloom.engine.execution.gate import Gate, GateCall, RehearsalPolicy
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.rehearsal.guesses import request_count, site_of
from planloom.engine.execution.rehearsal.schedule import CallQueue, PredictedCall, PrefetchSchedule
from planloom.engine.execution.rules import Rules
from planloom.errors import PlanloomError
from planloom.sandbox import Failure, Program
from planloom.storage.runs import Slot
from planloom.tools import Bound
from planloom.values import Unknown

# After so many guesses with no agreement, the plan is taken for one that can't be run ahead, such as a fold.
_MOST_GUESSES = 300
# A lookup between calls is worth making three times. A slower query is not.
_QUERY_SECONDS = 1.0


class Lookahead:
    def __init__(
        self,
        schedule: PrefetchSchedule,
        queue: CallQueue,
        run_ctx: RunContext,
        program: Program,
        journal: Journal,
        leaders: list["Lookahead"],
    ) -> None:
        self.schedule, self.queue, self.leaders = schedule, queue, leaders
        self._workers = [_Worker(self, CallExecutor(run_ctx), journal, variant) for variant in (0, 1)]
        self._workers[0].partner, self._workers[1].partner = reversed(self._workers)
        self._passes = [background.start_service(partial(each.run, program), "lookahead") for each in self._workers]

    @property
    def is_resting(self) -> bool:
        """Whether it has gone as far as it can for now."""
        return all(worker.is_resting for worker in self._workers)

    @property
    def is_ahead(self) -> bool:
        """Whether it has passed whoever waits for its answers, so that a call it left is one it can't predict."""
        furthest = next(reversed(self.queue.ahead.values()), None)
        return (furthest is not None and not furthest.is_done) or self.is_resting

    @property
    def is_spent(self) -> bool:
        return not self.queue.ahead and all(worker.has_ended for worker in self._workers)

    def join(self) -> None:
        wait(self._passes)


class _Worker(RehearsalPolicy):
    partner: "_Worker"

    def __init__(self, lookahead: Lookahead, executor: CallExecutor, journal: Journal, variant: int) -> None:
        self._lookahead, self._schedule, self._queue = lookahead, lookahead.schedule, lookahead.queue
        self._executor, self._journal, self._variant = executor, journal, variant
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

    def run(self, program: Program) -> None:
        try:
            with closing(self._executor), suppress(Cancelled, PlanloomError), Token(self._poll):
                self._executor.run_ctx.session.services.sandbox.run(program, Gate(self._journal, self._executor, self))
        finally:
            with self._schedule.changed:
                self.has_ended = True
                self._schedule.changed.notify_all()

    def _poll(self) -> None:
        if self._queue.is_closed or self._schedule.is_closed:
            raise Cancelled

    def answer(self, attempt: GateCall) -> Any:
        cancellation.check()
        if attempt.kind in ("tool", "action"):
            return self._skip(attempt)
        if attempt.holds_a_stand_in and attempt.kind != "primitive":
            return None if is_store(attempt.call.name) else self._guessed(Unknown(self._variant))
        if isinstance(bound := attempt.validated(self._executor), Failure):
            return bound
        return self._ask(attempt, bound) if attempt.kind == "primitive" else self._read(attempt, bound)

    def _skip(self, attempt: GateCall) -> Any:
        run_ctx = self._executor.run_ctx
        rule = Rules(run_ctx.session.settings.approvals).of(attempt.call.name, run_ctx.config.actions)
        if attempt.kind == "action" and rule == "deny":
            raise Cancelled
        return self._guessed(self._executor.stand_in(attempt.call.name, self._variant))

    def _read(self, attempt: GateCall, bound: Bound) -> Any:
        with cancellation.timeout(_QUERY_SECONDS, Cancelled()):
            return self._executor.perform(attempt.call.name, bound, attempt.context(self._executor, ""))

    def _ask(self, attempt: GateCall, bound: Bound) -> Any:
        schedule, rows = self._schedule, request_count(bound)
        if rows == 0:
            return []
        # With the cache on, a repeated call gets the first one's answer.
        slot = (attempt.slot[0], 0) if self._executor.run_ctx.config.cache else attempt.slot
        if not attempt.holds_a_stand_in:
            self._wait(lambda: slot in schedule.calls or all(leader.is_ahead for leader in self._lookahead.leaders))
            call = schedule.calls.get(slot)
            if call is not None and (call.queue is None or call.queue.depth < self._queue.depth):
                # Waiting for the real worker's own call would leave the two level, to race for the next.
                if call.queue is not None:
                    self._wait(lambda: call.is_over)
                if call.is_done:
                    return call.result
            elif call is None and slot == attempt.slot and schedule.is_small(rows):
                self._propose(PredictedCall(attempt, bound, rows, self._queue))
        return self._guessed(schedule.guesses.guess(attempt, bound, self._variant))

    def _propose(self, call: PredictedCall) -> None:
        schedule, slot = self._schedule, call.attempt.slot
        with schedule.changed:
            if slot in schedule.calls or site_of(call.attempt) in self._queue.banned or self._queue.is_closed:
                return
            if slot in self.partner._asked:
                self._agreed_at, self.partner._agreed_at = self._guesses, self.partner._asked.pop(slot)
                if self._journal.get(slot) is None:
                    schedule.add(call, self._queue)
            else:
                self._asked[slot] = self._guesses
        if schedule.backlog(self._queue) >= 2:
            self._wait(lambda: schedule.backlog(self._queue) < 1)

    def _guessed(self, stand_in: Any) -> Any:
        self._guesses += 1
        if self._is_lost:
            self._wait(lambda: not self._is_lost or self.partner._is_lost or self.partner.has_ended)
            if self._is_lost and (self.partner._is_lost or self.partner.has_ended):
                raise Cancelled
        return stand_in

    def _wait(self, is_ready: Callable[[], object]) -> None:
        with self._schedule.changed:
            if is_ready():
                return
            self._waits_for = is_ready
            self._schedule.changed.notify_all()
        self._schedule.wait(is_ready)
        self._waits_for = None
