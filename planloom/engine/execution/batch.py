"""One plan, run for many sets of parameters."""

import contextvars
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

from planloom.engine.execution import runner
from planloom.engine.execution.recorder import Cancelled
from planloom.engine.options import Options
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Run
from planloom.engine.session import Scope
from planloom.errors import UsageError

_LOOK_SECONDS = 0.2


def run_many(scope: Scope, plan: Plan, given: Iterable[Mapping[str, Any]], options: Options) -> list[Run]:
    if not isinstance(given, Iterable):
        raise UsageError(f"params_list is a list of dicts, not {given!r}.")
    params_list = list(given)
    for number, params in enumerate(params_list):
        try:
            runner.checked_params(plan, params)
        except UsageError as error:
            raise UsageError(f"In params_list[{number}]: {error} Nothing was run.") from None
    interrupted = threading.Event()

    def poll() -> None:
        scope.poll()
        if interrupted.is_set():
            raise Cancelled

    def run(number: int) -> Run:
        own = replace(options, key=options.key and f"{options.key}/{number}")
        return runner.start(replace(scope, poll=poll), plan, own, params=params_list[number])

    futures: list[Future[Run]] = []
    active: set[Future[Run]] = set()
    # The pool makes a thread only when none is idle, so the runner's seats are the limit, and they may grow.
    with ThreadPoolExecutor(max(len(params_list), 1), "planloom-run") as pool:
        try:
            while active or len(futures) < len(params_list):
                while len(active) < scope.runner.slots and len(futures) < len(params_list):
                    futures.append(pool.submit(contextvars.copy_context().run, run, len(futures)))
                    active.add(futures[-1])
                ended, active = wait(active, _LOOK_SECONDS, FIRST_COMPLETED)
                for future in ended:
                    future.result()
        except (KeyboardInterrupt, SystemExit):
            interrupted.set()
            raise
    return [future.result() for future in futures]
