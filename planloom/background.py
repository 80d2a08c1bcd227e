"""The one place where threads start.

Work that is done for a caller keeps that caller's context variables, and so its cancellation tokens, its leases and
its trace. A service outlives whoever first needed it, so it keeps none.
"""

import contextvars
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger("planloom")


def start(work: Callable[[], T], name: str, *, daemon: bool = True) -> Future[T]:
    """Calls `work` on a new thread. A daemon can't keep the process alive, so work that won't stop can be left."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name=f"planloom-{name}", daemon=daemon).start()
    return outcome


def start_service(serve: Callable[[], object], name: str) -> Future[None]:
    """Starts a long-lived daemon. Nobody reads its outcome, so an exception is logged."""

    def run() -> None:
        try:
            serve()
        except Exception:
            log.exception("The thread planloom-%s failed", name)

    return contextvars.Context().run(start, run, name)


class ThreadPool(ThreadPoolExecutor):
    """For many short pieces of one caller's work. Each keeps the context of whoever submitted it."""

    def __init__(self, size: int, name: str) -> None:
        super().__init__(max(size, 1), f"planloom-{name}")

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(contextvars.copy_context().run, partial(work, *args, **kwargs))
