"""Slows the refusal of wrong keys. A valid key is never counted or held up, so nobody can be locked out.

The count is the whole server's. Only those who send a wrong key feel it, so it has no need of a client's address, which
a proxy hides and a client can change.
"""

import asyncio
import time
from collections import deque

from planloom.interfaces.http.errors import Refusal

_WINDOW_SECONDS = 60
# The wait for the first wrong key in a window, the second, and so on. The last is for all that follow.
DELAYS = (0, 0, 0, 0.125, 0.25, 0.5, 1)
_MOST_WAITING = 8


class WrongKey(Refusal):
    """A key or a secret that was never valid, and so may be a guess."""

    def __init__(self, message: str) -> None:
        super().__init__(401, "Unauthorized", message, {"WWW-Authenticate": "Bearer"})


class Throttle:
    """It waits on the event loop, holding no thread, and for only a few connections at once."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=len(DELAYS))
        self._waiting = 0

    async def slowed(self, wrong: WrongKey) -> Refusal:
        """What to answer, once it is time to."""
        self._recent.append(now := time.monotonic())
        if self._waiting >= _MOST_WAITING:
            return Refusal(429, "TooManyWrongKeys", f"{wrong} The server is getting many such.", {"Retry-After": "1"})
        self._waiting += 1
        try:
            await asyncio.sleep(DELAYS[sum(now - then < _WINDOW_SECONDS for then in self._recent) - 1])
        finally:
            self._waiting -= 1
        return wrong
