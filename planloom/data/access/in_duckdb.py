"""Limits a source whose filters run in DuckDB, in a session of their own. Only the result is handed on, as Arrow."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import duckdb
import pyarrow as pa

from planloom.data.access.backend import LimitedBackend, LimitedDatabase, Peers
from planloom.data.access.filters import Conditions
from planloom.data.access.lineage import withhold_views
from planloom.data.access.rules import Layout, Limit, RoleRules
from planloom.data.backend import Backend, Condition, Scan, ScanRequest, require_copyable
from planloom.data.catalog.arrow import describe
from planloom.data.catalog.profile import SAMPLED_ROWS
from planloom.data.databases.duckdb_file.backend import DuckDBBackend
from planloom.data.names import UnknownName, in_quotes
from planloom.data.records import NO_DIALECT, Doubt, QueryContext, QueryResult, TableInfo
from planloom.data.sql.checking import problems
from planloom.data.sql.namespace import Target
from planloom.data.sql.results import Result, fetch
from planloom.data.sql.runner import run
from planloom.data.sql.session import DuckDBSession, QueryInput
from planloom.data.sql.statement import Statement, bind

# No source can have this name.
_WHOLE = "whole table"
_UNSAID = "The details are withheld, since they may quote what this role can't see."


class _CopyingSession(DuckDBSession):
    """Its results keep their SQL types."""

    def __init__(self, inputs: Sequence[QueryInput], context: QueryContext) -> None:
        super().__init__(inputs, context, "SET arrow_lossless_conversion = true")

    def _result(self, relation: duckdb.DuckDBPyRelation, context: QueryContext) -> Result:
        return fetch(relation, lambda _, size: require_copyable(0, size, "a limited table", context)), []


class _WholeTable(Backend):
    """One table with all of its rows and columns, for the statement that limits it."""

    kind = _WHOLE

    def __init__(self, whole: Backend, table: str, hidden: frozenset[str], conditions: Sequence[Condition]) -> None:
        super().__init__(_WHOLE, whole.source)
        self._whole, self._table, self._hidden, self._conditions = whole, table, hidden, conditions

    def version(self) -> Hashable:
        return None

    def tables(self) -> Sequence[str]:
        return ["data"]

    def columns(self, table: str) -> Sequence[str]:
        return self._whole.columns(self._table)

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        asked = tuple(each for each in self._conditions if each.column in request.columns)
        request = replace(request, conditions=request.conditions + asked) if request.limit is None else request
        return self._without_details(self._whole.scan(self._table, request, context))

    def _without_details(self, scan: Scan) -> Scan:
        label = self._whole.label(self._table)
        doubts = (
            Doubt(each.kind, f"{each.kind}. {_UNSAID}", each.column, table=label)
            for each in scan.doubts
            if str(each.column).lower() not in self._hidden
        )
        later = scan.deferred
        deferred = replace(later, read=lambda keys: self._without_details(later.read(keys))) if later else None
        return Scan(scan.data, doubts=tuple(dict.fromkeys(doubts)), deferred=deferred)

    def describe(self, table: str) -> TableInfo:
        return TableInfo(table, self.sql_name(table))

    def close(self) -> None:
        pass


class LimitedInDuckDB(LimitedBackend):
    """As it is, it serves a frame."""

    def _lay_out(self, limits: dict[str, Limit]) -> Layout:
        tables = list(self._whole.tables())
        return Layout({table: limits.get(table.lower(), Limit()) for table in tables}, listed=tables)

    def _scan(self, table: str, limit: Limit, request: ScanRequest, context: QueryContext) -> Scan:
        if not limit:
            return self._whole.scan(table, request, context)
        selected = ", ".join(map(in_quotes, request.columns))
        ending = "" if request.limit is None else f" LIMIT {request.limit}"
        result = self._select(table, limit, selected, ending, context, request.conditions)
        return Scan(result.table, doubts=result.doubts)

    def _describe(self, table: str, limit: Limit) -> TableInfo:
        whole = self._whole.describe(table)
        if not limit or whole.problem:
            return replace(whole, problem=whole.problem and _UNSAID)
        visible = {column.name: column for column in whole.columns if column.name.lower() not in limit.hidden}
        if not (whole.sampled_rows and visible):  # Nothing is read of a source that is not read for its catalog.
            columns = tuple(
                replace(each, values=(), samples=(), _vocabulary=(), _sketch=()) for each in visible.values()
            )
            return TableInfo(table, whole.sql_name, columns, whole.primary_key, is_view=whole.is_view)
        select = partial(self._select, table, limit, context=QueryContext())
        sample = select(", ".join(map(in_quotes, visible)), f" LIMIT {SAMPLED_ROWS}")
        rows = sample.table.num_rows
        rows = rows if rows < SAMPLED_ROWS else select("count(*)", "").table[0][0].as_py()
        info = describe(table, whole.sql_name, _plain(sample.table), rows)
        columns = tuple(
            replace(each, type=(old := visible[each.name]).type, unit=old.unit, comment=old.comment)
            for each in info.columns
        )
        doubts = tuple(dict.fromkeys(doubt.text for doubt in sample.doubts))
        kept = {"primary_key": whole.primary_key, "is_view": whole.is_view, "comment": whole.comment}
        return replace(info, columns=columns, doubts=doubts, **kept)  # type: ignore[arg-type]

    def _select(
        self,
        table: str,
        limit: Limit,
        selected: str,
        ending: str,
        context: QueryContext,
        asked: Sequence[Condition] = (),
    ) -> QueryResult:
        peers, whole = self._peers, _WholeTable(self._whole, table, limit.hidden, asked)
        conditions, origin = Conditions(self, "duckdb", in_quotes, _sql_name, context), whole.sql_name("data")
        with self._following(table):
            for position, rule in enumerate(limit.filters):
                origin = f"(SELECT * FROM {origin})" if position else origin
                origin += f" {conditions.alias(rule)} WHERE {conditions.of(rule, whole.columns('data'))}"
            statement = bind(f"SELECT {selected} FROM {origin}{ending}", conditions.values, "duckdb")
            backends = [whole, *peers.backends, *filter(None, [peers.views])]
            return run(
                statement, backends, peers.sessions, context, peers.used_by(statement.sql), None, _CopyingSession
            )


class LimitedSalesforce(LimitedInDuckDB, LimitedDatabase):
    def __init__(self, whole: Backend, rules: RoleRules, peers: Peers) -> None:
        super().__init__(whole, rules, peers)
        self.dialect = NO_DIALECT


class LimitedDuckDBFile(LimitedInDuckDB, LimitedDatabase):
    _whole: DuckDBBackend

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        """As a query without `source` runs, unless a copy's columns would compare by other rules."""
        result = run(statement, [self], self._peers.sessions.within(self.scope), context)
        for label in result.tables:
            definition = self._whole.definition(label.partition(".")[2]).upper()
            if "COLLATE" in definition or "ENUM(" in definition:
                raise self._refusal(f"{label} has an enum or a collation, which a copy of its rows lacks")
        return result

    def check(self, statement: Statement) -> None:
        for problem in problems(statement.sql, [self]):
            raise UnknownName(problem)

    def _lay_out(self, limits: dict[str, Limit]) -> Layout:
        layout, whole = super()._lay_out(limits), self._whole
        for table, limit in layout.limits.items():
            layout.limits[table] = limit.with_generated(whole.generated(table), "duckdb") if limit.hidden else limit
        withhold_views(layout, whole.views(), "duckdb", "duckdb")
        return layout


def _sql_name(target: Target) -> str | None:
    return target.backend.sql_name(target.table) if target.backend else None


def _plain(table: pa.Table) -> pa.Table:
    """With booleans as such: DuckDB hands them over as bytes."""
    types = [
        pa.bool_() if getattr(kind, "extension_name", "") == "arrow.bool8" else None for kind in table.schema.types
    ]
    columns = (
        pa.chunked_array([chunk.storage.cast(kind) for chunk in data.chunks], kind) if kind else data
        for kind, data in zip(types, table.columns, strict=True)
    )
    return pa.table(list(columns), table.column_names)
