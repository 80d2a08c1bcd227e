"""Connections and transactions. The database's own errors become `StorageError`s here, and nowhere else."""

import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from planloom.errors import StorageError
from planloom.storage import schema

_PATIENCE_SECONDS = 120
_STAMP = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Database:
    """Safe to share between threads, and with other processes. It still works after `close`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _PATIENCE_SECONDS, "isolation_level": None},
            max_overflow=-1,
            hide_parameters=True,
        )
        sa.event.listen(self._engine, "connect", _configure)
        # SQLite's waiting writers poll, and can starve. Threads queue here, so one from each process polls.
        self._writer = threading.Lock()
        self._upserts: dict[sa.Table, str] = {}
        self._prepare()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A consistent view."""
        with self._connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends. Writers take turns, so don't nest them."""
        with self._writer, self._connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def insert(self, table: sa.Table) -> sqlite.Insert:
        """An INSERT that can take `on_conflict_do_nothing` or `on_conflict_do_update`."""
        return sqlite.insert(table)

    def upsert_many(self, connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]]) -> None:
        """Writes whole rows of the driver's own types, several times faster than through SQLAlchemy's."""
        if table not in self._upserts:
            insert = self.insert(table)
            changed = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
            upsert = insert.on_conflict_do_update(list(table.primary_key), set_=changed)
            self._upserts[table] = str(upsert.compile(self._engine))
        connection.exec_driver_sql(self._upserts[table], rows)

    def next_version(self, connection: sa.Connection, owner: str, scope: str, name: str) -> int:
        counters = schema.counters
        first = self.insert(counters).values(owner=owner, scope=scope, name=name, last=1)
        counted = first.on_conflict_do_update(list(counters.primary_key), set_={"last": counters.c.last + 1})
        return int(connection.execute(counted.returning(counters.c.last)).scalar_one())

    def scrub(self) -> None:
        """Empties the write-ahead log, which would otherwise keep copies of deleted records."""
        with self._writer, self._connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            cure = " Free some disk space, then try again." if "disk" in str(cause).split("image")[-1] else ""
            raise StorageError(f"The workspace's database, {self._path}, can't be used: {cause}.{cure}") from error

    def _prepare(self) -> None:
        with self.read() as connection:
            revision = _revision(connection)
        if revision == schema.REVISION:
            return
        if revision is not None and revision > schema.REVISION:
            raise StorageError(
                f"The workspace at {self._path.parent} was written by a newer Planloom (format {revision}; "
                f"this one reads up to {schema.REVISION}). Upgrade Planloom to open it."
            )
        self._use_log()
        with self.write() as connection:
            if _revision(connection) is None:
                # The result of running every migration, without the half second that importing Alembic takes.
                schema.metadata.create_all(connection, checkfirst=False)
                _STAMP.create(connection)
                connection.execute(_STAMP.insert().values(version_num=schema.REVISION))
            elif _revision(connection) != schema.REVISION:
                from planloom.storage.migrations import upgrade

                upgrade(connection)

    def _use_log(self) -> None:
        """Changing the journal mode doesn't wait for other connections, as every other statement does."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with self._connect() as connection:
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                    return
                except sa.exc.OperationalError as error:
                    if "locked" not in str(error.orig) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_STAMP.name):
        return None
    return str(connection.scalar(sa.select(_STAMP.c.version_num)))


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    # FULL, because an action's intent must survive a power cut.
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
