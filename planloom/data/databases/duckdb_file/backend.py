"""A DuckDB file as a source. Each call attaches it to a new locked-down session; only its layout is kept."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from planloom.data.backend import Scan, ScanRequest
from planloom.data.databases.base import DatabaseBackend
from planloom.data.files.stamp import settled_stamp
from planloom.data.records import QueryContext, QueryResult, Relationship, Source, TableInfo
from planloom.data.sql.statement import Batch, Statement
from planloom.errors import ToolError

if TYPE_CHECKING:
    from planloom.data.databases.duckdb_file.snapshot import DuckDBSnapshot


class DuckDBBackend(DatabaseBackend):
    kind = dialect = "duckdb"

    def __init__(self, name: str, source: Source, path: Path) -> None:
        super().__init__(name, source)
        self.path = path
        self._current: tuple[Hashable, DuckDBSnapshot] | None = None

    def version(self) -> Hashable:
        try:
            path = self.path.resolve()
            main = settled_stamp(path)
        except OSError as error:
            raise ToolError(f'{self.path.name} (source "{self.name}") can\'t be read: {error}.') from None
        try:
            # Commits stay in the log until a checkpoint.
            return main, settled_stamp(path.with_name(f"{path.name}.wal"))
        except OSError:
            return main, None

    def persistent_version(self, version: Hashable) -> Hashable:
        return version

    def tables(self) -> Sequence[str]:
        return list(self._snapshot().tables)

    def columns(self, table: str) -> Sequence[str]:
        return [column.name for column in self._snapshot().table(table).columns]

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        from planloom.data.databases.duckdb_file.pull import pull

        return pull(self._snapshot(), table, request, context)

    def describe(self, table: str) -> TableInfo:
        from planloom.data.databases.duckdb_file.describe import describe_all

        snapshot = self._snapshot()
        if snapshot.described is None:
            # All at once, since opening the file costs more than describing a table.
            snapshot.described = describe_all(snapshot, self.sql_name)
        return snapshot.described[snapshot.table(table).key]

    def relationships(self) -> Sequence[Relationship]:
        tables = self._snapshot().tables
        return [
            Relationship(self.sql_name(name), key.columns, self.sql_name(key.target), key.target_columns, "declared")
            for name, table in tables.items()
            for key in table.foreign_keys
            if key.target in tables
        ]

    def default_schema(self) -> str:
        return "main"

    def views(self) -> dict[str, str]:
        """Each one's definition."""
        return {name: table.sql for name, table in self._snapshot().tables.items() if table.is_view}

    def generated(self, table: str) -> Mapping[str, str]:
        """What each column is computed from, or has as its default."""
        return self._snapshot().table(table).expressions

    def definition(self, table: str) -> str:
        stored = self._snapshot().table(table)
        return " ".join([stored.sql, *(column.type for column in stored.columns)])

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        from planloom.data.databases.duckdb_file import statements

        return statements.query(self._snapshot(), statement, context)

    def write(self, batch: Batch, context: QueryContext) -> int:
        from planloom.data.databases.duckdb_file import statements

        return statements.write(self._snapshot(), batch, context)

    def check(self, statement: Statement) -> None:
        from planloom.data.databases.duckdb_file import statements

        statements.check(self._snapshot(), statement)

    def close(self) -> None:
        self._current = None

    def _snapshot(self) -> DuckDBSnapshot:
        from planloom.data.databases.duckdb_file.snapshot import DuckDBSnapshot

        version, current = self.version(), self._current
        if current is None or current[0] != version:
            current = self._current = version, DuckDBSnapshot(self, self.path)
        return current[1]
