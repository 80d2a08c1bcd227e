"""The ways to get a case's outcome: run its plan, or put its question to the planner or to the baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from planloom.artifacts import Artifact
from planloom.engine.internal import Engine, Internals, Plan, Run, cited_artifacts
from planloom.errors import ModelError, RunError, SettingsError
from planloom.evals.react import react
from planloom.evals.scoring import Outcome
from planloom.evals.suite import Case
from planloom.models import Usage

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
