"""Reads the headers of an Arrow IPC stream, to learn what it would become before Arrow builds any of it.

Arrow's reader follows offsets wherever they point and inflates whatever is compressed, and has no limit on either.
The headers are FlatBuffers, whose fields are known by their positions in Arrow's Message.fbs and Schema.fbs.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

_SCHEMA, _RECORD_BATCH = 1, 3
_TIMESTAMP = 10
_CONTINUATION = 0xFFFFFFFF
_LEAST_ENTRY_BYTES = 8


@dataclass(frozen=True)
class _Record:
    data: memoryview
    start: int

    def _read(self, form: str, at: int) -> int:
        if at < 0:
            raise ValueError("an offset points outside its header")
        return int(struct.unpack_from(form, self.data, at)[0])

    def _follow(self, at: int) -> int:
        return at + self._read("<I", at)

    def find(self, field: int) -> int:
        """Where the field is, or 0 if it is absent."""
        index, slot = self.start - self._read("<i", self.start), 4 + 2 * field
        offset = self._read("<H", index + slot) if slot < self._read("<H", index) else 0
        return offset and self.start + offset

    def number(self, field: int, form: str) -> int:
        return self._read(form, at) if (at := self.find(field)) else 0

    def record(self, field: int) -> "_Record":
        if not (at := self.find(field)):
            raise ValueError("a header is incomplete")
        return _Record(self.data, self._follow(at))

    def items(self, field: int, width: int) -> range:
        """Where each item of a vector, or each byte of a string, is."""
        if not (at := self.find(field)):
            return range(0)
        first = self._follow(at) + 4
        return range(first, first + width * self._read("<I", first - 4), width)

    def records(self, field: int) -> Iterator["_Record"]:
        return (_Record(self.data, self._follow(at)) for at in self.items(field, 4))

    def pairs(self, field: int) -> list[tuple[int, int]]:
        return [(self._read("<Q", at), self._read("<Q", at + 8)) for at in self.items(field, 16)]


def measure(stream: memoryview) -> tuple[int, int]:
    """The bytes of headers and the number of cells, nested ones included. ValueError if the data could expand."""
    position = headers = cells = 0
    try:
        while True:
            marker, size = struct.unpack_from("<II", stream, position)
            if marker != _CONTINUATION:
                raise ValueError("a message has no marker")
            if size == 0:
                return headers, cells
            header = stream[position + 8 : position + 8 + size]
            message = _Record(header, struct.unpack_from("<I", header)[0])
            kind, body = message.number(1, "B"), message.number(3, "<Q")
            if kind != (_RECORD_BATCH if position else _SCHEMA) or message.items(4, 4):
                raise ValueError("it has a message that is not plain data")
            if position:
                cells += _cells(message.record(2), body)
            else:
                _check_schema(message.record(2), len(header))
            headers += size
            position += 8 + size + body
    except (struct.error, OverflowError, RecursionError):
        raise ValueError("it is cut short or damaged") from None


def _cells(batch: _Record, body: int) -> int:
    if batch.find(3):
        raise ValueError("it is compressed")
    if sum(length for _, length in batch.pairs(2)) > body:
        raise ValueError("its buffers overlap")
    return max(batch.number(0, "<Q"), sum(length for length, _ in batch.pairs(1)))


def _check_schema(schema: _Record, room: int) -> None:
    for size in _sizes(schema, children=1, metadata=2):
        room -= _LEAST_ENTRY_BYTES + size
        if room < 0:
            raise ValueError("its columns' descriptions overlap")


def _sizes(parent: _Record, children: int, metadata: int) -> Iterator[int]:
    """The length of the text in each entry below a schema or a field."""
    for entry in parent.records(metadata):
        yield len(entry.items(0, 1)) + len(entry.items(1, 1))
    for field in parent.records(children):
        zone = field.record(3).items(1, 1) if field.number(2, "B") == _TIMESTAMP else ()
        yield len(field.items(0, 1)) + len(zone)
        yield from _sizes(field, children=5, metadata=6)
