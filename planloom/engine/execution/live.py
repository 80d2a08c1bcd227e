"""The gate's policy for a real run: make each new call once, and record it."""

import time
from typing import Any

from planloom import cancellation
from planloom.cancellation import Stop, Token
from planloom.engine.execution.approval import ApprovalPolicy
from planloom.engine.execution.executor import CallExecutor, is_store
from planloom.engine.execution.gate import GateCall
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.recorder import Recorder
from planloom.engine.execution.rehearsal.prefetcher import Prefetcher
from planloom.engine.execution.reporter import Reporter
from planloom.errors import LimitError, with_setting
from planloom.sandbox import Failure
from planloom.storage.runs import Entry, Slot
from planloom.tools import Bound


class Paused(Stop):
    """The plan has reached an action that needs approval."""


class Denied(Stop):
    """The plan has reached an action that it may not make: by that action's own rule, or because it may make none."""

    def __init__(self, *, is_by_rule: bool) -> None:
        self.is_by_rule = is_by_rule


class LivePolicy:
    def __init__(
        self,
        executor: CallExecutor,
        journal: Journal,
        recorder: Recorder,
        approvals: ApprovalPolicy,
        reporter: Reporter,
        prefetcher: Prefetcher,
        intent: str,
    ) -> None:
        """What the `intent` does once has one idempotency key."""
        self._executor, self._journal, self._recorder = executor, journal, recorder
        self._approvals, self._reporter, self._intent = approvals, reporter, intent
        self._prefetcher = prefetcher
        self.step, self.output = reporter.step, reporter.output
        # The calls answered in this pass, in order, and the one being answered.
        self.reached: list[Slot] = []
        self.current: GateCall | None = None
        self._unreached: set[Slot] = set()
        self._is_in_order = True

    def begin(self) -> None:
        """Before the pass, once the journal is as the plan will find it."""
        self._unreached = {entry.slot for entry in self._journal if entry.is_settled}

    @property
    def has_changed_course(self) -> bool:
        return self._approvals.has_changed_course(bool(self._unreached))

    def poll(self) -> None:
        """For the token of the run's pass."""
        self._recorder.save_if_due()
        self._keep_time()

    def recall(self, attempt: GateCall, entry: Entry) -> None:
        self._unreached.discard(attempt.slot)
        if entry.status == "prepared":
            self._reporter.call_started(attempt)
            where: dict[str, Any] = {"position": attempt.position, "step": attempt.call.step, "line": attempt.call.line}
            return self._settle(entry._replace(status="succeeded", **where))
        if entry.position != attempt.position:
            self._journal.put(entry._replace(position=attempt.position))
        self.reached.append(attempt.slot)

    def answer(self, attempt: GateCall) -> Any:
        self.current = attempt
        if self._unreached and self._is_in_order:
            # The plan has left its recorded calls. However this pass ends, its record must replay.
            self._is_in_order = False
            self._journal.set_aside(entry for entry in self._journal if entry.slot in self._unreached)
        cancellation.check()
        bound = attempt.validated(self._executor)
        if isinstance(bound, Failure):
            given = self._recorder.pack({"args": attempt.call.args, "kwargs": attempt.call.kwargs})
            self._settle(attempt.entry("failed", given, notes={"error": bound.message, "refused": True}))
            return bound
        shown = bound.arguments
        if is_store(attempt.call.name):
            # A store's data is not journaled: the plan makes it again on any later pass.
            shown = {name: shown[name] for name in ("identifier", "title")}
        arguments = self._recorder.pack(shown)
        if attempt.kind == "action":
            return self._act(attempt, bound, arguments)
        return self._make(attempt, bound, arguments)

    def _act(self, attempt: GateCall, bound: Bound, arguments: bytes) -> Any:
        if earlier := self._approvals.inherited(attempt):
            value = self._journal.result(earlier)
            self._settle(attempt.entry("succeeded", arguments, result=self._recorder.pack(value), cached=True))
            return value
        if self._approvals.denies(attempt.call.name):
            self._journal.put(attempt.entry("stopped", arguments))
            raise Denied(is_by_rule=self._approvals.mode != "deny")
        if (permit := self._approvals.permit(attempt, bool(self._unreached))) is None:
            self._journal.put(attempt.entry("pending", arguments))
            raise Paused
        self._recorder.record_intent(attempt.entry("started", arguments, notes=permit or None))
        # A cancellation waits for the action, because abandoning it would leave the run in doubt.
        with Token(self._keep_time, shield=True):
            value = self._make(attempt, bound, arguments, **permit)
        self._recorder.save()
        return value

    def _make(self, attempt: GateCall, bound: Bound, arguments: bytes, **noted: Any) -> Any:
        ctx = attempt.context(self._executor, self._intent)
        ctx.progress = self._reporter.call_started(attempt)
        if attempt.kind == "action":
            # As late as can be: the intent's commit and the caller's on_event may each have taken long.
            self._recorder.require_hold()
        started = time.monotonic()
        try:
            value = self._prefetcher.perform(attempt, bound, ctx)
        except BaseException:
            if attempt.kind != "action":
                seconds = time.monotonic() - started
                self._journal.put(attempt.entry("stopped", arguments, seconds=seconds, notes=ctx.notes() or None))
            raise
        seconds, notes = time.monotonic() - started, ctx.notes() | noted
        if isinstance(value, Failure):
            entry = attempt.entry("failed", arguments, seconds=seconds, notes={**notes, "error": value.message})
        else:
            outcome = {"result": self._recorder.pack(value), "cached": ctx.was_cached, "seconds": seconds}
            entry = attempt.entry("succeeded", arguments, **outcome, notes=notes or None)
        self._settle(entry)
        return value

    def _settle(self, entry: Entry) -> None:
        self._journal.put(entry)
        self.reached.append(entry.slot)
        self.current = None
        self._reporter.call_finished(entry)

    def _keep_time(self) -> None:
        run_ctx = self._executor.run_ctx
        if time.monotonic() > run_ctx.deadline:
            late = f"The run lasted more than {run_ctx.session.settings.wall_seconds:,g} seconds."
            raise LimitError(with_setting(late, "wall_seconds"))
