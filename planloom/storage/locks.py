"""One process holds a run at a time. The kernel drops a dead holder's lock, so its death is noticed at once."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from planloom import forks, interrupts
from planloom.errors import ConflictError, StorageError

# Long enough to outlast another process that is only looking, or is just letting go.
PATIENCE_SECONDS = 0.25
_held: set[int] = set()


def _drop_in_child() -> None:
    """A process that a tool forks would otherwise keep a dead host's runs alive."""
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_drop_in_child)


@forks.postponed()
def _release(path: Path, descriptor: int) -> None:
    if descriptor in _held:
        try:
            path.unlink(missing_ok=True)
        finally:
            _held.discard(descriptor)
            os.close(descriptor)


def busy(name: str) -> ConflictError:
    return ConflictError(f"{name} is being worked on elsewhere. Wait for it, or cancel it.")


class Locks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        path = self._folder / name
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (descriptor := self._take(path)) is None:
            if time.monotonic() > deadline:
                raise busy(name)
            time.sleep(0.005)
        try:
            yield
        finally:
            _release(path, descriptor)

    def is_held(self, name: str) -> bool:
        try:
            with interrupts.deferred(), forks.postponed(), (self._folder / name).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def any_held(self) -> bool:
        return any(self.is_held(path.name) for path in self._folder.glob("*"))

    def sweep(self) -> None:
        """Removes the files that dead holders left."""
        for path in self._folder.glob("*"):
            if not self.is_held(path.name) and (descriptor := self._take(path)) is not None:
                _release(path, descriptor)

    def close(self) -> None:
        """Nothing is kept open but what is held."""

    @forks.postponed()
    def _take(self, path: Path) -> int | None:
        try:
            self._folder.mkdir(exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StorageError(f"The workspace can't be written to: {error.strerror} ({path}).") from error
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file between our opening and locking it.
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                _held.add(descriptor)
                return descriptor
        os.close(descriptor)
        return None
