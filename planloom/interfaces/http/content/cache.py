"""What is costly to make again, kept within a number of bytes.

A key is made from a digest or a version's id, so an entry is never stale. Only a caller that has been given the
artifact knows to ask.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

from planloom import forks


class Cache:
    """Entries are made one at a time, which bounds the memory in use and makes none twice."""

    def __init__(self, most_bytes: int, size_of: Callable[[Any], int]) -> None:
        self._most_bytes, self._size_of = most_bytes, size_of
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._guard, self._making = forks.lock(), forks.lock()

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if (found := self.peek(key)) is not None:
            return found
        with self._making:
            if (found := self.peek(key)) is None:
                self._keep(key, found := make())
            return found

    def peek(self, key: Hashable) -> Any:
        with self._guard:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def _keep(self, key: Hashable, value: Any) -> None:
        # Even an empty entry takes room.
        if (size := self._size_of(value) + 4096) > self._most_bytes:
            return
        with self._guard:
            self._entries[key] = value, size
            self._bytes += size
            while self._bytes > self._most_bytes:
                self._bytes -= self._entries.popitem(last=False)[1][1]
