"""The one way to stop work: a token that is made before the work starts.

    token = Token()
    with token:
        engine.run(plan)    # token.cancel(), from any thread, ends it

Code inside the `with` never passes the token on. Wherever it loops or waits, it calls `check()`, which raises once
any enclosing token says to stop. Threads from `background.start` inherit the tokens of their starter.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextvars import ContextVar
from typing import Any, Self

from planloom import forks, interrupts

CHECK_SECONDS = 0.05


class Stop(Exception):
    """Ends work from outside. It never enters the sandbox, so a plan can't catch it."""


class Cancelled(Stop):
    """Nobody wants the work any more. A run or a question ends as cancelled."""


class Interrupted(Stop):
    """This process must let go. A run is left `interrupted`, and a question where it stood, for anyone to resume."""


class Token:
    """Stops the work inside its `with`. Several threads may enter one token.

    `poll` is for a reason to stop that must be looked for, such as a deadline. Each `check` on the thread that
    entered calls it, and it stops the work by raising. A `shield` hides the enclosing tokens.
    """

    def __init__(self, poll: Callable[[], object] | None = None, *, shield: bool = False) -> None:
        self.cause: BaseException | None = None
        self._poll, self._shield = poll, shield

    def cancel(self, cause: BaseException | None = None) -> None:
        """Makes `check` raise `cause`, which is `Cancelled` by default. It doesn't wait, and the first cause stands."""
        self.cause = self.cause or cause or Cancelled()

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), (self, threading.get_ident())))
        return self

    def __exit__(self, *exception: object) -> None:
        # With any inner one whose exit a signal kept from running. A forked child has none of them.
        entered = _entered.get()
        _entered.set(
            entered[: max((at for at, (token, _) in enumerate(entered) if token is self), default=len(entered))]
        )


# The outermost first, each with the thread that entered it.
_entered: ContextVar[tuple[tuple[Token, int], ...]] = forks.scopes("tokens")


def _in_force() -> tuple[tuple[Token, int], ...]:
    entered = _entered.get()
    for depth in range(len(entered) - 1, 0, -1):
        if entered[depth][0]._shield:
            return entered[depth:]
    return entered


def check() -> None:
    """Raises if the calling code should stop. It is also where Ctrl-C arrives, whatever the shields."""
    interrupts.deliver()
    for token, thread in _in_force():
        if token.cause is not None:
            raise token.cause.with_traceback(None)
        if token._poll is not None and thread == threading.get_ident():
            token._poll()


def is_cancelled() -> bool:
    """Whether a token has been given `Cancelled`. It polls nothing, so it is safe inside a transaction."""
    return any(isinstance(token.cause, Cancelled) for token, _ in _in_force())


def timeout(seconds: float, error: Exception) -> Token:
    """A token that raises `error` from so many seconds after now."""
    deadline = time.monotonic() + seconds

    def poll() -> None:
        if time.monotonic() > deadline:
            raise error.with_traceback(None)

    return Token(poll)


def wait(future: futures.Future[Any]) -> None:
    """Returns once the future is done. What `check` raises ends the wait; ending its work is up to the caller."""
    while not futures.wait([future], CHECK_SECONDS).done:
        check()


def wait_until(condition: Callable[[], object], seconds: float = math.inf, *, every: float = CHECK_SECONDS) -> bool:
    """Whether the condition came true within so long. What `check` raises ends the wait."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        check()
        time.sleep(every)
    return True
