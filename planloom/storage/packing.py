"""A journal's values as bytes: small ones whole, large ones as the names of blobs."""

from collections.abc import Callable
from typing import Any, Protocol, get_args

from planloom.storage.blobs import Blobs
from planloom.values import Shape, Table, decode, encode
from planloom.values.serialization import from_inline, inline

_INLINE_BYTES = 64 * 1024
# A byte that starts neither MessagePack nor an inline table.
_ELSEWHERE = b"\xc1"
_SHAPES = get_args(Shape)


class BlobReader(Protocol):
    """A workspace's blobs, or a bundle's."""

    def table(self, name: str) -> Table: ...

    def content(self, name: str) -> bytes: ...


def pack(value: object, blobs: Blobs, holder: str) -> bytes:
    def put(table: Table) -> bytes:
        if table.arrow.nbytes < _INLINE_BYTES:
            return inline(table)
        return _ELSEWHERE + bytes([_SHAPES.index(table.shape)]) + blobs.put_table(table, holder).encode()

    data = encode(value, put)
    return data if len(data) < 2 * _INLINE_BYTES else _ELSEWHERE + blobs.put_bytes(data, ".value", holder).encode()


def packed_bytes(data: bytes, blobs: BlobReader) -> bytes:
    """The MessagePack that `data` is, or names."""
    return blobs.content(data[1:].decode()) if data.startswith(_ELSEWHERE) else data


def unpack(
    data: bytes,
    blobs: BlobReader,
    each_table: Callable[[Table], Any] = lambda table: table,
    read_inline: Callable[[bytes], Table] = from_inline,
) -> Any:
    def get(reference: bytes) -> Any:
        if reference.startswith(_ELSEWHERE):
            return each_table(blobs.table(reference[2:].decode()).shaped(_SHAPES[reference[1]]))
        return each_table(read_inline(reference))

    return decode(packed_bytes(data, blobs), get)


def blobs_in(data: bytes, blobs: BlobReader) -> set[str]:
    """The names of the blobs that a packed value needs. No table is read."""
    names = {data[1:].decode()} if data.startswith(_ELSEWHERE) else set()

    def note(reference: bytes) -> None:
        if reference.startswith(_ELSEWHERE):
            names.add(reference[2:].decode())

    if _ELSEWHERE in data:
        decode(packed_bytes(data, blobs), note)
    return names
