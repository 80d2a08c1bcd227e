"""A fixed number of workers, and a bounded queue before them. Work takes a named place first, and is started in it."""

import logging
import threading
import time
from collections.abc import Callable

from planloom.interfaces.http.errors import Refusal

log = logging.getLogger("planloom")


def stopping() -> Refusal:
    return Refusal(503, "Stopping", "The server is stopping. Send this again when it is back.", {"Retry-After": "5"})


class JobQueue:
    def __init__(self, workers: int, max_queued: int) -> None:
        self._workers, self._max_queued = workers, max_queued
        self._changed = threading.Condition()
        self._places: set[str] = set()
        self._waiting: dict[str, Callable[[], None]] = {}
        self._threads: list[threading.Thread] = []
        self._is_closed = False

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def reserve(self, name: str) -> None:
        """Takes a place, or raises the `Refusal` that says why there is none."""
        with self._changed:
            if self._is_closed:
                raise stopping()
            if len(self._places) >= self._workers + self._max_queued:
                message = (
                    f"The server has {self._workers} jobs running and {self._max_queued} queued, which is all that it "
                    "takes. Send this again shortly, or raise its --workers or --max-queued."
                )
                raise Refusal(429, "Busy", message, {"Retry-After": "1"})
            self._places.add(name)

    def start(self, name: str, work: Callable[[], None]) -> None:
        """Queues the work, with or without a reserved place."""
        with self._changed:
            self._places.add(name)
            self._waiting[name] = work
            if len(self._threads) < min(self._workers, len(self._places)):
                # Daemons, so that an action that hangs can't keep the process from ending.
                self._threads.append(threading.Thread(target=self._serve, name="planloom-job", daemon=True))
                self._threads[-1].start()
            self._changed.notify()

    def vacate(self, name: str) -> None:
        """Gives a place up. Work that has not begun never will."""
        with self._changed:
            self._places.discard(name)
            self._waiting.pop(name, None)

    def close(self) -> None:
        """Refuses new work. What is queued is still called, so that it can say that it won't be done."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def join(self, deadline: float) -> bool:
        """Whether every worker ended in time."""
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            if not self._waiting:
                return False
            work = self._waiting.pop(name := next(iter(self._waiting)))
        try:
            work()
        except Exception:
            log.exception("%s could not be carried out", name)
        finally:
            with self._changed:
                if name not in self._waiting:
                    self._places.discard(name)
        return True
