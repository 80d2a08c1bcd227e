"""The events that a run emits while it goes, and the output that it has printed."""

from collections.abc import Callable
from typing import Any

from planloom.engine.execution.gate import GateCall
from planloom.engine.options import OnEvent, emit
from planloom.engine.plans.plan import Plan, step_title
from planloom.engine.records import Event
from planloom.engine.telemetry import Telemetry
from planloom.storage.runs import Entry


class Reporter:
    def __init__(self, run_id: str, plan: Plan, on_event: OnEvent | None, already_printed: int) -> None:
        """A run that is resumed prints its start again, which has been emitted before."""
        self._run_id, self._plan, self._on_event = run_id, plan, on_event
        self._unreported = -already_printed
        self._printed: list[str] = []
        self.current_step: int | None = None
        self.telemetry = Telemetry("run", run_id, plan)

    @property
    def printed(self) -> str:
        return "".join(self._printed)

    def start_over(self) -> None:
        """What the plan printed before no longer holds, so all that it prints is new."""
        self._unreported = 0

    def emit(self, event_type: str, /, **data: Any) -> None:
        if self._on_event is not None:
            emit(self._on_event, Event(event_type, self._run_id, step_title(self._plan, self.current_step), data))

    def step(self, index: int) -> None:
        self.current_step = index
        self.telemetry.step(index)
        self.emit("step_started", number=index + 1)

    def output(self, text: str) -> None:
        self._printed.append(text)
        self._unreported += len(text)
        if self._unreported > 0:
            self.emit("output", text=text[-self._unreported :])
            self._unreported = 0

    def call_started(self, attempt: GateCall) -> Callable[[int, int], None]:
        """Gives the function through which the call reports its progress."""
        name = attempt.call.name
        self.telemetry.call_started(name, attempt.kind, attempt.call.line)
        self.emit("call_started", name=name, kind=attempt.kind, line=attempt.call.line)
        return lambda done, total: self.emit("progress", name=name, done=done, total=total)

    def call_finished(self, entry: Entry) -> None:
        self.telemetry.call_finished(entry)
        if self._on_event is not None:
            described = {name: getattr(entry, name) for name in ("name", "kind", "status", "cached", "seconds")}
            self.emit("call_finished", **described)
