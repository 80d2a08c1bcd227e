"""One repeat of one case: runs its plan or asks its question, and scores the outcome."""

import math
import numbers
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from planloom.artifacts import Artifact
from planloom.cancellation import Token
from planloom.engine.internal import Engine, Internals, Plan, Run, cited_artifacts
from planloom.errors import ModelError, RunError, SandboxError, SettingsError, StorageError, UsageError, redact
from planloom.evals.conditions import name_of
from planloom.evals.react import react
from planloom.evals.results import Trial
from planloom.evals.scoring import Outcome, score
from planloom.evals.suite import Case
from planloom.evals.transcript import RecordingDispatcher
from planloom.models import Usage
from planloom.models.protocol import RequestRejected
from planloom.text import short_repr
from planloom.values import jsonable, plain

Scorer = Callable[[Case, Outcome], bool | float]

_STOPS_THE_EVAL = (ModelError, SettingsError, SandboxError, StorageError)
# A run that ends with one of these says nothing about its plan.
_OUTAGES = {"ModelError": ModelError, "SettingsError": SettingsError}


@dataclass
class TrialRun:
    """One trial in progress, in a thread of its own. What it has spent and run is known even if it crashes."""

    engine: Engine
    case: Case
    thread: str
    cache: bool
    usage: Usage = field(default_factory=Usage)
    plan: str | None = None
    run_ids: list[str] = field(default_factory=list)

    def outcome(self, strategy: str) -> Outcome:
        """Raises RunError if the case gave none."""
        if self.case.plan is not None:
            return self._run(self.case.plan)
        return (self._react if strategy == "react" else self._ask)(str(self.case.question))

    def _run(self, plan: Plan) -> Outcome:
        run = self.engine.run(plan, params=self.case.params, thread=self.thread, actions="deny", cache=self.cache)
        self._account(run.usage, [run])
        run.raise_for_status()
        return Outcome(run.output, _tables(run.artifacts.values()))

    def _ask(self, question: str) -> Outcome:
        try:
            answer = self.engine.ask(question, thread=self.thread, actions="deny", cache=self.cache)
        finally:
            for stored in self.engine.threads.get(self.thread).answers:
                self._account(stored.usage, stored.runs)
        if answer.status != "answered":
            raise RunError(f"The question ended as {answer.status}. {answer.text}")
        # The main table is the first that the answer points at, or else the last one stored.
        cited = [name for name in reversed(list(cited_artifacts(answer.text))) if name in answer.artifacts]
        order = [*(name for name in answer.artifacts if name not in cited), *cited]
        return Outcome(answer.text, _tables(answer.artifacts[name] for name in order))

    def _react(self, question: str) -> Outcome:
        meter = Internals(self.engine).meter()
        try:
            transcript = react(self.engine, question, meter)
        finally:
            self.usage = meter.usage
        self.run_ids = list(transcript.run_ids)
        if not transcript.is_answered:
            raise RunError(f"The loop ended with no answer. {transcript.outcome.text}")
        return transcript.outcome

    def _account(self, usage: Usage, runs: list[Run]) -> None:
        self.usage, self.run_ids = usage, [run.id for run in runs]
        self.plan = next((run.plan.source for run in reversed(runs) if run.status == "succeeded"), None)
        for error in (run.error for run in runs):
            if error and error.type in _OUTAGES:
                raise _OUTAGES[error.type](error.message)


def _tables(artifacts: Iterable[Artifact]) -> dict[str, list[dict[str, object]]]:
    """A chart's data counts as a table, but comes before any that was stored as one."""
    ordered = sorted(artifacts, key=lambda artifact: artifact.kind == "table")
    return {artifact.identifier: artifact.rows() for artifact in ordered if artifact.kind != "text"}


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
        with Token(shield=True):
            mark = plain(scorer(case, outcome))
    except Exception as error:
        raise RunError(f"The scorer {name_of(scorer)} failed. {type(error).__name__}: {error}") from error
    if not isinstance(mark, numbers.Real) or not math.isfinite(mark):
        raise UsageError(f"The scorer {name_of(scorer)} gave {short_repr(mark)}. Return a bool or a finite number.")
    return mark if isinstance(mark, bool) else float(mark)
