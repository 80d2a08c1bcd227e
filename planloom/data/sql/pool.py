"""Connections that are costly to open, each lent to one thread at a time."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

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
    """The `size` most recently used of things that are shared between threads, and need no closing."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[Hashable, V] = {}
        self._lock = forks.lock()

    def get(self, key: Hashable, make: Callable[[], V]) -> V:
        with self._lock:
            item = self._kept[key] = self._kept.pop(key) if key in self._kept else make()
            if len(self._kept) > self._size:
                del self._kept[next(iter(self._kept))]
            return item

    def take_all(self) -> list[V]:
        with self._lock:
            items, self._kept = list(self._kept.values()), {}
        return items
