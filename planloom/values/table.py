"""A table on its way between a plan, the journal and storage."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from planloom.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

# The order is a stored format.
Shape = Literal["rows", "frame", "arrow"]


def is_tabular(value: object) -> bool:
    """Whether this is a `Table`, a DataFrame or an Arrow table. It imports nothing."""
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    return (
        isinstance(value, Table)
        or (pandas is not None and isinstance(value, getattr(pandas, "DataFrame", ())))
        or (arrow is not None and isinstance(value, getattr(arrow, "Table", ())))
    )


@dataclass(eq=False)
class Table:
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
        if is_tabular(data):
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

        if self.shape == "rows":
            return tables.to_rows(self.arrow)
        return tables.to_frame(self.arrow) if self.shape == "frame" else self.arrow

    def __repr__(self) -> str:
        return f"<table of {self.arrow.num_rows:,} rows and {self.arrow.num_columns} columns>"
