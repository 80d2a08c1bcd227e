"""The limits on reading a file, which may be made to unfold into more than a machine holds.

A reader calls `require_*` before it builds anything whose size the file chooses. `memory_mb` is found through a context
variable, as a cancellation token is, since listing a file's tables reads it too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from planloom.data.files.formats import UnreadableFile

MAX_COLUMNS = 16_384
MAX_CELL = 2**24
"""In characters."""
MAX_NESTING = 100
# A cell as a Python object, with its share of the lists that hold it and of its typed copy.
_CELL_BYTES = 100

_memory_mb: ContextVar[int] = ContextVar("memory_mb", default=4096)


class PastLimit(UnreadableFile):
    """The file may be sound, but it is too large in some way."""


@contextmanager
def within(memory_mb: int) -> Iterator[None]:
    token = _memory_mb.set(memory_mb)
    try:
        yield
    finally:
        _memory_mb.reset(token)


def memory_bytes() -> int:
    return _memory_mb.get() * 2**20


def require_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise PastLimit(f"It has more than the limit of {MAX_COLUMNS:,} columns. Check its delimiter and line ends.")


def cell_too_long() -> PastLimit:
    return PastLimit(f"A cell is longer than the limit of {MAX_CELL:,} characters. Check its quotes, or shorten it.")


def require_cells(rows: int, columns: int) -> None:
    """For a grid that is to be held in memory. Its empty cells count."""
    require_columns(columns)
    if rows * columns * _CELL_BYTES > memory_bytes():
        raise too_large(f"Holding its {rows:,} rows of {columns:,} columns")


def require_room(size: int, what: str = "Reading it") -> None:
    if size > memory_bytes():
        raise too_large(what)


def too_large(what: str = "Reading it") -> PastLimit:
    return PastLimit(
        f"{what} takes more than the limit of {_memory_mb.get():,} MB (memory_mb). "
        "Raise that, or save the data as a plain CSV or Parquet file."
    )
