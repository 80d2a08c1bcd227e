"""Limits a SQLite file. The role's queries run in a private database, into which its rows are copied as needed.

The copy is a file in the cache. It is deleted when the source changes, or when nothing uses it any more.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from planloom import cancellation, forks
from planloom.data.access.backend import LimitedDatabase, Peers
from planloom.data.access.filters import Conditions
from planloom.data.access.rules import Limit, RoleRules, words
from planloom.data.access.sqlite_schema import SchemaCopier, SQLiteLayout
from planloom.data.backend import Scan, ScanRequest
from planloom.data.databases.sqlite.backend import SQLiteBackend
from planloom.data.databases.sqlite.clock import pinned
from planloom.data.databases.sqlite.connection import adapted, connect
from planloom.data.names import in_quotes
from planloom.data.records import QueryContext, QueryResult, Source, TableInfo
from planloom.data.sql.namespace import Target
from planloom.data.sql.statement import Statement, bind, replaced, tokens
from planloom.errors import ToolError


@dataclass(frozen=True)
class _Filling:
    """How one table gets its rows. Equal fillings of one version of the source give the same rows."""

    statements: tuple[Statement, ...]
    run: Hashable
    """The run's clock and seed, if they bear on it."""


class _Copy:
    def __init__(self, whole: SQLiteBackend, layout: SQLiteLayout, cache_dir: Path) -> None:
        self.layout, self._whole = layout, whole
        self.filled: dict[str, _Filling] = {}
        self._lock = forks.lock()
        cache_dir.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix="role-", dir=cache_dir)
        self.path = Path(folder, "rows.sqlite")
        self.backend = SQLiteBackend(whole.name, Source(self.path, tables=list(layout.stored)), self.path)
        weakref.finalize(self, _delete, folder, os.getpid())
        with forks.postponed(), closing(connect(self.path, "rwc")) as connection:
            connection.set_authorizer(None)
            connection.execute(f"PRAGMA encoding = '{layout.encoding}'")
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("PRAGMA journal_mode = WAL")  # So that a table can be filled while others are read.
            connection.execute("BEGIN")
            for stored in layout.stored.values():
                for statement in stored.statements:
                    connection.execute(statement)
            connection.execute("COMMIT")

    def fill(self, table: str, filling: _Filling, context: QueryContext) -> bool:
        """False if the table already holds other rows."""
        while not self._lock.acquire(timeout=cancellation.CHECK_SECONDS):
            cancellation.check()
        try:
            if table not in self.filled:
                self._insert(filling, context)
                self.filled[table] = filling
            return self.filled[table] == filling
        finally:
            self._lock.release()

    def _insert(self, filling: _Filling, context: QueryContext) -> None:
        with self._whole.opened(), closing(connect(self.path, "rw")) as connection, ExitStack() as stack:
            connection.set_authorizer(None)
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("ATTACH ? AS whole", [f"{self._whole.path.as_uri()}?mode=ro"])
            if filling.run:
                stack.enter_context(pinned(connection, context))
            with connection.cancellable(context):
                for statement in filling.statements:
                    connection.execute(statement.sql, adapted(statement.params))


