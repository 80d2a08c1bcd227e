"""A fixed number of workers, and before them a bounded line for each owner. Each task has its own cancellation token.

A free worker goes to the owner with the least work running, and among equals to the one who has waited longest. Work
can run for long, so a person's decision doesn't wait for other owners' to end: it gets an extra worker, if need be.
"""

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from planloom import background, forks
from planloom.cancellation import Token
from planloom.engine.caller import DEFAULT_OWNER
from planloom.storage.database import new_id

T = TypeVar("T")


class QueueFull(Exception):
    pass


class QueueClosed(Exception):
    pass


class Task(Future[T]):
    """Cancelling it withdraws work that is queued, and stops work that has begun."""

    def __init__(self, work: Callable[[], T]) -> None:
        super().__init__()
        self.work, self.token = work, Token()

    def cancel(self) -> bool:
        self.token.cancel()
        return super().cancel()


@dataclass
class _Line:
    """One owner's places, by name. Those that are neither waiting nor running are reserved."""

    places: dict[str, Task[Any] | None] = field(default_factory=dict)
    # In order, with whether each is a decision.
    waiting: dict[str, bool] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)


class JobQueue:
    """Work takes a named place first, so that it can be refused before anything is stored.

    Each owner has `workers + max_queued` places, so only their own work can get them refused.
    """

    def __init__(self, workers: int, max_queued: int) -> None:
        self._workers, self._capacity = workers, workers + max_queued
        self._is_closed = False
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._owners: dict[str, str] = {}
        self._lines: dict[str, _Line] = {}
        # Tasks that count as running, and that no thread has picked up yet.
        self._ready: dict[str, Task[Any]] = {}
        self._threads: list[Future[None]] = []

    def __contains__(self, name: str) -> bool:
        return name in self._owners

    def submit(self, work: Callable[[], T], owner: str = DEFAULT_OWNER) -> Task[T]:
        """For work that ends with this process, because its client can't come back for it."""
        self.reserve(name := new_id("task"), owner)
        return self.start(name, owner, work)

    def reserve(self, name: str, owner: str) -> None:
        with self._changed:
            if self._is_closed:
                raise QueueClosed
            if owner in self._lines and len(self._lines[owner].places) >= self._capacity:
                raise QueueFull
            self._place(name, owner, None)

    def start(self, name: str, owner: str, work: Callable[[], T], *, is_decision: bool = False) -> Task[T]:
        """Queues the work, with or without a reserved place."""
        task = Task(work)
        task.add_done_callback(partial(self._vacate, name))
        with self._changed:
            if self._is_closed:
                task.cancel()
                return task
            self._place(name, owner, task).waiting[name] = is_decision
            self._dispatch()
        return task

    def release(self, name: str) -> None:
        """Gives a place up. Work that has not begun never will."""
        with self._changed:
            if (owner := self._owners.pop(name, None)) is None:
                return
            line = self._lines[owner]
            del line.places[name]
            line.waiting.pop(name, None)
            self._ready.pop(name, None)
            if name in line.running:
                line.running.remove(name)
                self._send_to_back(owner)
            if not line.places:
                del self._lines[owner]
            self._dispatch()

    def close(self) -> None:
        """Refuses new work, and cancels the rest. It doesn't wait."""
        with self._changed:
            self._is_closed = True
            for task in [task for line in self._lines.values() for task in line.places.values() if task]:
                task.cancel()
            self._changed.notify_all()

    def join(self, deadline: float | None = None) -> bool:
        """After `close`, whether every worker ended in time. An action that has begun is never broken off."""
        return not wait(self._threads, deadline and max(0, deadline - time.monotonic())).not_done

    def _place(self, name: str, owner: str, task: Task[Any] | None) -> _Line:
        line = self._lines.setdefault(owner, _Line())
        self._owners[name], line.places[name] = owner, task
        return line

    def _send_to_back(self, owner: str) -> None:
        self._lines[owner] = self._lines.pop(owner)

    def _vacate(self, name: str, task: Future[Any]) -> None:
        with self._changed:
            if name in self._owners and self._lines[self._owners[name]].places[name] is task:
                self.release(name)

    def _dispatch(self) -> None:
        while not self._is_closed and (name := self._next()):
            line = self._lines[owner := self._owners[name]]
            del line.waiting[name]
            line.running.add(name)
            self._ready[name] = cast(Task[Any], line.places[name])
            self._send_to_back(owner)
            if len(self._threads) < self._count_running():
                self._threads.append(background.start_service(self._serve, "job"))
            self._changed.notify()

    def _next(self) -> str | None:
        """The name of a task that may begin now."""
        lines = [line for line in self._lines.values() if line.waiting and len(line.running) < self._workers]
        if lines and self._count_running() < self._workers:
            return next(iter(min(lines, key=lambda line: len(line.running)).waiting))
        return next((name for line in lines for name, is_decision in line.waiting.items() if is_decision), None)

    def _count_running(self) -> int:
        return sum(len(line.running) for line in self._lines.values())

    def _serve(self) -> None:
        while contextvars.Context().run(self._serve_one):
            pass

    def _serve_one(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._is_closed)
            if not self._ready:
                return False
            task = self._ready.pop(name := next(iter(self._ready)))
        if task.set_running_or_notify_cancel():
            try:
                with task.token:
                    settle = partial(task.set_result, task.work())
            except BaseException as error:
                settle = partial(task.set_exception, error)
            # First, so that a client that sees this end is not refused its next for lack of room.
            self._vacate(name, task)
            settle()
        return True
