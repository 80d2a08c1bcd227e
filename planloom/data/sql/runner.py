"""Runs one query in DuckDB: finds its tables, fetches what it needs of them, and translates failures."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from planloom.data.backend import Backend, DeferredColumn, ScanRequest, scan_of
from planloom.data.names import no_column
from planloom.data.records import Doubt, QueryContext, QueryResult, View
from planloom.data.sql import information_schema
from planloom.data.sql.analysis import Query, Reference, analyse
from planloom.data.sql.guard import require_read_only
from planloom.data.sql.namespace import Target, available, targets
from planloom.data.sql.narrowing import may_use, narrowing
from planloom.data.sql.pool import Pool
from planloom.data.sql.results import Result
from planloom.data.sql.session import DuckDBError, DuckDBSession, QueryInput
from planloom.data.sql.statement import Statement, tokens
from planloom.data.sql.usage import comparison_doubts
from planloom.errors import ToolError, with_setting
from planloom.text import shorten

_SCHEMAS = {"": "main", information_schema.NAME: information_schema.MOUNTED_AS}
_NO_COLUMN = re.compile(r'Referenced column "(.+?)" (?:was )?not found|does not have a column named "(.+?)"')


_Use = tuple[Query, list[Reference], Mapping[str, object]]


@dataclass(frozen=True)
class ResolvedView:
    """A view, with its query as DuckDB is given it, and the tables that it names."""

    view: View
    sql: str
    targets: Mapping[Target, list[Reference]]


def run(
    statement: Statement,
    backends: Sequence[Backend],
    sessions: Pool[DuckDBSession],
    context: QueryContext,
    views: Sequence[ResolvedView] = (),
    most_rows: int | None = None,
    open_session: Callable[[Sequence[QueryInput], QueryContext], DuckDBSession] = DuckDBSession,
) -> QueryResult:
    """`views` are those that it reads, each after its parts. With `most_rows`, a table need give no more rows."""
    if tokens(statement.sql, "duckdb")[0].name == "show":
        raise ToolError(f"SHOW is not available; DESCRIBE and information_schema are. {available(backends)}")
    require_read_only(statement.sql)
    query = analyse(statement.sql)
    inputs: list[QueryInput] = []
    read, deferred = [], []
    warnings: list[str] = []
    doubts: list[Doubt] = []
    columns: dict[str, Sequence[str]] = {}
    named = targets(query, backends)
    uses: dict[Target, list[_Use]] = {target: [(query, places, statement.params)] for target, places in named.items()}
    for each in views:
        for target, places in each.targets.items():
            uses.setdefault(target, []).append((analyse(each.sql), places, {}))
    for target in sorted((target for target in uses if not target.is_view), key=lambda target: target.label):
        references = [reference for _, places, _ in uses[target] for reference in places]
        if target.backend is None:
            scan = scan_of(target.label, context.artifact(target.table))
        else:
            columns[target.label] = target.backend.columns(target.table)
            request = _request(uses[target], columns[target.label])
            request = request if most_rows is None else replace(request, conditions=(), limit=most_rows)
            scan = target.backend.scan(target.table, request, context)
            read.append(target.label)
            if scan.deferred and scan.deferred.name in request.columns:
                deferred.append((len(inputs), scan.deferred, uses[target]))
        if isinstance(scan.data, pa.Table):
            columns.setdefault(target.label, scan.data.column_names)
            if not scan.data.num_columns:
                raise ToolError(
                    f"{target.label} is empty and has no columns, so SQL can't read it. Test for that first."
                )
        names = {(_SCHEMAS.get(each.schema.lower(), each.schema.lower()), each.name) for each in references}
        inputs.append(QueryInput(tuple(sorted(names)), scan.data))
        warnings += scan.warnings
        warnings += (
            f'"{target.table}" was read as {target.label}. For the files, write {other}.' for other in target.shadowed
        )
        doubts += [*scan.doubts, *comparison_doubts(scan, query, [analyse(each.sql) for each in views])]

    definitions = tuple((each.view.name, each.sql) for each in views)
    key = tuple(each.key for each in inputs), definitions, context.timezone, context.memory_mb

    def execute(each: Statement) -> Result:
        with sessions.lend(key, lambda: open_session(inputs, context)) as session:
            return session.run(information_schema.redirected(each), inputs, context, definitions)

    for position, column, its_uses in deferred:
        users = [each for each in (query, *(analyse(view.sql) for view in views)) if may_use(each.tree, column)]
        if not users:
            continue
        # Through another view, finding the rows could itself depend on what isn't read yet.
        is_narrow = len(its_uses) == 1 and all(each is query or each is its_uses[0][0] for each in users)
        scan = column.read(_needed_keys(column, its_uses[0], execute) if is_narrow else None)
        inputs[position] = replace(inputs[position], data=scan.data)
        doubts += scan.doubts
    try:
        table, more = execute(statement)
    except DuckDBError as error:
        # A view that is broken says so when it is asked for its columns.
        known = {t.label: t.backend.columns(t.table) if t.backend and t.is_view else columns[t.label] for t in named}
        through = f"\nIt reads {', '.join(each.view.label for each in views)}." if views else ""
        raise explained(str(error) + through, known, context) from None
    return QueryResult(
        table,
        tuple(dict.fromkeys(warnings + more)),
        tuple(read),
        tuple(doubts),
        views=tuple(each.view for each in views),
    )


def _request(uses: Sequence[_Use], columns: Sequence[str]) -> ScanRequest:
    """What is needed of a table by all the queries that name it."""
    requests = [query.request(references, columns, params) for query, references, params in uses]
    if len(requests) == 1:
        return requests[0]
    return ScanRequest(tuple(name for name in columns if any(name in each.columns for each in requests)))


def _needed_keys(column: DeferredColumn, use: _Use, execute: Callable[[Statement], Result]) -> set[object] | None:
    """None where any row may be needed."""
    query, references, params = use
    keys: set[object] = set()
    for reference in references:
        if (statement := narrowing(query, reference, column, params)) is None:
            return None
        try:
            keys.update(execute(statement)[0].column(0).to_pylist())
        except DuckDBError:  # It can't stand alone, as when it names a column of an outer query.
            return None
    return keys


def explained(message: str, columns: Mapping[str, Sequence[str]], context: QueryContext) -> ToolError:
    if missing := _NO_COLUMN.search(message):
        name = missing[1] or missing[2]
        if all(name.lower() != column.lower() for names in columns.values() for column in names):
            return no_column(name, columns)
    if "Out of Memory" in message:
        fix = "Select fewer columns, or filter before sorting, grouping or joining."
        said = f"The query needs more than the limit of {context.memory_mb:,} MB. {fix}"
        return ToolError(with_setting(said, "memory_mb"))
    return DuckDBError(f"The query failed in DuckDB. {shorten(message, 1500)}")
