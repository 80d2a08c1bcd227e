"""Makes Ctrl-C arrive where the code is ready for it.

Python runs a signal's handler between any two instructions of the main thread. An exception there can fall between
taking a lock and the `with` that would release it. So inside `deferred()` the handler waits for the next `deliver()`,
which `cancellation.check` calls, or for the end of the block. Code that reaches neither within a second gets it anyway.
"""

import _thread
import functools
import inspect
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeVar

from planloom import forks

C = TypeVar("C", bound=type)

_PATIENCE_SECONDS = 1.0
# Those whose handlers are commonly written to raise. One that has no handler in Python is left alone.
_SIGNALS = [signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "QUIT", "ALRM", "VTALRM", "USR1", "USR2")]

_is_deferring = False
# Whoever removes a signal from here delivers it, so it is delivered once.
_pending: dict[int, Callable[[], object]] = {}
_overdue: set[int] = set()


@dataclass(frozen=True)
class _Handler:
    original: Callable[[int, FrameType | None], object]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if number in _overdue or not _is_deferring:
            _overdue.discard(number)
            self.original(number, frame)
        elif number not in _pending:
            _pending[number] = call = functools.partial(self.original, number, frame)
            # Not by `threading`, whose locks the interrupted code may hold.
            _thread.start_new_thread(_insist, (number, call, threading.get_ident()))


def _insist(number: int, call: object, thread: int) -> None:
    time.sleep(_PATIENCE_SECONDS)
    if _pending.get(number) is call and _pending.pop(number, None) is not None:
        _overdue.add(number)
        signal.pthread_kill(thread, number)  # A real signal also ends a wait.


def _on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def deliver() -> None:
    """Runs the handlers that are waiting, and raises what they raise."""
    while _pending and _on_main_thread():
        if call := _pending.pop(next(iter(_pending.copy()), 0), None):
            with forks.contained():
                call()


def came_from_a_handler(error: BaseException) -> bool:
    ours = (deliver.__code__, _Handler.__call__.__code__)
    return any(frame.f_code in ours for frame, _ in traceback.walk_tb(error.__traceback__))


@contextmanager
def deferred() -> Iterator[None]:
    """Around code that takes locks. Only the outermost counts, and only on the main thread."""
    global _is_deferring
    if _is_deferring or not _on_main_thread():
        yield
        return
    replaced: dict[int, Any] = {}
    try:
        _overdue.clear()
        _is_deferring = True
        _install(replaced)
        yield
    finally:
        try:
            _restore(replaced)
        finally:
            _is_deferring = False
            deliver()


class allowed:
    """Around a user's own code, which gets its signals at once.

    Not a generator: one that a signal kept from resuming would run its `finally` long after `deferred()` had ended.
    """

    def __enter__(self) -> None:
        global _is_deferring
        self._was_deferring = _is_deferring and _on_main_thread()
        if self._was_deferring:
            _is_deferring = False

    def __exit__(self, *exception: object) -> None:
        global _is_deferring
        if self._was_deferring:
            _is_deferring = True


def deferring(cls: C) -> C:
    """Puts each of a class's public, synchronous methods inside `deferred()`."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("_") and not inspect.iscoroutinefunction(member):
            setattr(cls, name, deferred()(member))
    return cls


def _install(replaced: dict[int, Any]) -> None:
    with suppress(ValueError):  # An embedded interpreter has no signals.
        for number in _SIGNALS:
            # Ours is there already when a callback uses the Engine.
            if callable(handler := signal.getsignal(number)) and not isinstance(handler, _Handler):
                replaced[number] = handler
                signal.signal(number, _Handler(handler))


def _restore(replaced: dict[int, Any]) -> None:
    for number, handler in reversed(replaced.items()):
        if isinstance(signal.getsignal(number), _Handler):  # Otherwise a callback has set its own.
            signal.signal(number, handler)


def _reset_in_child() -> None:
    global _is_deferring
    _is_deferring = False
    _pending.clear()
    _overdue.clear()
    for number in _SIGNALS:
        if isinstance(handler := signal.getsignal(number), _Handler):
            signal.signal(number, handler.original)


os.register_at_fork(after_in_child=_reset_in_child)
