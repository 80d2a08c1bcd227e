"""Tables as Arrow IPC streams. What is read is checked in full before anything looks at it."""

from typing import Any

import pyarrow as pa

from planloom.errors import UsageError
from planloom.values.tables import _MAX_DEPTH, _SIMPLE, canonical

# A column of nulls has no buffers, so a few bytes can claim any number of rows.
_MAX_ROWS_PER_BYTE = 8
_FREE_ROWS = 10_000_000
_WORTH_A_PIECE = 64 * 1024


def write(table: pa.Table) -> list[bytes | memoryview]:
    """The stream in pieces. The large ones are views of the table's own memory, so nothing large is copied."""
    sink = _Pieces()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)) as writer:
        writer.write_table(table)
    return [*sink.pieces, bytes(sink.small)]


class _Pieces:
    closed = False

    def __init__(self) -> None:
        self.pieces: list[bytes | memoryview] = []
        self.small = bytearray()

    def write(self, data: Any) -> None:
        if len(data) < _WORTH_A_PIECE:
            self.small += memoryview(data)
        else:
            self.pieces += [bytes(self.small), memoryview(data)]
            self.small.clear()


def read(data: Any) -> pa.Table:
    try:
        buffer = pa.py_buffer(data)
        table = pa.ipc.open_stream(buffer, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
        if table.num_rows > _FREE_ROWS + buffer.size * _MAX_ROWS_PER_BYTE:
            raise ValueError("more rows than bytes to hold them")
        table.validate(full=True)
        return canonical(table)
    except UsageError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError, MemoryError, OverflowError) as error:
        raise UsageError(f"The bytes are not an Arrow table: {error}") from error


def require_canonical(data: Any) -> None:
    """Refuses a stream with a column that `read` would have to convert, since that could expand it."""
    for kind in pa.ipc.open_stream(pa.py_buffer(data)).schema.types:
        if not (_is_plain(kind) or kind == pa.duration("ns") or (pa.types.is_timestamp(kind) and kind.unit == "ns")):
            raise UsageError("A column is of a type that no worker sends.")


def _is_plain(kind: pa.DataType, depth: int = 0) -> bool:
    if kind in (*_SIMPLE.values(), pa.null(), pa.large_string(), pa.large_binary()):
        return True
    if depth > _MAX_DEPTH:
        return False
    if pa.types.is_list(kind) or pa.types.is_struct(kind):
        return kind.num_fields > 0 and all(_is_plain(kind.field(n).type, depth + 1) for n in range(kind.num_fields))
    if pa.types.is_decimal128(kind):
        return bool(0 <= kind.scale <= kind.precision)
    return bool(kind == pa.time64("us") or (pa.types.is_timestamp(kind) and kind.unit == "us"))
