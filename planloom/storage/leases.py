"""One process holds a run at a time, in a PostgreSQL workspace: a lease is a row, which one thread keeps renewing.

A lease lapses when it expires by the database's clock, or when its holder's connection has gone while the server
stayed up. Whoever sees that deletes the row before acting on it, so a lease that anyone has taken for lapsed can never
be renewed or confirmed.
"""

import logging
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import sqlalchemy as sa

from planloom import background, forks, interrupts
from planloom.errors import StorageError
from planloom.storage.backends.postgres import Postgres
from planloom.storage.database import Database
from planloom.storage.fence import Lease, clock, under
from planloom.storage.locks import PATIENCE_SECONDS, busy

log = logging.getLogger("planloom")

_LONGEST_REST_SECONDS = 2.0
_EXPIRY = "clock_timestamp() + make_interval(secs => :seconds)"
# A holder's connection keeps the advisory lock numbered `session` for as long as it lasts. Its low bits tell the
# server's start, because a restart takes every such lock from holders that are alive.
_STARTS = 2**20
_START = f"mod((extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint, {_STARTS})"
_LAPSED = f"""(expires <= clock_timestamp() OR CASE WHEN session = :session THEN token <> ALL(:tokens)
    WHEN mod(session, {_STARTS}) <> {_START} THEN false ELSE pg_try_advisory_xact_lock_shared(session) END)"""
# The row is there already if the answer to a first try was lost.
_TAKE = sa.text(f"""WITH taken AS
    (INSERT INTO leases VALUES (:name, :token, :session, {_EXPIRY}) ON CONFLICT DO NOTHING RETURNING name)
    SELECT name FROM taken UNION ALL SELECT name FROM leases WHERE name = :name AND token = :token""")
_LOOK = sa.text(f"SELECT {_LAPSED} FROM leases WHERE name = :name")
_NAMES = sa.text("SELECT name FROM leases")
# A row that is locked is one under which a write is being committed.
_REAP = sa.text(f"""DELETE FROM leases WHERE name IN
    (SELECT name FROM leases WHERE name = :name AND {_LAPSED} FOR UPDATE SKIP LOCKED) RETURNING name""")
_EXPIRE = sa.text("UPDATE leases SET expires = clock_timestamp() WHERE token = :token RETURNING name")
_RENEW = sa.text(f"""UPDATE leases SET session = :session, expires = {_EXPIRY}
    WHERE token = ANY(:tokens) AND expires > clock_timestamp() RETURNING token""")


class Leases:
    """The same calls as `Locks`. Each is made of single statements, so a paused process is inside no transaction."""

    def __init__(self, backend: Postgres, database: Database) -> None:
        self._backend, self._database, self._seconds = backend, database, backend.lease_seconds
        self._reset()
        forks.in_child(self._disown)

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (lease := self._take(name)) is None:
            if self.is_held(name):
                if time.monotonic() > deadline:
                    raise busy(name)
                time.sleep(0.02)
        try:
            with under(lease):
                yield
        finally:
            self._release(lease)

    def is_held(self, name: str) -> bool:
        with self._turn():
            if not (lapsed := self._ask(_LOOK, name=name)):
                return False
            if not lapsed[0]:
                return True
            if self._ask(_REAP, name=name):
                return False
            self._backend.evict_stalled_writer(self._connected())
            return bool(self._ask(_LOOK, name=name))

    def any_held(self) -> bool:
        return any(map(self.is_held, self._names()))

    def sweep(self) -> None:
        """Removes the rows that dead holders left."""
        for name in self._names():
            self.is_held(name)

    def close(self) -> None:
        """What is still held stays held until its holder lets go."""
        with self._turn():
            if not self._held:
                self._disconnect()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[str, Lease] = {}
        self._connection: sa.Connection | None = None
        self._session = 0
        self._is_renewing = False

    def _disown(self) -> None:
        """A child has neither its parent's leases nor its thread, and its copy of the socket must not outlive them."""
        forks.abandon(connection := self._connection)
        with suppress(Exception):  # It may be broken, or absent.
            if connection is not None and not connection.invalidated:
                os.close(cast(Any, connection.connection.dbapi_connection).fileno())
        self._reset()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with interrupts.deferred(), forks.postponed(), self._lock, self._database.translating():
            yield

    def _names(self) -> list[str]:
        with self._turn():
            return self._ask(_NAMES)

    def _take(self, name: str) -> Lease | None:
        with self._turn():
            self._connected()
            lease = Lease(self._backend.engine, name, secrets.token_hex(16), clock() + self._seconds)
            if not self._ask(_TAKE, name=name, token=lease.token):
                return None
            self._held[lease.token] = lease
            self._note_need()
            return lease

    def _release(self, lease: Lease) -> None:
        # A row that can't be deleted now is no longer renewed.
        with suppress(StorageError), self._turn():
            if self._held.pop(lease.token, None) and not self._ask(_REAP, name=lease.name):
                # A write that was begun under it is still being committed. It lapses as soon as that ends.
                self._ask(_EXPIRE, token=lease.token)
            self._note_need()

    def _note_need(self) -> None:
        self._backend.needed_until = max((lease.good_until for lease in self._held.values()), default=0.0)

    def _keep_renewing(self) -> None:
        """Ends, with the connection, when it finds that nothing is held."""
        while True:
            time.sleep(min(self._seconds / 4, _LONGEST_REST_SECONDS))
            try:
                with self._turn():
                    if not self._held:
                        self._is_renewing = False
                        self._disconnect()
                        return
                    self._renew()
            except StorageError as error:
                log.warning("Leases could not be renewed. %s", error)

    def _renew(self) -> None:
        good_until = clock() + self._seconds
        renewed = set(self._ask(_RENEW))
        for lease in self._held.values():
            if lease.token in renewed and lease.is_good():
                lease.good_until = good_until
            else:
                lease.is_lost = True
        self._note_need()

    def _ask(self, statement: sa.TextClause, **values: str) -> list[Any]:
        """The first column. A connection that turns out to be dead is replaced."""
        for _ in range(2):
            try:
                return self._execute(statement, values)
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
        return self._execute(statement, values)

    def _execute(self, statement: sa.TextClause, values: dict[str, str]) -> list[Any]:
        connection = self._connected()
        tokens = [token for token, lease in self._held.items() if lease.is_good()]
        known = {"session": self._session, "tokens": tokens, "seconds": self._seconds}
        return list(connection.scalars(statement, known | values))

    def _connected(self) -> sa.Connection:
        if self._connection is not None and not self._connection.invalidated:
            return self._connection
        self._disconnect()
        if not self._is_renewing:
            background.start_service(self._keep_renewing, "leases")
            self._is_renewing = True
        connection = self._backend.connect()
        # It must never go back to the pool, where its lock would make a dead holder's leases look alive.
        connection.detach()
        try:
            session = secrets.randbits(43) * _STARTS + connection.exec_driver_sql(f"SELECT {_START}").scalar_one()
            cast(Any, connection.connection.dbapi_connection).may_reconnect = False
            # The first write under a lease takes it to the disk, so it need not wait for that itself.
            connection.exec_driver_sql(f"SET synchronous_commit = off; SELECT pg_advisory_lock({session})")
        except BaseException:
            connection.close()
            raise
        self._connection, self._session = connection, session
        if self._held:  # They are still good if nobody looked while the connection was gone.
            self._renew()
        return self._connected()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.invalidate()
            connection.close()
