"""The real worker's side: takes a call that was started early, or makes it, and decides when to look ahead."""

import time
from collections import Counter
from typing import Any

from planloom.engine.execution.context import CallContext
from planloom.engine.execution.executor import CallExecutor
from planloom.engine.execution.gate import GateCall
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.rehearsal.guesses import Site, request_count, site_of
from planloom.engine.execution.rehearsal.lookahead import Lookahead
from planloom.engine.execution.rehearsal.schedule import CallQueue, PredictedCall, PrefetchSchedule
from planloom.errors import with_advice
from planloom.sandbox import Program
from planloom.tools import Bound

# Each lookahead is two processes with the plan's memory, and hides one link of a chain of calls.
_MAX_LOOKAHEADS = 4
# A quicker call is over before a lookahead could help.
_SLOW_SECONDS = 0.005
# A lookahead that the plan has had no use of for so many calls has lost its way.
_STALE_AFTER_CALLS = 100
_DRAIN_SECONDS = 10.0


class Prefetcher:
    def __init__(self, executor: CallExecutor, journal: Journal, program: Program) -> None:
        session = executor.run_ctx.session
        self._executor, self._journal, self._program = executor, journal, program
        self._is_on = session.settings.prefetch and not session.services.models.fast_is_embedded
        self._schedule = PrefetchSchedule(executor)
        self._lookaheads: list[Lookahead] = []
        self._sent: list[Lookahead] = []
        self._slow_at: Counter[Site] = Counter()
        self._calls = self._misses = 0
        self._patience = 1

    def perform(self, attempt: GateCall, bound: Bound, ctx: CallContext) -> Any:
        """As `CallExecutor.perform`."""
        if attempt.kind != "primitive" or not self._is_on:
            return self._executor.perform(attempt.call.name, bound, ctx)
        call = self._claim(attempt, bound)
        if call.ctx is not None:
            self._schedule.wait(lambda: call.is_over)
            if call.is_done:
                ctx.warnings, ctx.meter, ctx.corrected = call.ctx.warnings, call.ctx.meter, call.ctx.corrected
                ctx.failed, ctx.learning, ctx.learned = call.ctx.failed, call.ctx.learning, call.ctx.learned
                return call.result
        started = time.monotonic()
        self._schedule.finish(call, self._executor.perform(attempt.call.name, bound, ctx))
        self._slow_at[site_of(attempt)] += not ctx.was_cached and time.monotonic() - started > _SLOW_SECONDS
        return call.result

    def close(self) -> None:
        schedule = self._schedule
        with schedule.changed:
            schedule.is_closed = True
            for lookahead in self._lookaheads:
                schedule.close_queue(lookahead.queue)
            for call in schedule.calls.values():
                call.is_dropped |= not call.is_done
        schedule.join()
        for lookahead in self._sent:
            lookahead.join()

    def drain(self) -> None:
        """Waits, once closed, for the requests that were already sent, so that they are kept and counted."""
        deadline = min(time.monotonic() + _DRAIN_SECONDS, self._executor.run_ctx.deadline)
        while self._sent and self._executor.run_ctx.meter.in_flight and time.monotonic() < deadline:
            time.sleep(0.005)

    def warnings(self) -> list[str]:
        if not (wasted := self._schedule.wasted_calls):
            return []
        warning = (
            f"Prefetch made {wasted:,} model call{'s' * (wasted != 1)} that the plan did not go on to make, at the "
            "run's expense."
        )
        advised = with_advice(warning, "To send only what the plan asks for, set prefetch to false.")
        return [self._executor.run_ctx.session.caller.shown(advised)]

    def _claim(self, attempt: GateCall, bound: Bound) -> PredictedCall:
        schedule = self._schedule
        with schedule.changed:
            self._calls += 1
            call = schedule.calls.get(attempt.slot)
            if call is not None and (queue := call.queue) is not None and attempt.slot in queue.ahead:
                queue.last_used = self._calls
                schedule.reach(call, queue)
            elif call is None:
                call = schedule.calls[attempt.slot] = PredictedCall(attempt, bound, request_count(bound) or 1, None)
                is_repeat = attempt.slot[1] > 0 and self._executor.run_ctx.config.cache
                if self._slow_at[site_of(attempt)] and schedule.is_small(call.rows) and not is_repeat:
                    self._missed()
            return call

    def _missed(self) -> None:
        schedule = self._schedule
        for lookahead in self._lookaheads:
            if lookahead.is_spent or (
                lookahead.is_resting and self._calls - lookahead.queue.last_used > _STALE_AFTER_CALLS
            ):
                schedule.close_queue(lookahead.queue)
        self._lookaheads = [lookahead for lookahead in self._lookaheads if not lookahead.queue.is_closed]
        if (
            schedule.is_closed
            or len(self._lookaheads) == _MAX_LOOKAHEADS
            or not all(lookahead.is_ahead for lookahead in self._lookaheads)
        ):
            return
        self._misses += 1
        last = self._sent[-1].queue if self._sent else None
        was_useful = last is None or last.rows_used > 0 or bool(last.ahead)
        # Each lookahead that found nothing makes the next wait longer, so a fold costs only a few of them.
        if was_useful or self._misses > self._patience:
            self._misses, self._patience = 0, 1 if was_useful else 4 * self._patience
            queue = CallQueue(depth=len(self._sent), last_used=self._calls)
            lookahead = Lookahead(
                schedule, queue, self._executor.run_ctx, self._program, self._journal, list(self._lookaheads)
            )
            self._lookaheads.append(lookahead)
            self._sent.append(lookahead)
