"""Runs one query in DuckDB: finds its tables, fetches what it needs of them, and translates failures."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa

from planloom.data.backend import Backend, scan_of
from planloom.data.names import no_column
from planloom.data.records import QueryContext, QueryResult
from planloom.data.sql.analysis import analyse
from planloom.data.sql.guard import require_read_only
from planloom.data.sql.namespace import available, targets
from planloom.data.sql.pool import Pool
from planloom.data.sql.session import DuckDBError, DuckDBSession, QueryInput
from planloom.data.sql.statement import Statement, tokens
from planloom.errors import ToolError
from planloom.text import shorten

_NO_COLUMN = re.compile(r'Referenced column "(.+?)" (?:was )?not found|does not have a column named "(.+?)"')


def run(
    statement: Statement, backends: Sequence[Backend], sessions: Pool[DuckDBSession], context: QueryContext
) -> QueryResult:
    if tokens(statement.sql, "duckdb")[0].name == "show":
        raise ToolError(f"SHOW is not available; DESCRIBE gives a table's columns. {available(backends)}")
    require_read_only(statement.sql)
    query = analyse(statement.sql)
    inputs, read = [], []
    warnings: list[str] = []
    columns: dict[str, Sequence[str]] = {}
    for target, references in sorted(targets(query, backends).items(), key=lambda item: item[0].label):
        if target.backend is None:
            scan = scan_of(target.label, context.artifact(target.table))
        else:
            columns[target.label] = target.backend.columns(target.table)
            request = query.request(references, columns[target.label], statement.params)
            scan = target.backend.scan(target.table, request, context)
            read.append(target.label)
        if isinstance(scan.data, pa.Table):
            columns.setdefault(target.label, scan.data.column_names)
            if not scan.data.num_columns:
                raise ToolError(
                    f"{target.label} is empty and has no columns, so SQL can't read it. Test for that first."
                )
        names = {(reference.schema.lower() or "main", reference.name) for reference in references}
        inputs.append(QueryInput(tuple(sorted(names)), scan.data))
        warnings += scan.warnings

    key = tuple(each.key for each in inputs), context.timezone, context.memory_mb
    try:
        with sessions.lend(key, lambda: DuckDBSession(inputs, context)) as session:
            table, more = session.run(statement, inputs, context)
    except DuckDBError as error:
        raise explained(str(error), columns, context) from None
    return QueryResult(table, tuple(dict.fromkeys(warnings + more)), tuple(read))


def explained(message: str, columns: Mapping[str, Sequence[str]], context: QueryContext) -> ToolError:
    if missing := _NO_COLUMN.search(message):
        name = missing[1] or missing[2]
        if all(name.lower() != column.lower() for names in columns.values() for column in names):
            return no_column(name, columns)
    if "Out of Memory" in message:
        return ToolError(
            f"The query needs more than the limit of {context.memory_mb:,} MB (memory_mb). "
            "Select fewer columns, or filter before sorting, grouping or joining."
        )
    return ToolError(f"The query failed in DuckDB. {shorten(message, 1500)}")
