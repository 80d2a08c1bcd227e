"""A workspace's records in one SQLite file."""

import socket
import sqlite3
import time
import weakref
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from planloom.errors import StorageError

_PATIENCE_SECONDS = 120
_SCRUB_PATIENCE_SECONDS = 5
_MOST_COMPACTED_BYTES = 500_000_000


class _Connection(sqlite3.Connection):
    """A half-read cursor, which a traceback can keep alive, would tie it to an old snapshot and refuse every write."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._cursors: weakref.WeakSet[sqlite3.Cursor] = weakref.WeakSet()

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        self._cursors.add(cursor := super().cursor(*arguments, **options))
        return cursor

    def close_cursors(self) -> None:
        for cursor in list(self._cursors):
            cursor.close()


class Sqlite:
    errors = (sa.exc.DBAPIError, sqlite3.Error)
    most_readers: int | None = None

    def __init__(self, path: Path) -> None:
        self.place = self.file = str(path)
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _PATIENCE_SECONDS, "isolation_level": None, "factory": _Connection},
            # A wave of model calls reads at once, and each new connection must parse the schema again.
            pool_size=32,
            pool_use_lifo=True,
            max_overflow=-1,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", _configure)
        sa.event.listen(self.engine, "reset", lambda connection, *_: connection.close_cursors())

    def connect(self) -> sa.Connection:
        return self.engine.connect()

    def begin_reading(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_writing(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def insert(self, table: sa.Table) -> sqlite.Insert:
        return sqlite.insert(table)

    def identity(self, connection: sa.Connection) -> str:
        return f"{socket.gethostname()}:{self.place}"

    def set_up(self, connection: sa.Connection) -> None:
        """Changing the journal mode doesn't wait for other connections, as every other statement does."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                return
            except sa.exc.OperationalError as error:
                if "locked" not in str(error.orig) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def scrub(self, connection: sa.Connection) -> None:
        """The write-ahead log would otherwise keep them. It waits only briefly for readers, as writers wait for it."""
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_SCRUB_PATIENCE_SECONDS * 1000}")
        try:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_PATIENCE_SECONDS * 1000}")

    def compact(self, connection: sa.Connection) -> None:
        """Writers wait while it rewrites the file. Free pages are reused anyway, so most must be free."""
        names = ("page_size", "page_count", "freelist_count")
        size, pages, free = (connection.exec_driver_sql(f"PRAGMA {name}").scalar_one() for name in names)
        if free > pages / 2 and (pages - free) * size < _MOST_COMPACTED_BYTES:
            connection.exec_driver_sql("VACUUM")

    def explained(self, cause: BaseException) -> StorageError:
        fix = " Free some disk space, then try again." if "disk" in str(cause).split("image")[-1] else ""
        return StorageError(f"The workspace's database, {self.place}, can't be used: {cause}.{fix}")


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    # FULL, because an action's intent must survive a power cut.
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
