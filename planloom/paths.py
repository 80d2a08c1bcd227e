"""The paths that users give. A file is written wholly or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from planloom.errors import UsageError
from planloom.text import short_repr


def as_path(given: object, what: str) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in os.fspath(given):
        raise UsageError(f"{what} is a path, not {short_repr(given)}.")
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's can raise)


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
