"""A run's calls, step by step. A loop is folded, so the trace's length follows the plan's and not the data's."""

import reprlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from planloom.interfaces.cli import views
from planloom.interfaces.cli.tables import local_time
from planloom.interfaces.cli.terminal import Stream, counted
from planloom.text import shorten

if TYPE_CHECKING:
    from planloom import Call, Run

_MAX_UNFOLDED = 3
_MAX_IDS = 5
_ARGUMENT_CHARACTERS = 100
_SHORT = reprlib.Repr()
_SHORT.maxlevel = 2
_SHORT.maxstring = _SHORT.maxother = 70
_STATUS_WORDS = {"started": "outcome unknown", "approved": "approved but not made"}
_DECISION_TEXT = {
    "approved": "approved {}",
    "rejected": "rejected {}",
    "happened": "found that {} had happened",
    "did_not_happen": "found that {} had not happened",
}


def draw_steps(out: Stream, run: "Run") -> None:
    # A call knows its step by the title, so steps that share one are shown together.
    steps: dict[str | None, list[Call]] = {title: [] for title in [None, *run.plan.steps]}
    for call in run.calls:
        steps[call.step].append(call)
    for title, calls in steps.items():
        failure = run.error if run.error and run.error.step == title else None
        if title is not None or calls:
            out.say(f"{_heading(run, title)}: {_totals(calls)}", "cyan")
            _draw_calls(out, calls)
        if failure and (title is not None or calls):
            line = f" at line {failure.line}" if failure.line else ""
            out.say(f"  Ended by {failure.type}{line}.", "red")
    out.say(f"In all: {counted(len(run.calls), 'call')}, {_duration(run.seconds)}, {views.usage_summary(run.usage)}")


def draw_decisions(out: Stream, run: "Run") -> None:
    names = {call.id: call.name for call in run.calls}
    for decision in run.decisions:
        actions = Counter(names.get(call, "an action not reached") for call in decision.calls)
        listed = ", ".join(name if count == 1 else f"{name} ({count:,} calls)" for name, count in actions.items())
        verdict = _DECISION_TEXT[decision.verdict].format(listed)
        reason = f": {decision.reason}" if decision.reason else ""
        out.say(f"{local_time(decision.at)}  {decision.by or 'Someone unnamed'} {verdict}{reason}")


def _heading(run: "Run", title: str | None) -> str:
    if title is None:
        return "Before the first step" if run.plan.steps else "The plan"
    numbers = [str(number) for number, step in enumerate(run.plan.steps, 1) if step == title]
    return f"{', '.join(numbers)}. {title}"


def _draw_calls(out: Stream, calls: Sequence["Call"]) -> None:
    places: dict[tuple[int | None, str], list[Call]] = defaultdict(list)
    for call in calls:
        places[call.line, call.name].append(call)
    for made in places.values():
        for fold in [made] if len(made) > _MAX_UNFOLDED else [[call] for call in made]:
            _draw_fold(out, fold)


def _draw_fold(out: Stream, calls: Sequence["Call"]) -> None:
    """Calls of one function from one line, shown by the first of them and the first failure."""
    first, is_folded = calls[0], len(calls) > 1
    arguments = ", ".join(f"{name}={_SHORT.repr(value)}" for name, value in first.arguments.items())
    line = f"line {first.line}  " if first.line else ""
    more = f" and {len(calls) - 1:,} more" if is_folded else ""
    statuses = Counter(_STATUS_WORDS.get(call.status, call.status) for call in calls if call.status != "succeeded")
    facts = [f"{count:,} {status}" if is_folded else status for status, count in statuses.items()]
    if corrected := sum(len(call.corrected) for call in calls):
        facts.append(f"{counted(corrected, 'row')} corrected")
    described = ", ".join([*facts, *_costs(calls)]) or "succeeded"
    out.say(f"  {line}{first.name}({shorten(arguments, _ARGUMENT_CHARACTERS)}){more}: {described}")
    if error := next((call.error for call in calls if call.error), None):
        out.say(f"    {'First error' if is_folded else 'Error'}: {shorten(' '.join(error.split()), 300)}", "red")
    for doubt in dict.fromkeys(doubt for call in calls for doubt in call.doubts):
        out.say(f"    {doubt}", "yellow")
    if first.kind == "primitive":
        _draw_ids(out, calls)


def _draw_ids(out: Stream, calls: Sequence["Call"]) -> None:
    """What `planloom correct` needs. Of a loop's calls, the corrected ones come first."""
    shown = sorted(calls, key=lambda call: not call.corrected)[:_MAX_IDS]
    for call in shown:
        inputs = [_SHORT.repr(value) for name, value in call.arguments.items() if name.startswith("input")]
        facts = [call.id, *(shorten(text, 40) for text in inputs if len(calls) > 1)]
        if call.corrected:
            rows = shorten(", ".join(map(str, call.corrected)), 60)
            facts.append(f"corrected: row{'s' * (len(call.corrected) > 1)} {rows}")
        out.say(f"    {'  '.join(facts)}", "yellow" if call.corrected else "dim")
        if call.learning:
            out.say(f"    {call.learning}", "yellow" if call.learning.learned else "dim")
    if len(calls) > len(shown):
        out.say(f"    --json gives the ids and inputs of all {len(calls):,} calls.", "dim")


def _totals(calls: Sequence["Call"]) -> str:
    return ", ".join([counted(len(calls), "call"), *_costs(calls)]) if calls else "no calls"


def _costs(calls: Sequence["Call"]) -> list[str]:
    # An action that was not made, or whose end was not seen, has no time.
    seconds = sum(call.seconds for call in calls)
    time = [_duration(seconds)] if seconds else []
    spent = [call.usage for call in calls if call.usage.model_calls or call.usage.cache_hits]
    return [*time, views.usage_summary(sum(spent[1:], spent[0]))] if spent else time


def _duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
