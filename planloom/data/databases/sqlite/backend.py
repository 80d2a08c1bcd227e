"""A SQLite file as a source. Queries use connections that SQLite itself holds read-only."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planloom import forks
from planloom.data.backend import Scan, ScanRequest
from planloom.data.databases.base import DatabaseBackend, commit_unknown, require_write
from planloom.data.databases.sqlite import describe
from planloom.data.databases.sqlite.compiler import Compiled, Compiler
from planloom.data.databases.sqlite.connection import adapted, batches, connect
from planloom.data.databases.sqlite.snapshot import SQLiteSnapshot
from planloom.data.names import unique
from planloom.data.records import QueryContext, QueryResult, Relationship, Source, TableInfo
from planloom.data.sql.statement import READ_ONLY, Batch, Statement, tokens
from planloom.errors import ToolError

if TYPE_CHECKING:
    from planloom.data.databases.sqlite.pull import Puller

_DATE_FUNCTION = re.compile(r"(?i)\b(date|datetime|julianday|strftime|unixepoch)\s*\(")
_READS = ("select", "with", "values", "pragma")
_ROW_CHANGES = ("insert", "update", "delete", "replace", "with")
_SCHEMA_CHANGES = ("create", "alter", "drop")


class SQLiteBackend(DatabaseBackend):
    kind = dialect = "sqlite"

    def __init__(self, name: str, source: Source, path: Path) -> None:
        super().__init__(name, source)
        self.path = path
        self._current: SQLiteSnapshot | None = None
        self._puller: Puller | None = None
        self._lock = forks.lock()
        self._file = str(path.resolve())
        forks.before(self.close, self._file)

    def version(self) -> Hashable:
        with self.opened() as snapshot:
            return snapshot

    def persistent_version(self, version: Hashable) -> Hashable:
        return describe.file_stamp(self.path)

    def tables(self) -> Sequence[str]:
        with self.opened() as snapshot:
            return snapshot.tables

    def columns(self, table: str) -> Sequence[str]:
        with self.opened() as snapshot:
            return [column.name for column in snapshot.columns(table)]

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        from planloom.data.databases.sqlite.pull import Puller

        with self.opened() as snapshot:
            puller = self._puller
            if puller is None or puller.snapshot is not snapshot:
                puller = self._puller = Puller(snapshot)
            return puller.pull(table, self.label(table), request, context)

    def describe(self, table: str) -> TableInfo:
        with self.opened() as snapshot:
            return describe.describe(snapshot, table, self.sql_name(table))

    def relationships(self) -> Sequence[Relationship]:
        with self.opened() as snapshot:
            return list(describe.foreign_keys(snapshot, self.sql_name))

    def default_schema(self) -> str:
        return "main"

    def views(self) -> Mapping[str, str]:
        with self.opened() as snapshot:
            return snapshot.views

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        from planloom.values.tables import from_columns

        if _verb(statement) not in _READS:
            raise ToolError(READ_ONLY)
        params = adapted(statement.params)
        rows: list[Any] = []
        size = 0
        with self.opened() as snapshot:
            compiled = self._compile(snapshot, statement)
            warnings = compiled.warnings
            # A value may ask for the clock too, as in date(:day) with "now".
            words = " ".join(f"'{value}'" for value in params.values() if value in ("now", "localtime", "utc"))
            with (
                snapshot.reading(f"{compiled.sql} {words}", context) as connection,
                # Left half read, it would keep writers out for as long as a traceback held it.
                closing(connection.execute(compiled.sql, params)) as cursor,
            ):
                names, renamed = unique([column[0] for column in cursor.description or ()])
                for batch, batch_size in batches(cursor, warnings):
                    rows += batch
                    size += batch_size
                    context.require_room(size, "The result")
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        table = from_columns(dict(zip(names, columns, strict=True)))
        return QueryResult(
            table,
            tuple(dict.fromkeys(warnings + renamed + _dates_as_text(statement))),
            tuple(map(self.label, compiled.tables)),
        )

    def write(self, batch: Batch, context: QueryContext) -> int:
        verb, changed = _verb(batch.statements[0]), 0
        require_write(verb, _ROW_CHANGES + (_SCHEMA_CHANGES if self.source.tables is None else ()), self.name)
        with self.opened() as snapshot:
            compiled = batch.checked(lambda statement: self._compile(snapshot, statement).sql)
            # Closing the connection undoes whatever was not committed.
            with closing(connect(self.path, "rw")) as connection:
                connection.execute("BEGIN IMMEDIATE")
                with connection.cancellable(context):
                    for statement in batch:
                        connection.execute(compiled[statement.sql], adapted(statement.params)).fetchall()
                        changed += connection.execute("SELECT changes()").fetchone()[0]
                try:
                    connection.execute("COMMIT")
                except sqlite3.Error as error:
                    # The disk may have failed after the commit reached it.
                    if error.sqlite_errorname.startswith("SQLITE_IOERR"):
                        raise commit_unknown(self.name, str(error)) from None
                    raise
        return changed if verb in _ROW_CHANGES else 0

    def check(self, statement: Statement) -> None:
        with self.opened() as snapshot:
            self._compile(snapshot, statement)

    def close(self) -> None:
        with forks.postponed(), self._lock:
            self._forget()

    def _compile(self, snapshot: SQLiteSnapshot, statement: Statement) -> Compiled:
        compiler = Compiler(self.name, snapshot, restricted=self.source.tables is not None)
        return compiler.compile(statement.sql, dict.fromkeys(statement.params))

    def _forget(self) -> None:
        if self._current is not None:
            self._current.close()
        self._current = self._puller = None

    def _snapshot(self) -> SQLiteSnapshot:
        with self._lock:
            try:
                if self._current is None or not self._current.is_current():
                    self._forget()
                    self._current = SQLiteSnapshot(self.path, self.permitted)
            except (OSError, sqlite3.Error) as error:
                raise ToolError(f'{self.path.name} (source "{self.name}") can\'t be read: {error}.') from None
            return self._current

    @contextmanager
    def opened(self) -> Iterator[SQLiteSnapshot]:
        """The database as it is now. SQLite's errors are translated here."""
        try:
            with forks.postponed(self._file):
                yield self._snapshot()
        except (sqlite3.Error, UnicodeError, MemoryError) as error:
            hint = f" {READ_ONLY}" if "readonly database" in str(error) else ""
            reason = str(error) or "out of memory"
            raise ToolError(f'The query failed in source "{self.name}": {reason}.{hint}') from None


def _dates_as_text(statement: Statement) -> list[str]:
    """SQLite has no type for dates, so a comparison is right only if both sides happen to be spelled alike."""
    if _DATE_FUNCTION.search(statement.sql):
        return []
    return [
        f"SQLite compares the date in :{name} as text, which is wrong if the column spells its dates another way. "
        f"To be sure, wrap both sides in {'datetime' if isinstance(value, datetime) else 'date'}()."
        for name, value in statement.params.items()
        if isinstance(value, date)
    ]


def _verb(statement: Statement) -> str:
    return tokens(statement.sql, "sqlite")[0].name
