"""Rows out of a SQLite cursor, in batches that are small enough to stop at a memory limit."""

import sqlite3
from collections.abc import Iterator
from itertools import chain, islice
from sys import getsizeof
from typing import Any

_BATCH_BYTES, _BATCH_ROWS = 2**22, 5000
_NOT_UTF8 = "Some text in the database is not valid UTF-8. Its bad bytes are written as \\xNN."


def batches(cursor: sqlite3.Cursor, warnings: list[str]) -> Iterator[tuple[list[Any], int]]:
    """Each batch, with its size in memory."""
    count = 1
    while rows := _fetch(cursor, count, warnings):
        size = sum(map(getsizeof, chain.from_iterable(rows)))
        yield rows, size
        count = max(1, min(count * 4, _BATCH_ROWS, _BATCH_BYTES * len(rows) // size))


def _fetch(cursor: sqlite3.Cursor, count: int, warnings: list[str]) -> list[Any]:
    rows: list[Any] = []
    try:
        rows.extend(islice(cursor, count))
    except sqlite3.OperationalError as error:
        if not str(error).startswith("Could not decode"):
            raise
        warnings.append(_NOT_UTF8)
        # The cursor is still on the row that failed.
        cursor.connection.text_factory = lambda raw: raw.decode(errors="backslashreplace")
        rows.extend(islice(cursor, count - len(rows)))
        cursor.connection.text_factory = str
    return rows
