"""`information_schema`: the tables and columns that one caller may query, and nothing of DuckDB's own."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pyarrow as pa

from planloom.data.backend import Backend, Scan, ScanRequest
from planloom.data.catalog import Catalog
from planloom.data.records import QueryContext, Source, TableInfo
from planloom.data.sql.analysis import analyse
from planloom.data.sql.statement import Statement, replaced, tokens

NAME = "information_schema"
# DuckDB keeps the real name for itself. No source can have this one.
MOUNTED_AS = "information schema"
_TABLE = ("table_catalog", "table_schema", "table_name")
_COLUMNS = {
    "schemata": ("catalog_name", "schema_name"),
    "tables": (*_TABLE, "table_type"),
    "columns": (*_TABLE, "column_name", "ordinal_position", "data_type", "is_nullable"),
}


class InformationSchema(Backend):
    """Each source is a schema, so `table_schema.table_name` can always be queried."""

    kind = NAME

    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        super().__init__(NAME, Source(NAME))
        self._catalog = catalog

    def version(self) -> Hashable:
        return None

    def tables(self) -> Sequence[str]:
        return list(_COLUMNS)

    def columns(self, table: str) -> Sequence[str]:
        return _COLUMNS[table]

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        sources = self._catalog().sources
        tables = [(("planloom", source.name, info.name), info) for source in sources for info in source.tables]
        rows: list[tuple[Any, ...]]
        if table == "schemata":
            rows = [("planloom", source.name) for source in sources]
        elif table == "tables":
            rows = [(*place, "VIEW" if info.is_view else "BASE TABLE") for place, info in tables]
        else:
            rows = [
                (*place, column.name, position, column.type, "NO" if column.name in info.primary_key else "YES")
                for place, info in tables
                for position, column in enumerate(info.columns, 1)
            ]
        schema = pa.schema((name, "int64" if name == "ordinal_position" else "string") for name in _COLUMNS[table])
        problems = [(source.name, source.problem) for source in sources]
        problems += [(info.sql_name, info.problem) for _, info in tables if table == "columns"]
        return Scan(
            pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema),
            tuple(f"{NAME}.{table} lacks what is in {name}. {problem}" for name, problem in problems if problem),
        )

    def describe(self, table: str) -> TableInfo:
        return TableInfo(table, self.sql_name(table))

    def close(self) -> None:
        pass


def is_all_that_is_read(sql: str) -> bool:
    return {reference.schema.lower() for reference in analyse(sql).references} == {NAME}


def redirected(statement: Statement) -> Statement:
    """The statement, with the name under which these tables are in DuckDB."""
    if NAME not in statement.sql.lower():
        return statement
    pairs = pairwise(tokens(statement.sql, "duckdb"))
    schemas = [token for token, following in pairs if token.name == NAME and following.text == "."]
    return replace(statement, sql=replaced(statement.sql, dict.fromkeys(schemas, f'"{MOUNTED_AS}"')))
