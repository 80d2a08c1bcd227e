"""Transactions on a server. Each can be stopped, a reading one is always rolled back, and no error has a password."""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, TypeVar

import sqlalchemy as sa

from planloom import background, cancellation
from planloom.data.databases.server.driver import Driver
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


class Connections:
    def __init__(self, source: str, address: Address) -> None:
        self._source, self._address = source, address
        for name in address.unset_variables:
            raise ToolError(f'Source "{source}" needs the environment variable {name}, which is not set.')
        try:
            self.driver = _driver(address)
            self._engine = self.driver.engine(sa.make_url(address.url()))
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            fix = (
                needs_extra("PostgreSQL", "postgres")
                if address.scheme == "postgresql+psycopg"
                else f"Install the SQLAlchemy dialect and driver for {address.scheme}://, or check its spelling."
            )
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

    def write(self, work: Callable[[sa.Connection], T], context: QueryContext) -> T:
        def transaction(connection: sa.Connection, stopped: threading.Event) -> T:
            self.driver.begin_writing(connection, context)
            result = work(connection)
            if not stopped.is_set():
                connection.commit()
            return result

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
        state = getattr(getattr(error, "orig", error), "sqlstate", None)
        source = f'source "{self._source}", which speaks {self._address.dialect}'
        message = f"The query failed in {source}: {self._reason(error)}."
        if state in _NO_SUCH_NAME:
            return UnknownName(f"{message} A name with capitals may need double quotes.")
        return ToolError(f"{message} {READ_ONLY}" if state == _READ_ONLY_TRANSACTION else message)

    def _reason(self, error: BaseException) -> str:
        cause: Any = getattr(error, "orig", None) or error
        text = str(cause)
        with suppress(AttributeError):  # PostgreSQL's full text quotes the cursor that wraps the query.
            parts = cause.diag.message_primary, cause.diag.message_detail, cause.diag.message_hint
            text = ". ".join(part.rstrip(".") for part in parts if part) or text
        return shorten(" ".join(self._address.scrubbed(text).split()), 1500).rstrip(".") or type(cause).__name__


def _driver(address: Address) -> Driver:
    if address.scheme == "postgresql+psycopg":
        from planloom.data.databases.server.postgres import PostgresDriver

        return PostgresDriver(address.dialect)
    return Driver(address.dialect)
