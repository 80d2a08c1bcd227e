"""A source as one role sees it. It alone holds the whole source, and passes on nothing that it didn't limit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planloom import cancellation, forks
from planloom.data.access.rules import Layout, Limit, RoleRules, RuleError, limits_of, table_named
from planloom.data.backend import Backend, Scan, ScanRequest
from planloom.data.databases.base import DatabaseBackend
from planloom.data.names import UnknownName, find, no_table
from planloom.data.records import QueryContext, QueryResult, Relationship, TableInfo, TooLarge
from planloom.data.sql.statement import Batch, Statement, bind
from planloom.errors import ToolError

if TYPE_CHECKING:
    from planloom.data.sql.namespace import Target
    from planloom.data.sql.pool import Pool
    from planloom.data.sql.runner import ResolvedView
    from planloom.data.sql.session import DuckDBSession
    from planloom.data.sql.views import ViewsBackend

_filtering: ContextVar[tuple[str, ...]] = forks.scopes("filtering")
_versions: ContextVar[tuple[dict[Backend, Hashable], ...]] = forks.scopes("versions")


@contextmanager
def one_version() -> Iterator[None]:
    """Within it, each limited source is asked for its version only once."""
    token = _versions.set(_versions.get() or ({},))
    try:
        yield
    finally:
        _versions.reset(token)


@dataclass
class Peers:
    """All that a role sees, and so all that its filters may read."""

    sessions: Pool[DuckDBSession]
    """For filters alone: these hold whole tables."""
    backends: list[Backend] = field(default_factory=list)
    views: ViewsBackend | None = None

    def used_by(self, sql: str) -> list[ResolvedView]:
        return self.views.used_by(sql) if self.views else []


class LimitedBackend(Backend):
    def __init__(self, whole: Backend, rules: RoleRules, peers: Peers) -> None:
        super().__init__(whole.name, replace(whole.source, writable=False))
        self.kind, self.dialect, self.is_table = whole.kind, whole.dialect, whole.is_table
        self.rules, self.role = rules, rules.role
        self.scope = rules.identity
        self._whole, self._peers = whole, peers
        self._known: tuple[Hashable, Layout] | None = None

    @abstractmethod
    def _lay_out(self, limits: dict[str, Limit]) -> Layout:
        """Extends the rules' own limits to every other name under which the same data can be read."""

    @abstractmethod
    def _scan(self, table: str, limit: Limit, request: ScanRequest, context: QueryContext) -> Scan:
        """`request` names only visible columns."""

    @abstractmethod
    def _describe(self, table: str, limit: Limit) -> TableInfo: ...

    def version(self) -> Hashable:
        """A filter may read another source, so this changes with each one that the rules mention."""
        text = " ".join(self.rules.rows.values()).lower()
        peers = self._peers.backends if "select" in text or "from" in text else []
        wholes = [each._whole if isinstance(each, LimitedBackend) else each for each in peers if each is not self]
        return self._whole_version(), *(_version_or_none(each) for each in wholes if _may_be_read(each, text))

    def tables(self) -> Sequence[str]:
        layout = self._layout()
        return [table for table in layout.listed if table in layout.limits and not layout.limits[table].is_absent]

    def columns(self, table: str) -> Sequence[str]:
        limit = self.limit(table)
        with self._withholding(table):
            return limit.visible(self._whole_columns(table))

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        limit, visible = self.limit(table), self.columns(table)
        if not (columns := tuple(name for name in request.columns if name in visible) or tuple(visible[:1])):
            raise ToolError(f'The role "{self.role}" sees no column of {self.label(table)}.')
        conditions = tuple(each for each in request.conditions if each.column in columns)
        with self._withholding(table):
            return self._scan(table, limit, ScanRequest(columns, conditions, request.limit), context)

    def describe(self, table: str) -> TableInfo:
        limit = self.limit(table)
        with self._withholding(table):
            info = self._describe(table, limit)
        if limit.filters:
            info = replace(info, notes=(*info.notes, "It has only the rows that this user may see."))
        return replace(info, primary_key=()) if limit.hidden & {key.lower() for key in info.primary_key} else info

    def relationships(self) -> Sequence[Relationship]:
        limits = {self.sql_name(table): self.limit(table) for table in self.tables()}

        def is_seen(table: str, columns: Sequence[str]) -> bool:
            return table in limits and len(limits[table].visible(columns)) == len(columns)

        links = self._whole.relationships()
        return [
            each for each in links if is_seen(each.table, each.columns) and is_seen(each.target, each.target_columns)
        ]

    def close(self) -> None:
        self._known = None
        self._whole.close()

    def find_table(self, name: str) -> str | None:
        layout = self._layout()
        return self._if_known(name if name in layout.limits else find(name, [*layout.limits, *layout.withheld]))

    def sole_table(self) -> str | None:
        return self._if_known(self._whole.sole_table())

    def default_schema(self) -> str | None:
        return self._whole.default_schema()

    def label(self, table: str) -> str:
        return self._whole.label(table)

    def sql_name(self, table: str) -> str:
        return self._whole.sql_name(table)

    def limit(self, table: str) -> Limit:
        """Raises for a table that the role can't read at all."""
        layout = self._layout()
        if table in layout.withheld:
            raise ToolError(f'{self.label(table)} is not available to the role "{self.role}": {layout.withheld[table]}')
        if self._if_known(table) is None:
            raise no_table(table, self.name, self.tables())
        return layout.limits[table]

    def limited_files(self) -> set[Path]:
        """The files that hold what its own rules limit, with links resolved."""
        return set(filter(None, [place_of(self._whole)]))

    def locate(self, parts: Sequence[str]) -> Target:
        """The table that a filter means by this name. One of this source comes first."""
        from planloom.data.sql.analysis import Reference
        from planloom.data.sql.namespace import Target, resolve

        backends = [*self._peers.backends, *filter(None, [self._peers.views])]
        named = next((each for each in backends if each.name.lower() == parts[0].lower()), None)
        for backend, rest in [(named, parts[1:])] * (len(parts) > 1) + [(self, parts)]:
            if backend and (table := table_named(backend, list(rest))):
                return Target(backend, table)
        target = resolve(Reference(".".join(parts[:-1]), parts[-1]), backends)
        if target.backend is None:
            raise UnknownName(f"{target.label} is the caller's own to change, so a filter can't rest on it.")
        return target

    def whole_columns(self, target: Target) -> Sequence[str]:
        backend = target.backend
        return backend._whole_columns(target.table) if isinstance(backend, LimitedBackend) else ()

    def query_as_role(self, sql: str, context: QueryContext) -> QueryResult:
        from planloom.data.sql.runner import run

        peers, statement = self._peers, bind(sql, self.rules.values, "duckdb")
        backends = [*peers.backends, *filter(None, [peers.views])]
        return run(statement, backends, peers.sessions.within("role"), context, peers.used_by(statement.sql))

    def _whole_columns(self, table: str) -> Sequence[str]:
        return self._whole.columns(table)

    def _whole_version(self) -> Hashable:
        known = (_versions.get() or ({},))[0]
        if self not in known:
            known[self] = self._read_version()
        return known[self]

    def _read_version(self) -> Hashable:
        return self._whole.version()

    def _layout(self) -> Layout:
        version, known = self._whole_version(), self._known
        if known is None or known[0] != version:
            known = self._known = version, self._lay_out(self._own_limits())
        return known[1]

    def _own_limits(self) -> dict[str, Limit]:
        return limits_of(self.rules, self._whole)

    def _if_known(self, table: str | None) -> str | None:
        layout = self._layout()
        is_known = table in layout.withheld or (table in layout.limits and not layout.limits[table].is_absent)
        return table if is_known else None

    @contextmanager
    def _following(self, table: str) -> Iterator[None]:
        """Around the reading of a table's filters, which may lead back to it."""
        label, within = self.label(table), _filtering.get()
        if label in within:
            circle = ", which reads ".join([*within[within.index(label) + 1 :], label])
            raise self.rules.wrong(label, f"is circular: it reads {circle}.")
        token = _filtering.set((*within, label))
        try:
            yield
        finally:
            _filtering.reset(token)

    @contextmanager
    def _withholding(self, *tables: str) -> Iterator[None]:
        """Around work on the whole source, whose errors may quote any cell."""
        try:
            yield
        except (RuleError, TooLarge):
            raise
        except ToolError as error:
            cancellation.check()
            labels = " or ".join(map(self.label, tables))
            failure = RuleError(
                f'{labels} can\'t be read for the role "{self.role}": its filter or its source failed. '
                "`planloom doctor` gives the reason, which may quote what the role can't see.",
                str(error),
            )
        else:
            return
        raise failure from None


