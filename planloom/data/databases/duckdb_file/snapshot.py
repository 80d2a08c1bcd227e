"""One version of a DuckDB file: its tables, columns and keys, and sessions that are attached to it."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from planloom import cancellation
from planloom.data.backend import Backend
from planloom.data.names import UnknownName, in_quotes, listing
from planloom.data.records import ColumnInfo, QueryContext, TableInfo
from planloom.data.sql.runner import explained
from planloom.data.sql.session import DuckDBError, DuckDBSession, literal
from planloom.errors import ToolError, suggest

_OURS = "WHERE database_name = current_database()"
BEHIND_VIEWS = "planloom_file"
"""What the file is attached as where a query may see only some of it."""

_WAIT_SECONDS = 5
_IN_USE = ("Could not set lock", "Unique file handle conflict", "used by another process")


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    target: str
    target_columns: tuple[str, ...]


@dataclass(frozen=True)
class StoredTable:
    schema: str
    name: str
    is_view: bool
    comment: str | None
    columns: tuple[ColumnInfo, ...]
    primary_key: tuple[str, ...]
    foreign_keys: tuple[ForeignKey, ...]
    sql: str
    expressions: Mapping[str, str]
    """Those of its generated columns and its defaults, which DuckDB lists alike."""

    @property
    def key(self) -> str:
        return table_key(self.schema, self.name)

    def within(self, database: str) -> str:
        return ".".join(map(in_quotes, (database, self.schema, self.name)))


def table_key(schema: str, name: str) -> str:
    """A table's name in its source: `orders` in the default schema, and otherwise `sales.orders`."""
    return name if schema.lower() == "main" else f"{schema}.{name}"


def read_tables(connection: duckdb.DuckDBPyConnection) -> list[StoredTable]:
    columns = defaultdict(list)
    expressions: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for schema, table, name, kind, comment, expression in connection.execute(
        "SELECT schema_name, table_name, column_name, data_type, comment, column_default "
        f"FROM system.main.duckdb_columns() {_OURS} AND column_name IS NOT NULL ORDER BY column_index"
    ).fetchall():
        columns[schema, table].append(ColumnInfo(name, kind, comment=comment))
        expressions[schema, table] |= {name: expression} if expression else {}
    primary, foreign = {}, defaultdict(list)
    for schema, table, kind, ours, target, theirs in connection.execute(
        "SELECT schema_name, table_name, constraint_type, constraint_column_names, referenced_table, "
        f"referenced_column_names FROM system.main.duckdb_constraints() {_OURS}"
    ).fetchall():
        if kind == "PRIMARY KEY":
            primary[schema, table] = tuple(ours)
        elif kind == "FOREIGN KEY":  # DuckDB keeps both ends in one schema.
            foreign[schema, table].append(ForeignKey(tuple(ours), table_key(schema, target), tuple(theirs)))
    listed = connection.execute(
        f"SELECT schema_name, table_name, false, comment, sql FROM system.main.duckdb_tables() {_OURS} UNION ALL "
        f"SELECT schema_name, view_name, true, comment, sql FROM system.main.duckdb_views() {_OURS} "
        "AND NOT internal ORDER BY ALL"
    ).fetchall()
    return [
        StoredTable(
            schema,
            name,
            is_view,
            comment,
            tuple(columns[schema, name]),
            primary.get((schema, name), ()),
            tuple(foreign[schema, name]),
            sql or "",
            expressions[schema, name],
        )
        for schema, name, is_view, comment, sql in listed
    ]


def read_macros(connection: duckdb.DuckDBPyConnection) -> frozenset[str]:
    rows = connection.execute(f"SELECT lower(function_name) FROM system.main.duckdb_functions() {_OURS}").fetchall()
    return frozenset(name for (name,) in rows)


class DuckDBSnapshot:
    def __init__(self, backend: Backend, path: Path) -> None:
        self.backend = backend
        self.is_restricted = backend.source.tables is not None
        # DuckDB keeps the name "main" for itself.
        self.database = "main_file" if backend.name.lower() == "main" else backend.name
        self.described: dict[str, TableInfo] | None = None
        self._path = path
        context = QueryContext()
        with self.reading(context) as session:
            present = {table.key: table for table in session.perform(read_tables, context)}
            self.macros = session.perform(read_macros, context) if self.is_restricted else frozenset()
        self.tables = {key: present[key] for key in backend.permitted(present)}
        self.hidden = {table.name.lower() for key, table in present.items() if key not in self.tables}
        self.spellings = {key.lower(): table for key, table in self.tables.items()}

    def table(self, name: str) -> StoredTable:
        if table := self.spellings.get(name.lower()):
            return table
        elsewhere = [key for key, table in self.tables.items() if table.name.lower() == name.lower()]
        hint = f' Did you mean "{elsewhere[0]}"?' if elsewhere else suggest(name, self.tables)
        raise UnknownName(
            f'No table "{name}" in source "{self.backend.name}".{hint} The tables are: {listing(self.tables)}.'
        )

    def reading(self, context: QueryContext, settings: str = "") -> AbstractContextManager[DuckDBSession]:
        return self._session(f"{self._attach(self.database, 'READ_ONLY')}; {settings}", context)

    @contextmanager
    def reading_only(self, tables: Sequence[StoredTable], context: QueryContext) -> Iterator[DuckDBSession]:
        """Where names lead to views of `tables` and to nothing else, so a name that our parser misses isn't there."""
        database = in_quotes(self.database)
        views = "".join(
            f"CREATE SCHEMA IF NOT EXISTS {database}.{in_quotes(table.schema)};"
            f"CREATE VIEW {table.within(self.database)} AS FROM {table.within(BEHIND_VIEWS)};"
            for table in tables
        )
        # Binding a view may read files, so the views are made only once the locks are on.
        setup = f"{self._attach(BEHIND_VIEWS, 'READ_ONLY')}; ATTACH ':memory:' AS {database}; USE {database}.main"
        with self._session(setup, context) as session:
            session.perform(lambda connection: connection.execute(views), context)
            yield session

    def writing(self, context: QueryContext) -> AbstractContextManager[DuckDBSession]:
        return self._session(self._attach(self.database, "READ_WRITE"), context)

    def _attach(self, name: str, mode: str) -> str:
        # Without TYPE, a file of another kind would make DuckDB look for an extension.
        path = literal(str(self._path.resolve()))
        return f"ATTACH {path} AS {in_quotes(name)} (TYPE duckdb, {mode}); USE {in_quotes(name)}.main"

    @contextmanager
    def _session(self, setup: str, context: QueryContext) -> Iterator[DuckDBSession]:
        with closing(self._when_free(setup, context)) as session:
            try:
                yield session
            except DuckDBError as error:
                raise explained(self.without_hints(str(error)), {}, context) from None

    def without_hints(self, message: str) -> str:
        """Without DuckDB's guess at what was meant, where that may be a table that is to stay hidden."""
        return message.partition("\nDid you mean")[0] if self.is_restricted else message

    def _when_free(self, setup: str, context: QueryContext) -> DuckDBSession:
        file = f'{self._path.name} (source "{self.backend.name}")'
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            try:
                return DuckDBSession((), context, setup)
            except DuckDBError as error:
                if not any(sign in str(error) for sign in _IN_USE):
                    raise ToolError(f"{file} can't be opened. {error}") from None
            if time.monotonic() > deadline:
                raise ToolError(
                    f"{file} is in use by another connection, and DuckDB doesn't share a file with a writer. "
                    "Close that connection, and try again."
                )
            cancellation.check()
            time.sleep(cancellation.CHECK_SECONDS)
