"""Blocking work on a thread of its own, so that the caller's stays free to poll and to take Ctrl-C."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.1


def start(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, the thread can't keep the process alive, so work that won't stop can be left behind."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, name="planloom-query", daemon=True).start()
    return outcome


def poll_until_done(outcome: Future[Any], poll: Callable[[], None]) -> None:
    """What `poll` raises ends the wait, but not the work: stopping that is the caller's job."""
    while not wait([outcome], POLL_SECONDS).done:
        poll()
