"""A PostgreSQL connection that outlasts a restart of its server, even in the middle of a transaction.

It keeps the open transaction's statements. On a new connection it sends them again, and goes on only if each gives
what it gave before, so the caller has acted on nothing that is no longer true. A commit leaves a token in `commits`,
which says whether one whose answer was lost went through.
"""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

T = TypeVar("T")

# A statement may be what brings the server down.
_MOST_LOSSES = 3
# A larger transaction, such as a backup's, is not kept in memory, and fails with its connection.
_MOST_ROWS = 200_000
_COMMIT = """DELETE FROM commits WHERE {earlier};
INSERT INTO commits SELECT '{token}', now() WHERE txid_current_if_assigned() IS NOT NULL; COMMIT"""


class _Statement(NamedTuple):
    send: Callable[[psycopg.Cursor[Any]], object]
    rowcount: int
    result: Any


class Reconnecting:
    """To SQLAlchemy it is the driver's connection. `connect` waits for the server, or raises."""

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self._connect, self.plain = connect, connect()
        # Turned off by a user whose session has state of its own.
        self.may_reconnect = True
        self._sent: list[_Statement] = []
        self._rows = 0
        self._token = ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)

    def cursor(self, name: str = "") -> "_Cursor | psycopg.ServerCursor[Any]":
        if not name:
            return _Cursor(self)
        # The rows that a named cursor streams are not kept, so its transaction can't be repeated.
        self._rows = _MOST_ROWS + 1
        return self.plain.cursor(name)

    def send(self, send: Callable[[psycopg.Cursor[Any]], object]) -> psycopg.Cursor[Any]:
        def attempt() -> psycopg.Cursor[Any]:
            send(cursor := self.plain.cursor())
            return cursor

        cursor = self._surviving(attempt, self._repeat)
        self._rows += max(cursor.rowcount, 1)
        if self.plain.pgconn.transaction_status == TransactionStatus.IDLE:
            self._forget()
        elif self._rows <= _MOST_ROWS:
            self._sent.append(_Statement(send, cursor.rowcount, cursor.pgresult))
        return cursor

    def commit(self) -> None:
        token, is_done = secrets.token_hex(16), False
        # A connection leaves its last token behind, and a later one's first commit clears those away.
        earlier = f"token = '{self._token}'" if self._token else "created < now() - interval '1 day'"

        def attempt() -> None:
            if not is_done:
                self.plain.execute(_COMMIT.format(earlier=earlier, token=token).encode())

        def recover() -> bool:
            nonlocal is_done
            # The first statement waits for the writers' turn, and so for the lost transaction to end.
            self._sent[0].send(self.plain.cursor())
            is_done = bool(self.plain.execute("SELECT 1 FROM commits WHERE token = %s", [token]).fetchone())
            self.plain.rollback()
            return is_done or self._repeat()

        if self._sent and self.plain.pgconn.transaction_status != TransactionStatus.INERROR:
            self._surviving(attempt, recover)
            self._token = token
        else:
            self.plain.commit()
        self._forget()

    def rollback(self) -> None:
        self._forget()
        try:
            self.plain.rollback()
        except psycopg.Error:
            if not (self.plain.closed and self.may_reconnect):  # Losing the connection has rolled it back.
                raise

    def _forget(self) -> None:
        self._sent, self._rows = [], 0

    def _surviving(self, attempt: Callable[[], T], recover: Callable[[], bool]) -> T:
        loss, losses = None, 0
        while True:
            try:
                if loss is None or recover():
                    return attempt()
            except psycopg.Error as error:
                loss, losses = error, losses + 1
                if not (self.plain.closed and self.may_reconnect) or losses > _MOST_LOSSES:
                    raise
            else:
                self.plain.close()
                raise loss
            self.plain.close()
            self.plain = self._connect()

    def _repeat(self) -> bool:
        """Whether the transaction now stands where it stood."""
        if self._rows > _MOST_ROWS:
            return False
        for statement in self._sent:
            statement.send(cursor := self.plain.cursor())
            if cursor.rowcount != statement.rowcount or _cells(cursor.pgresult) != _cells(statement.result):
                return False
        return True


class _Cursor:
    def __init__(self, connection: Reconnecting) -> None:
        self._connection = connection
        self._plain: psycopg.Cursor[Any] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def execute(self, *arguments: Any, **options: Any) -> None:
        self._plain = self._connection.send(lambda cursor: cursor.execute(*arguments, **options))

    def executemany(self, *arguments: Any, **options: Any) -> None:
        self._plain = self._connection.send(lambda cursor: cursor.executemany(*arguments, **options))

    def close(self) -> None:
        """Its result stays, to be compared. The server keeps nothing for it."""


def _cells(result: Any) -> list[bytes | None]:
    if result is None:
        return []
    return [result.get_value(row, column) for row in range(result.ntuples) for column in range(result.nfields)]
