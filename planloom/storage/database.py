"""Connections and transactions. The database's own errors become `StorageError`s here, and nowhere else."""

import re
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from planloom import forks, interrupts
from planloom.errors import StorageError
from planloom.storage import schema
from planloom.storage.fence import Fence

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

    from planloom.storage.backends.postgres import Postgres
    from planloom.storage.backends.sqlite import Sqlite

_STAMP = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def matching(table: sa.Table, equal: Mapping[str, object]) -> list[sa.ColumnElement[bool]]:
    """Conditions that the columns have these values. None matches anything."""
    return [table.c[name] == value for name, value in equal.items() if value is not None]


class _OpenTransaction(threading.local):
    connection: sa.Connection | None = None
    can_write = False


class Database:
    """Safe to share between threads, and with other processes. It still works after `close`.

    A `read` or a `write` inside another on the same thread joins its transaction, so callers group several calls of
    the repositories without passing a connection around. Only a write inside a read is a transaction of its own.
    """

    def __init__(self, backend: "Sqlite | Postgres") -> None:
        self._backend, self.place = backend, backend.place
        self._reset()
        forks.before(self.close, backend.file)
        forks.in_child(self._reset)
        self._upserts: dict[sa.Table, str] = {}
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A consistent view."""
        if self._open.connection is not None:
            yield self._open.connection
            return
        with self._connect(self._readers, can_write=False) as connection:
            self._backend.begin_reading(connection)
            yield connection

    @contextmanager
    def write(self, fence: Fence | None = None) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the outermost block ends. Writers take turns.

        It is refused if the caller has lost a lease. A thread that writes for another gives that one's `fence`.
        """
        if self._open.connection is not None and self._open.can_write:
            if fence is not None:
                fence.confirm(self._open.connection)
            yield self._open.connection
            return
        with self._connect(self._writer, can_write=True) as connection:
            self._backend.begin_writing(connection)
            (fence or Fence.here()).confirm(connection)
            yield connection
            connection.commit()

    def rows(self, query: sa.Executable, values: Mapping[str, Any] | None = None) -> Sequence[Any]:
        """One statement sees a consistent view by itself, so this spares the cost of beginning one."""
        joined = self._open.connection
        with nullcontext(joined) if joined else self._connect(self._readers, can_write=False) as connection:
            return connection.execute(query, values).all()

    def scalar(self, query: sa.Executable, values: Mapping[str, Any] | None = None) -> Any:
        with self.read() as connection:
            return connection.scalar(query, values)

    def change(self, statement: sa.Executable, values: Mapping[str, Any] | None = None) -> int:
        """Gives the number of rows changed."""
        with self.write() as connection:
            return connection.execute(statement, values).rowcount

    def insert(self, table: sa.Table) -> "sqlite.Insert | postgresql.Insert":
        """An INSERT that can take `on_conflict_do_nothing` or `on_conflict_do_update`."""
        return self._backend.insert(table)

    def upsert_many(self, table: sa.Table, rows: list[tuple[Any, ...]]) -> None:
        """Writes whole rows of the driver's own types, several times faster than through SQLAlchemy's."""
        if table not in self._upserts:
            insert = self.insert(table)
            changed = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
            upsert = insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)
            self._upserts[table] = str(upsert.compile(self._backend.engine))
        with self.write() as connection:
            connection.exec_driver_sql(self._upserts[table], rows)

    def next_version(self, owner: str, scope: str, name: str) -> int:
        counters = schema.counters
        first = self.insert(counters).values(owner=owner, scope=scope, name=name, last=1)
        more = {"last": counters.c.last + 1}
        counted = first.on_conflict_do_update(index_elements=list(counters.primary_key), set_=more)
        with self.write() as connection:
            return int(connection.execute(counted.returning(counters.c.last)).scalar_one())

    def identity(self, connection: sa.Connection) -> str:
        """What tells this database from a copy of it."""
        return self._backend.identity(connection)

    def scrub(self) -> None:
        """Erases the copies that the database keeps of deleted records, where that can be done."""
        with self._connect(self._writer, can_write=True) as connection:
            self._backend.scrub(connection)

    def compact(self) -> None:
        """Gives the room that deleted records took back to the disk, where that is worth the wait."""
        with self._connect(self._writer, can_write=True) as connection:
            self._backend.compact(connection)

    def close(self) -> None:
        """Closes the idle connections. The pool stays, so that those in use can be closed later."""
        with interrupts.deferred(), forks.postponed():
            self._backend.engine.pool.dispose()

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except self._backend.errors as error:
            # Not chained, because a driver's own message may quote the URL.
            raise self._backend.explained(getattr(error, "orig", error)) from None

    def _reset(self) -> None:
        # SQLite's waiting writers poll, and can starve; PostgreSQL's each take a connection. So threads queue here.
        self._writer = threading.Lock()
        # A server has few connections to give.
        most = self._backend.most_readers
        self._readers: AbstractContextManager[object] = threading.Semaphore(most) if most else nullcontext()
        self._open = _OpenTransaction()

    @contextmanager
    def _connect(self, turn: AbstractContextManager[object], *, can_write: bool) -> Iterator[sa.Connection]:
        outer = self._open.connection, self._open.can_write
        with (
            interrupts.deferred(),
            forks.postponed(self._backend.file),
            turn,
            self.translating(),
            self._backend.connect() as connection,
        ):
            try:
                self._open.connection, self._open.can_write = connection, can_write
                yield connection
            finally:
                self._open.connection, self._open.can_write = outer

    def _prepare(self) -> None:
        with self.read() as connection:
            if self._revision(connection) == schema.REVISION:
                return
        with self._connect(self._writer, can_write=True) as connection:
            self._backend.set_up(connection)
        with self.write() as connection:
            if (revision := self._revision(connection)) is None:
                # The result of running every migration, without the half second that importing Alembic takes.
                schema.metadata.create_all(connection, checkfirst=False)
                _STAMP.create(connection)
                connection.execute(_STAMP.insert().values(version_num=schema.REVISION))
            elif revision != schema.REVISION:
                from planloom.storage.migrations import upgrade

                upgrade(connection)

    def _revision(self, connection: sa.Connection) -> str | None:
        """None for an empty database. One that this release must not touch is refused."""
        if not (tables := sa.inspect(connection).get_table_names()):
            return None
        revision = str(connection.scalar(sa.select(_STAMP.c.version_num))) if _STAMP.name in tables else ""
        is_ours = re.fullmatch(r"\d{4}", revision)
        if is_ours and revision > schema.REVISION:
            raise StorageError(
                f"The workspace in {self.place} was written by a newer Planloom (format {revision}; "
                f"this one reads up to {schema.REVISION}). Upgrade Planloom to open it."
            )
        if not is_ours or schema.workspace.name not in tables:
            raise StorageError(
                f"{self.place} has tables where Planloom keeps its own, and they are not a workspace's: "
                f"{', '.join(sorted(tables)[:5])}. Nothing was changed. Use another database."
            )
        return revision


@dataclass(frozen=True)
class Repository:
    """One owner's rows of some tables. Every query names the owner, so no caller can forget to."""

    database: Database
    owner: str

    def owns(self, table: sa.Table) -> sa.ColumnElement[bool]:
        """For a query that has a better index than the owner's. SQLite could choose that one for a bare comparison."""
        return table.c.owner.concat("") == self.owner
