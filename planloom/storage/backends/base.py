"""What blobs need of the place where they lie. Paths are relative to it, and its faults are `OSError`s."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

from planloom.errors import redact

PARTIAL = ".partial"


class Stored(NamedTuple):
    path: str
    modified: float


class BlobBackend(Protocol):
    is_remote: bool
    # Where it is, for people, and what tells it from any other.
    place: str
    identity: str
    # What to do when it fails, as the start of a sentence.
    fix: str

    def has(self, path: str) -> bool: ...

    def write(self, path: str, write: Callable[[BinaryIO], object]) -> None:
        """Wholly or not at all. A writer that is killed may leave a file whose name ends in `PARTIAL`."""

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        """For Arrow to read."""

    def read(self, path: str) -> bytes: ...

    def remove(self, path: str) -> int:
        """Gives its size."""

    def files(self, under: str = "") -> Iterator[Stored]: ...

    def is_outage(self, error: Exception) -> bool:
        """Whether a failure to read says nothing about the data."""


def partial_name(path: str) -> str:
    return f"{path}.{secrets.token_hex(4)}{PARTIAL}"


def reason(error: Exception) -> str:
    return redact(str(getattr(error, "strerror", None) or error)).strip().rstrip(".")
