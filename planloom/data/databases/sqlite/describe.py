"""SQLite tables and foreign keys, for the catalog. A slow or endless view can't hold it up."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, groupby
from pathlib import Path
from typing import Any

from planloom.data.catalog.profile import MAX_TEXT, SAMPLED_ROWS, profiled
from planloom.data.databases.sqlite.connection import STEPS, batches
from planloom.data.databases.sqlite.snapshot import SQLiteSnapshot
from planloom.data.files.stamp import Stamp, settled_stamp
from planloom.data.names import find, in_quotes
from planloom.data.records import ColumnInfo, Relationship, TableInfo

# Counted in SQLite's instructions and not in seconds, so that the catalog is the same on every machine.
_MAX_STEPS = 10_000_000


def describe(snapshot: SQLiteSnapshot, table: str, sql_name: str) -> TableInfo:
    columns, name = snapshot.columns(table), in_quotes(table)
    shortened = ", ".join(
        f"CASE WHEN typeof({c}) IN ('text', 'blob') THEN substr({c}, 1, {MAX_TEXT + 1}) ELSE {c} END"
        for c in (in_quotes(column.name) for column in columns)
    )
    outline = tuple(ColumnInfo(column.name, column.type) for column in columns)
    info = TableInfo(table, sql_name, outline, _primary_key(snapshot, table), is_view=table in snapshot.views)
    if (sample := _if_cheap(snapshot, f"SELECT {shortened} FROM {name} LIMIT {SAMPLED_ROWS}")) is not None:
        info = profiled(info, sample)
    if info.row_count is None and (counted := _if_cheap(snapshot, f"SELECT count(*) FROM {name}")):
        return replace(info, row_count=counted[0][0])
    return info


def foreign_keys(snapshot: SQLiteSnapshot, sql_name: Callable[[str], str]) -> Iterator[Relationship]:
    """Those whose two ends exist and are permitted: SQLite checks neither."""
    for table in snapshot.tables:
        if table in snapshot.views:
            continue
        with snapshot.reader() as connection:
            rows = connection.execute(f"PRAGMA foreign_key_list({in_quotes(table)})").fetchall()
        for _, group in groupby(rows, key=lambda row: row[0]):
            _, _, targets, ours, theirs, *_ = zip(*group, strict=True)
            if target := snapshot.spellings.get(targets[0].lower()):
                known = [column.name for column in snapshot.columns(target)]
                named = _primary_key(snapshot, target) if theirs[0] is None else theirs
                keys = tuple(key for name in named if (key := find(name, known)))
                if len(keys) == len(ours):
                    yield Relationship(sql_name(table), ours, sql_name(target), keys, "declared")


def file_stamp(path: Path) -> Stamp | None:
    """What tells another process that the data is the same. None while commits may lie in a write-ahead log."""
    try:
        path = path.resolve()
        log = Path(f"{path}-wal")
        return None if log.exists() and log.stat().st_size else settled_stamp(path)
    except OSError:
        return None


def _primary_key(snapshot: SQLiteSnapshot, table: str) -> tuple[str, ...]:
    keys = [column for column in snapshot.columns(table) if column.key_position]
    return tuple(column.name for column in sorted(keys, key=lambda column: column.key_position))


def _if_cheap(snapshot: SQLiteSnapshot, sql: str) -> list[Any] | None:
    steps = count(STEPS, STEPS)
    with snapshot.reader() as connection:
        connection.set_progress_handler(lambda: next(steps) > _MAX_STEPS, STEPS)
        try:
            return [row for rows, _ in batches(connection.execute(sql), []) for row in rows]
        except sqlite3.OperationalError as error:
            if str(error) != "interrupted":
                raise
            return None
        finally:
            connection.set_progress_handler(None, 0)
