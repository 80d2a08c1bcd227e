"""The declared views, as the tables of a source named `views`.

A view holds no data: a query that names one is run with the view's own tables, and the view is defined over them.
Its names are resolved among all the sources, so that it means the same to everyone. To a caller who may not use one
of those sources, the view doesn't exist.
"""

import copy
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from planloom import cancellation
from planloom.data.backend import Backend, Scan, ScanRequest
from planloom.data.names import UnknownName, find
from planloom.data.records import VIEWS, ColumnInfo, QueryContext, Source, TableInfo, View
from planloom.data.sql.analysis import Reference, analyse
from planloom.data.sql.guard import require_read_only, statement_kind
from planloom.data.sql.namespace import Target, resolve, targets
from planloom.data.sql.pool import Pool
from planloom.data.sql.runner import ResolvedView, run
from planloom.data.sql.session import DuckDBError
from planloom.data.sql.statement import Statement, bind, tokens
from planloom.errors import ToolError, redact

_MENTION = re.compile(rf'(?i)\b{VIEWS}"?\s*\.\s*"?(\w+)')


class BrokenView(UnknownName):
    """A view's own query is wrong, so nothing can read it."""


class ViewsBackend(Backend):
    kind = VIEWS

    def __init__(self, views: Mapping[str, View], sources: Sequence[Backend]) -> None:
        ages = [each.source.refresh_seconds for each in sources if each.source.refresh_seconds]
        super().__init__(VIEWS, Source(VIEWS, refresh_seconds=min(ages, default=None)))
        self.scope = max((each.scope for each in sources), default="")
        self._views = views
        self._sources = self._allowed = sources
        self._described: dict[str, tuple[Hashable, tuple[ColumnInfo, ...]]] = {}

    def only(self, sources: Collection[str]) -> "ViewsBackend":
        """The views that read nothing but these sources."""
        narrowed = copy.copy(self)
        narrowed._allowed = [each for each in self._allowed if each.name in sources]
        return narrowed

    def over(self, sources: Sequence[Backend]) -> "ViewsBackend":
        """The same views, made from these in place of the sources that have their names."""
        given = {each.name: each for each in sources}
        return ViewsBackend(self._views, [given.get(each.name, each) for each in self._sources]).only(given)

    def version(self) -> Hashable:
        return _versions(self._allowed), tuple(self.tables())

    def tables(self) -> Sequence[str]:
        return [name for name in self._views if self._is_allowed(name)]

    def columns(self, table: str) -> Sequence[str]:
        return [column.name for column in self._columns(table)]

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        raise ToolError(f"{self.label(table)} has no rows of its own. Read it with a query.")

    def describe(self, table: str) -> TableInfo:
        """Without running it: it may be slow, or read a source that is not to be sampled."""
        view = self._views[table]
        info = TableInfo(table, self.sql_name(table), is_view=True, comment=view.description, sql=view.sql)
        try:
            return replace(info, columns=self._columns(table))
        except BrokenView as error:
            return replace(info, problem=redact(str(error)))
        except ToolError:
            cancellation.check()
            # A driver's error names hosts and users, which are withheld from some who see the catalog.
            return replace(info, problem="A table that it needs can't be read. The catalog gives the reason there.")

    def close(self) -> None:
        self._described.clear()

    def used_by(self, sql: str) -> list[ResolvedView]:
        """The views that a query reads, directly or not, each after those that it is made from."""
        named = self._named(analyse(sql).references)
        return self._resolved([name for name in named if self._is_allowed(name)])

    def mentioned(self, text: str) -> list[View]:
        """As `used_by`, but for any text, such as a part of a query. A broken view is listed too."""
        named = self._named(Reference(VIEWS, name) for name in _MENTION.findall(text))
        return [self._views[name] for name in self._graph(filter(self._is_allowed, named))]

    @property
    def _role(self) -> str | None:
        return next((each.role for each in self._allowed if each.role), None)

    def _named(self, references: Iterable[Reference]) -> list[str]:
        found = (find(each.name, self._views) for each in references if each.schema.lower() == VIEWS)
        return [name for name in found if name]

    def _graph(self, names: Iterable[str]) -> dict[str, list[str]]:
        """These views and all that they are made from, each with the views that it names."""
        graph: dict[str, list[str]] = {}
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in graph:
                graph[name] = self._named(analyse(self._views[name].sql).references)
                pending += graph[name]
        return graph

    def _is_allowed(self, name: str) -> bool:
        if len(self._allowed) == len(self._sources):
            return True
        queries = (analyse(self._views[each].sql) for each in self._graph([name]))
        return all(self._may_read(reference) for query in queries for reference in query.references)

    def _may_read(self, reference: Reference) -> bool:
        if reference.schema.lower() in (VIEWS, *(each.name.lower() for each in self._allowed)):
            return True
        if find(reference.schema, [each.name for each in self._sources]):
            return False
        try:
            return resolve(reference, self._sources).backend in self._allowed
        except ToolError:
            cancellation.check()
            # It may have been meant for any source, unless it is only a word of a query that can't be parsed.
            return reference.node is None

    def _resolved(self, names: Iterable[str]) -> list[ResolvedView]:
        try:
            order = list(TopologicalSorter(self._graph(names)).static_order())
        except CycleError as error:
            first, *rest = (self._views[name].label for name in reversed(error.args[1]))
            raise BrokenView(
                f"The view {first} is circular: it reads {', which reads '.join(rest)}. "
                "Change the definitions so that none is made from itself."
            ) from None
        return [self._resolve(self._views[name]) for name in order]

    def _resolve(self, view: View) -> ResolvedView:
        with _blaming(view, None, ToolError):
            sql = _query_of(view)
        # What it may read is settled, so the caller's own sources give the same tables, and hints that name no other.
        with _blaming(view, self._role, UnknownName):
            found = targets(analyse(sql), [*self._allowed, self])
            for target in found:
                if target.backend is None:
                    raise UnknownName(f"It reads {target.label}, but a view reads only sources and other views.")
        return ResolvedView(view, sql, found)

    def _columns(self, name: str) -> tuple[ColumnInfo, ...]:
        *parts, last = resolved = self._resolved([name])
        read: list[Target] = [target for each in resolved for target in each.targets]
        version = _versions([each for each in self._sources if any(target.backend is each for target in read)])
        if (known := self._described.get(name)) and known[0] == version:
            return known[1]
        for part in parts:
            self._columns(part.view.name)  # So that the view at fault is the one that is named.
        with _blaming(last.view, self._role, UnknownName, DuckDBError):
            statement = Statement(f"DESCRIBE SELECT * FROM (\n{last.sql}\n)", {})
            rows = run(statement, [*self._allowed, self], Pool(0), QueryContext(), parts, most_rows=0).table
        columns = tuple(ColumnInfo(row["column_name"], row["column_type"]) for row in rows.to_pylist())
        self._described[name] = version, columns
        return columns


