"""Chooses the limited back end for a source, and finds what is wrong with a role's rules."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from planloom import cancellation
from planloom.data.access.backend import LimitedBackend, LimitedDatabase, Peers, overlap
from planloom.data.access.rules import Layout, Limit, RoleRules, RuleError, source_of
from planloom.data.backend import Backend, Scan, ScanRequest
from planloom.data.catalog.profile import SAMPLED_ROWS
from planloom.data.databases.duckdb_file.backend import DuckDBBackend
from planloom.data.databases.server.backend import ServerBackend
from planloom.data.databases.sqlite.backend import SQLiteBackend
from planloom.data.dialects import is_metered
from planloom.data.files.backend import FileSource
from planloom.data.files.frame import FrameBackend
from planloom.data.names import find
from planloom.data.records import QueryContext, QueryResult, TableInfo
from planloom.data.sql.pool import Pool
from planloom.data.sql.statement import Statement
from planloom.errors import ToolError, suggest

if TYPE_CHECKING:
    from planloom.data.sql.session import DuckDBSession


class _Closed(LimitedDatabase):
    """A source that the role can't read at all, since there is no telling what a wrong rule was to limit."""

    def __init__(self, whole: Backend, rules: RoleRules, peers: Peers, error: RuleError) -> None:
        super().__init__(whole, rules, peers)
        self.has_cells, self._error = whole.has_cells, error

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        raise self._failure()

    def _read_version(self) -> Hashable:
        raise self._failure()

    def _lay_out(self, limits: dict[str, Limit]) -> Layout:
        raise self._failure()

    def _scan(self, table: str, limit: Limit, request: ScanRequest, context: QueryContext) -> Scan:
        raise self._failure()

    def _describe(self, table: str, limit: Limit) -> TableInfo:
        raise self._failure()

    def _failure(self) -> RuleError:
        return RuleError(str(self._error), self._error.detail)


def limited(
    sources: Sequence[Backend],
    rules: RoleRules,
    declared: Sequence[str],
    sessions: Pool[DuckDBSession],
    cache_dir: Path,
) -> Peers:
    """The role's sources as it sees them. `declared` are the names of all sources, the role's or not."""
    peers, ruled = Peers(sessions), [each for each in sources if rules.about(each.name)]
    for rule in (*rules.hide, *rules.rows):
        if not find(name := source_of(rule), declared):
            advice = " Limit the tables that a view is made from." if name.lower() == "views" else ""
            error = rules.wrong(rule, f"names no source.{advice}", suggest(name, declared))
            peers.backends += (_Closed(each, rules, peers, error) for each in sources)
            return peers
    for whole in sources:
        twin = next((each for each in ruled if overlap(each, whole)), None)
        if whole in ruled or (twin and whole.has_cells):
            peers.backends.append(_limited(whole, rules, peers, cache_dir))
        elif twin and twin.kind == whole.kind and whole.source.tables is None:
            fault = f'is undone by source "{whole.name}", which has the same data. Limit that too, or leave it out.'
            peers.backends.append(_Closed(whole, rules, peers, rules.wrong(rules.about(twin.name)[0], fault)))
        else:
            peers.backends.append(whole)
    return peers


def _limited(whole: Backend, rules: RoleRules, peers: Peers, cache_dir: Path) -> Backend:
    if isinstance(whole, SQLiteBackend):
        from planloom.data.access.sqlite import LimitedSQLite

        return LimitedSQLite(whole, rules, peers, cache_dir)
    if isinstance(whole, ServerBackend):
        return _limited_server(whole, rules, peers)
    from planloom.data.access import files, in_duckdb  # They load DuckDB.

    if isinstance(whole, FileSource):
        return files.LimitedFiles(whole, rules, peers)
    if isinstance(whole, FrameBackend):
        return in_duckdb.LimitedInDuckDB(whole, rules, peers)
    if isinstance(whole, DuckDBBackend):
        return in_duckdb.LimitedDuckDBFile(whole, rules, peers)
    if whole.kind == "salesforce":
        return in_duckdb.LimitedSalesforce(whole, rules, peers)
    return _Closed(whole, rules, peers, rules.wrong(whole.name, f"is about {whole.kind}, which can't be limited."))


def _limited_server(whole: ServerBackend, rules: RoleRules, peers: Peers) -> LimitedBackend:
    from planloom.data.access.server import LimitedServer

    if whole.dialect == "postgresql" and whole.uses_psycopg:
        from planloom.data.access.postgres import LimitedPostgres

        return LimitedPostgres(whole, rules, peers)
    return LimitedServer(whole, rules, peers)


def problems(backends: Iterable[Backend]) -> Iterator[str]:
    """For the operator alone, since they may quote anything. Each filter is run, unless its warehouse is metered."""
    for backend in (each for each in backends if isinstance(each, LimitedBackend)):
        try:
            tables = [table for table in backend.tables() if backend.limit(table).filters]
        except ToolError as error:
            yield _explained(error)
            continue
        for table in tables:
            try:
                most = 0 if is_metered(str(backend.source.url)) else SAMPLED_ROWS
                backend.scan(table, ScanRequest((), limit=most), QueryContext())
            except ToolError as error:
                yield _explained(error)


def _explained(error: ToolError) -> str:
    cancellation.check()
    said, detail = str(error).partition(" `planloom doctor`")[0], getattr(error, "detail", "")
    return f"{said} {detail.strip()}".strip()
