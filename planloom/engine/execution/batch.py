"""One plan, run for many sets of parameters."""

import contextvars
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from planloom.engine.execution import control, runner
from planloom.engine.options import Options
from planloom.engine.plan import Plan
from planloom.engine.records import Event, Run
from planloom.engine.scope import Scope
from planloom.errors import UsageError

# Runs mostly wait for calls, but each may also take `memory_mb`.
_AT_ONCE = min(2 * (os.cpu_count() or 1), 16)


def run_many(scope: Scope, plan: Plan, given: Iterable[Mapping[str, Any]], options: Options) -> list[Run]:
    if not isinstance(given, Iterable):
        raise UsageError(f"params_list is a list of dicts, not {given!r}.")
    params_list = list(given)
    for number, params in enumerate(params_list):
        try:
            runner.checked_params(plan, params)
        except UsageError as error:
            raise UsageError(f"In params_list[{number}]: {error} Nothing was run.") from None
    running: set[str] = set()

    def watch(event: Event) -> None:
        if event.type in ("run_started", "run_finished"):
            running.symmetric_difference_update([event.run_id])
        if options.on_event is not None:
            options.on_event(event)

    def run(number: int) -> Run:
        own = replace(options, on_event=watch, key=options.key and f"{options.key}/{number}")
        return runner.start(scope, plan, own, params=params_list[number])

    with ThreadPoolExecutor(_AT_ONCE, "planloom-run") as pool:
        futures = [pool.submit(contextvars.copy_context().run, run, number) for number in range(len(params_list))]
        try:
            return [future.result() for future in futures]
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            for run_id in list(running):
                control.cancel(scope, run_id)
            raise
        finally:
            pool.shutdown(cancel_futures=True)
