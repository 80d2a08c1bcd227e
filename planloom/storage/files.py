"""Writes a user's file wholly or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from planloom.errors import UsageError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.parent / f".{secrets.token_hex(6)}.partial"
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise UsageError(f"{path} can't be written: {error.strerror or error}. Choose another path.") from error
    finally:
        with suppress(OSError):
            partial.unlink()
