"""A workspace's blobs as files in a folder."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from planloom.storage.backends.base import Stored, partial_name


class Folder:
    is_remote = False
    fix = "Free some disk space, or fix its permissions"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.place = str(folder)
        self.identity = f"{socket.gethostname()}:{folder}"

    def has(self, path: str) -> bool:
        return (self._folder / path).exists()

    def write(self, path: str, write: Callable[[BinaryIO], object]) -> None:
        partial = self._folder / partial_name(path)
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._folder / path)
            _sync(partial.parent)
        finally:
            with suppress(OSError):
                partial.unlink()

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        import pyarrow as pa

        with pa.OSFile(os.fsencode(self._folder / path)) as file:
            yield file

    def read(self, path: str) -> bytes:
        return (self._folder / path).read_bytes()

    def remove(self, path: str) -> int:
        size = (self._folder / path).stat().st_size
        (self._folder / path).unlink()
        return size

    def files(self, under: str = "") -> Iterator[Stored]:
        for path in (self._folder / under).rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file():
                    yield Stored(path.relative_to(self._folder).as_posix(), path.stat().st_mtime)

    def is_outage(self, error: Exception) -> bool:
        return False


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
