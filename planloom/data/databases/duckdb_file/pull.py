"""Copies the columns and rows of a table that a query across sources needs."""

import re
from datetime import date, datetime
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa

from planloom.data.backend import Condition, Scan, ScanRequest, require_copyable
from planloom.data.databases.duckdb_file.snapshot import DuckDBSnapshot
from planloom.data.names import in_quotes
from planloom.data.records import QueryContext
from planloom.data.sql.results import fetch

# The column types in which a bound value surely compares as it does in the query, where it may be a literal.
_COMPARABLE = {
    int: r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|DECIMAL\(\d+,\d+\)",
    float: "DOUBLE",
    str: "VARCHAR|DATE|TIMESTAMP|TIMESTAMP WITH TIME ZONE|UUID",
    date: "DATE|TIMESTAMP|TIMESTAMP WITH TIME ZONE",
    datetime: "TIMESTAMP|TIMESTAMP WITH TIME ZONE",
}


def pull(snapshot: DuckDBSnapshot, name: str, request: ScanRequest, context: QueryContext) -> Scan:
    table, label = snapshot.table(name), snapshot.backend.label(name)
    types = {column.name: column.type for column in table.columns}
    conditions = [condition for condition in request.conditions if _is_safe(condition, types[condition.column])]
    values: list[Any] = [value for condition in conditions for value in condition.values]
    sql = (
        f"SELECT {', '.join(map(in_quotes, request.columns))} FROM {table.within(snapshot.database)} "
        f"WHERE {' AND '.join(map(_sql, conditions)) or 'true'}"
    ) + ("" if request.limit is None else f" LIMIT {request.most_rows}")

    def copy(connection: duckdb.DuckDBPyConnection) -> pa.Table:
        return fetch(
            connection.sql(sql, params=values or None), partial(require_copyable, label=label, context=context)
        )

    # Otherwise UUIDs and JSON would arrive as text, and huge integers as decimals.
    with snapshot.reading(context, "SET arrow_lossless_conversion = true") as session:
        return Scan(session.perform(copy, context))


def _is_safe(condition: Condition, column_type: str) -> bool:
    # The copy has no collation. Under one, `=` can only keep more rows, but `<` may keep fewer.
    if column_type == "VARCHAR" and condition.operator != "=":
        return False
    return all(re.fullmatch(_COMPARABLE.get(type(value), ""), column_type) for value in condition.values)


def _sql(condition: Condition) -> str:
    operator = "IN" if condition.operator == "=" else condition.operator
    return f"{in_quotes(condition.column)} {operator} ({', '.join('?' * len(condition.values))})"
