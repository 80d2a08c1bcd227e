"""A database on a PostgreSQL server that holds nothing, in which a limited role's query runs.

PostgreSQL can't read across databases, so there a query has only the values that it is given. Nothing is written.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import cast

import pyarrow as pa
import sqlalchemy as sa

from planloom import cancellation
from planloom.data.databases.server.backend import ServerBackend
from planloom.data.databases.server.driver import collect
from planloom.data.databases.server.postgres import PostgresDriver
from planloom.data.records import QueryContext
from planloom.data.sql.statement import Statement
from planloom.errors import ToolError

Result = tuple[pa.Table, list[str]]

OWN = "planloom_empty"
# The last can't be copied by CREATE DATABASE while anyone is connected to it, so no connection to it is kept.
_CANDIDATES = (OWN, "postgres", "template1")
_RULES = """ARRAY[d ->> 'encoding', d ->> 'datcollate', d ->> 'datctype', d ->> 'datlocprovider', d ->> 'daticulocale',
    d ->> 'datlocale', d ->> 'daticurules']"""
_ALIKE = f"""WITH known AS (
    SELECT datname, oid, datallowconn, {_RULES} AS rules FROM pg_database, to_jsonb(pg_database) d)
    SELECT datname::text FROM known WHERE datname <> current_database() AND datallowconn
    AND datname IN {_CANDIDATES} AND has_database_privilege(oid, 'CONNECT')
    AND rules = (SELECT rules FROM known WHERE datname = current_database())"""
# A superuser could read the other databases' files, so it takes a built-in role that has no privileges.
_ENTER = """SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid >= 16384)
    AND NOT EXISTS (SELECT FROM pg_proc WHERE oid >= 16384) AND NOT EXISTS (SELECT FROM pg_largeobject_metadata),
    CASE WHEN current_setting('is_superuser') = 'on'
    THEN set_config('role', coalesce(to_regrole('pg_database_owner')::text, 'pg_read_all_settings'), true) END"""


NONE_FOUND = (
    f"its server has no empty database in which to run it (an operator can CREATE DATABASE {OWN}, with the source's "
    "encoding and locale)"
)


class EmptyDatabase:
    def __init__(self, source: ServerBackend) -> None:
        self._source = source
        self._last: str | None = None

    def run(self, statement: Statement, arrays: Mapping[str, str], context: QueryContext) -> Result | None:
        """`arrays` are more values for its marks. It gives None if the server has no such database."""
        driver = cast(PostgresDriver, self._source.server.driver)
        whole, trial = (
            replace(statement, params={**statement.params, **each}) for each in (arrays, dict.fromkeys(arrays, "{}"))
        )

        def read(connection: sa.Connection) -> Result:
            return collect(driver.read(connection, whole, trial), context, "The result")

        if (last := self._last) and (result := self._run_in(last, read, context)):
            return result
        # Only those that sort and encode text as the source does.
        alike = self._source.look_up(lambda connection: set(connection.exec_driver_sql(_ALIKE).scalars()))
        results = (self._run_in(name, read, context) for name in _CANDIDATES if name in alike)
        return next(filter(None, results), None)

    def _run_in(self, database: str, read: Callable[[sa.Connection], Result], context: QueryContext) -> Result | None:
        """None if it can't be entered, or isn't empty."""
        server, is_entered = self._source.beside(database), False

        def work(connection: sa.Connection) -> Result | None:
            nonlocal is_entered
            result = None
            if is_entered := connection.exec_driver_sql(_ENTER).one()[0]:
                self._last = database
                result = read(connection)
            if database == "template1" or not is_entered:
                connection.detach()
            return result

        try:
            return server.read(work, context)
        except ToolError:
            cancellation.check()
            if is_entered:
                raise
            return None
