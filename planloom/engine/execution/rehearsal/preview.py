"""The rehearsal that lists a paused run's actions, so that a person approves them all at once.

A throwaway worker runs the plan from the journal and goes on with stand-ins for the actions' results. It makes
no action and publishes nothing. What it reads is not journaled, since the actions may change it; but a primitive's
answers are, so the texts that a person approves are the ones that are sent. The list ends at the first action that
depends on a stand-in. A wrong guess costs only another pause: approval covers exactly the listed calls.
"""

import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from planloom.engine.execution.approval import ApprovalPolicy
from planloom.engine.execution.context import RunContext
from planloom.engine.execution.executor import CallExecutor, is_store
from planloom.engine.execution.gate import EndPass, Gate, GateCall, RehearsalPolicy
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.rehearsal.prefetcher import Prefetcher
from planloom.errors import LimitError, ModelError, SettingsError
from planloom.sandbox import Failure, Program
from planloom.storage.packing import pack
from planloom.storage.runs import Slot
from planloom.tools import Bound
from planloom.values import Unknown

# More than anyone will read. The run pauses again for the rest.
_MOST_LISTED = 100_000


def actions_ahead(
    run_ctx: RunContext,
    program: Program,
    journal: Journal,
    approvals: ApprovalPolicy,
    prefetcher: Prefetcher,
) -> list[GateCall]:
    """Those that have not been made, in order, whether or not they are approved."""
    reads: dict[Slot, Any] = {}

    def rehearse(variant: int) -> _PreviewPolicy:
        with closing(CallExecutor(run_ctx)) as executor:
            preview = _PreviewPolicy(executor, journal, approvals, prefetcher, reads, variant)
            with suppress(EndPass, LimitError, ModelError, SettingsError):
                run_ctx.session.services.sandbox.run(program, Gate(journal, executor, preview))
        return preview

    first = rehearse(0)
    if not first.has_guessed or len(first.listed) <= 1:
        return first.listed
    pairs = zip(first.listed, rehearse(1).listed, strict=False)
    return [one for one, _ in takewhile(lambda pair: pair[0].slot == pair[1].slot, pairs)]


@dataclass
class _PreviewPolicy(RehearsalPolicy):
    executor: CallExecutor
    journal: Journal
    approvals: ApprovalPolicy
    prefetcher: Prefetcher
    # Shared by both rehearsals, so that they differ only in their stand-ins.
    reads: dict[Slot, Any]
    variant: int
    listed: list[GateCall] = field(default_factory=list)
    has_guessed: bool = False
    _repeated_reads: int = 0
    # Of those, the ones since the last action.
    _idle_reads: int = 0
    # For each action, how many reads had been repeated when it was last met.
    _met_after: dict[str, int] = field(default_factory=dict)

    def answer(self, attempt: GateCall) -> Any:
        if attempt.kind == "action":
            return self._stand_in(attempt)
        if self._depends_on_a_guess(attempt):
            return None if is_store(attempt.call.name) else Unknown(self.variant)
        bound = attempt.validated(self.executor)
        if isinstance(bound, Failure):
            return bound
        if attempt.kind in ("artifact", "alert"):
            return self._read(attempt, bound)
        if attempt.kind != "primitive":
            self._notice_polling(attempt)
        if attempt.slot not in self.reads:
            self.reads[attempt.slot] = self._read(attempt, bound)
        return self.reads[attempt.slot]

    def _stand_in(self, attempt: GateCall) -> Any:
        if self._depends_on_a_guess(attempt):
            raise EndPass
        if isinstance(bound := attempt.validated(self.executor), Failure):
            return bound
        if earlier := self.approvals.inherited(attempt):
            return self.journal.result(earlier)
        key = attempt.slot[0]
        # The same action after a repeated read is a loop that only the action's effect would end.
        if self._met_after.get(key, self._repeated_reads) != self._repeated_reads or len(self.listed) == _MOST_LISTED:
            raise EndPass
        self._met_after[key], self._idle_reads = self._repeated_reads, 0
        self.listed.append(attempt)
        stand_in = self.executor.stand_in(attempt.call.name, self.variant)
        self.has_guessed |= stand_in is not None
        return stand_in

    def _notice_polling(self, attempt: GateCall) -> None:
        if attempt.slot[1] > 0:
            self._repeated_reads += 1
            self._idle_reads += 1
        if self._idle_reads > self.MOST_IDLE_READS:
            raise EndPass

    def _read(self, attempt: GateCall, bound: Bound) -> Any:
        run_ctx, started = self.executor.run_ctx, time.monotonic()
        ctx = attempt.context(self.executor, f"{run_ctx.run_id}-rehearsal")
        value = self.prefetcher.perform(attempt, bound, ctx)
        if attempt.kind == "primitive" and not isinstance(value, Failure):
            blobs, seconds = run_ctx.session.repos.blobs, time.monotonic() - started
            arguments, result = (pack(each, blobs, run_ctx.run_id) for each in (bound.arguments, value))
            outcome = {"result": result, "cached": ctx.was_cached, "seconds": seconds, "notes": ctx.notes() or None}
            self.journal.put(attempt.entry("prepared", arguments, **outcome))
        return value

    def _depends_on_a_guess(self, attempt: GateCall) -> bool:
        return self.has_guessed and attempt.holds_a_stand_in
