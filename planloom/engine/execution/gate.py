"""The one gate. Whatever a plan does to the world arrives here as a call.

The gate says which call it is, and answers from the journal when it can. What happens to any other call is its
policy's decision: a live run makes it, a rehearsal stands in for it, and a replay reports it as a difference.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Protocol

from planloom import cancellation
from planloom.cancellation import Stop
from planloom.engine.execution.context import CallContext
from planloom.engine.execution.executor import CallExecutor
from planloom.engine.execution.journal import Journal
from planloom.sandbox import CallRequest, Failure
from planloom.storage.runs import Entry, Slot
from planloom.tools import Bound
from planloom.values import encode, fingerprint
from planloom.values.stand_in import MARK


class EndPass(Stop):
    """A policy has seen enough of a throwaway worker's pass."""


@dataclass(slots=True)
class GateCall:
    """A call, identified. `bound` is filled in when it is first validated."""

    call: CallRequest
    kind: str
    position: int
    spelling: str
    slot: Slot
    serial: int
    bound: Bound | Failure | None = None

    @property
    def holds_a_stand_in(self) -> bool:
        return MARK.encode() in encode([self.call.args, self.call.kwargs])

    def validated(self, executor: CallExecutor) -> Bound | Failure:
        if self.bound is None:
            self.bound = executor.bind(self.call)
        return self.bound

    def context(self, executor: CallExecutor, intent: str) -> CallContext:
        key = f"{intent}-{self.slot[0]}-{self.slot[1]}"
        return CallContext(executor.run_ctx, executor.staging, idempotency_key=key, position=self.position)

    def entry(self, status: str, arguments: bytes, **outcome: Any) -> Entry:
        call, place = self.call, (self.serial, *self.slot, self.position, self.spelling)
        return Entry(*place, call.name, self.kind, status, call.step, call.line, arguments, **outcome)


class Policy(Protocol):
    def recall(self, attempt: GateCall, entry: Entry) -> None:
        """The journal is about to answer with this entry."""

    def answer(self, attempt: GateCall) -> Any:
        """The value, or the `Failure`, of a call that the journal can't answer."""

    def step(self, index: int) -> None:
        """The plan has reached this step."""

    def output(self, text: str) -> None:
        """The plan has printed this."""


class RehearsalPolicy:
    """What the policies of throwaway workers share: nothing that they do is shown or checked."""

    # A plan that asks the same thing again and again may be waiting for an effect that a rehearsal never has.
    MOST_IDLE_READS = 200

    def recall(self, attempt: GateCall, entry: Entry) -> None:
        pass

    def step(self, index: int) -> None:
        pass

    def output(self, text: str) -> None:
        pass


class Gate:
    """The sandbox's `Host` for one pass of a worker through a plan."""

    def __init__(self, journal: Journal, executor: CallExecutor, policy: Policy) -> None:
        self._journal, self._executor, self._policy = journal, executor, policy
        self._occurrences: Counter[str] = Counter()
        self._position = 0
        self.step, self.output, self.poll = policy.step, policy.output, cancellation.check

    def call(self, call: CallRequest) -> Any:
        attempt = self._identify(call)
        entry = self._journal.get(attempt.slot)
        if entry is None or not entry.has_result:
            return self._policy.answer(attempt)
        self._policy.recall(attempt, entry)
        self._executor.restore(call, entry)
        return self._journal.result(entry)

    def _identify(self, call: CallRequest) -> GateCall:
        kind = self._executor.kinds[call.name]
        key = spelling = fingerprint([call.name, call.args, call.kwargs])
        bound = None
        if kind == "action":
            # However it is written, an action is known by its name and its arguments with defaults applied.
            if known := self._journal.action_key(spelling):
                key = known
            elif isinstance(bound := self._executor.bind(call), Bound):
                key = fingerprint([call.name, _in_key_order(bound.arguments)])
        slot = key, self._occurrences[key]
        attempt = GateCall(call, kind, self._position, spelling, slot, self._journal.serial(slot), bound)
        self._occurrences[key] += 1
        self._position += 1
        return attempt


def _in_key_order(value: Any) -> Any:
    if type(value) is dict:
        return {key: _in_key_order(value[key]) for key in sorted(value, key=repr)}
    return [_in_key_order(item) for item in value] if type(value) is list else value