class LimitedSQLite(LimitedDatabase):
    _whole: SQLiteBackend

    def __init__(self, whole: SQLiteBackend, rules: RoleRules, peers: Peers, cache_dir: Path) -> None:
        super().__init__(whole, rules, peers)
        self._cache_dir = cache_dir
        self._copy: _Copy | None = None
        forks.in_child(self._forget)

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        # A statement can't read a table without spelling its name. One that was missed would only be empty.
        named = words(statement.sql, "sqlite")
        layout = self._layout()
        tables = [table for table in (*layout.stored, *layout.withheld) if table.lower() in named]
        # A full-text table keeps its contents in tables that are named after it.
        tables += [each for each in layout.indexes if any(word.startswith(f"{each.lower()}_") for word in named)]
        with self._holding([table for table in tables if table in layout.stored], context) as private:
            try:
                self._require_visible(private, statement)
                return private.query(statement, context)
            except ToolError as error:
                for table in layout.withheld.keys() & tables:
                    if f'no table "{table.lower()}"' in str(error).lower():
                        self.limit(table)  # It says why.
                raise

    def check(self, statement: Statement) -> None:
        if not words(statement.sql, "sqlite") & {table.lower() for table in self._layout().withheld}:
            with self._holding([], QueryContext()) as private:
                self._require_visible(private, statement)
                private.check(statement)

    def _require_visible(self, private: SQLiteBackend, statement: Statement) -> None:
        """SQLite would read a hidden "column" as text, so that its sum was 0. In backticks it can only be a name."""
        found, layout = tokens(statement.sql, "sqlite"), self._layout()
        hidden = {name for limit in layout.limits.values() for name in limit.hidden}
        if quoted := [token for token in found if token.text.startswith('"') and token.name in hidden]:
            names = {token: "`" + token.name.replace("`", "``") + "`" for token in quoted}
            private.check(replace(statement, sql=replaced(statement.sql, names)))

    def close(self) -> None:
        super().close()
        self._forget()

    def _layout(self) -> SQLiteLayout:
        return cast(SQLiteLayout, super()._layout())

    def _lay_out(self, limits: dict[str, Limit]) -> SQLiteLayout:
        with self._whole.opened() as snapshot, snapshot.reader() as connection:
            return SchemaCopier(snapshot, connection, limits).layout()

    def _whole_columns(self, table: str) -> Sequence[str]:
        return self._layout().columns[table]

    def _scan(self, table: str, limit: Limit, request: ScanRequest, context: QueryContext) -> Scan:
        if table in self._layout().untouched:
            return self._whole.scan(table, request, context)
        with self._holding([table], context) as private:
            return private.scan(table, request, context)

    def _describe(self, table: str, limit: Limit) -> TableInfo:
        if table in self._layout().untouched:
            return self._whole.describe(table)
        with self._holding([table], QueryContext()) as private:
            return replace(private.describe(table), is_view=table in self._whole.views())

    @contextmanager
    def _holding(self, tables: Iterable[str], context: QueryContext) -> Iterator[SQLiteBackend]:
        """The private database, with the role's rows of these tables. It lasts at least as long as the block."""
        layout, fillings = self._layout(), dict[str, _Filling]()
        for table in tables:
            self._plan(table, layout, fillings, context)
        copy = self._copy
        if not (copy and copy.layout is layout and copy.path.exists() and self._fill(copy, fillings, context)):
            try:
                copy = _Copy(self._whole, layout, self._cache_dir)
            except (OSError, sqlite3.Error) as error:
                raise ToolError(f"The role's copy of source \"{self.name}\" can't be written: {error}.") from None
            self._fill(copy, fillings, context)
            self._copy = copy
        yield copy.backend

    def _fill(self, copy: _Copy, fillings: Mapping[str, _Filling], context: QueryContext) -> bool:
        for table, filling in fillings.items():
            with self._withholding(table):
                if not copy.fill(table, filling, context):
                    return False
        return True

    def _plan(self, table: str, layout: SQLiteLayout, fillings: dict[str, _Filling], context: QueryContext) -> None:
        """Adds the table's filling, after those of the tables that it is made from or that its filters read."""
        if table in fillings:
            return

        def origin_of(target: Target) -> str | None:
            if target.backend is not self:
                return None
            self._plan(target.table, layout, fillings, context)
            return f"main.{in_quotes(target.table)}"

        limit, name = self.limit(table), in_quotes(table)
        stored, conditions = layout.stored[table], Conditions(self, "sqlite", in_quotes, origin_of, context)
        with self._following(table), self._withholding(table):
            for part in stored.needs:
                self._plan(part, layout, fillings, context)
            tests = [conditions.of(rule, [*stored.columns, *layout.columns[table]]) for rule in limit.filters]
            columns, statements = ", ".join(map(in_quotes, stored.columns)), []
            if stored.view:
                statements.append(Statement(f'CREATE TEMP VIEW "whole view" {stored.view}', {}))
            if stored.columns:
                origin = 'temp."whole view"' if stored.view else f"whole.{name}"
                selected = ", ".join(f"{name}.{in_quotes(column)}" for column in stored.columns)
                select = f"SELECT {selected} FROM {origin} {name} WHERE {' AND '.join(tests) or 1}"
                statements.append(bind(f"INSERT INTO main.{name} ({columns}) {select}", conditions.values, "sqlite"))
            elif table in layout.indexes:
                statements.append(Statement(f"INSERT INTO main.{name} ({name}) VALUES ('rebuild')", {}))
        with self._whole.opened() as snapshot:
            is_volatile = any(snapshot.is_nondeterministic(statement.sql) for statement in statements)
        run = (context.now or object(), context.timezone, context.seed) if is_volatile else None
        fillings[table] = _Filling(tuple(statements), run)

    def _forget(self) -> None:
        self._copy = None


def _delete(folder: str, maker: int) -> None:
    if os.getpid() == maker:  # A forked child leaves its parent's alone.
        shutil.rmtree(folder, ignore_errors=True)
