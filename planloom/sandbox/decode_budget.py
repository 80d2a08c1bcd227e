"""Limits the memory that a worker's value takes once the host has decoded it.

One byte of MessagePack can become a hundred, and an Arrow column of nulls needs none. So each part of a value is
measured before it is built. Sizes are estimates of CPython's.
"""

import msgpack

from planloom.errors import LimitError
from planloom.sandbox.wire import Buffer
from planloom.values import Table, codec

_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_TEXTS = frozenset([*range(0xA0, 0xC0), 0xC4, 0xC5, 0xC6, 0xD9, 0xDA, 0xDB])
_TAGGED = frozenset([0xC7, 0xC8, 0xC9, *range(0xD4, 0xD9)])
_SHARED = frozenset([*range(0x80), 0xC0, 0xC2, 0xC3])
_SIZES = ((_SHARED, 0), (_MAPS, 184), (_ARRAYS, 64), (_TEXTS, 56), (_TAGGED, 112))
# By an item's first byte: its object, and its place in a list or a dict.
_ITEM_BYTES = [12 + next((size for firsts, size in _SIZES if first in firsts), 32) for first in range(256)]
_LARGEST_ITEM = max(_ITEM_BYTES)
_SMALL = 1024
_BLOCK = 64 * 1024
_CELL_BYTES = 8
# Arrow makes several objects for each column of each batch.
_BYTES_PER_HEADER_BYTE = 16


class DecodeBudget:
    """For one value. Its methods raise LimitError once it is spent."""

    def __init__(self, room: float) -> None:
        self._remaining = room
        # Bytes admitted on a quick upper bound, and the sum of those bounds.
        self._unmeasured: list[Buffer] = []
        self._upper_bound = 0

    def admit_packed(self, data: Buffer) -> None:
        if len(data) > _SMALL:
            # A list is allocated at the length that it claims, so the claims must be true.
            _unpacker(data).skip()
        self._unmeasured.append(data)
        self._upper_bound += _upper_bound_of(data)
        self._spend(0)

    def admit_stream(self, data: Buffer) -> None:
        from planloom.values import ipc, ipc_layout

        headers, cells = ipc_layout.measure(memoryview(data))
        self._spend(headers * _BYTES_PER_HEADER_BYTE + cells * _CELL_BYTES)
        ipc.require_canonical(data)

    def admit_boxed(self, table: Table) -> Table:
        """Decodes each boxed cell once, so that no table is stored that can't be read back."""
        from planloom.values.tables import is_boxed

        for field, column in zip(table.arrow.schema, table.arrow.columns, strict=True):
            if is_boxed(field):
                for start in range(0, len(column), _BLOCK):
                    cells = column.slice(start, _BLOCK).drop_null().to_pylist()
                    self.admit_packed(msgpack.Packer().pack_array_header(len(cells)) + b"".join(cells))
                    for cell in cells:
                        if len(cell) > _SMALL:
                            _unpacker(cell).skip()
                        codec.unpack(cell)
        return table

    def _spend(self, size: int) -> None:
        self._remaining -= size
        if self._upper_bound > self._remaining:
            for data in self._unmeasured:
                self._remaining -= _measure(data, self._remaining)
            self._unmeasured, self._upper_bound = [], 0
        if self._remaining < 0:
            raise LimitError("The value is too large once decoded.")


def _measure(data: Buffer, enough: float) -> int:
    """Slow and accurate, for the few values that the quick bound doesn't clear. It stops once past `enough`."""
    items, position, size = _unpacker(data), 0, len(data)
    while position < len(data) and size <= enough:
        first = data[position]
        size += _ITEM_BYTES[first]
        if first in _MAPS:
            items.read_map_header()
        elif first in _ARRAYS:
            items.read_array_header()
        else:
            items.skip()
        position = items.tell()
    return size


def _unpacker(data: Buffer) -> msgpack.Unpacker:
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    return unpacker


def _upper_bound_of(data: Buffer) -> int:
    """The size if every byte began an item."""
    if len(data) <= _SMALL:
        return len(data) * _LARGEST_ITEM
    import numpy as np

    octets = np.frombuffer(data, np.uint8)
    counts = sum(np.bincount(octets[at : at + _BLOCK], minlength=256) for at in range(0, len(octets), _BLOCK))
    return int(np.dot(counts, _ITEM_BYTES))
