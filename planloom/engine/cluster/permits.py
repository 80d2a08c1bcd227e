"""The limit on model calls in flight, over every process that uses one workspace on one cluster.

One actor, the server, hands out the permits. A process that falls silent loses its own. If the server is lost, Ray
starts another, which grants nothing until the living have had time to say what they hold.
"""

import asyncio
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from planloom import background, cancellation, forks
from planloom.engine.cluster import connection
from planloom.errors import ModelError, UsageError

_REPORT_SECONDS = 1.0
_SILENT_SECONDS = 10.0
_RECOVERY_SECONDS = 3.0
_IDLE_SECONDS = 30.0
_POLL_SECONDS = 0.1
_ATTEMPTS = 3
_SERVER_OPTIONS = {
    "namespace": "planloom",
    "get_if_exists": True,
    "lifetime": "detached",
    "num_cpus": 0,
    "max_restarts": -1,
    "max_task_retries": -1,
    # A request that waits takes a place, and there must always be one left for giving a permit back.
    "max_concurrency": 1_000_000,
}

# A process, and the number of one of its calls.
Ticket = tuple[str, int]


class PermitServer:
    """Each request names its own Engine's limit. It outlives whichever Engine made it, and ends when none is left."""

    def __init__(self) -> None:
        self._held: set[Ticket] = set()
        self._waiting: dict[Ticket, tuple[int, asyncio.Future[bool]]] = {}
        # The urgent, then the rest.
        self._lines: tuple[deque[Ticket], deque[Ticket]] = (deque(), deque())
        # For each process, when it was last heard, and its calls that hold a permit or wait for one.
        self._heard: dict[str, float] = {}
        self._calls: dict[str, set[int]] = {}
        self._last_heard = time.monotonic()
        is_successor = connection.library().get_runtime_context().was_current_actor_reconstructed
        self._opens = time.monotonic() + _RECOVERY_SECONDS * is_successor
        self._watch: asyncio.Task[None] | None = None

    async def take(self, ticket: Ticket, limit: int, is_urgent: bool) -> bool:
        """False if the request was dropped while it waited."""
        self._hear(ticket[0]).add(ticket[1])
        if ticket in self._held:
            return True
        if ticket not in self._waiting:
            self._waiting[ticket] = (limit, asyncio.get_running_loop().create_future())
            self._lines[not is_urgent].append(ticket)
        granted = self._waiting[ticket][1]
        self._grant()
        return await granted

    async def give_back(self, ticket: Ticket) -> None:
        self._drop(ticket)
        self._grant()

    async def report(self, process: str, live: list[int], issued: int, sending: list[int]) -> None:
        """Of the process's first `issued` calls, only the `live` still want a permit, and the `sending` have one."""
        calls = self._hear(process)
        for number in calls.difference(live):
            if number < issued:
                self._drop((process, number))
        # This supplies what a new server doesn't know. One that was given back meanwhile goes at the next report.
        if time.monotonic() < self._opens:
            calls.update(sending)
            self._held.update((process, number) for number in sending)
        self._grant()

    def _hear(self, process: str) -> set[int]:
        self._heard[process] = self._last_heard = time.monotonic()
        self._watch = self._watch or asyncio.create_task(self._keep_watch())
        return self._calls.setdefault(process, set())

    def _grant(self) -> None:
        for line in self._lines if time.monotonic() >= self._opens else ():
            while line:
                if request := self._waiting.get(line[0]):
                    if len(self._held) >= request[0]:
                        return
                    self._held.add(line[0])
                    self._waiting.pop(line[0])[1].set_result(True)
                line.popleft()

    def _drop(self, ticket: Ticket) -> None:
        self._held.discard(ticket)
        self._calls.get(ticket[0], set()).discard(ticket[1])
        if request := self._waiting.pop(ticket, None):
            request[1].set_result(False)

    async def _keep_watch(self) -> None:
        while time.monotonic() - self._last_heard < _IDLE_SECONDS:
            await asyncio.sleep(_REPORT_SECONDS / 4)
            since = time.monotonic() - _SILENT_SECONDS
            for process in [process for process, at in self._heard.items() if at < since]:
                del self._heard[process]
                for number in self._calls.pop(process):
                    self._drop((process, number))
            self._grant()
        ray = connection.library()
        ray.kill(ray.get_runtime_context().current_actor)


class Permits:
    """One process's dealings with the server."""

    def __init__(self, workspace_id: str, limit: int, connect: Callable[[], None] = lambda: None) -> None:
        self._name, self._limit, self._connect = f"permits-{workspace_id}", limit, connect
        self._process = uuid4().hex
        forks.in_child(self._rename)
        self._lock = threading.Lock()
        self._issued = 0
        # The calls that want a permit, and whether each has it.
        self._live: dict[int, bool] = {}
        self._server: Any = None
        self._is_reporting = False
        self._closed = threading.Event()

    @contextmanager
    def hold(self, is_urgent: bool) -> Iterator[None]:
        """Waits for a permit."""
        if connection.is_inherited():  # Then only this process's own limit applies.
            yield
            return
        self._connect()
        with self._lock:
            number, self._issued = self._issued, self._issued + 1
            self._live[number] = False
        try:
            while not self._take(number, is_urgent):
                pass
            self._live[number] = True
            cancellation.check()
            yield
        finally:
            with self._lock:
                del self._live[number]
            self._tell("give_back", (self._process, number))

    def close(self) -> None:
        self._closed.set()

    def _rename(self) -> None:
        self._process = uuid4().hex

    def _take(self, number: int, is_urgent: bool) -> bool:
        for attempt in itertools.count(1):
            server = self._find_server()
            granted: Future[bool] = connection.send(server.take, (self._process, number), self._limit, is_urgent)
            while not wait([granted], _POLL_SECONDS).done:
                cancellation.check()
                if self._closed.is_set():
                    raise ModelError(connection.CLOSED)
            if (error := granted.exception()) is None:
                break
            if attempt == _ATTEMPTS:
                raise ModelError(f"The cluster gave no permit to call a model: {error}")
            with self._lock:
                self._server = None if self._server is server else self._server
        return granted.result()

    def _find_server(self) -> Any:
        with self._lock:
            if self._server is None:
                with connection.connected() as ray:
                    # This node is known to have Planloom.
                    here = connection.on_node(ray.get_runtime_context().get_node_id(), or_elsewhere=True)
                    server = ray.remote(PermitServer).options(
                        name=self._name, scheduling_strategy=here, **_SERVER_OPTIONS
                    )
                    self._server = server.remote()
            if not self._is_reporting:
                background.start_service(self._report, "permits")
                self._is_reporting = True
            return self._server

    def _report(self) -> None:
        while not self._closed.wait(_REPORT_SECONDS):
            with self._lock:
                live, issued = dict(self._live), self._issued
            self._tell("report", self._process, list(live), issued, [number for number in live if live[number]])

    def _tell(self, method: str, *arguments: Any) -> None:
        """What goes astray is made good by the next report, or by silence."""
        if (server := self._server) is not None:
            with suppress(UsageError):
                connection.send(getattr(server, method), *arguments)
