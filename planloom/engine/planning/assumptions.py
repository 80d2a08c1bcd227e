"""The plans that an answer rests on, and the assumptions that they declare as parameters with choices."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from planloom.engine.planning.progress import Attempt, Progress
from planloom.engine.plans.params import resolve_params
from planloom.engine.records import Assumption, Run
from planloom.errors import UsageError


def assumptions_of(progress: Progress, runs: Mapping[str, Run]) -> list[Assumption]:
    found = {}
    for attempt in basis([*progress.attempts, *progress.queued], progress, runs):
        values = values_of(attempt, runs)
        for name, param in attempt.plan.params.items():
            if param.choices and name in values:
                found[name] = Assumption(name, param.description, values[name], list(param.choices))
    return list(found.values())


def basis(attempts: Sequence[Attempt], progress: Progress, runs: Mapping[str, Run]) -> list[Attempt]:
    """The last of these plans, after each earlier one whose result is used, or has a switch and is not superseded."""
    checked = [attempt for attempt in attempts if not attempt.problems] or attempts
    if progress.amends:
        return list(checked)
    kept: list[Attempt] = []
    needed, stored, declared = {citation.identifier for citation in progress.citations}, set[str](), set[str]()
    for attempt in reversed(checked):
        run, plan = runs.get(attempt.run or ""), attempt.plan
        made = set(run.artifacts) if run and run.status == "succeeded" else set()
        has_own_choice = any(param.choices and name not in declared for name, param in plan.params.items())
        if not kept or made & needed or (run and run.status == "succeeded" and has_own_choice and not made & stored):
            kept.append(attempt)
            needed = needed - made | set(plan.reads)
        stored |= made
        declared |= set(plan.params)
    return kept[::-1]


def values_of(attempt: Attempt, runs: Mapping[str, Run]) -> dict[str, Any]:
    """The parameters that a plan ran with, or is to run with."""
    if run := runs.get(attempt.run or ""):
        return run.params
    with suppress(UsageError):
        return resolve_params(attempt.plan.params, attempt.values)
    return {}
