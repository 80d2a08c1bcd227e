"""Transactions on a server. Each can be stopped, a reading one is always rolled back, and no error has a password."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, TypeVar

import sqlalchemy as sa

from planloom import background, cancellation
from planloom.data.databases.base import commit_unknown
from planloom.data.databases.server.driver import Driver
from planloom.data.databases.server.mysql import MySQLDriver
from planloom.data.names import UnknownName
from planloom.data.records import QueryContext
from planloom.data.sql.statement import READ_ONLY
from planloom.errors import PlanloomError, ToolError
from planloom.extras import needs_extra
from planloom.storage.address import Address
from planloom.text import shorten

T = TypeVar("T")

_CANCELS, _CANCEL_SECONDS = 20, 0.1
_NO_SUCH_NAME, _READ_ONLY_TRANSACTION = ("42P01", "42703"), "25006"
# The connection failed, the statement's completion is unknown, or the server was stopped or broke down.
_NO_OUTCOME = ("08", "40003", "57", "58", "70", "HY", "XX")


class Connections:
    def __init__(self, source: str, address: Address, database: str | None = None) -> None:
        self._source, self._address = source, address
        for name in address.unset_variables:
            raise ToolError(f'Source "{source}" needs the environment variable {name}, which is not set.')
        try:
            self.driver = _driver(address)
            url = sa.make_url(address.url())
            url = url.difference_update_query(["dbname"]).set(database=database) if database else url
            self._engine = self.driver.engine(url)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            fix = f"Install the SQLAlchemy dialect and driver for {address.scheme}://, or check its spelling."
            if address.scheme == "postgresql+psycopg":
                fix = needs_extra("PostgreSQL", "postgres")
            elif address.dialect in ("mysql", "mariadb"):
                fix += f" The simplest is `pip install pymysql`, with {address.dialect}+pymysql://."
            raise ToolError(f'Source "{source}" needs a driver that is missing ({error}). {fix}') from None
        except (sa.exc.SQLAlchemyError, ValueError):
            raise ToolError(
                f'Source "{source}" has a malformed URL. '
                "It takes a user, a host, a numeric port and a database, as in postgresql://user@host:5432/database."
            ) from None

    def read(self, work: Callable[[sa.Connection], T], context: QueryContext) -> T:
        def transaction(connection: sa.Connection, _: threading.Event) -> T:
            self.driver.begin_reading(connection, context)
            return work(connection)

        return self._cancellable(transaction)

    def write(self, steps: Callable[[sa.Connection], Iterable[int]], context: QueryContext, *, at_once: bool) -> int:
        """The sum of what the steps give. `at_once` says that the server commits each of them as it runs."""

        def transaction(connection: sa.Connection, stopped: threading.Event) -> int:
            self.driver.begin_writing(connection, context)
            remaining, changed, is_committing = steps(connection), 0, False
            try:
                for count in remaining:
                    if stopped.is_set():
                        return 0
                    changed += count
                is_committing = True
                connection.commit()
                return changed
            except Exception as error:
                may_be_kept = not _is_refusal(error) if is_committing else at_once and _is_lost(error)
                if not may_be_kept:
                    raise
                reason = self._reason(error)
            raise commit_unknown(self._source, reason)

        return self._cancellable(transaction)

    def close(self) -> None:
        self._engine.dispose()

    def _cancellable(self, transaction: Callable[[sa.Connection, threading.Event], T]) -> T:
        stopped, lock = threading.Event(), threading.Lock()
        busy: list[Any] = []

        def connected() -> T:
            with self._connect() as connection:
                busy.append(connection.connection.driver_connection)
                try:
                    if stopped.is_set():
                        raise ToolError("The query was stopped.")
                    result = transaction(connection, stopped)
                    connection.rollback()
                    return result
                except BaseException:
                    connection.invalidate()  # It may be in the middle of anything. Closing it rolls back.
                    raise
                finally:
                    with lock:  # A late cancel must not reach the connection's next user.
                        busy.clear()

        def translated() -> T:
            try:
                return connected()
            except PlanloomError:
                raise
            except BaseException as error:  # Drivers' errors have no common base.
                failure = self._explained(error)
            raise failure  # Out here it has no context, which might quote a password.

        outcome = background.start(translated, "query")
        try:
            cancellation.wait(outcome)
        except BaseException:
            stopped.set()
            # Again and again, as a cancel is lost between two statements. A driver that ignores it is left behind.
            for _ in range(_CANCELS):
                with lock:
                    if not busy:
                        break
                    try:
                        self.driver.cancel(busy[0])
                    except Exception:
                        break
                wait([outcome], _CANCEL_SECONDS)
            raise
        return outcome.result()

    def _connect(self) -> sa.Connection:
        try:
            return self._engine.connect()
        except Exception as error:
            raise ToolError(
                f'Source "{self._source}" can\'t be reached: {self._reason(error)}. '
                "Check its URL and password, and that the server is running."
            ) from None

    def _explained(self, error: BaseException) -> ToolError:
        state = _state(error)
        source = f'source "{self._source}", which speaks {self._address.dialect}'
        message = f"The query failed in {source}: {self._reason(error)}."
        if state in _NO_SUCH_NAME:
            return UnknownName(f"{message} A name with capitals may need double quotes.")
        return ToolError(f"{message} {READ_ONLY}" if state == _READ_ONLY_TRANSACTION else message)

    def _reason(self, error: BaseException) -> str:
        cause: Any = getattr(error, "orig", None) or error
        is_numbered = [type(part) for part in cause.args] == [int, str]  # As MySQL's drivers give it.
        text = cause.args[1] if is_numbered else str(cause)
        with suppress(AttributeError):  # PostgreSQL's full text quotes the cursor that wraps the query.
            parts = cause.diag.message_primary, cause.diag.message_detail, cause.diag.message_hint
            text = ". ".join(part.rstrip(".") for part in parts if part) or text
        return shorten(" ".join(self._address.scrubbed(text).split()), 1500).rstrip(".") or type(cause).__name__


def _is_refusal(error: Exception) -> bool:
    """Whether the server surely said no. Many drivers don't tell a lost connection from other trouble."""
    if not isinstance(error, sa.exc.DBAPIError):
        return False
    state = _state(error)
    is_answer = isinstance(error, sa.exc.IntegrityError | sa.exc.ProgrammingError | sa.exc.DataError) or bool(state)
    return is_answer and not error.connection_invalidated and not state.startswith(_NO_OUTCOME)


def _is_lost(error: BaseException | None) -> bool:
    """Whether it, or what caused it, is a broken connection or a time-out."""
    if error is None:
        return False
    is_dropped = getattr(error, "connection_invalidated", False) or _state(error).startswith(("08", "HYT"))
    return is_dropped or isinstance(error, OSError) or _is_lost(error.__cause__ or error.__context__)


def _state(error: BaseException) -> str:
    """Its SQLSTATE, if the driver gives one."""
    cause = getattr(error, "orig", error)
    return str(getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or "")


def _driver(address: Address) -> Driver:
    if address.scheme == "postgresql+psycopg":
        from planloom.data.databases.server.postgres import PostgresDriver

        return PostgresDriver(address.dialect)
    if address.dialect in ("mysql", "mariadb"):
        return MySQLDriver(address.dialect)
    return Driver(address.dialect)
