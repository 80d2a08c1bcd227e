"""The limits on reading a file, which may be made to unfold into more than a machine holds.

A reader calls `require_*` before it builds anything whose size the file chooses. `memory_mb` is found through a context
variable, as a cancellation token is, since listing a file's tables reads it too.
"""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from planloom import cancellation
from planloom.data.files.formats import FORMATS, UnreadableFile
from planloom.errors import with_advice

MAX_COLUMNS = 16_384
MAX_CELL = 2**24
"""In characters. A line of a CSV file has as many bytes at most."""
MAX_NESTING = 100
MAX_MEMBERS = 10_000
"""Files in a zip file."""
MAX_PACKING = 200
"""How many times its own size an archive may unpack to, once that is over `_ALWAYS_UNPACKED`."""
_ALWAYS_UNPACKED = 2**28
# A cell as a Python object, with its share of the lists that hold it and of its typed copy.
_CELL_BYTES = 100
_BLOCK = 2**16

_memory_mb: ContextVar[int] = ContextVar("memory_mb", default=4096)


class PastLimit(UnreadableFile):
    """The file may be sound, but it is too large in some way."""


class OutOfRoom(PastLimit):
    """It would take more than `memory_mb`."""


class OutOfTime(PastLimit):
    """It has taken more than `wall_seconds`."""


@contextmanager
def within(memory_mb: int) -> Iterator[None]:
    token = _memory_mb.set(memory_mb)
    try:
        yield
    finally:
        _memory_mb.reset(token)


def memory_bytes() -> int:
    return _memory_mb.get() * 2**20


def most_cells() -> int:
    return memory_bytes() // _CELL_BYTES


def require_readable(path: Path) -> None:
    """Refuses what can be seen to be past a limit before any parser has the file."""
    if FORMATS[path.suffix.lower()] == "delimited":
        _require_short_lines(path)
    elif FORMATS[path.suffix.lower()] is None:
        import pyarrow.parquet as pq

        require_columns(len(pq.read_schema(path)))
    else:
        require_unpacked(unpacked_bytes(path), path.stat().st_size)


def unpacked_bytes(path: Path) -> int:
    """By a zip file's own account, which makes for a quick refusal. The readers' limits hold if it lies."""
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return 0


def _require_short_lines(path: Path) -> None:
    """Looks back from each stretch's end for a line end, so that an ordinary file is hardly read."""
    with path.open("rb") as file:
        start, size = 0, path.stat().st_size
        while (end := start + MAX_CELL) < size:
            cancellation.check()
            for at in range(end - _BLOCK, start - 1, -_BLOCK):
                file.seek(at)
                if (last := max((block := file.read(_BLOCK)).rfind(b"\n"), block.rfind(b"\r"))) >= 0:
                    start = at + last + 1
                    break
            else:
                raise PastLimit(
                    f"A line or a cell is longer than the limit of {MAX_CELL >> 20} MB. Check its line ends."
                )


def require_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise PastLimit(f"It has more than the limit of {MAX_COLUMNS:,} columns. Check its delimiter and line ends.")


def cell_too_long() -> PastLimit:
    return PastLimit(f"A cell is longer than the limit of {MAX_CELL:,} characters. Check its quotes, or shorten it.")


def require_cells(rows: int, columns: int) -> None:
    """For a grid that is to be held in memory. Its empty cells count."""
    require_columns(columns)
    if rows * columns > most_cells():
        raise too_large(f"Holding its {rows:,} rows of {columns:,} columns")


def require_room(size: int, what: str = "Reading it") -> None:
    if size > memory_bytes():
        raise too_large(what)


def require_unpacked(size: int, packed_size: int) -> None:
    require_room(size, "Unpacked, it")
    if size > max(_ALWAYS_UNPACKED, MAX_PACKING * packed_size):
        raise PastLimit(f"It unpacks to more than the limit of {MAX_PACKING} times its size. Unpack it yourself.")


def too_large(what: str = "Reading it") -> PastLimit:
    said = f"{what} takes more than the limit of {_memory_mb.get():,} MB."
    return OutOfRoom(with_advice(said, "Raise memory_mb, or save the data as a plain CSV or Parquet file."))
