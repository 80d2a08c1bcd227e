"""A SQLite database between two changes: its schema, its open connections and what has been learned of it."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from planloom.data.databases.sqlite.clock import NONDETERMINISTIC, pinned
from planloom.data.databases.sqlite.connection import SQLiteConnection, connect
from planloom.data.files.stamp import stamp
from planloom.data.names import in_quotes
from planloom.data.records import QueryContext
from planloom.data.sql.pool import Pool
from planloom.data.sql.statement import tokens

_INTERNAL_SUFFIXES = (
    *("content", "segments", "segdir", "docsize", "stat", "data", "idx", "config"),  # Of full-text tables.
    *("node", "parent", "rowid"),  # Of R-trees.
)


@dataclass(frozen=True)
class DeclaredColumn:
    name: str
    type: str
    key_position: int


class SQLiteSnapshot:
    def __init__(self, path: Path, permitted: Callable[[Iterable[str]], list[str]]) -> None:
        self.path = path
        self._stamp = stamp(path)
        self._pool: Pool[SQLiteConnection] = Pool(8)
        self._columns: dict[str, list[DeclaredColumn]] = {}
        # A commit to a write-ahead log leaves the file as it was. Only a connection that stays open sees it.
        self._watcher = connect(path, "ro")
        try:
            self._data_version = self._watcher.execute("PRAGMA data_version").fetchone()
            self.is_utf8 = self._watcher.execute("PRAGMA encoding").fetchone() == ("UTF-8",)
            self.schema = self._watcher.execute(
                r"SELECT type, name, tbl_name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\'"
            ).fetchall()
            virtual = [name for _, name, _, sql in self.schema if sql.upper().startswith("CREATE VIRTUAL")]
            internal = {f"{name}_{suffix}" for name in virtual for suffix in _INTERNAL_SUFFIXES}
            names = {name for kind, name, _, _ in self.schema if kind in ("table", "view")}
            self.tables = permitted(sorted(names - internal))
        except BaseException:
            self._watcher.close()
            raise
        self.views = {name: sql for kind, name, _, sql in self.schema if kind == "view"}
        self.spellings = {table.lower(): table for table in self.tables}
        self._nondeterministic_views: set[str] = set()
        # A view may be built on another, so they are gone through until no more are found.
        while (
            found := {v.lower() for v, sql in self.views.items() if self.is_nondeterministic(sql)}
        ) != self._nondeterministic_views:
            self._nondeterministic_views = found

    def is_current(self) -> bool:
        return (
            stamp(self.path) == self._stamp
            and self._watcher.execute("PRAGMA data_version").fetchone() == self._data_version
        )

    def reader(self) -> AbstractContextManager[SQLiteConnection]:
        return self._pool.lend("reader", lambda: connect(self.path, "ro"))

    @contextmanager
    def reading(self, sql: str, context: QueryContext) -> Iterator[SQLiteConnection]:
        """A connection on which to run `sql`, under the run's limits and clock."""
        with ExitStack() as stack:
            if self.is_nondeterministic(sql):
                connection = stack.enter_context(closing(connect(self.path, "ro")))
                stack.enter_context(pinned(connection, context))
            else:
                connection = stack.enter_context(self.reader())
            with connection.cancellable(context):
                yield connection

    def is_nondeterministic(self, sql: str) -> bool:
        """Whether the result of `sql` may depend on the clock or on chance."""
        views = self._nondeterministic_views
        return bool(
            NONDETERMINISTIC.search(sql) or (views and any(token.name in views for token in tokens(sql, "sqlite")))
        )

    def schema_only(self) -> AbstractContextManager[SQLiteConnection]:
        """An empty database with only the permitted tables. What compiles there can name nothing else."""
        return self._pool.lend("stand-in", self._make_schema_only)

    def columns(self, table: str) -> list[DeclaredColumn]:
        if table not in self._columns:
            with self.reader() as connection:
                rows = connection.execute(f"PRAGMA table_xinfo({in_quotes(table)})").fetchall()
            self._columns[table] = [
                DeclaredColumn(name, kind, key) for _, name, kind, _, _, key, hidden in rows if hidden != 1
            ]
        return self._columns[table]

    def close(self) -> None:
        self._pool.close()
        self._watcher.close()

    def _make_schema_only(self) -> SQLiteConnection:
        connection = connect(self.path, "memory")
        for kind, _, table, sql in self.schema:
            if kind in ("table", "index") and table in self.tables:
                # One that needs an extension or a collation of its program gets plain columns below.
                with suppress(sqlite3.Error):
                    connection.execute(sql)
        for table in self.tables:
            with suppress(sqlite3.Error):  # A broken view must not take the other tables with it.
                columns = ", ".join(in_quotes(column.name) for column in self.columns(table))
                connection.execute(f"CREATE TABLE IF NOT EXISTS {in_quotes(table)} ({columns})")
        return connection
