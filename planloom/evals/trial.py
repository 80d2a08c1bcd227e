"""Takes one repeat of one case to its verdict, and tells a case's own failure from one that stops the eval."""

import math
import numbers
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from planloom.errors import ModelError, RunError, SandboxError, SettingsError, StorageError, UsageError, redact
from planloom.evals.conditions import name_of
from planloom.evals.results import Trial
from planloom.evals.scoring import Outcome, score
from planloom.evals.strategies import TrialRun
from planloom.evals.suite import Case
from planloom.evals.transcript import RecordingDispatcher
from planloom.models.seam import RequestRejected
from planloom.text import short_repr
from planloom.values import jsonable, plain

Scorer = Callable[[Case, Outcome], bool | float]

_STOPS_THE_EVAL = (ModelError, SettingsError, SandboxError, StorageError)


def run_trial(work: TrialRun, strategy: str, scorers: Sequence[Scorer], recording: RecordingDispatcher) -> Trial:
    started = time.monotonic()
    verdict: dict[str, Any] = {"passed": False, "diff": [], "metrics": {}, "answer": None, "error": None}
    try:
        outcome = work.outcome(strategy)
        # The baseline has no artifacts, so it can't be asked for one by name.
        is_baseline = strategy == "react" and work.case.plan is None
        scored = score(replace(work.case.expect, artifact=None) if is_baseline else work.case.expect, outcome)
        verdict |= {"diff": scored.diff, "metrics": scored.metrics, "answer": scored.answer}
        marks = {name_of(scorer): _mark(scorer, work.case, outcome) for scorer in scorers}
        verdict["metrics"] = {**scored.metrics, **marks}
        verdict["passed"] = scored.passed and all(mark is not False for mark in marks.values())
    except Exception as error:
        if isinstance(error, _STOPS_THE_EVAL) and not isinstance(error, RequestRejected):
            raise
        verdict["error"] = redact(str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}")
    return Trial(
        **jsonable(verdict),
        usage=work.usage,
        seconds=time.monotonic() - started,
        peak_context=recording.peak_context,
        plan=work.plan,
        run_ids=work.run_ids,
    )


def _mark(scorer: Scorer, case: Case, outcome: Outcome) -> bool | float:
    try:
        mark = plain(scorer(case, outcome))
    except Exception as error:
        raise RunError(f"The scorer {name_of(scorer)} failed. {type(error).__name__}: {error}") from error
    if not isinstance(mark, numbers.Real) or not math.isfinite(mark):
        raise UsageError(f"The scorer {name_of(scorer)} gave {short_repr(mark)}. Return a bool or a finite number.")
    return mark if isinstance(mark, bool) else float(mark)
