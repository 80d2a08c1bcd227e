"""Log lines and OpenTelemetry spans for questions, runs, steps and calls.

They leave the workspace, so they hold ids, names, statuses and counts. They never hold a question, a plan's prose,
an argument, a result or an error's message, any of which may quote data.

A span's `planloom.usage` includes its children's. But tracing tools add up `gen_ai.usage` over all spans, so there each
token is on one span only: the innermost that spent it.
"""

import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from planloom import forks
from planloom.engine.plans.plan import Plan, step_lines
from planloom.engine.records import Answer, Run
from planloom.models import Usage
from planloom.storage.runs import Entry

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

log = logging.getLogger("planloom")

Record = TypeVar("Record", Run, Answer)
Attributes = Mapping[str, str | int | float | None]

_FAULTS = ("failed", "in_doubt", "interrupted")
_USAGE = {
    "model_calls": "planloom.usage.model_calls",
    "cache_hits": "planloom.usage.cache_hits",
    "input_tokens": "planloom.usage.input_tokens",
    "output_tokens": "planloom.usage.output_tokens",
    "cost": "planloom.usage.cost",
}
_TOKENS = ("input_tokens", "output_tokens")

_enclosing: ContextVar[tuple["Telemetry", ...]] = forks.scopes("telemetry")


class Telemetry:
    """Of one stretch of work on a question or a run: one that pauses and is resumed has several."""

    def __init__(self, kind: Literal["question", "run"], record_id: str, plan: Plan | None = None) -> None:
        self._kind, self._id, self._plan = kind, record_id, plan
        self._spans = _Spans(tracer) if (tracer := _tracer()) else None
        self._in_children: Counter[str] = Counter()

    def follow(self, work: Callable[[], Record], spent_before: Usage) -> Record:
        """Does the work inside its span, which is a child of the caller's current one."""
        title, started = f"{self._kind.capitalize()} {self._id}", time.monotonic()
        log.info("%s started", title)
        if self._spans:
            saved = {"name": self._plan.name, "version": self._plan.version} if self._plan else {}
            about = {f"planloom.plan.{name}": value for name, value in saved.items()}
            self._spans.open("work", f"planloom.{self._kind}", {f"planloom.{self._kind}.id": self._id, **about})
        outer, scope = _enclosing.get(), _enclosing.set((self,))
        try:
            record = work()
        except BaseException as error:
            log.info("%s was broken off by %s", title, type(error).__name__)
            if self._spans:
                self._spans.close("work", {}, type(error).__name__)
            raise
        finally:
            _enclosing.reset(scope)
        spent = _spent_since(spent_before, record.usage)
        fault = _fault(record)
        log.info(
            "%s ended as %s in %.3f s; model calls: %d, tokens in: %d, out: %d",
            title,
            record.status if fault in (None, record.status) else f"{record.status} ({fault})",
            time.monotonic() - started,
            *(spent[name] for name in ("model_calls", "input_tokens", "output_tokens")),
        )
        if self._spans:
            self._spans.close("call", {"planloom.status": "stopped"}, fault)
            ending = {"planloom.status": record.status, "planloom.thread.id": record.thread, **_usage(spent)}
            own = {name: spent[name] - self._in_children[name] for name in _TOKENS}
            self._spans.close("work", ending | _tokens(own), fault)
            # A question's usage includes its runs'. Work that a tool starts is no part of its run's.
            if outer and (outer[0]._kind, self._kind) == ("question", "run"):
                outer[0]._in_children.update({name: spent[name] for name in _TOKENS})
        return record

    def step(self, index: int) -> None:
        if self._spans and self._plan:
            lines = dict(enumerate(step_lines(self._plan)))
            self._spans.close("step", {})
            about = {"planloom.step.number": index + 1, "planloom.line": lines.get(index)}
            self._spans.open("step", "planloom.step", about)

    def call_started(self, name: str, kind: str, line: int | None) -> None:
        if self._spans:
            about = {"planloom.call.name": name, "planloom.call.kind": kind, "planloom.line": line}
            self._spans.open("call", f"planloom.call {name}", about)

    def call_finished(self, entry: Entry) -> None:
        log.debug(
            "Run %s called %s at line %s: %s in %.3f s", self._id, entry.name, entry.line, entry.status, entry.seconds
        )
        if self._spans:
            if not self._spans.is_open("call"):  # It was refused, or an earlier run's result stood for it.
                self.call_started(entry.name, entry.kind, entry.line)
            ending: dict[str, Any] = {"planloom.status": entry.status, "planloom.call.cached": entry.cached}
            fault = "PrimitiveError" if entry.kind == "primitive" else "ToolError"
            spent = entry.note("usage", {})
            self._in_children.update({name: spent.get(name, 0) for name in _TOKENS})
            ending |= _usage(spent) | _tokens(spent)
            self._spans.close("call", ending, fault if entry.status == "failed" else None)


class _Spans:
    """The open spans by level, outermost first. The innermost is the current span."""

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer
        self._open: dict[str, tuple[Span, ExitStack]] = {}

    def is_open(self, level: str) -> bool:
        return level in self._open

    def open(self, level: str, name: str, attributes: Attributes) -> None:
        ending = ExitStack()
        span = ending.enter_context(self._tracer.start_as_current_span(name, attributes=_present(attributes)))
        self._open[level] = span, ending

    def close(self, level: str, attributes: Attributes, fault: str | None = None) -> None:
        """Ends that level's span, if there is one, and any inside it. They share its fault."""
        from opentelemetry.trace import StatusCode

        while level in self._open:
            innermost, (span, ending) = self._open.popitem()
            if innermost == level:
                span.set_attributes(_present(attributes))
            if fault:
                span.set_attribute("error.type", fault)
                span.set_status(StatusCode.ERROR)
            ending.close()


def _tracer() -> "Tracer | None":
    """None unless the application has set a provider, which it does through this module or this variable."""
    if "opentelemetry.trace" not in sys.modules and "OTEL_PYTHON_TRACER_PROVIDER" not in os.environ:
        return None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    is_unset = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_unset else provider.get_tracer("planloom")


def _fault(record: Run | Answer) -> str | None:
    if record.status not in _FAULTS:
        return None
    return record.error.type if isinstance(record, Run) and record.error else record.status


def _spent_since(before: Usage, after: Usage) -> dict[str, Any]:
    earlier = asdict(before)
    return {name: None if now is None else now - (earlier[name] or 0) for name, now in asdict(after).items()}


def _usage(spent: Mapping[str, Any]) -> dict[str, Any]:
    return {_USAGE[name]: amount for name, amount in spent.items()}


def _tokens(spent: Mapping[str, Any]) -> dict[str, Any]:
    return {f"gen_ai.usage.{name}": spent[name] for name in _TOKENS if spent.get(name, 0) > 0}


def _present(attributes: Attributes) -> dict[str, str | int | float]:
    return {name: value for name, value in attributes.items() if value is not None}
