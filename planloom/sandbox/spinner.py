"""Watches a socket for a moment before its reader goes to sleep on it.

In a loop of quick calls, waking the other process costs more than all the rest of a call. Watching is only worth
it while answers come at once, so each miss doubles the number of waits that are not watched.
"""

import select
import socket

# Bound now, because a worker's `time` module is given a deterministic clock.
from time import monotonic

_WATCH_SECONDS = 0.001
_MOST_SKIPPED = 128


class Spinner:
    def __init__(self, channel: socket.socket) -> None:
        self._poller = select.poll()
        self._poller.register(channel, select.POLLIN)
        self._skip = self._penalty = 0

    def watch(self) -> float:
        """Returns, with the seconds spent, when there is something to read or the moment is over."""
        if self._skip:
            self._skip -= 1
            return 0
        start = now = monotonic()
        while not self._poller.poll(0):
            if (now := monotonic()) - start > _WATCH_SECONDS:
                self._skip = self._penalty = min(2 * self._penalty + 1, _MOST_SKIPPED)
                return _WATCH_SECONDS
        if now > start:
            self._penalty //= 2
        return now - start
