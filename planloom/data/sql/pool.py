"""Connections that are costly to open, each lent to one thread at a time."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from planloom import forks


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)
V = TypeVar("V")


class Pool(Generic[T]):
    """Keeps the `size` most recently used. Once closed, it closes each one as it comes back."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._idle: list[tuple[Hashable, T]] = []
        self._lock = forks.lock()
        forks.in_child(self._forget)

    @contextmanager
    def lend(self, key: Hashable, make: Callable[[], T]) -> Iterator[T]:
        with self._lock:
            matching = [position for position, (idle_key, _) in enumerate(self._idle) if idle_key == key]
            item = self._idle.pop(matching[-1])[1] if matching else None
        if item is None:
            item = make()
        try:
            yield item
        except BaseException:
            item.close()  # It may be in the middle of anything.
            raise
        with self._lock:
            self._idle.append((key, item))
        self._trim()

    def within(self, scope: Hashable) -> "Pool[T]":
        """A part of this pool whose connections are lent to no other scope."""
        return _Part(self, scope)

    def close(self) -> None:
        self._size = 0
        self._trim()

    def _forget(self) -> None:
        forks.abandon(self._idle)
        self._idle = []

    def _trim(self) -> None:
        with self._lock:
            surplus = [self._idle.pop(0) for _ in range(len(self._idle) - self._size)]
        for _, item in surplus:
            item.close()


class _Part(Pool[T]):
    def __init__(self, whole: Pool[T], scope: Hashable) -> None:
        super().__init__(0)
        self._whole, self._scope = whole, scope

    @contextmanager
    def lend(self, key: Hashable, make: Callable[[], T]) -> Iterator[T]:
        with self._whole.lend((_Part, self._scope, key), make) as item:
            yield item


class Recent(Generic[V]):
    """Things that threads share. Each lives while it is in use, or is among the `size` most recently asked for."""

    def __init__(self, size: int) -> None:
        self._alive: WeakValueDictionary[Hashable, V] = WeakValueDictionary()
        self._kept: deque[V] = deque(maxlen=size)
        self._lock = forks.lock()

    def get(self, key: Hashable, make: Callable[[], V]) -> V:
        with self._lock:
            if (item := self._alive.get(key)) is None:
                item = self._alive[key] = make()
            if item in self._kept:
                self._kept.remove(item)
            self._kept.append(item)
            return item

    def all(self) -> list[V]:
        with self._lock:
            return list(self._alive.values())