class LimitedDatabase(LimitedBackend, DatabaseBackend):
    """It refuses SQL in the database's own dialect, unless a subclass has somewhere safe to run it."""

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        raise self._refusal(f"its rows can't be set apart in {self.kind}")

    def write(self, batch: Batch, context: QueryContext) -> int:
        raise ToolError(f'The role "{self.role}" sees only part of source "{self.name}", so it can\'t write to it.')

    def check(self, statement: Statement) -> None:
        pass

    def _refusal(self, reason: str) -> ToolError:
        return ToolError(
            f'The role "{self.role}" can\'t run this query with source="{self.name}": {reason}. '
            f"Leave out `source` and name the tables as {self.name}.TABLE: the query then runs in DuckDB."
        )


def place_of(source: Backend) -> Path | None:
    """Where it is, if it is a file or a folder."""
    path: Path | None = getattr(source, "path", None)
    return path and path.resolve()


def overlap(one: Backend, other: Backend) -> bool:
    """Whether they may hold the same data: they have one address, or one lies in the other."""
    first, second = place_of(one), place_of(other)
    if first and second:
        return first.is_relative_to(second) or second.is_relative_to(first)
    return one.source.url is other.source.url or (
        isinstance(one.source.url, str) and one.source.url == str(other.source.url)
    )


def _may_be_read(backend: Backend, text: str) -> bool:
    # A database's tables are not listed for this, since that may wake a warehouse.
    return backend.name.lower() in text or "views" in text or not isinstance(backend, DatabaseBackend)


def _version_or_none(backend: Backend) -> Any:
    try:
        return backend.version()
    except ToolError:
        cancellation.check()
        return None
