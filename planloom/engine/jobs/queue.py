"""A fixed number of worker threads, and a bounded queue before them. Each task has its own cancellation token."""

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from planloom import background, forks
from planloom.cancellation import Token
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


class JobQueue:
    """Work takes a named place first, so that it can be refused before anything is stored."""

    def __init__(self, workers: int, max_queued: int) -> None:
        self._workers, self._capacity = workers, workers + max_queued
        self._is_closed = False
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._places: dict[str, Task[Any] | None] = {}
        self._waiting: dict[str, Task[Any]] = {}
        self._threads: list[Future[None]] = []

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def submit(self, work: Callable[[], T]) -> Task[T]:
        """For work that ends with this process, because its client can't come back for it."""
        self.reserve(name := new_id("task"))
        return self.start(name, work)

    def reserve(self, name: str) -> None:
        with self._changed:
            if self._is_closed:
                raise QueueClosed
            if len(self._places) >= self._capacity:
                raise QueueFull
            self._places[name] = None

    def start(self, name: str, work: Callable[[], T]) -> Task[T]:
        """Queues the work, with or without a reserved place."""
        task = Task(work)
        task.add_done_callback(partial(self._vacate, name))
        with self._changed:
            if self._is_closed:
                task.cancel()
                return task
            self._places[name] = self._waiting[name] = task
            if len(self._threads) < min(self._workers, len(self._places)):
                self._threads.append(background.start_service(self._serve, "job"))
            self._changed.notify()
        return task

    def release(self, name: str) -> None:
        """Gives a place up. Work that has not begun never will."""
        with self._changed:
            self._places.pop(name, None)
            self._waiting.pop(name, None)

    def close(self) -> None:
        """Refuses new work, and cancels the rest. It doesn't wait."""
        with self._changed:
            self._is_closed = True
            for task in filter(None, list(self._places.values())):
                task.cancel()
            self._changed.notify_all()

    def join(self, deadline: float | None = None) -> bool:
        """After `close`, whether every worker ended in time. An action that has begun is never broken off."""
        return not wait(self._threads, deadline and max(0, deadline - time.monotonic())).not_done

    def _vacate(self, name: str, task: Future[Any]) -> None:
        with self._changed:
            if self._places.get(name) is task:
                self.release(name)

    def _serve(self) -> None:
        while contextvars.Context().run(self._serve_one):
            pass

    def _serve_one(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            if not self._waiting:
                return False
            task = self._waiting.pop(name := next(iter(self._waiting)))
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
