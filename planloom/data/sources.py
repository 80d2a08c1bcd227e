"""The declared sources, and the calls that reach them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planloom import cancellation
from planloom.data.access import limiting
from planloom.data.access.backend import one_version
from planloom.data.access.rules import RoleRules
from planloom.data.backend import Backend
from planloom.data.catalog import Catalog
from planloom.data.catalog.builder import CatalogBuilder
from planloom.data.catalog.relationships import StatedRelationship
from planloom.data.databases.base import DatabaseBackend
from planloom.data.databases.writing import write
from planloom.data.files.folder import FolderBackend
from planloom.data.files.reader import ReadSettings
from planloom.data.names import UnknownName, find, listing
from planloom.data.records import VIEWS, QueryContext, QueryResult, Source, View
from planloom.data.registry import check_name, open_backend
from planloom.data.sql.cells import locate_cells
from planloom.data.sql.definitions import declared_views
from planloom.data.sql.pool import Pool, Recent
from planloom.data.sql.statement import bind, tokens
from planloom.errors import ToolError, UsageError, redact, suggest

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from planloom.data.sql.session import DuckDBSession
    from planloom.data.sql.views import ViewsBackend

_NO_INFORMATION_SCHEMA = ("sqlite", "duckdb", "soql")
_IDLE_SESSIONS, _LIMITED_CALLERS = 8, 32


class Sources:
    """Safe to share between threads. Nothing is opened or read until it is needed."""

    def __init__(
        self,
        declared: Mapping[str, str | Path | pd.DataFrame | pa.Table | Source],
        *,
        cache_dir: Path,
        relationships: Sequence[str] = (),
        views: Mapping[str, object] | None = None,
        reading: ReadSettings | None = None,
    ) -> None:
        if not isinstance(declared, Mapping):
            raise UsageError('`sources` is a dict from name to path, such as {"shop": "shop.sqlite"}.')
        if isinstance(relationships, str):
            raise UsageError(f"`relationships` is a list: write [{relationships!r}].")
        self.cache_dir = Path(cache_dir).absolute()
        self.reading = reading or ReadSettings()
        self._backends: dict[str, Backend] = {}
        for name, value in declared.items():
            check_name(name, self._backends)
            source = value if isinstance(value, Source) else Source(value)
            self._backends[name] = open_backend(name, source, self.cache_dir, self.reading)
        self._declared_views = views or {}
        self._views: ViewsBackend | None = None
        if views:
            from planloom.data.sql import views as backend  # It loads DuckDB.

            self._views = backend.ViewsBackend(declared_views(views, self._backends), list(self._backends.values()))
        self._stated = stated = [StatedRelationship.parse(text) for text in relationships]
        for link in stated:
            for name, *_ in link.ends:
                if find(name, self._named) is None:
                    raise UsageError(f'The relationship "{link.text}" is wrong. {self._no_source(name)}')
        self._catalogs = CatalogBuilder(stated, self.cache_dir)
        self._sessions: Pool[DuckDBSession] = Pool(_IDLE_SESSIONS)
        self._origin: Sources | None = None
        self._declared_names, self._declared_writable = self.names, self.writable
        self._limited: Recent[Sources] = Recent(_LIMITED_CALLERS)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._backends)

    @property
    def writable(self) -> tuple[str, ...]:
        return tuple(name for name, backend in self._backends.items() if backend.source.writable)

    def is_declared_as(self, name: str, value: object) -> bool:
        """Whether this path, URL, frame or `Source` is the very one that has this name."""
        own = self._backends[name].source
        if isinstance(value, Source) and vars(value) | {"url": None} != vars(own) | {"url": None}:
            return False
        url = value.url if isinstance(value, Source) else value
        return url is own.url or (
            isinstance(url, str | Path) and isinstance(own.url, str | Path) and str(url) == str(own.url)
        )

    def only(self, names: Iterable[str]) -> Sources:
        """A view of just these sources, which shares this one's connections and caches."""
        names = [names] if isinstance(names, str) else list(names)
        for name in names:
            if name not in self._backends:
                raise UsageError(self._no_source(name))
        view = copy.copy(self)
        view._backends = {name: backend for name, backend in self._backends.items() if name in names}
        view._views = self._views and self._views.only(names)
        view._origin = self  # A limited view is forgotten when nothing holds it.
        return view

    def limited(self, rules: RoleRules) -> Sources:
        """A view in which these rules hold. Its filters may read any of these sources, as the role sees them."""
        return self._limited.get((rules.identity, self.names), lambda: self._limit(rules))

    def _limit(self, rules: RoleRules) -> Sources:
        view, whole = self.only(self.names), list(self._backends.values())
        peers = limiting.limited(whole, rules, self._declared_names, self._sessions.within("filters"), self.cache_dir)
        view._backends = {backend.name: backend for backend in peers.backends}
        view._views = peers.views = self._views and self._views.over(peers.backends)
        view._catalogs = CatalogBuilder(self._stated, self.cache_dir, self._catalogs)
        view._sessions = self._sessions.within(rules.identity)
        return view

    def rule_problems(self) -> list[str]:
        """What is wrong with the rules of a limited view. They may quote any cell."""
        return list(dict.fromkeys(map(redact, limiting.problems(self._backends.values()))))

    def extended(self, declared: Mapping[str, Any], reading: ReadSettings | None = None) -> Sources:
        """These sources and more, which replace any of the same name. It has its own connections, so close it."""
        if any(backend.scope for backend in self._backends.values()):
            raise UsageError("Sources can't be added to those that a role limits. Declare them in the workspace.")
        every = {name: each.source for name, each in self._backends.items() if not find(name, declared)} | {**declared}
        views = {name: self._declared_views[name] for name in (self._views.tables() if self._views else ())}
        known = [*every, *([VIEWS] if views else [])]
        links = [link.text for link in self._stated if all(find(name, known) for name, *_ in link.ends)]
        return Sources(
            every, cache_dir=self.cache_dir, relationships=links, views=views, reading=reading or self.reading
        )

    def query(
        self, sql: str, params: Mapping[str, Any] | None = None, *, source: str | None = None, context: QueryContext
    ) -> QueryResult:
        """Runs one read-only query: in the database `source`, or else in DuckDB."""
        with _redacted(), self._hinting(sql, source), one_version():
            backends, database = self._route(sql, source)
            if database:
                return database.query(bind(sql, params, database.dialect), context)
            from planloom.data.sql.runner import run

            statement = bind(sql, params, "duckdb")
            views = self._views.used_by(statement.sql) if self._views and self._views in backends else []
            return run(statement, backends, self._sessions, context, views)

    def write(self, sql: str, params: Any = None, *, source: str, context: QueryContext) -> int:
        """Runs one statement on a writable source, all or nothing, and gives the number of rows that it changed."""
        with _redacted():
            database = self.backend(source)
            self.require_whole(source)
            if not (isinstance(database, DatabaseBackend) and database.source.writable):
                raise ToolError(f'Source "{source}" is not declared writable. Writable: {listing(self.writable)}.')
            return write(database, sql, params, context)

    def require_whole(self, source: str) -> None:
        """Refuses to write where a role sees only part, since a statement could read or change the rest."""
        if (name := find(source, self._backends)) and (role := self._backends[name].role):
            raise ToolError(f'The role "{role}" sees only part of source "{name}", so it can\'t write to it.')

    @property
    def withholds_writing(self) -> bool:
        """Whether a source would be writable but for a role's limits."""
        return any(backend.role and name in self._declared_writable for name, backend in self._backends.items())

    @one_version()
    def problems(self, sql: str, *, source: str | None = None) -> list[str]:
        """The sources, tables and columns that a query surely names wrongly. It is not run."""
        try:
            backends, database = self._route(sql, source)
            dialect = database.dialect if database else "duckdb"
            marks = dict.fromkeys(token.text[1:] for token in tokens(sql, dialect) if token.kind == "mark")
            statement = bind(sql, {name: [None] for name in marks}, dialect)
            if database is None:
                from planloom.data.sql.checking import problems

                return [found + self._view_hint(sql, source) for found in problems(statement.sql, backends)]
            database.check(statement)
        except UnknownName as error:
            return [f"{error}{self._view_hint(sql, source)}"]
        except ToolError:
            pass  # It is for the run to report what isn't a wrong name.
        return []

    def cells(self, table: str) -> tuple[str, list[list[Any]]]:
        """The label of a file's table, and the cells of its file or sheet as they stand."""
        with _redacted():
            label, read = locate_cells(table, list(self._backends.values()))
            return label, read()

    def columns(self, label: str) -> Sequence[str]:
        """Those of a table that a query's result names."""
        source, _, table = label.partition(".")
        with _redacted():
            return self.backend(source).columns(table or source)

    def units(self, label: str) -> dict[str, str | None]:
        """The unit of each of its columns. Only files mark them, so no database is asked."""
        source, _, table = label.partition(".")
        if not (backend := self.backend(source)).has_cells:
            return {}
        with _redacted():
            return {column.name: column.unit for column in backend.describe(table or source).columns}

    def cell_problems(self, table: str) -> list[str]:
        """What is surely wrong with that name. No cell is read."""
        try:
            locate_cells(table, list(self._backends.values()))
        except UnknownName as error:
            return [str(error)]
        except ToolError:
            pass
        return []

    @property
    def has_files(self) -> bool:
        return any(backend.has_cells for backend in self._backends.values())

    @property
    def folders(self) -> list[FolderBackend]:
        """Zip files too."""
        return [backend for backend in self._backends.values() if isinstance(backend, FolderBackend)]

    @one_version()
    def catalog(self, *, refresh: bool = False) -> Catalog:
        backends = [each for each in self._named.values() if each is not self._views or each.tables()]
        if refresh:
            self._forget_limited()
            self._catalogs.forget(backends)
        return self._catalogs.catalog(backends)

    def views_in(self, text: str) -> list[View]:
        """The views that `text` names as `views.NAME`, and those that they are made from."""
        return self._views.mentioned(text) if self._views else []

    def view_columns(self, name: str) -> Sequence[str]:
        """Empty if the view is gone or can't be read."""
        with suppress(ToolError):
            if self._views and (found := find(name, self._views.tables())):
                return self._views.columns(found)
        return []

    def folder(self, source: str) -> Path | None:
        """Where a source is, if it is a folder."""
        return self.backend(source).folder

    def close(self) -> None:
        """Closes every connection. A view has none of its own."""
        if self._origin is None:
            self._sessions.close()
            with cancellation.Token(shield=True):
                self._forget_limited()
                self._catalogs.forget(list(self._backends.values()))

    def _forget_limited(self) -> None:
        for view in self._limited.all():
            view._catalogs.forget([backend for backend in view._named.values() if backend.scope])

    @property
    def _named(self) -> dict[str, Backend]:
        """All that the first part of a table's name may mean."""
        return {**self._backends, VIEWS: self._views} if self._views else self._backends

    def _view_hint(self, sql: str, source: str | None) -> str:
        is_elsewhere = source is not None and str(source).lower() != VIEWS and isinstance(sql, str)
        views = self.views_in(sql) if is_elsewhere else []
        return f" {views[0].label} is read by a query in DuckDB: leave out `source`." if views else ""

    @contextmanager
    def _hinting(self, sql: str, source: str | None) -> Iterator[None]:
        try:
            yield
        except ToolError as error:
            if hint := self._view_hint(sql, source):
                raise ToolError(f"{error}{hint}") from None
            raise

    def _route(self, sql: str, source: str | None) -> tuple[list[Backend], DatabaseBackend | None]:
        """What the query can see, and the database in which it runs, unless that is DuckDB."""
        backends = self._scope(source)
        database = backends[0] if source is not None and isinstance(backends[0], DatabaseBackend) else None
        if not isinstance(sql, str) or "information_schema" not in sql.lower():
            return backends, database
        from planloom.data.sql.information_schema import InformationSchema, is_all_that_is_read

        # A server has its own, which would also list what `tables` or a role hides.
        is_whole = database and database.source.tables is None and not database.scope
        has_its_own = database and is_whole and database.dialect not in _NO_INFORMATION_SCHEMA
        if database and (has_its_own or not is_all_that_is_read(sql)):
            return backends, database
        return [*backends, InformationSchema(lambda: self._catalogs.catalog(backends))], None

    def _scope(self, source: str | None) -> list[Backend]:
        return list(self._named.values()) if source is None else [self.backend(source)]

    def backend(self, source: str) -> Backend:
        if name := find(str(source), self._named):
            return self._named[name]
        raise UnknownName(self._no_source(source))

    def _no_source(self, name: object) -> str:
        return f'No source "{name}".{suggest(str(name), self.names)} The sources are: {listing(self.names)}.'


@contextmanager
def _redacted() -> Iterator[None]:
    """A driver's errors quote what it was given. Those that leave are plain ToolErrors, as plans see them."""
    try:
        yield
    except ToolError as error:
        if type(error).__module__.startswith(__package__) or redact(str(error)) != str(error):
            raise ToolError(redact(str(error))) from None
        raise
