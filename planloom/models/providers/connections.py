"""Makes an HTTP client's connections obey a request's patience, and keeps them from a forked child.

A blocked read can't be stopped from outside, so each is made of short ones. The client's `trace` extension hands over
a connection when it is made.
"""

import math
import time
import weakref
from typing import TYPE_CHECKING, Any

from planloom import forks
from planloom.models import timeouts

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 10.0
_READ_SECONDS = 0.25


def timeout(longest: float = timeouts.LONGEST_SECONDS) -> "httpx2.Timeout":
    """For the request that this thread is sending."""
    import httpx2

    patience = timeouts.current() or timeouts.Patience()
    seconds = max(min(patience.share * longest, patience.until - time.monotonic()), _READ_SECONDS)
    return httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))


def watch(client: "httpx2.Client") -> None:
    """Requests that others send with the client are left as they are."""
    if _trace not in (hooks := client.event_hooks["request"]):
        hooks.append(_trace)


def _trace(request: "httpx2.Request") -> None:
    if timeouts.current():
        request.extensions.setdefault("trace", _adopt)


def _adopt(event: str, info: dict[str, Any]) -> None:
    if event.endswith((".connect_tcp.complete", ".connect_unix_socket.complete", ".start_tls.complete")):
        stream = info["return_value"]
        stream.read = _Reader(stream).read


class _Reader:
    def __init__(self, stream: Any) -> None:
        self._stream = weakref.ref(stream)
        forks.in_child(self._close)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        from httpcore2 import ReadTimeout

        stream: Any = self._stream()
        patience = timeouts.current() or timeouts.Patience()
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while (left := min(deadline, patience.until) - time.monotonic()) > 0:
            try:
                return bytes(type(stream).read(stream, max_bytes, min(left, _READ_SECONDS)))
            except ReadTimeout:
                continue
        raise ReadTimeout("it gave no answer in time")

    def _close(self) -> None:
        """Closing a copy of a socket sends nothing. The client finds it closed, and makes another."""
        if stream := self._stream():
            stream.close()