def _query_of(view: View) -> str:
    found = tokens(view.sql, "duckdb")
    if mark := next((token.text for token in found if token.kind == "mark" or token.text == "?"), None):
        raise ToolError(f"It has the mark {mark}, but a view takes no values. Filter it in the query that reads it.")
    sql = bind(view.sql, None, "duckdb").sql
    kind = statement_kind(sql)
    if kind == "MULTI" and any(token.name in ("pivot", "pivot_wider") for token in found):
        raise ToolError("A view's columns are fixed, so its PIVOT must list them: ON column IN ('a', 'b').")
    if kind != "SELECT" or found[0].name in ("show", "pragma"):
        raise ToolError("A view is one SELECT statement.")
    require_read_only(sql)
    last = next(token for token in reversed(found) if token.text != ";")
    return sql[: last.start + len(last.text)]


@contextmanager
def _blaming(view: View, role: str | None, *faults: type[ToolError]) -> Iterator[None]:
    try:
        yield
    except faults as error:
        or_hidden = f', or names something that the role "{role}" can\'t see' if role else ""
        raise BrokenView(f"The definition of the view {view.label} is broken{or_hidden}. {error}") from None


def _versions(sources: Iterable[Backend]) -> Hashable:
    versions = []
    for source in sources:
        with suppress(ToolError):  # One that can't be read is left out, which is a change too.
            versions.append((source.name, source.version()))
    cancellation.check()
    return tuple(versions)
