"""A file's tables, for the catalog. A slow, endless or broken view can't hold it up."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from planloom import cancellation
from planloom.data.catalog.profile import MAX_TEXT, SAMPLED_ROWS, profiled
from planloom.data.databases.duckdb_file.snapshot import DuckDBSnapshot, StoredTable
from planloom.data.names import in_quotes
from planloom.data.records import ColumnInfo, QueryContext, TableInfo
from planloom.data.sql.session import DuckDBError, DuckDBSession
from planloom.errors import ToolError
from planloom.text import shorten

_VIEW_SECONDS = 1.0
_PLAIN = re.compile(r"BOOLEAN|FLOAT|DOUBLE|U?INTEGER|U?(TINY|SMALL|BIG|HUGE)INT|DECIMAL\(\d+,\d+\)")


class _TooSlow(ToolError):
    """A view was given up on."""


def describe_all(snapshot: DuckDBSnapshot, sql_name: Callable[[str], str]) -> dict[str, TableInfo]:
    described = {}
    with snapshot.reading(QueryContext()) as session:
        for key, table in snapshot.tables.items():
            cancellation.check()
            try:
                described[key] = _describe(snapshot, session, table, sql_name(key))
            except DuckDBError as error:
                described[key] = TableInfo(key, sql_name(key), problem=shorten(snapshot.without_hints(str(error)), 300))
    return described


def _describe(snapshot: DuckDBSnapshot, session: DuckDBSession, table: StoredTable, sql_name: str) -> TableInfo:
    name = table.within(snapshot.database)
    info = TableInfo(
        table.key, sql_name, table.columns, table.primary_key, is_view=table.is_view, comment=table.comment
    )
    if snapshot.backend.source.sample:
        shown = ", ".join(map(_shown, table.columns)) or "*"
        if (sample := _fetch(session, table, f"SELECT {shown} FROM {name} LIMIT {SAMPLED_ROWS}")) is not None:
            info = profiled(info, sample)
    if (
        info.row_count is None
        and not table.is_view
        and (counted := _fetch(session, table, f"SELECT count(*) FROM {name}"))
    ):
        return replace(info, row_count=counted[0][0])
    return info


def _shown(column: ColumnInfo) -> str:
    name = in_quotes(column.name)
    if _PLAIN.fullmatch(column.type):
        return name
    return f"{name}[:1]" if column.type == "BLOB" else f"left({name}::VARCHAR, {MAX_TEXT + 1})"


def _fetch(session: DuckDBSession, table: StoredTable, sql: str) -> list[Any] | None:
    """None for a view that takes too long."""
    try:
        with cancellation.timeout(_VIEW_SECONDS if table.is_view else math.inf, _TooSlow()):
            return session.perform(lambda connection: connection.execute(sql).fetchall(), QueryContext())
    except _TooSlow:
        return None
