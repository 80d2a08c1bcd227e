"""The tables, views, columns, comments and keys of an attached file. No row is read."""

from collections import defaultdict
from dataclasses import dataclass

import duckdb

from planloom.data.catalog import ColumnInfo
from planloom.data.catalog.names import in_quotes

_OURS = "WHERE database_name = current_database()"


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    target: str
    target_columns: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    schema: str
    name: str
    is_view: bool
    comment: str | None
    columns: tuple[ColumnInfo, ...]
    primary_key: tuple[str, ...]
    foreign_keys: tuple[ForeignKey, ...]

    @property
    def key(self) -> str:
        return table_key(self.schema, self.name)

    def within(self, database: str) -> str:
        return ".".join(map(in_quotes, (database, self.schema, self.name)))


def table_key(schema: str, name: str) -> str:
    """A table's name in its source: `orders` in the default schema, and otherwise `sales.orders`."""
    return name if schema.lower() == "main" else f"{schema}.{name}"


def read_tables(connection: duckdb.DuckDBPyConnection) -> list[Table]:
    columns = defaultdict(list)
    for schema, table, name, kind, comment in connection.execute(
        f"SELECT schema_name, table_name, column_name, data_type, comment FROM system.main.duckdb_columns() {_OURS} "
        "AND column_name IS NOT NULL ORDER BY column_index"
    ).fetchall():
        columns[schema, table].append(ColumnInfo(name, kind, comment=comment))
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
        f"SELECT schema_name, table_name, false, comment FROM system.main.duckdb_tables() {_OURS} UNION ALL "
        f"SELECT schema_name, view_name, true, comment FROM system.main.duckdb_views() {_OURS} AND NOT internal "
        "ORDER BY ALL"
    ).fetchall()
    return [
        Table(
            schema,
            name,
            is_view,
            comment,
            tuple(columns[schema, name]),
            primary.get((schema, name), ()),
            tuple(foreign[schema, name]),
        )
        for schema, name, is_view, comment in listed
    ]


def read_macros(connection: duckdb.DuckDBPyConnection) -> frozenset[str]:
    rows = connection.execute(f"SELECT lower(function_name) FROM system.main.duckdb_functions() {_OURS}").fetchall()
    return frozenset(name for (name,) in rows)
