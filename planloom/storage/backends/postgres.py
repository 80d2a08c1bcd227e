"""A workspace's records in the schema `planloom` of a PostgreSQL database, whose other schemas are never touched.

As in SQLite, writers take turns and a reader sees one moment. A writer that stalls in its turn is disconnected.
A server that goes away is waited for, until this process's leases would lapse.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.psycopg import PGCompiler_psycopg

from planloom import forks
from planloom.errors import SettingsError, StorageError
from planloom.extras import needs_extra
from planloom.storage.address import Address
from planloom.storage.fence import clock

_PATIENCE_SECONDS = 120
_CROWDED_PATIENCE_SECONDS = 30
# From the start of an outage, for a process that holds no lease.
_OUTAGE_PATIENCE_SECONDS = 5
# The two keys of the writers' advisory lock. Such locks belong to one database, and so to one workspace.
_TURN = (int.from_bytes(b"plan"), int.from_bytes(b"loom"))
_NOT_GRANTED, _TOO_LARGE, _FORBIDDEN = "55P03", "54000", "42501"
_FIXES = {
    _NOT_GRANTED: "Another process has kept its turn to write for minutes. Find it in pg_locks, and end it.",
    _TOO_LARGE: "Use a shorter key, owner or name.",
    _FORBIDDEN: "Let its user create the schema planloom, or give that user an empty schema of that name.",
}
_SESSION = """
SET search_path = planloom;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# The server's own timeout covers a writer that stalls between statements, but not one that stalls inside one.
_EVICT = sa.text("""
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND (classid::bigint, objid::bigint, objsubid) = (:high, :low, 2)
AND datname = current_database() AND usename = current_user AND state = 'active' AND wait_event_type = 'Client'
AND state_change < clock_timestamp() - make_interval(secs => :seconds)
""")


class _Compiler(PGCompiler_psycopg):
    def render_bind_cast(self, type_: Any, dbapi_type: Any, sqltext: str) -> Any:
        """SQLAlchemy would narrow a limit or an offset to 32 bits."""
        if isinstance(dbapi_type, sa.Integer):
            return sqltext
        return super().render_bind_cast(type_, dbapi_type, sqltext)  # type: ignore[no-untyped-call]


