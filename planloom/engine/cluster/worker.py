"""A long-lived process on a node. It opens the caller's Engine once, and executes runs in it, each on a thread.

The worker, not its caller, holds a run's lock, so one that is cut off from the workspace can neither commit nor act.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from opentelemetry import context as tracing
from opentelemetry import propagate

from planloom.engine.cluster.permits import Permits
from planloom.engine.cluster.spec import EngineSpec, unpack
from planloom.engine.execution.gate import Halted, Stop
from planloom.engine.execution.run_config import library_versions
from planloom.engine.records import Event
from planloom.engine.session import Scope, Work
from planloom.engine.settings import Settings
from planloom.engine.wiring import open_scope
from planloom.errors import PlanloomError, SandboxError, SettingsError, redact
from planloom.models import Dispatcher, Meter, Usage

log = logging.getLogger("planloom")

# Events are gathered for so long, so that a plan of many quick calls doesn't cost a message for each.
_GATHER_SECONDS = 0.02
_CLOSE_SECONDS = 3.0


@dataclass(frozen=True)
class RunRequest:
    """One run's work, and the view to do it in. `spent` is what a question has spent, then this run's part of that."""

    work: Work
    settings: Settings
    owner: str
    context: Mapping[str, Any]
    tools: Collection[str] | None
    sources: Collection[str] | None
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
        self._scope: Scope
        self._runs: dict[str, _ActiveRun] = {}

    def open(self, version: str, packed: bytes, caller: Mapping[str, Any]) -> str | None:
        """Gives the reason why this node can't take runs, if there is one. Every release must take these arguments."""
        if (own := library_versions()["planloom"]) != version:
            return f"It has Planloom {own}, and the caller has {version}. Install the same version on every node."
        sys.path += [path for path in caller["module_paths"] if path not in sys.path]
        with suppress(OSError):
            os.chdir(caller["directory"])
        try:
            self._scope = _opened(unpack(packed), caller["model_id"], caller["isolation"])
        except PlanloomError as error:
            return str(error)
        return None

    def begin(self, ticket: str, packed: bytes) -> Update:
        """Answers at once, so that the caller knows that the order reached a living worker."""
        run = self._runs.setdefault(ticket, _ActiveRun())
        threading.Thread(target=run.execute, args=(self._scope, packed), name="planloom-run", daemon=True).start()
        return Update([], None)

    def follow(self, ticket: str) -> Update:
        """Waits for news. Calling it says that the caller has dealt with all that it was told before."""
        update = self._runs[ticket].update()
        if update.outcome is not None:
            del self._runs[ticket]
        return update

    def stop(self, ticket: str, cause: Exception) -> None:
        """It may overtake `begin`."""
        self._runs.setdefault(ticket, _ActiveRun()).stop(cause)

    def close(self) -> None:
        for run in list(self._runs.values()):
            run.stop(Halted())
        deadline = time.monotonic() + _CLOSE_SECONDS
        while any(run.is_busy for run in list(self._runs.values())) and time.monotonic() < deadline:
            time.sleep(0.01)
        self._scope.close()


def _opened(spec: EngineSpec, model_id: str, isolation: str) -> Scope:
    # Every setting is given, so that the node's own environment changes none. Nor may its sandbox be the weaker.
    settings = {**dict(spec.settings), "runner": "local"} | ({"isolation": "kernel"} if isolation == "kernel" else {})
    given = (spec.sources, spec.tools, spec.notes, spec.relationships)
    scope = open_scope(spec.workspace, *given, settings, spec.file)
    if scope.models.fast.id != model_id:
        scope.close()
        raise SettingsError(
            f'Its fast model would be "{scope.models.fast.id}", and the caller\'s is "{model_id}". '
            "Start Ray there with the same provider's credentials in its environment."
        )
    scope.sandbox.warm()
    permits = Permits(scope.store.id, spec.settings.concurrency)
    return replace(scope, dispatcher=Dispatcher(spec.settings.concurrency, permits.hold))


class _ActiveRun:
    """One order, and what its caller has yet to hear of it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._events: list[Event] = []
        self._outcome: str | Exception | None = None
        self._cause: Exception | None = None
        # How many events have been made, handed over, and dealt with by the caller; and the last that is waited on.
        self._made = self._handed = self._seen = self._awaited = 0
        self.is_busy = False

    def execute(self, scope: Scope, packed: bytes) -> None:
        self.is_busy = True
        outcome: str | Exception
        try:
            outcome = self._work(scope, unpack(packed))
        except (PlanloomError, Stop) as error:
            outcome = error
        except BaseException as error:  # A tool may raise anything, and the worker has other runs.
            log.exception("A run failed unexpectedly")
            outcome = SandboxError(redact(f"The run was broken off on its worker by {type(error).__name__}: {error}"))
        with self._changed:
            self._outcome, self.is_busy = outcome, False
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
            self._cause = self._cause or cause
            self._changed.notify_all()

    def _work(self, scope: Scope, request: RunRequest) -> str:
        scope = scope.narrowed(request.tools, request.sources)
        scope = replace(scope, settings=request.settings, owner=request.owner, context=request.context, poll=self._poll)
        meter: Meter | None = request.spent and scope.meter(request.spent[0]).child(request.spent[1])
        tracing.attach(propagate.extract(request.trace))
        return request.work(scope, self._tell if request.is_watched else None, meter).id

    def _poll(self) -> None:
        if self._cause is not None:
            raise self._cause

    def _tell(self, event: Event) -> None:
        with self._changed:
            self._events.append(event)
            self._made += 1
            # A watcher may store the run's id or cancel it at these, and counts on the run not having gone on.
            if event.type == "run_started" or (event.type == "call_started" and event.data["kind"] == "action"):
                self._awaited = self._made
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._seen >= self._awaited or self._cause is not None)
