"""MySQL and MariaDB, whose drivers can't cancel a query, and whose settings change where a string ends."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from planloom.data.databases.server.driver import Driver, Relation, RowStream, rewritten
from planloom.data.records import QueryContext
from planloom.data.sql.statement import Statement, tokens
from planloom.extras import quiet

_ESTIMATE = "SELECT table_rows FROM information_schema.tables WHERE table_schema = :schema AND table_name = :name"
_BINARY_CHARSET = 63


class MySQLDriver(Driver):
    def engine(self, url: sa.URL) -> sa.Engine:
        # With no limit on connections, one is always to be had for stopping a query.
        self._engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True, max_overflow=-1)
        return self._engine

    def begin_writing(self, connection: sa.Connection, context: QueryContext) -> None:
        connection.exec_driver_sql("START TRANSACTION")  # The URL may have asked for autocommit.

    def cancel(self, raw: Any) -> None:
        self._kill("QUERY", raw)

    def read(self, connection: sa.Connection, statement: Statement) -> RowStream:
        found = super().read(connection, statement)

        def rows() -> Generator[Sequence[Any], None, None]:
            with closing(found.rows):
                for row in found.rows:
                    try:
                        yield row
                    except GeneratorExit:
                        with suppress(Exception), quiet("sqlalchemy"):
                            self._abandon(connection.connection.driver_connection)
                            found.rows.close()
                        raise

        return RowStream(found.fields, rows())

    def estimate(self, connection: sa.Connection, relation: Relation) -> int | None:
        rows = connection.scalar(sa.text(_ESTIMATE), {"schema": relation.schema, "name": relation.name})
        return int(rows) if rows else None

    def _abandon(self, raw: Any) -> None:
        """Closing a cursor reads the rest of its rows, and a query may go on sending them after KILL QUERY."""
        if result := getattr(raw, "_result", None):
            result.unbuffered_active = False  # Or PyMySQL prints a traceback as it collects the cursor.
        self._kill("CONNECTION", raw)

    def _kill(self, what: str, raw: Any) -> None:
        number = getattr(raw, "connection_id", None) or raw.thread_id()
        with self._engine.connect() as connection:
            connection.exec_driver_sql(f"KILL {what} {int(number)}")

    def _types(self, connection: sa.Connection, cursor: Any) -> list[pa.DataType]:
        kinds = super()._types(connection, cursor)
        # Text and bytes share their codes, and only PyMySQL keeps what tells them apart.
        for position, field in enumerate(getattr(getattr(cursor, "_result", None), "fields", ())):
            if kinds[position] == pa.string() and field.charsetnr == _BINARY_CHARSET and field.type_code != 245:
                kinds[position] = pa.binary()
        return kinds

    def _text(self, statement: Statement) -> sa.TextClause:
        found = tokens(statement.sql, self.dialect)
        strings = {token: _doubled(token.text) for token in found if token.kind == "escaped"}
        return super()._text(Statement(rewritten(found, strings), statement.params))


def _doubled(string: str) -> str:
    """With its inner quotes doubled, it ends in the same place under NO_BACKSLASH_ESCAPES and ANSI_QUOTES."""
    return re.sub(r"(?s)\\(.)", lambda escape: escape[1] * 2 if escape[1] == string[0] else escape[0], string)
