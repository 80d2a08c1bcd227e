"""The interface that each kind of source implements.

Every back end lists, describes and hands over its tables, which is all that DuckDB and the catalog need. A
`databases.base.DatabaseBackend` also runs SQL of its own.

Construction does no I/O, and every method may be called from any thread. Failures are ToolErrors, and a cancellation
passes through unchanged. A table outside the source's `tables` can't be reached or named through any method.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planloom.data.names import find, quoted, unique
from planloom.data.records import Doubt, QueryContext, Relationship, Source, TableInfo, TooLarge
from planloom.errors import ToolError

if TYPE_CHECKING:
    import pyarrow as pa

MAX_ROWS = 5_000_000
"""The most that are copied out of a database for a query in DuckDB."""


@dataclass(frozen=True)
class Condition:
    """`column operator value`, for one of `=`, `<`, `<=`, `>` and `>=`. With `=`, any of several values."""

    column: str
    operator: str
    values: tuple[Any, ...]


@dataclass(frozen=True)
class ScanRequest:
    """The part of a table that a query can depend on. A back end may hand over more: DuckDB filters again."""

    columns: tuple[str, ...]
    conditions: tuple[Condition, ...] = ()
    limit: int | None = None
    """So many rows are enough. Only given where there are no conditions."""

    @property
    def most_rows(self) -> int:
        """How many to ask a database for: one over the cap at most, so that a table is refused and never cut."""
        return MAX_ROWS + 1 if self.limit is None else min(self.limit, MAX_ROWS + 1)


def require_copyable(rows: int, size: int, label: str, context: QueryContext) -> None:
    """Refuses a copy of a database's table that has too many rows or bytes."""
    context.require_room(size, f"The part of {label} that this query needs")
    if rows > MAX_ROWS:
        raise TooLarge(
            f"This query needs more than {MAX_ROWS:,} rows of {label}, the most that are copied out of a database. "
            f'Filter it by a plain comparison, or pass source="{label.partition(".")[0]}": '
            "with `source`, the query runs in the database."
        )


@dataclass(frozen=True)
class ParquetFile:
    """A file that DuckDB may read itself."""

    path: Path
    version: Hashable
    rows: int
    size: int
    """Roughly, in memory."""
    columns: tuple[str, ...]


@dataclass(frozen=True)
class DeferredColumn:
    """A column that is costly to read, and that is NULL in a scan."""

    name: str
    key: str
    """The column that tells rows apart."""
    read: Callable[[Collection[object] | None], Scan]
    """Gives the scan again, with the column filled in for the rows that have these keys, or for all."""


@dataclass(frozen=True)
class Scan:
    data: pa.Table | ParquetFile
    """For as long as an Arrow table is the same object, DuckDB keeps what it loaded."""
    warnings: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    if_compared: tuple[Doubt, ...] = ()
    """Doubts that bear only on a query which matches, groups or orders their column."""
    if_ordered: tuple[Doubt, ...] = ()
    """Doubts that bear only on a query which depends on their column's order."""
    deferred: DeferredColumn | None = None


class Backend(ABC):
    kind: str
    dialect = "duckdb"
    is_table = False
    """Whether the source is one table, which goes by the source's name."""
    has_cells = False
    """Whether its tables are in files, which `read_cells` reads as they stand."""
    role: str | None = None
    """The role whose rules limit it, if any."""
    scope = ""
    """What is derived from it may be shared only with a back end that has the same scope."""

    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source

    @abstractmethod
    def version(self) -> Hashable:
        """Differs whenever the data may have changed. It is cheap."""

    @abstractmethod
    def tables(self) -> Sequence[str]: ...

    @abstractmethod
    def columns(self, table: str) -> Sequence[str]: ...

    @abstractmethod
    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan: ...

    @abstractmethod
    def describe(self, table: str) -> TableInfo: ...

    @abstractmethod
    def close(self) -> None:
        """Lets go of connections and of whatever is cached in memory. Later calls start afresh."""

    def persistent_version(self, version: Hashable) -> Hashable:
        """That version in a form that means the same to another process, such as file stamps, if it has one."""
        return None

    def relationships(self) -> Sequence[Relationship]:
        return ()

    def find_table(self, name: str) -> str | None:
        """The table that has this name, whatever its case."""
        return find(name, self.tables())

    def find_qualified(self, name: str) -> str | None:
        """The same, by a name that yields to another source's table unless this source's name comes first."""
        return self.find_table(name)

    def default_schema(self) -> str | None:
        """In a database, the schema of the tables whose names have none."""
        return None

    def yields(self, table: str) -> bool:
        """Whether its bare name means another source's table, if there is one. Released queries rely on that."""
        return False

    def skipped(self) -> Sequence[str]:
        """What is there but isn't read, each with the reason."""
        return ()

    @property
    def folder(self) -> Path | None:
        """Where it is, if it is a folder. For a role, only the files that `visible_pages` names may be read."""
        return None

    def visible_pages(self, context: QueryContext) -> Mapping[str, Collection[int | None]] | None:
        """The pages of each document that a role sees. None where no role limits the source."""
        return None

    def cells(self, table: str) -> list[list[Any]]:
        """Those of the whole file or sheet that the table is in, as they stand."""
        raise ToolError(f"{self.label(table)} is not in a file, so it has no cells. Read it with run_sql.")

    def cells_at(self, path: str) -> Callable[[], list[list[Any]]] | None:
        """What reads the cells of the file that has this path within the source, if there is one."""
        return None

    def sole_table(self) -> str | None:
        """The table that the source's bare name means, if there is one."""
        return self.name if self.is_table else None

    def label(self, table: str) -> str:
        return self.name if self.is_table else f"{self.name}.{table}"

    def sql_name(self, table: str) -> str:
        return quoted(self.name) if self.is_table else f"{quoted(self.name)}.{quoted(table)}"

    def permitted(self, present: Iterable[str]) -> list[str]:
        """Those of the tables that are present which the source's `tables` lets through."""
        present = list(present)
        if self.source.tables is None:
            return present
        for table in self.source.tables:
            if find(table, present) is None:
                # No hint: the nearest name may be one that is meant to stay hidden.
                raise ToolError(f'Source "{self.name}" lists "{table}" in `tables`, but has no such table.')
        return [table for table in present if find(table, self.source.tables)]


def scan_of(label: str, table: pa.Table) -> Scan:
    """`table` with no boxed column, and with names that SQL can tell apart."""
    from planloom.values import tables

    portable = tables.portable(table)
    names, warnings = unique(table.column_names)
    doubts = [
        became_text(label, field.name)
        for field, after in zip(table.schema, portable.schema, strict=True)
        if tables.is_boxed(field) and after.type == "large_string"
    ]
    return Scan(
        portable if names == table.column_names else portable.rename_columns(names), tuple(warnings), tuple(doubts)
    )


def became_text(label: str, column: str) -> Doubt:
    text = f'Column "{column}" of {label} holds values that no one SQL type can, so this query reads it as text.'
    return Doubt("Mixed columns became text", text, column)
