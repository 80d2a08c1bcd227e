"""One plan, run for many sets of parameters."""

from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any

from planloom import background, cancellation
from planloom.cancellation import Token
from planloom.engine.execution import decisions, runner
from planloom.engine.options import Options
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import UsageError


def run_many(session: Session, plan: Plan, given: Iterable[Mapping[str, Any]], options: Options) -> list[Run]:
    if not isinstance(given, Iterable):
        raise UsageError(f"params_list is a list of dicts, not {given!r}.")
    params_list = list(given)
    for number, params in enumerate(params_list):
        try:
            params_list[number] = runner.checked_params(plan, params)
        except UsageError as error:
            raise UsageError(f"In params_list[{number}]: {error} Nothing was run.") from None

    def run(number: int) -> Run:
        own = replace(options, key=options.key and f"{options.key}/{number}")
        return runner.start(session, plan, own, params=params_list[number])

    futures: list[Future[Run]] = []
    active: set[Future[Run]] = set()
    try:
        # The pool makes a thread only when none is idle, so the runner's slots are the limit, and they may grow.
        with Token() as token, background.ThreadPool(len(params_list), "run") as pool:
            try:
                while active or len(futures) < len(params_list):
                    cancellation.check()
                    while len(active) < session.services.runner.slots and len(futures) < len(params_list):
                        futures.append(pool.submit(run, len(futures)))
                        active.add(futures[-1])
                    ended, active = wait(active, cancellation.CHECK_SECONDS, FIRST_COMPLETED)
                    for future in ended:
                        future.result()
            except (KeyboardInterrupt, SystemExit):
                token.cancel()
                raise
    finally:
        if cancellation.is_cancelled():  # Nobody is given the runs, so none may be left waiting for approval.
            for future in futures:
                if future.exception() is None and future.result().status == "needs_approval":
                    decisions.cancel(session, future.result().id)
    return [future.result() for future in futures]
