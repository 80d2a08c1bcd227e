"""Writes a user's file wholly or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from planloom.errors import UsageError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    partial = target.parent / f".planloom-{secrets.token_hex(8)}.partial"
    try:
        with partial.open("xb") as file:
            with suppress(FileNotFoundError):  # A private file stays private when it is replaced.
                os.fchmod(file.fileno(), target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise UsageError(
            f"{path} can't be written: {error.strerror or error}. Choose a file in a folder that you can write to."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()
