"""One owner's stored experiments."""

import builtins
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from planloom.engine.internal import Engine, ExperimentRow, Internals
from planloom.errors import NotFoundError, suggest
from planloom.evals.conditions import differences
from planloom.evals.results import CaseResult, Comparison, Exchange, Experiment, Trial
from planloom.models import Usage


class Experiments:
    """The past evals of an Engine's workspace."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._internals = engine, Internals(engine)
        self._store = self._internals.experiments

    def get(self, name: str) -> Experiment:
        return self._record(self._row(name))

    def list(self) -> builtins.list[Experiment]:
        """The newest first."""
        return [self._record(row) for row in self._store.all()]

    def exchanges(self, name: str, case: str) -> builtins.list[builtins.list[Exchange]]:
        """For each repeat of a case, its requests to models and their replies, in order."""
        row = self._row(name)
        if case not in row.cases:
            raise NotFoundError(f'The experiment "{name}" has no case "{case}".{suggest(str(case), row.cases)}')
        return [[Exchange(**each) for each in self._store.exchanges(row.id, key)] for key in row.cases[case]]

    def compare(self, before: str, after: str) -> Comparison:
        """Cases are matched by id."""
        rows = self._row(before), self._row(after)
        old, new = ({case.id: case.passed for case in self._record(row).cases} for row in rows)
        shared = [case for case in new if case in old]
        return Comparison(
            before,
            after,
            fixed=[case for case in shared if new[case] and not old[case]],
            broken=[case for case in shared if old[case] and not new[case]],
            still_failing=[case for case in shared if not (old[case] or new[case])],
            added=[case for case in new if case not in old],
            removed=[case for case in old if case not in new],
            changed=differences(rows[0].conditions, rows[1].conditions),
        )

    def delete(self, name: str) -> None:
        """Deletes the experiment with its prompts, replies, runs and artifacts."""
        experiment = self._row(name).id
        with self._internals.hold(experiment):
            for thread in self._internals.threads.of_experiment(experiment):
                self._engine.threads.delete(thread)
            # The baseline's runs are in no thread.
            for result in self._store.results(experiment).values():
                for run_id in result["run_ids"]:
                    with suppress(NotFoundError):
                        self._engine.runs.delete(run_id)
            self._store.delete(experiment)

    def _row(self, name: str) -> ExperimentRow:
        rows = {row.name: row for row in self._store.all()}
        if name not in rows:
            hint = suggest(str(name), rows) or " The list of experiments gives their names."
            raise NotFoundError(f'No experiment "{name}".{hint}')
        return rows[name]

    def _record(self, row: ExperimentRow) -> Experiment:
        results = self._store.results(row.id)
        cases = [
            _case(case, [_trial(results[key]) for key in keys])
            for case, keys in row.cases.items()
            if all(key in results for key in keys)
        ]
        created = datetime.fromisoformat(row.created)
        facts: dict[str, Any] = {"created": created, "seconds": row.seconds, "total": len(row.cases)}
        return Experiment(row.name, row.suite, **row.conditions | facts, cases=cases)


def _case(case_id: str, repeats: list[Trial]) -> CaseResult:
    shown = next((trial for trial in repeats if not trial.passed), repeats[0])
    totals: dict[str, Any] = {
        "usage": sum((trial.usage for trial in repeats), Usage()),
        "seconds": sum(trial.seconds for trial in repeats),
        "peak_context": max(trial.peak_context for trial in repeats),
        "run_ids": [run_id for trial in repeats for run_id in trial.run_ids],
    }
    agree = all(trial.error is None and trial.answer == shown.answer for trial in repeats)
    return CaseResult(**vars(shown) | totals, id=case_id, repeats=repeats, repeatable=agree if repeats[1:] else None)


def _trial(result: dict[str, Any]) -> Trial:
    return replace(Trial(**result), usage=Usage(**result["usage"]))
