"""How long one attempt at a request may wait for its provider, and how it learns that nobody wants it any more."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from planloom import forks
from planloom.models.protocol import Request, request_tokens

LONGEST_SECONDS = 900.0
SHORTEST_SECONDS = 60.0
# For each token of the prompt. A label's length doesn't depend on it, and an extraction may repeat all of it.
_SECONDS_A_TOKEN = {"classify": 0.002, "match": 0.002, "route": 0.002, "summarize": 0.02, "extract": 0.05}


@dataclass
class Patience:
    """`share` is of the longest time-out. `until` is on `time.monotonic`, and is brought forward to give up."""

    share: float = 1.0
    until: float = math.inf


_current: ContextVar[tuple[Patience, ...]] = forks.scopes("patience")


def patience_for(request: Request, failures: int, slowest_reply: float, until: float) -> Patience:
    """Each failure doubles it, and it allows for a model that has been slow, so a slow server is never shut out."""
    rate = _SECONDS_A_TOKEN.get(request.purpose, math.inf)  # A plan may take all of max_tokens.
    seconds = SHORTEST_SECONDS + rate * (1 + request_tokens(request))
    return Patience(min(max(seconds, 3 * slowest_reply) * 2**failures / LONGEST_SECONDS, 1), until)


@contextmanager
def within(patience: Patience) -> Iterator[None]:
    outer = _current.set((patience,))
    try:
        yield
    finally:
        _current.reset(outer)


def current() -> Patience | None:
    """None outside the dispatcher."""
    return next(iter(_current.get()), None)
