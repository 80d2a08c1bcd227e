"""An Engine's workers: some on every node that may take its runs, replaced when lost, and the slots that runs take."""

import logging
import math
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from planloom import background, cancellation
from planloom.engine.cluster import connection
from planloom.engine.cluster.spec import EngineSpec
from planloom.engine.cluster.worker import Worker
from planloom.engine.execution.run_config import library_versions
from planloom.engine.session import Services
from planloom.errors import SandboxError, UsageError, redact

log = logging.getLogger("planloom")

# Runs mostly wait for calls. Their plans compute in processes of their own, so one worker can serve several CPUs.
RUNS_PER_CPU = 8
_CPUS_PER_WORKER = 4
_LOOK_SECONDS = 1.0
_RETRY_SECONDS = 30.0
_NODE_PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.1
_CLOSE_SECONDS = 5.0

# A node, and the number of one of its workers.
_Place = tuple[str, int]


@dataclass(eq=False)
class WorkerHandle:
    """One worker, as its caller knows it."""

    actor: Any
    place: _Place
    host: str
    slots: int
    taken: int = 0
    has_suspect: bool = False
    is_ready: bool = False
    is_lost: bool = False
    refusal: str | None = None
    retry_at: float = math.inf


class WorkerPool:
    """Nothing is started until it is needed."""

    def __init__(self, services: Services, spec: EngineSpec) -> None:
        self._services, self._spec = services, spec
        self._changed = threading.Condition()
        self._starting = threading.RLock()
        self._workers: dict[_Place, WorkerHandle] = {}
        self._opening: tuple[Any, ...] | None = None
        self._is_joined = False
        self._closed = threading.Event()

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker in list(self._workers.values()) if worker.is_ready)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def connect(self) -> None:
        with self._starting:
            self.require_open()
            if not self._is_joined:
                connection.join(self, self._spec.settings.ray_address)
                self._is_joined = True

    @contextmanager
    def slot(self, *, is_suspect: bool) -> Iterator[WorkerHandle]:
        """A place on the least busy worker. A suspect, which may be what kills workers, is kept from other suspects."""
        self._start()
        deadline = time.monotonic() + _NODE_PATIENCE_SECONDS
        while (worker := self._claim(is_suspect)) is None:
            cancellation.check()
            self.require_open()
            workers = list(self._workers.values())
            if any(each.refusal is None for each in workers):
                deadline = time.monotonic() + _NODE_PATIENCE_SECONDS
            elif workers:
                for each in workers:  # Whoever reads this may fix it, and try again at once.
                    each.retry_at = min(each.retry_at, time.monotonic() + _LOOK_SECONDS)
                raise SandboxError(f"No Ray node can take this Engine's runs. {workers[0].refusal}")
            elif time.monotonic() > deadline:
                raise SandboxError(self._no_node())
        try:
            yield worker
        finally:
            with self._changed:
                worker.taken -= 1
                worker.has_suspect &= not is_suspect
                self._changed.notify()

    def remove(self, worker: WorkerHandle) -> None:
        """Ends a worker that is lost or out of reach. Its node gets another, if the node is still there."""
        with self._changed:
            was_lost, worker.is_lost = worker.is_lost, True
            if self._workers.get(worker.place) is worker:
                del self._workers[worker.place]
        if not was_lost:
            with suppress(UsageError), connection.connected() as ray:
                ray.kill(worker.actor)

    def require_open(self) -> None:
        if self._closed.is_set():
            raise UsageError(connection.CLOSED)

    def close(self) -> None:
        self._closed.set()
        with self._starting:
            workers = list(self._workers.values())
            with suppress(UsageError):
                wait([connection.send(worker.actor.close) for worker in workers if worker.is_ready], _CLOSE_SECONDS)
            for worker in workers:
                self.remove(worker)
            connection.leave(self)

    def _start(self) -> None:
        if self._opening is not None:
            return
        with self._starting:
            if self._opening is None:
                packed = self._spec.packed()
                self.connect()
                caller = {"model_id": self._services.models.fast.id, "isolation": self._services.sandbox.isolation}
                caller |= {"directory": self._spec.directory}
                with connection.connected() as ray:
                    version, paths = library_versions()["planloom"], {"module_paths": list(sys.path)}
                    self._opening = (version, ray.put(packed), caller | paths)
                background.start_service(self._monitor, "ray-nodes")

    def _claim(self, is_suspect: bool) -> WorkerHandle | None:
        def roomy() -> list[WorkerHandle]:
            ready = (worker for worker in self._workers.values() if worker.is_ready and worker.taken < worker.slots)
            return [worker for worker in ready if not (is_suspect and worker.has_suspect)]

        with self._changed:
            if not (workers := self._changed.wait_for(roomy, _POLL_SECONDS)) or self._closed.is_set():
                return None
            worker = min(workers, key=lambda each: each.taken / each.slots)
            worker.taken += 1
            worker.has_suspect |= is_suspect
            return worker

    def _monitor(self) -> None:
        while True:
            try:
                with self._starting:
                    self.require_open()
                    self._sync_with_nodes()
            except UsageError:
                self._closed.set()
                return
            except Exception:
                log.exception("The Ray cluster's nodes could not be read")
            self._closed.wait(_LOOK_SECONDS)

    def _sync_with_nodes(self) -> None:
        with connection.connected() as ray:
            here = ray.get_runtime_context().get_node_id()
            listed = ray.nodes()
        nodes = [node for node in listed if node["Alive"] and (self._spec.is_shared or node["NodeID"] == here)]
        alive = {node["NodeID"] for node in nodes}
        for worker in list(self._workers.values()):
            if worker.place[0] not in alive or time.monotonic() > worker.retry_at:
                self.remove(worker)
        for node in nodes:
            cpus = node["Resources"].get("CPU", 0)
            for number in range(count := math.ceil(cpus / _CPUS_PER_WORKER)):
                if (place := (node["NodeID"], number)) not in self._workers:
                    self._start_worker(place, node["NodeManagerHostname"], math.ceil(cpus * RUNS_PER_CPU / count))

    def _start_worker(self, place: _Place, host: str, slots: int) -> None:
        # It reserves no CPU, so that several Engines can share a cluster. Each run takes one of its threads to follow.
        where = connection.on_node(place[0])
        with connection.connected() as ray:
            actor = (
                ray.remote(Worker).options(num_cpus=0, max_concurrency=slots + 4, scheduling_strategy=where).remote()
            )
        with self._changed:
            worker = self._workers[place] = WorkerHandle(actor, place, host, slots)
        connection.send(actor.open, *self._opening or ()).add_done_callback(partial(self._on_opened, worker))

    def _on_opened(self, worker: WorkerHandle, opened: Future[str | None]) -> None:
        error = opened.exception()
        reason = (
            f"No worker started: the node is gone, or lacks this Planloom. Ray says: {error}"
            if error
            else opened.result()
        )
        with self._changed:
            if reason is None:
                worker.is_ready = True
            elif not worker.is_lost:
                worker.retry_at = time.monotonic() + _RETRY_SECONDS
                worker.refusal = redact(f"The node {worker.host} ({worker.place[0][:8]}) is left out. {reason}")
                log.warning("%s", worker.refusal)
            self._changed.notify_all()

    def _no_node(self) -> str:
        if self._spec.is_shared:
            return "The Ray cluster has no node with a CPU. Add one with `ray start --address`."
        return (
            "This workspace is in a folder, so only this machine's Ray node can take its runs, and that has no CPU. "
            "Give it some, or set both database and blobs to share the workspace."
        )
