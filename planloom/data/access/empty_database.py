"""A database on a PostgreSQL server that holds nothing, in which a limited role's query runs.

PostgreSQL can't read across databases, so there a query has only the values that it is given. Nothing is written.
"""

from __future__ import annotations

from contextlib import closing, nullcontext

import pyarrow as pa
import sqlalchemy as sa

from planloom import cancellation
from planloom.data.databases.server.backend import ServerBackend
from planloom.data.databases.server.driver import collect
from planloom.data.records import QueryContext
from planloom.data.sql.statement import Statement
from planloom.errors import ToolError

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


class NoEmptyDatabase(ToolError):
    pass


def candidates(connection: sa.Connection) -> list[str]:
    """The other databases that may be empty, and that sort and encode text as this one does."""
    found = set(connection.exec_driver_sql(_ALIKE).scalars())
    return [name for name in _CANDIDATES if name in found]


def run(
    source: ServerBackend, databases: list[str], statement: Statement, context: QueryContext
) -> tuple[pa.Table, list[str]]:
    """In the first of these that can be entered and is empty."""
    for database in databases:
        server = source.beside(database)
        is_entered = False

        def work(connection: sa.Connection) -> tuple[pa.Table, list[str]] | None:
            nonlocal is_entered
            is_entered = connection.exec_driver_sql(_ENTER).one()[0]
            rows = source.server.driver.read(connection, statement) if is_entered else None
            return collect(rows, context, "The result") if rows else None

        try:
            with closing(server) if database == "template1" else nullcontext():
                if result := server.read(work, context):
                    return result
        except ToolError:
            cancellation.check()
            if is_entered:
                raise
    raise NoEmptyDatabase(
        f"its server has no empty database in which to run it (an operator can CREATE DATABASE {OWN}, with the "
        "source's encoding and locale)"
    )
