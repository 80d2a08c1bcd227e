"""The one way to hold a run, a question or a job, to wait for its holder, and to take over from a dead one.

Work is held by a lock on its id, which its holder's death releases. Its record says how far it has come. So work that
is unfinished and not held has lost its holder, and anyone may resume it.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from planloom import cancellation, forks, interrupts
from planloom.cancellation import Token
from planloom.errors import ConflictError
from planloom.storage import Store
from planloom.storage.fence import Fence

T = TypeVar("T")

# Work whose holders keep dying may be what kills them, so after so many deaths it is given up.
MAX_ATTEMPTS = 4
# After so many it is kept apart from other such work, so that the guilty one can't use up the others' attempts.
_SUSPECT_ATTEMPTS = 2
_LISTEN_SECONDS = 0.1
_WAIT_SECONDS = 0.02

_held_here: dict[str, Token] = {}
# The work inside which this code is running, as a tool or a callback. It can't wait for that to end.
_enclosing: ContextVar[tuple[str, ...]] = forks.scopes("enclosing")


@contextmanager
def hold(
    store: Store, work_id: str, is_cancel_requested: Callable[[str], bool], *, every: float = _LISTEN_SECONDS
) -> Iterator[Token]:
    """Holds the work, or raises ConflictError. Its token stops it if it is cancelled anywhere, or its lease is lost.

    A cancellation by another process is looked for `every` so many seconds.
    """
    with interrupts.deferred(), store.locks.hold(work_id), enclosed_by(work_id):
        fence, listened = Fence.here(), time.monotonic()

        def poll() -> None:
            nonlocal listened
            fence.check()
            if time.monotonic() - listened >= every:
                listened = time.monotonic()
                if is_cancel_requested(work_id):
                    token.cancel()
                    cancellation.check()

        token = _held_here[work_id] = Token(poll)
        try:
            with token:
                yield token
        finally:
            _held_here.pop(work_id, None)


@contextmanager
def enclosed_by(work_id: str) -> Iterator[None]:
    """Around whatever the work waits for: its tools, and its callbacks."""
    outer = _enclosing.set((*_enclosing.get(), work_id))
    try:
        yield
    finally:
        _enclosing.reset(outer)


def notify_cancelled(work_id: str) -> None:
    """After a cancellation is stored. A holder in this process then need not wait to read it."""
    if token := _held_here.get(work_id):
        token.cancel()


def wait_until_free(store: Store, work_id: str, seconds: float = math.inf) -> bool:
    """Whether nobody held the work, at some moment within so long."""
    seconds = 0 if work_id in _enclosing.get() else seconds
    return cancellation.wait_until(lambda: not store.locks.is_held(work_id), seconds, every=_WAIT_SECONDS)


def take_over(
    store: Store, work_id: str, load: Callable[[], T], is_unfinished: Callable[[T], bool], resume: Callable[[], object]
) -> T:
    """The work's record once it is finished. This waits for a living holder, and calls `resume` where there is none."""
    while True:
        is_free = wait_until_free(store, work_id)
        if not (is_unfinished(record := load()) and is_free):
            return record
        cancellation.check()
        try:
            resume()
        except ConflictError:
            # Unless someone else was quicker, the conflict is the work's own.
            if not store.locks.is_held(work_id) and is_unfinished(load()):
                raise


def is_suspect(deaths: int) -> bool:
    return deaths >= _SUSPECT_ATTEMPTS


def should_give_up(deaths: int) -> bool:
    return deaths >= MAX_ATTEMPTS


def require_same_request(key: str, first_id: str, first: str | None, fingerprint: str | None) -> None:
    """An idempotency key stands for one request, whose fingerprint is `first`. `key` is how the message names it."""
    if first != fingerprint:
        raise ConflictError(f"{key} already started {first_id}, with other arguments. Use a new key.")
