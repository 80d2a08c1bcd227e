"""Runs a suite as a named experiment. Everything is checked before anything is spent, and no action is made."""

import os
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import as_completed
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from planloom import background, cancellation
from planloom.cancellation import Token
from planloom.engine.internal import (
    Engine,
    Event,
    ExperimentRow,
    Internals,
    LocalRunner,
    OnEvent,
    checked_params,
    emit,
    extended_tools,
    new_id,
)
from planloom.errors import ConflictError, UsageError
from planloom.evals.conditions import conditions_of, differences, name_of, trial_keys
from planloom.evals.experiments import Experiments
from planloom.evals.results import Experiment
from planloom.evals.suite import Case, load_suite
from planloom.evals.transcript import RecordingDispatcher
from planloom.evals.trial import Scorer, TrialRun, run_trial

# Each has a sandbox process of its own.
_TRIALS_AT_ONCE = 8


def evaluate(
    suite: str | os.PathLike[str],
    *,
    engine: Engine | None = None,
    name: str | None = None,
    strategy: str = "plan",
    repeat: int = 1,
    scorers: Sequence[Scorer] = (),
    on_event: OnEvent | None = None,
) -> Experiment:
    """Runs a suite's cases and scores them. With no `engine`, the workspace is the current folder.

    The `name` of an earlier experiment resumes it. A scorer is a function of a case and its outcome: False fails
    the case, and a number is kept among its metrics.
    """
    _check(name, strategy, repeat, scorers)
    path = Path(suite)
    cases = load_suite(path)
    with ExitStack() as cleanup:
        engine = engine or cleanup.enter_context(Engine())
        # A trial records its model calls, and a case may bring sources of its own, so no cluster could run it.
        denying = engine.settings.model_copy(update={"actions": "deny"})
        engine = Internals(engine).with_services(settings=denying, runner=LocalRunner())
        internals, engines = Internals(engine), _engines_of(engine, path, cases, cleanup)
        if any(case.plan is None for case in cases):
            internals.models.planner()
        conditions = conditions_of(engine, strategy, repeat, scorers)
        keys = {case.id: trial_keys(case, repeat) for case in cases}
        row = ExperimentRow(new_id("experiment"), name or _new_name(path), str(path.resolve()), conditions, keys)
        stored = (None if name else _interrupted(internals, row)) or internals.experiments.add(row)
        cleanup.enter_context(internals.hold(stored.id))
        row = _resumed(internals, stored, row)
        _ExperimentRun(internals, row, engines, scorers, on_event).run(cases)
        return Experiments(engine).get(row.name)


def _engines_of(engine: Engine, suite: Path, cases: Sequence[Case], cleanup: ExitStack) -> dict[str, Engine]:
    """By case id, a view with the case's own sources, tools and notes. Cases that name the same ones share them."""
    base = Internals(engine)
    sources, tools = {"{}": base.sources}, {"[]": base.tools}
    engines = {}
    for case in cases:
        own_sources, own_tools = repr(dict(case.sources)), repr(list(case.tools))
        try:
            if (case.sources and base.caller.sources is not None) or (case.tools and base.caller.tools is not None):
                raise UsageError("A case can't add sources or tools to a view that narrows them. Use the Engine.")
            if own_sources not in sources:
                sources[own_sources] = base.sources.extended(case.sources)
                cleanup.callback(sources[own_sources].close)
            if own_tools not in tools:
                tools[own_tools] = extended_tools(base.tools, case.tools)
            if case.plan is not None:
                checked_params(case.plan, case.params)
        except UsageError as error:
            raise UsageError(f"{suite}, line {case.line}: {error}") from error
        notes = "\n\n".join(filter(None, [base.shared_notes, case.notes]))
        engines[case.id] = base.with_services(sources=sources[own_sources], tools=tools[own_tools], notes=notes)
    return engines


