"""How a pass ended, as the run's record will say it: its status, its error and its warnings."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from planloom.cancellation import Cancelled
from planloom.data.doubts import warning_lines
from planloom.engine.execution.journal import Journal, doubts_of
from planloom.engine.execution.live import Denied, LivePolicy, Paused
from planloom.errors import PlanloomError, redact, without_advice
from planloom.primitives import learning_of
from planloom.sandbox import Fault
from planloom.storage.runs import Entry, Slot

_MOST_ALERTS = 100
_MOST_WARNINGS = 50
# These can strike at any point of a plan, so a replay can't expect to meet them at the same one.
_FROM_OUTSIDE = ("LimitError", "SandboxError")


@dataclass(frozen=True)
class Ending:
    """`error` has a `Fault`'s fields, with `failed_call` as a slot. `is_plans_own` says that the plan raised it."""

    status: str
    error: dict[str, Any] | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the plan ran to its own end, in success or in an exception."""
        return self.status == "succeeded" or bool(self.error and self.error.get("is_plans_own"))

    @property
    def failed_call(self) -> Slot | None:
        slot = self.error.get("failed_call") if self.error else None
        return (slot[0], slot[1]) if slot else None


def returned(fault: Fault | None, live: LivePolicy) -> Ending:
    if fault is None:
        return Ending("succeeded")
    slot = None if fault.failed_call is None else live.reached[fault.failed_call]
    return Ending("failed", {**vars(fault), "failed_call": slot, "is_plans_own": fault.type not in _FROM_OUTSIDE})


def stopped(cause: BaseException, live: LivePolicy, journal: Journal, step: int | None) -> Ending:
    """The ending of a pass that the host broke off."""
    call = live.current.call if live.current else None
    where = {"line": call.line if call else None, "step": step}
    entry = journal.get(live.current.slot) if live.current else None
    if entry is not None and entry.status == "started":
        reason = redact(str(cause)) if isinstance(cause, PlanloomError) else "The run was interrupted."
        # Advice runs to the end of its line, and would take the doubt with it.
        message = without_advice(reason) + in_doubt_advice(entry.name)
        return Ending("in_doubt", {"type": type(cause).__name__, "message": message, **where})
    if isinstance(cause, Denied) and call:
        message = f'{call.name} is an action, and actions are denied. Run it with actions set to "ask" or "allow".'
        if cause.is_by_rule:
            message = f"{call.name} is an action that the setting approvals denies."
        return Ending("failed", {"type": "ActionDenied", "message": message, **where})
    if isinstance(cause, Paused | Cancelled):
        return Ending("needs_approval" if isinstance(cause, Paused) else "cancelled")
    if isinstance(cause, PlanloomError):
        return Ending("failed", {"type": type(cause).__name__, "message": redact(str(cause)), **where})
    return Ending("interrupted")


def in_doubt_advice(action: str) -> str:
    return f" It is not known whether {action} happened. Find out, then settle it with `resolve`."


def prune_unreached(journal: Journal, reached: list[Slot]) -> None:
    """Leaves in the journal of a finished plan only what it did, and the approvals that it did not use."""
    met = set(reached)
    for entry in (entry for entry in journal if entry.slot not in met):
        if entry.was_made:
            journal.set_aside([entry])
        elif entry.status in ("approved", "withdrawn"):
            journal.put(entry._replace(status="withdrawn"))
        else:
            journal.drop(entry)


def call_warnings(journal: Journal, reached: list[Slot], fatal: Slot | None) -> list[str]:
    noted = [entry for entry in map(journal.get, reached) if entry is not None and entry.notes]
    warnings = warning_lines(doubts_of(noted))
    first_failures: dict[tuple[str, int | None], str] = {}
    for entry in noted:
        warnings += entry.note("warnings", ())
        if entry.note("learned"):
            warnings.append(f"{entry.name} learned its labels. {learning_of(entry.note('learning'))}")
        if entry.status == "failed" and entry.slot != fatal:
            line = f" at line {entry.line}" if entry.line else ""
            caught = f"The plan caught a failure of {entry.name}{line}: {entry.note('error')}"
            warnings.append(first_failures.setdefault((entry.name, entry.line), caught))
    return warnings


def alerts(calls: Iterable[Entry | None]) -> list[str]:
    """Those that these calls raised, each once."""
    raised = [*dict.fromkeys(text for entry in calls if entry and (text := entry.note("alert")))]
    rest = len(raised) - _MOST_ALERTS
    return raised[:_MOST_ALERTS] + ([f"There are {rest:,} more alerts."] if rest > 0 else [])


def condensed(warnings: list[str]) -> list[str]:
    counted = [text if n == 1 else f"{text} ({n:,} calls)" for text, n in Counter(warnings).items()]
    rest = len(counted) - _MOST_WARNINGS
    return counted[:_MOST_WARNINGS] + ([f"There are {rest:,} more warnings."] if rest > 0 else [])
