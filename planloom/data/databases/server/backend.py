"""A database server as a source. SQLAlchemy and the driver are imported when it is first used."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from planloom import cancellation, forks
from planloom.data.backend import Scan, ScanRequest
from planloom.data.catalog.profile import profiled
from planloom.data.databases.base import DatabaseBackend
from planloom.data.dialects import dialect_of
from planloom.data.names import no_table
from planloom.data.records import QueryContext, QueryResult, Relationship, Source, TableInfo
from planloom.data.sql.statement import Batch, Statement, tokens
from planloom.errors import ToolError
from planloom.storage.address import Address

if TYPE_CHECKING:
    import sqlalchemy as sa

    from planloom.data.databases.server.connections import Connections
    from planloom.data.databases.server.driver import Relation
    from planloom.data.databases.server.guard import Guard

T = TypeVar("T")

_LOOKUP_SECONDS, SAMPLE_SECONDS = 60, 5


class ServerBackend(DatabaseBackend):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source)
        self._address = Address(str(source.url))
        self.kind = self.dialect = self._address.dialect
        self.uses_psycopg = self._address.scheme == "postgresql+psycopg"
        # By database. None is the source's own.
        self._connections: dict[str | None, Connections] = {}
        self._listed: dict[str, Relation] = {}
        self._writes = 0
        self._lock = forks.lock()
        forks.in_child(self._forget_connections)

    def version(self) -> Hashable:
        return self.look_up(self.server.driver.version), self._writes

    def tables(self) -> Sequence[str]:
        return list(self.look_up(self._list))

    def columns(self, table: str) -> Sequence[str]:
        server, relation = self.server, self.relation(table)
        return [column.name for column in server.read(lambda c: server.driver.columns(c, relation), QueryContext())]

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        from planloom.data.databases.server.pull import pull

        server, relation = self.server, self.relation(table)
        return server.read(lambda c: pull(server.driver, c, relation, self.label(table), request, context), context)

    def describe(self, table: str) -> TableInfo:
        from planloom.data.databases.server.describe import first_rows, outline

        server, relation, name = self.server, self.relation(table), self.sql_name(table)
        info = self.look_up(lambda c: outline(server.driver, c, relation, name))
        if self.source.sample:
            with suppress(ToolError):  # A slow or broken view still has its columns.
                rows = self.look_up(
                    lambda c: first_rows(server.driver, c, server.driver.origin(c, relation), info), SAMPLE_SECONDS
                )
                return profiled(info, rows)
        return info

    def relationships(self) -> Sequence[Relationship]:
        from planloom.data.databases.server.describe import foreign_keys

        return self.look_up(lambda c: list(foreign_keys(c, self._list(c), self.sql_name)))

    def default_schema(self) -> str | None:
        listed = self._listed or self.look_up(self._list)
        return next((each.schema for each in listed.values() if each.in_default_schema), None)

    def views(self) -> dict[str, str]:
        """Each one's definition, which is empty if the server won't give it."""
        from planloom.data.databases.server.describe import definition

        return self.look_up(lambda c: {t: definition(c, each) for t, each in self._list(c).items() if each.is_view})

    def generated(self, table: str) -> dict[str, str]:
        """What each generated column is computed from."""
        from planloom.data.databases.server.describe import generated

        relation = self.relation(table)
        return self.look_up(lambda c: generated(c, relation))

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        from planloom.data.databases.server.driver import collect, typed

        def work(connection: sa.Connection) -> QueryResult:
            driver, guard = self.server.driver, self._guard(connection)
            checked, read = guard.reading(statement)
            table, warnings = collect(driver.read(connection, checked), context, "The result")
            if any(field.type == "null" for field in table.schema):
                columns = [column for title in read for column in driver.columns(connection, guard.relations[title])]
                table = typed(table, columns, self.dialect)
            return QueryResult(table, tuple(warnings), tuple(map(self.label, read)))

        return self.server.read(work, context)

    def write(self, batch: Batch, context: QueryContext) -> int:
        from planloom.data.databases.server.guard import ROW_CHANGES

        server, dialect = self.server, dialect_of(self.dialect)
        changes_rows = tokens(batch.statements[0].sql, self.dialect)[0].name in ROW_CHANGES
        if len(batch.statements) > 1 and not dialect.has_transactions:
            raise ToolError(
                f'Source "{self.name}" speaks {self.dialect}, where a list of `params` can\'t be kept or undone as '
                "one. Write one statement that covers every row."
            )

        def steps(connection: sa.Connection) -> Iterator[int]:
            guard = self._guard(connection)
            checked = batch.checked(lambda statement: guard.writing(statement).sql)
            return (server.driver.write(connection, Statement(checked[each.sql], each.params)) for each in batch)

        # Most servers commit a change to a table's definition as they make it.
        at_once = not dialect.has_transactions or not (changes_rows or self.dialect == "postgresql")
        try:
            return server.write(steps, context, at_once=at_once)
        finally:
            self._writes += not (changes_rows and dialect.is_metered)

    def check(self, statement: Statement) -> None:
        self.look_up(lambda c: self.server.driver.check(c, self._guard(c).reading(statement)[0]), SAMPLE_SECONDS)

    def close(self) -> None:
        with self._lock:
            for connections in self._connections.values():
                connections.close()
            self._connections, self._listed = {}, {}

    @property
    def server(self) -> Connections:
        return self.beside(None)

    def beside(self, database: str | None) -> Connections:
        """Connections to another database of the same server, as the same user."""
        from planloom.data.databases.server.connections import Connections

        with self._lock:
            if database not in self._connections:
                self._connections[database] = Connections(self.name, self._address, database)
            return self._connections[database]

    def _forget_connections(self) -> None:
        forks.abandon(self._connections)
        self._connections = {}

    def _list(self, connection: sa.Connection) -> dict[str, Relation]:
        named = {title.partition(".")[0].lower() for title in self.source.tables or () if "." in title}
        present = {relation.title: relation for relation in self.server.driver.relations(connection, named)}
        exact = set(self.source.tables or ()) & present.keys()
        # Of two tables that differ only in case, `tables` lets through the one that it spells.
        exact_lowered = {title.lower() for title in exact}
        listed = {t: present[t] for t in self.permitted(present) if t in exact or t.lower() not in exact_lowered}
        self._listed = listed
        return listed

    def relation(self, table: str) -> Relation:
        listed = self._listed
        if table not in listed:
            listed = self.look_up(self._list)
        if table not in listed:
            raise no_table(table, self.name, listed)
        return listed[table]

    def _guard(self, connection: sa.Connection) -> Guard:
        from planloom.data.databases.server.guard import Guard

        def qualified(relation: Relation) -> str:
            return self.server.driver.quoted(connection, relation.schema, relation.name)

        return Guard(self.name, self.dialect, self._list(connection), self.source.tables is not None, qualified)

    def look_up(self, work: Callable[[sa.Connection], T], seconds: int = _LOOKUP_SECONDS) -> T:
        """Reads with a time limit of its own, since no run may be timing it."""
        late = ToolError(f'Source "{self.name}" did not answer within {seconds} seconds. Check the server.')
        with cancellation.timeout(seconds, late):
            return self.server.read(work, QueryContext())
