"""A table's digest: of its column names, types and values, never of a file or of Arrow's memory layout.

It is a stored format. Chunking, slicing, 32- or 64-bit offsets and whatever lies under a null don't change it.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from planloom import background
from planloom.values.codec import pack
from planloom.values.tables import is_boxed, is_mixed

_ROWS_AT_ONCE = 65_536


def table_digest(table: pa.Table) -> str:
    def describe(field: pa.Field, data: pa.ChunkedArray) -> list[Any]:
        return [field.name, is_boxed(field), is_mixed(field), _column_digest(field.type, data.chunks)]

    if table.num_rows < _ROWS_AT_ONCE:
        columns = list(map(describe, table.schema, table.columns))
    else:
        with background.ThreadPool(pa.cpu_count(), "digest") as pool:
            columns = list(pool.map(describe, table.schema, table.columns))
    return hashlib.sha256(pack(["table", table.num_rows, columns])).hexdigest()


def _column_digest(kind: pa.DataType, chunks: list[pa.Array]) -> list[Any]:
    if pa.types.is_null(kind):
        return ["null"]
    gaps = _hash(_gaps(chunks))
    if pa.types.is_struct(kind):
        present = list(_present(chunks))
        fields = [[f.name, _column_digest(f.type, [c.field(i) for c in present])] for i, f in enumerate(kind)]
        return ["struct", gaps, fields]
    if pa.types.is_list(kind):
        present = list(_present(chunks))
        lengths = _hash(np.diff(chunk.offsets.to_numpy()).astype("<u4") for chunk in present)
        return ["list", gaps, lengths, _column_digest(kind.value_type, [chunk.flatten() for chunk in present])]
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        sizes, content = hashlib.sha256(), hashlib.sha256()
        for chunk in _present(chunks):
            ends = _offsets(chunk)
            sizes.update(np.diff(ends).astype("<u4").data)
            content.update(_bytes(chunk, 2, ends[0], ends[-1]))
        name = "text" if kind in (pa.string(), pa.large_string()) else "bytes"
        return [name, gaps, sizes.digest(), content.digest()]
    return [_type_name(kind), gaps, _hash(map(_fixed_width_values, _present(chunks)))]


def _present(chunks: list[pa.Array]) -> Iterator[pa.Array]:
    """The values that aren't null, a few at a time, so that the copies stay small."""
    for chunk in chunks:
        for start in range(0, len(chunk), _ROWS_AT_ONCE):
            part = chunk.slice(start, _ROWS_AT_ONCE)
            if part.null_count < len(part):
                yield part.drop_null() if part.null_count else part


def _type_name(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return f"datetime {kind.unit} {kind.tz or ''}"
    if pa.types.is_duration(kind):
        return f"timedelta {kind.unit}"
    if pa.types.is_decimal(kind):
        return f"decimal {kind.scale}"
    names = {pa.bool_(): "bool", pa.int64(): "int", pa.float64(): "float", pa.date32(): "date", pa.time64("us"): "time"}
    return "uuid" if kind == pa.uuid() else names[kind]


def _gaps(chunks: list[pa.Array]) -> Iterator[Any]:
    start = 0
    for chunk in chunks:
        if chunk.null_count:
            yield (np.flatnonzero(chunk.is_null().to_numpy(zero_copy_only=False)) + start).astype("<u8")
        start += len(chunk)


def _fixed_width_values(chunk: pa.Array) -> Any:
    if pa.types.is_boolean(chunk.type):
        return chunk.to_numpy(zero_copy_only=False)
    if pa.types.is_floating(chunk.type):
        numbers = chunk.to_numpy()
        missing = np.isnan(numbers)  # NaN has many bit patterns, and processors differ in which they make.
        return np.where(missing, np.nan, numbers) if missing.any() else numbers
    width = chunk.type.byte_width
    return _bytes(chunk, 1, chunk.offset * width, (chunk.offset + len(chunk)) * width)


def _offsets(chunk: pa.Array) -> Any:
    large = chunk.type in (pa.large_string(), pa.large_binary())
    count = chunk.offset + len(chunk) + 1
    return np.frombuffer(chunk.buffers()[1], np.int64 if large else np.int32, count)[chunk.offset :]


def _bytes(chunk: pa.Array, buffer: int, start: int, end: int) -> memoryview:
    return memoryview(chunk.buffers()[buffer] or b"")[start:end]


def _hash(parts: Iterator[Any]) -> bytes:
    state = hashlib.sha256()
    for part in parts:
        state.update(part)
    return state.digest()