def _check(name: object, strategy: object, repeat: object, scorers: Sequence[Scorer]) -> None:
    if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise UsageError(f"An experiment's name is printable text, and not empty, so it can't be {name!r}.")
    if strategy not in ("plan", "react"):
        raise UsageError(f'strategy is "plan" or "react", not {strategy!r}.')
    if type(repeat) is not int or repeat < 1:
        raise UsageError(f"repeat is a whole number from 1 up, not {repeat!r}.")
    if not isinstance(scorers, Sequence) or not all(map(callable, scorers)):
        raise UsageError("scorers is a list of functions, each of a case and its outcome.")
    if len(set(map(name_of, scorers))) < len(scorers):
        raise UsageError("Two scorers have the same name, which their marks are kept under. Define each with def.")


def _new_name(suite: Path) -> str:
    stem = "".join(filter(str.isprintable, suite.stem))
    return f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M}-{secrets.token_hex(3)}"


def _interrupted(internals: Internals, wanted: ExperimentRow) -> ExperimentRow | None:
    """The suite's latest experiment under these conditions, if it was cut short."""
    for row in internals.experiments.all():
        if (row.suite, row.conditions) == (wanted.suite, wanted.conditions):
            is_whole = len(internals.experiments.results(row.id)) == sum(map(len, row.cases.values()))
            return None if is_whole or internals.is_held(row.id) else row
    return None


def _resumed(internals: Internals, stored: ExperimentRow, wanted: ExperimentRow) -> ExperimentRow:
    """Results from different conditions are never mixed. Concurrency changes none, and may be what stopped it."""
    changed = [name for name in differences(stored.conditions, wanted.conditions) if name != "concurrency"]
    changed += [] if stored.cases.keys() & wanted.cases.keys() else ["cases"]
    if changed and internals.experiments.results(stored.id):
        raise ConflictError(
            f'The experiment "{stored.name}" has results already, and this eval differs in its {", ".join(changed)}. '
            "Use a new name, or delete the experiment."
        )
    row = replace(stored, suite=wanted.suite, conditions=wanted.conditions, cases=wanted.cases)
    internals.experiments.update(row)
    return row


class _ExperimentRun:
    """One stretch of work on an experiment. Its maker holds the experiment's lock."""

    def __init__(
        self,
        internals: Internals,
        row: ExperimentRow,
        engines: dict[str, Engine],
        scorers: Sequence[Scorer],
        on_event: OnEvent | None,
    ) -> None:
        self._internals, self._row, self._engines = internals, row, engines
        self._scorers, self._on_event = scorers, on_event
        self._started = time.monotonic()

    def run(self, cases: Sequence[Case]) -> None:
        row, kept = self._row, self._internals.experiments.results(self._row.id)
        todo = [(case, key) for case in cases for key in row.cases[case.id] if key not in kept]
        emit(
            self._on_event,
            Event("eval_started", row.id, data={"name": row.name, "kept": len(kept), "to_run": len(todo)}),
        )
        workers = min(_TRIALS_AT_ONCE, row.conditions["settings"]["concurrency"])
        with Token() as token, background.ThreadPool(workers, "eval") as pool:
            try:
                for future in as_completed([pool.submit(self._try, *each) for each in todo]):
                    emit(self._on_event, future.result())
            finally:
                token.cancel()

    def _try(self, case: Case, key: str) -> Event:
        cancellation.check()
        row, internals = self._row, Internals(self._engines[case.id])
        recording = RecordingDispatcher(internals.dispatcher)
        thread = internals.threads.add(f"{row.name}: {case.id}", experiment=row.id)
        work = TrialRun(
            internals.with_services(dispatcher=recording), case, thread, cache=row.conditions["repeat"] == 1
        )
        trial = run_trial(work, row.conditions["strategy"], self._scorers, recording)
        if trial.error:
            cancellation.check()  # If it was cut short, that is not its failure.
        exchanges, seconds = (
            [vars(each) for each in recording.exchanges()],
            row.seconds + time.monotonic() - self._started,
        )
        internals.experiments.add_trial(row.id, key, asdict(trial), exchanges, seconds)
        return Event("case_finished", row.id, data={"case": case.id, "passed": trial.passed})
