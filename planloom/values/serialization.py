"""`Table`, and the encoding of values that may hold tables, as they pass between a plan, the journal and storage.

Arrow and pandas are imported only when there is a table.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

from planloom.errors import UsageError
from planloom.values import codec
from planloom.values.media import caption

if TYPE_CHECKING:
    import pyarrow as pa

# The order is a stored format.
Shape = Literal["rows", "frame", "arrow"]
SHAPES: tuple[Shape, ...] = get_args(Shape)


@dataclass(eq=False)
class Table(codec.BaseTable):
    """Arrow data in the form that `tables.canonical` gives, and the shape in which its receiver wants it."""

    arrow: pa.Table
    shape: Shape = "arrow"
    known_digest: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, data: Any) -> Table:
        """A list of dicts, a DataFrame or an Arrow table, keeping its shape."""
        import pyarrow as pa

        from planloom.values import tables

        if isinstance(data, Table):
            return data
        if isinstance(data, pa.Table):
            return cls(tables.canonical(data), "arrow")
        if codec.is_tabular(data):
            from planloom.values.frames import from_frame

            return cls(from_frame(data), "frame")
        if isinstance(data, list | tuple):
            return cls(tables.from_rows(data), "rows")
        raise UsageError(f"A table is a list of dicts, a DataFrame or an Arrow table, not {type(data).__name__}.")

    @classmethod
    def from_ipc(cls, buffer: Any, shape: Shape = "arrow") -> Table:
        """Reads bytes that can't be trusted."""
        from planloom.values import ipc

        return cls(ipc.read(buffer), shape)

    def to_ipc(self) -> bytes:
        return b"".join(self.ipc_pieces())

    def ipc_pieces(self) -> list[bytes | memoryview]:
        from planloom.values import ipc

        return ipc.write(self.arrow)

    @property
    def digest(self) -> str:
        if self.known_digest is None:
            from planloom.values.digest import table_digest

            self.known_digest = table_digest(self.arrow)
        return self.known_digest

    def shaped(self, shape: Shape) -> Table:
        return Table(self.arrow, shape, self.known_digest)

    def open(self) -> Any:
        """The list of dicts, the DataFrame or the Arrow table."""
        from planloom.values import tables

        if self.shape == "frame":
            from planloom.values.frames import to_frame

            return to_frame(self.arrow)
        return tables.to_rows(self.arrow) if self.shape == "rows" else self.arrow

    def __repr__(self) -> str:
        return f"<table of {self.arrow.num_rows:,} rows and {self.arrow.num_columns} columns>"


def inline(table: Table) -> bytes:
    """A table as self-contained bytes."""
    return bytes([SHAPES.index(table.shape)]) + table.to_ipc()


def from_inline(data: bytes) -> Table:
    return Table.from_ipc(data[1:], SHAPES[data[0]])


def encode(value: Any, put: Callable[[Table], bytes] = inline) -> bytes:
    """`value` as bytes. `put` gives the bytes that stand for each table."""
    return codec.pack(value, lambda table: put(Table.of(table)))


def decode(data: bytes | memoryview, get: Callable[[bytes], Any] = from_inline) -> Any:
    """The value that `encode` wrote. `get` is given what `put` returned."""
    return codec.unpack(data, get)


def snapshot(value: Any, each_table: Callable[[Table], Any]) -> Any:
    """A copy of `value` in the value types, with what `each_table` gives in place of each table."""
    return codec.copy(value, lambda table: each_table(Table.of(table)))


def plain(value: Any) -> Any:
    """`value` as it would arrive after passing into or out of the sandbox."""
    return snapshot(value, Table.open)


def fingerprint(value: Any) -> str:
    """A short digest of `value`, in which a table counts by its own digest."""
    return hashlib.sha256(encode(value, lambda table: f"{table.shape} {table.digest}".encode())).hexdigest()[:32]


def as_rows(table: Any) -> Any:
    """Any kind of table, as a list of dicts."""
    return Table.of(table).shaped("rows").open()


def jsonable(value: Any) -> Any:
    """`value` in JSON's types, with each table as its rows."""
    return codec.json_value(value, as_rows)


def to_json(value: Any, *, indent: int | None = None) -> str:
    return codec.json_text(codec.json_value(value, as_rows), indent)


def shown_json(value: Any) -> str:
    """As `to_json`, for a person or a model to read: an image or a PDF is named, and not written out."""
    return codec.json_text(codec.json_value(value, as_rows, lambda data: caption(data) or jsonable(data)))
