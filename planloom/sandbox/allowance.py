"""Holds what a worker's bytes become in the host to a number of bytes.

One byte of MessagePack can become a hundred, and an Arrow column of nulls needs none. So each part of a value is
weighed before it is built. Weights are estimates of CPython's sizes.
"""

import msgpack

from planloom.errors import LimitError, UsageError
from planloom.sandbox.wire import Buffer
from planloom.values import Table, decode

_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_TEXTS = frozenset([*range(0xA0, 0xC0), 0xC4, 0xC5, 0xC6, 0xD9, 0xDA, 0xDB])
_TAGGED = frozenset([0xC7, 0xC8, 0xC9, *range(0xD4, 0xD9)])
_SHARED = frozenset([*range(0x80), 0xC0, 0xC2, 0xC3])
_SIZES = ((_SHARED, 0), (_MAPS, 184), (_ARRAYS, 64), (_TEXTS, 56), (_TAGGED, 112))
# By an item's first byte: its object, and its place in a list or a dict.
_WEIGHTS = [12 + next((size for firsts, size in _SIZES if first in firsts), 32) for first in range(256)]
_HEAVIEST = max(_WEIGHTS)
_SMALL = 1024
_BLOCK = 64 * 1024
_CELL_WEIGHT = 8
# Arrow makes several objects for each column of each batch.
_HEADER_WEIGHT = 16


class Allowance:
    """For one value. Its methods raise LimitError once it is spent."""

    def __init__(self, room: float) -> None:
        self._room = room
        # Bytes admitted on a quick upper bound, and the sum of those bounds.
        self._unweighed: list[Buffer] = []
        self._held = 0

    def admit_packed(self, data: Buffer) -> None:
        if len(data) > _SMALL:
            # A list is allocated at the length that it claims, so the claims must be true.
            _unpacker(data).skip()
        self._unweighed.append(data)
        self._held += _most_weight(data)
        self._spend(0)

    def admit_stream(self, data: Buffer) -> None:
        from planloom.values import ipc, ipc_layout

        headers, cells = ipc_layout.measure(memoryview(data))
        self._spend(headers * _HEADER_WEIGHT + cells * _CELL_WEIGHT)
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
                        decode(cell, _refuse_table)
        return table

    def _spend(self, weight: int) -> None:
        self._room -= weight
        if self._held > self._room:
            for data in self._unweighed:
                self._room -= _weight(data, self._room)
            self._unweighed, self._held = [], 0
        if self._room < 0:
            raise LimitError("The value is too large once decoded.")


def _weight(data: Buffer, enough: float) -> int:
    """Slow and close, for the few values that the quick bound doesn't clear. It stops once past `enough`."""
    items, position, weight = _unpacker(data), 0, len(data)
    while position < len(data) and weight <= enough:
        first = data[position]
        weight += _WEIGHTS[first]
        if first in _MAPS:
            items.read_map_header()
        elif first in _ARRAYS:
            items.read_array_header()
        else:
            items.skip()
        position = items.tell()
    return weight


def _unpacker(data: Buffer) -> msgpack.Unpacker:
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    return unpacker


def _most_weight(data: Buffer) -> int:
    """The weight if every byte began an item."""
    if len(data) <= _SMALL:
        return len(data) * _HEAVIEST
    import numpy as np

    octets = np.frombuffer(data, np.uint8)
    counts = sum(np.bincount(octets[at : at + _BLOCK], minlength=256) for at in range(0, len(octets), _BLOCK))
    return int(np.dot(counts, _WEIGHTS))


def _refuse_table(_: bytes) -> None:
    raise UsageError("a table's cell holds a table")
