"""Makes the jobs' writes, many to a transaction: a commit waits for the disk, however little it holds."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from planloom import background, forks
from planloom.storage.database import Database

T = TypeVar("T")

_GATHER_SECONDS = 0.1


class _Write(NamedTuple):
    change: Callable[[], Any]
    done: Future[Any]


class BatchWriter:
    """A change may be called again after a failed transaction, so it must do nothing outside its own."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._is_closed = False
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._now: list[_Write] = []
        self._soon: dict[str, tuple[float, _Write]] = {}
        self._is_serving = False

    def write(
        self,
        change: Callable[[], T],
        *,
        instead_of: str = "",
        then: Callable[[Future[T]], None] | None = None,
    ) -> T:
        """Gives the change's result once it is on disk. It takes the place of the named write, if that still waits."""
        write = _Write(change, Future())
        if then:
            write.done.add_done_callback(then)
        with self._changed:
            self._soon.pop(instead_of, None)
            self._now.append(write)
            self._wake()
        result: T = write.done.result()
        return result

    def write_soon(self, name: str, change: Callable[[], T], then: Callable[[Future[T]], None]) -> None:
        """Writes after a moment, unless a write of this name waits already. `then` is called before the next commit."""
        with self._changed:
            if name not in self._soon:
                write = _Write(change, Future())
                write.done.add_done_callback(then)
                self._soon[name] = time.monotonic() + _GATHER_SECONDS, write
                if len(self._soon) == 1:
                    self._wake()

    def close(self) -> None:
        """Lets its thread end once there is nothing to write. It still works afterwards."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _wake(self) -> None:
        if not self._is_serving:
            background.start_service(self._serve, "job-writer")
            self._is_serving = True
        self._changed.notify()

    def _serve(self) -> None:
        while writes := self._next():
            self._commit(writes)

    def _next(self) -> list[_Write]:
        with self._changed:
            while True:
                now = time.monotonic()
                due = [name for name, (moment, _) in self._soon.items() if moment <= now]
                if due or self._now:
                    writes, self._now = [*(self._soon.pop(name)[1] for name in due), *self._now], []
                    return writes
                if self._is_closed and not self._soon:
                    self._is_serving = False
                    return []
                self._changed.wait(min((moment - now for moment, _ in self._soon.values()), default=None))

    def _commit(self, writes: list[_Write]) -> None:
        try:
            with self._database.write():
                results = [write.change() for write in writes]
        except Exception as error:
            if len(writes) == 1:
                writes[0].done.set_exception(error)
                return
            for write in writes:  # The fault may be one write's alone.
                self._commit([write])
        else:
            for write, result in zip(writes, results, strict=True):
                write.done.set_result(result)
