"""A long-lived process on a node. It opens the caller's Engine once, and executes runs in it, each on a thread.

The worker, not its caller, holds a run's lock, so one that is cut off from the workspace can neither commit nor act.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from opentelemetry import context as tracing
from opentelemetry import propagate

from planloom.cancellation import Interrupted, Stop, Token
from planloom.engine.caller import Caller
from planloom.engine.cluster.permits import Permits
from planloom.engine.cluster.spec import EngineSpec, unpack
from planloom.engine.execution.run_config import library_versions
from planloom.engine.jobs.queue import JobQueue
from planloom.engine.records import Event
from planloom.engine.session import RunWork, Services, Session
from planloom.engine.settings import Settings, read_settings
from planloom.engine.wiring import open_services
from planloom.errors import PlanloomError, SandboxError, SettingsError, redact
from planloom.models import Dispatcher, Meter, Usage

log = logging.getLogger("planloom")

# Events are gathered for so long, so that a plan of many quick calls doesn't cost a message for each.
_GATHER_SECONDS = 0.02
_CLOSE_SECONDS = 3.0
# The caller's count of slots is the limit that binds.
_MAX_RUNS = 1_000


@dataclass(frozen=True)
class RunRequest:
    """One run's work, and whom it is for. `spent` is what a question has spent, then this run's part of that."""

    work: RunWork
    settings: Settings
    caller: Caller
    spent: tuple[Usage, Usage] | None
    is_watched: bool
    trace: Mapping[str, str]


@dataclass(frozen=True)
class Update:
    """`outcome` comes with the last events: the run's id, or what was raised."""

    events: list[Event]
    outcome: str | Exception | None


class Worker:
    def __init__(self) -> None:
        self._services: Services
        self._queue = JobQueue(_MAX_RUNS, 0)
        self._runs: dict[str, _ActiveRun] = {}

    def open(self, version: str, packed: bytes, caller: Mapping[str, Any]) -> str | None:
        """Gives the reason why this node can't take runs, if there is one. Every release must take these arguments."""
        if (own := library_versions()["planloom"]) != version:
            return f"It has Planloom {own}, and the caller has {version}. Install the same version on every node."
        sys.path += [path for path in caller["module_paths"] if path not in sys.path]
        with suppress(OSError):
            os.chdir(caller["directory"])
        try:
            self._services = _opened(unpack(packed), caller["model_id"], caller["isolation"])
        except PlanloomError as error:
            return str(error)
        return None

    def begin(self, ticket: str, packed: bytes) -> Update:
        """Answers at once, so that the caller knows that the request reached a living worker."""
        run = self._runs.setdefault(ticket, _ActiveRun())
        self._queue.submit(partial(run.execute, self._services, packed))
        return Update([], None)

    def follow(self, ticket: str) -> Update:
        """Waits for an update. Calling it says that the caller has dealt with all that it was given before."""
        update = self._runs[ticket].update()
        if update.outcome is not None:
            del self._runs[ticket]
        return update

    def stop(self, ticket: str, cause: Exception) -> None:
        """It may overtake `begin`."""
        self._runs.setdefault(ticket, _ActiveRun()).stop(cause)

    def close(self) -> None:
        for run in list(self._runs.values()):
            run.stop(Interrupted())
        self._queue.close()
        self._queue.join(time.monotonic() + _CLOSE_SECONDS)
        self._services.close()


def _opened(spec: EngineSpec, model_id: str, isolation: str) -> Services:
    # Every setting is given, so that the node's own environment changes none. Nor may its sandbox be the weaker.
    settings = {**dict(spec.settings), "runner": "local"} | ({"isolation": "kernel"} if isolation == "kernel" else {})
    if read_settings(spec.settings).compare_tidy:
        del settings["tidy"]  # It is the workspace's own default, which warns.
    given = (spec.sources, spec.tools, spec.notes, spec.relationships, spec.views)
    services = open_services(spec.workspace, *given, settings, spec.file)
    if services.models.fast.id != model_id:
        services.close()
        raise SettingsError(
            f'Its fast model would be "{services.models.fast.id}", and the caller\'s is "{model_id}". '
            "Start Ray there with the same provider's credentials in its environment."
        )
    services.sandbox.warm()
    permits = Permits(services.store.id, spec.settings.concurrency)
    return replace(services, dispatcher=Dispatcher(spec.settings.concurrency, permits.hold))


class _ActiveRun:
    """One request, and what its caller has yet to hear of it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._events: list[Event] = []
        self._outcome: str | Exception | None = None
        self._token = Token(shield=True)
        # How many events have been made, handed over, and dealt with by the caller; and the last that is waited on.
        self._made = self._handed = self._seen = self._awaited = 0

    def execute(self, services: Services, packed: bytes) -> None:
        outcome: str | Exception
        try:
            with self._token:
                outcome = self._work(services, unpack(packed))
        except (PlanloomError, Stop) as error:
            outcome = error
        except BaseException as error:  # A tool may raise anything, and the worker has other runs.
            log.exception("A run failed unexpectedly")
            outcome = SandboxError(redact(f"The run was broken off on its worker by {type(error).__name__}: {error}"))
        with self._changed:
            self._outcome = outcome
            self._changed.notify_all()

    def update(self) -> Update:
        with self._changed:
            self._seen = self._handed
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._events or self._outcome is not None)
            self._changed.wait_for(lambda: self._awaited > self._handed or self._outcome is not None, _GATHER_SECONDS)
            events, self._events, self._handed = self._events, [], self._made
            return Update(events, self._outcome)

    def stop(self, cause: Exception) -> None:
        with self._changed:
            self._token.cancel(cause)
            self._changed.notify_all()

    def _work(self, services: Services, request: RunRequest) -> str:
        session = Session(replace(services, settings=request.settings), request.caller)
        meter: Meter | None = request.spent and session.meter(request.spent[0]).child(request.spent[1])
        tracing.attach(propagate.extract(request.trace))
        return request.work(session, self._emit if request.is_watched else None, meter).id

    def _emit(self, event: Event) -> None:
        with self._changed:
            self._events.append(event)
            self._made += 1
            # The caller checks its leases or may cancel at these, and counts on the run not having gone on.
            if event.type == "run_started" or (event.type == "call_started" and event.data["kind"] == "action"):
                self._awaited = self._made
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._seen >= self._awaited or self._token.cause is not None)
