"""Runs a suite as a named experiment. Everything is checked before anything is spent, and no action is made."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from planloom.engine.engine import Engine
from planloom.engine.options import OnEvent, emit
from planloom.engine.records import Event
from planloom.engine.session import Scope
from planloom.errors import ConflictError, PlanloomError, UsageError
from planloom.evals.conditions import conditions_of, differences, name_of, trial_keys
from planloom.evals.experiments import Experiments
from planloom.evals.results import Experiment
from planloom.evals.scopes import scopes_of
from planloom.evals.strategies import TrialRun
from planloom.evals.suite import Case, load_suite
from planloom.evals.transcript import RecordingDispatcher
from planloom.evals.trial import Scorer, run_trial
from planloom.storage.database import new_id
from planloom.storage.experiments import ExperimentRow, ExperimentStore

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
        scope = replace(engine._scope, settings=engine.settings.model_copy(update={"actions": "deny"}))
        scopes = scopes_of(scope, path, cases, cleanup)
        if any(case.plan is None for case in cases):
            scope.models.planner()
        store = ExperimentStore(scope.store.database, scope.owner)
        conditions = conditions_of(scope, strategy, repeat, scorers)
        keys = {case.id: trial_keys(case, repeat) for case in cases}
        row = ExperimentRow(new_id("experiment"), name or _new_name(path), str(path.resolve()), conditions, keys)
        stored = (None if name else _interrupted(scope, store, row)) or store.add(row)
        cleanup.enter_context(scope.store.locks.hold(stored.id))
        row = _resumed(store, stored, row)
        _ExperimentRun(store, row, scopes, scorers, lambda event: emit(on_event, event)).run(cases)
        return Experiments(engine).get(row.name)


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


def _interrupted(scope: Scope, store: ExperimentStore, wanted: ExperimentRow) -> ExperimentRow | None:
    """The suite's latest experiment under these conditions, if it was cut short."""
    for row in store.all():
        if (row.suite, row.conditions) == (wanted.suite, wanted.conditions):
            is_whole = len(store.results(row.id)) == sum(map(len, row.cases.values()))
            return None if is_whole or scope.store.locks.is_held(row.id) else row
    return None


def _resumed(store: ExperimentStore, stored: ExperimentRow, wanted: ExperimentRow) -> ExperimentRow:
    """Results from different conditions are never mixed. Concurrency changes none, and may be what stopped it."""
    changed = [name for name in differences(stored.conditions, wanted.conditions) if name != "concurrency"]
    changed += [] if stored.cases.keys() & wanted.cases.keys() else ["cases"]
    if changed and store.results(stored.id):
        raise ConflictError(
            f'The experiment "{stored.name}" has results already, and this eval differs in its {", ".join(changed)}. '
            "Use a new name, or delete the experiment."
        )
    row = replace(stored, suite=wanted.suite, conditions=wanted.conditions, cases=wanted.cases)
    store.update(row)
    return row


class _ExperimentRun:
    """One stretch of work on an experiment. Its maker holds the experiment's lock."""

    def __init__(
        self,
        store: ExperimentStore,
        row: ExperimentRow,
        scopes: dict[str, Scope],
        scorers: Sequence[Scorer],
        tell: Callable[[Event], None],
    ) -> None:
        self._store, self._row, self._scopes, self._scorers, self._tell = store, row, scopes, scorers, tell
        self._started = time.monotonic()
        self._stopped = threading.Event()
        self._live: dict[str, TrialRun] = {}

    def run(self, cases: Sequence[Case]) -> None:
        row, kept = self._row, self._store.results(self._row.id)
        todo = [(case, key) for case in cases for key in row.cases[case.id] if key not in kept]
        self._tell(Event("eval_started", row.id, data={"name": row.name, "kept": len(kept), "to_run": len(todo)}))
        workers = min(_TRIALS_AT_ONCE, row.conditions["settings"]["concurrency"])
        with ThreadPoolExecutor(workers, thread_name_prefix="planloom-eval") as pool:
            try:
                for future in as_completed([pool.submit(self._try, *each) for each in todo]):
                    if event := future.result():
                        self._tell(event)
            finally:
                self._stop()

    def _try(self, case: Case, key: str) -> Event | None:
        if self._stopped.is_set():
            return None
        row, scope = self._row, self._scopes[case.id]
        recording = RecordingDispatcher(scope.dispatcher)
        thread = self._store.add_thread(row.id, f"{row.name}: {case.id}")
        cache = row.conditions["repeat"] == 1
        self._live[key] = work = TrialRun(replace(scope, dispatcher=recording), case, thread, cache, self._stopped)
        try:
            trial = run_trial(work, row.conditions["strategy"], self._scorers, recording)
        finally:
            del self._live[key]
        if trial.error and self._stopped.is_set():  # It was cut short, which is not its failure.
            return None
        exchanges = [vars(exchange) for exchange in recording.exchanges()]
        self._store.add_trial(row.id, key, asdict(trial), exchanges, row.seconds + time.monotonic() - self._started)
        return Event("case_finished", row.id, data={"case": case.id, "passed": trial.passed})

    def _stop(self) -> None:
        self._stopped.set()
        for work in self._live.copy().values():
            with suppress(PlanloomError):  # It may have just ended.
                work.cancel()
