"""Tables as Arrow IPC streams. What is read is checked in full before anything looks at it."""

from typing import Any

import pyarrow as pa

from planloom.errors import UsageError
from planloom.values.tables import canonical

# A column of nulls has no buffers, so a few bytes can claim any number of rows.
_MAX_ROWS_PER_BYTE = 8
_FREE_ROWS = 10_000_000


def write(table: pa.Table) -> pa.Buffer:
    # Measuring first costs almost nothing, and saves the copies of a growing buffer.
    measure = pa.MockOutputStream()
    _write(table, measure)
    buffer = pa.allocate_buffer(measure.size())
    _write(table, pa.FixedSizeBufferWriter(buffer))
    return buffer


def _write(table: pa.Table, sink: Any) -> None:
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)) as writer:
        writer.write_table(table)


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