class Postgres:
    most_readers: int | None = 8
    file = None

    def __init__(self, written: str, lease_seconds: float) -> None:
        self.lease_seconds = lease_seconds
        self._address = Address(written)
        url = _parsed(self._address)
        try:
            import psycopg
        except ImportError:
            raise SettingsError(needs_extra("The setting database", "postgres")) from None
        self.errors = (sa.exc.DBAPIError, psycopg.Error)
        self.place = str(sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database))
        # So that a server that has vanished is an error, and not a wait without end.
        defaults = {
            "application_name": "planloom",
            "connect_timeout": "10",
            "keepalives_idle": "10",
            "keepalives_interval": "5",
            "tcp_user_timeout": "30000",
        }
        self.engine = sa.create_engine(
            url.set(query={**defaults, **url.query, "client_encoding": "utf8"}),
            connect_args={"autocommit": True, "prepare_threshold": None},
            paramstyle="format",
            pool_size=10,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        self.engine.dialect.statement_compiler = _Compiler
        # On `clock`: when the last of this process's leases lapses, and since when the server has been away.
        self.needed_until, self._away_since = 0.0, -math.inf
        sa.event.listen(self.engine, "do_connect", self._open)
        forks.in_child(self._forget_connections)

    def connect(self) -> sa.Connection:
        return self.engine.connect()

    def begin_reading(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def begin_writing(self, connection: sa.Connection) -> None:
        # READ COMMITTED, because a snapshot would date from before the wait for the turn.
        stall = round(self.lease_seconds * 1000)
        begin = (
            f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {stall}; SET LOCAL lock_timeout = {stall}; "
            f"SELECT pg_advisory_xact_lock{_TURN}; SET LOCAL lock_timeout = {_PATIENCE_SECONDS * 1000}"
        )
        deadline = time.monotonic() + _PATIENCE_SECONDS + 2 * self.lease_seconds
        while True:
            try:
                connection.exec_driver_sql(begin)
                return
            except sa.exc.OperationalError as error:
                if _code(error.orig) != _NOT_GRANTED or time.monotonic() > deadline:
                    raise
                connection.rollback()
                self.evict_stalled_writer(connection)

    def evict_stalled_writer(self, connection: sa.Connection) -> None:
        connection.execute(_EVICT, {"high": _TURN[0], "low": _TURN[1], "seconds": self.lease_seconds})

    def insert(self, table: sa.Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def identity(self, connection: sa.Connection) -> str:
        cluster = "SELECT system_identifier FROM pg_control_system()"
        query = f"SELECT concat(({cluster}), '/', oid) FROM pg_database WHERE datname = current_database()"
        return str(connection.exec_driver_sql(query).scalar_one())

    def set_up(self, connection: sa.Connection) -> None:
        self.begin_writing(connection)
        # IF NOT EXISTS would need the right to create a schema even where there is one.
        if not connection.exec_driver_sql("SELECT 1 FROM pg_namespace WHERE nspname = 'planloom'").first():
            connection.exec_driver_sql("CREATE SCHEMA planloom")
        connection.exec_driver_sql("COMMIT")  # With no token, since there may be no table for it yet.
        connection.commit()

    def scrub(self, connection: sa.Connection) -> None:
        """Only the server's own vacuuming, and its operator, can."""

    def compact(self, connection: sa.Connection) -> None:
        """The server's own vacuuming reuses the room."""

    def explained(self, cause: BaseException) -> StorageError:
        reason = self._address.scrubbed(str(cause).strip().partition("\n")[0]).rstrip(".")
        fix = _FIXES.get(_code(cause), "Check the setting database, and that the server is running.")
        return StorageError(f"The workspace's database, {self.place}, can't be used: {reason}. {fix}")

    def _open(self, dialect: Any, record: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
        from planloom.storage.backends.reconnecting import Reconnecting

        return Reconnecting(lambda: self._reach(lambda: dialect.connect(*arguments, **options)))

    def _reach(self, connect: Callable[[], Any]) -> Any:
        """A server that has never answered is not waited for, since the setting is more likely to be wrong."""
        import psycopg

        began = clock()
        while True:
            try:
                connection = connect()
                connection.execute(_SESSION)
            except psycopg.OperationalError as error:
                self._away_since = min(self._away_since, clock())
                # A refusal to connect carries no code.
                is_crowded = "too many" in str(error) or "connection slots" in str(error)
                until = max(self.needed_until, self._away_since + min(_OUTAGE_PATIENCE_SECONDS, self.lease_seconds))
                if clock() > (began + _CROWDED_PATIENCE_SECONDS if is_crowded else until):
                    raise
                time.sleep(0.2 if is_crowded else 0.05)
            else:
                self._away_since = math.inf
                return connection

    def _forget_connections(self) -> None:
        self.needed_until = 0.0
        forks.abandon(self.engine.pool)
        self.engine.dispose(close=False)


def _parsed(address: Address) -> sa.URL:
    for name in address.unset_variables:
        raise SettingsError(f"The setting database needs the environment variable {name}, which is not set.")
    with suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(address.url())
        # A bare @ in a password puts its tail in a later part, where it would be shown.
        is_sound = address.url().partition("?")[0].count("@") <= 1 and address.url().isprintable()
        if url.drivername == "postgresql+psycopg" and is_sound and "@" not in f"{url.host}{url.database}":
            return url
    raise SettingsError(
        "The setting database must be a URL like postgresql://USER:PASSWORD@HOST:5432/DATABASE. Write a password "
        "that has punctuation as ${VARIABLE}, or give the whole URL in PLANLOOM_DATABASE."
    )


def _code(cause: BaseException | None) -> str:
    return getattr(cause, "sqlstate", None) or ""
