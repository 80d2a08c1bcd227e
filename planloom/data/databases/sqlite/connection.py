"""SQLite connections that can be stopped, reach no other file and create no database unasked."""

import json
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from sys import getsizeof
from typing import Any
from uuid import UUID

from planloom import cancellation
from planloom.data.records import QueryContext
from planloom.errors import ToolError

STEPS = 20_000
"""How many of SQLite's instructions run between two calls of a progress handler."""
_SUFFIXES = (".sqlite", ".sqlite3")
# Those that describe tables, and those that full-text tables use internally.
_PRAGMAS = {"table_info", "table_xinfo", "table_list", "foreign_key_list", "index_list", "index_info"}
_READ_ONLY_PRAGMAS = {"data_version", "page_size", "encoding"}
_BATCH_BYTES, _BATCH_ROWS = 2**22, 5000
_NOT_UTF8 = "Some text in the database is not valid UTF-8. Its bad bytes are written as \\xNN."


class SQLiteConnection(sqlite3.Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.tables_read: set[str] = set()
        self.set_authorizer(_authorizer(self.tables_read))

    @contextmanager
    def cancellable(self, context: QueryContext) -> Iterator[None]:
        """Checks for cancellation as a statement runs. sqlite3 swallows a callback's error, so it is raised here."""
        raised: list[BaseException] = []
        due = time.monotonic() + cancellation.CHECK_SECONDS

        def progress() -> bool:
            nonlocal due
            try:
                if time.monotonic() >= due:
                    cancellation.check()
                    due = time.monotonic() + cancellation.CHECK_SECONDS
            except BaseException as error:
                raised.append(error)
            return bool(raised)

        self.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(context.memory_mb * 2**20, 10**9))
        self.set_progress_handler(progress, STEPS)
        try:
            yield
        except sqlite3.OperationalError as error:
            if str(error) != "interrupted":
                raise
            # With nothing kept, Ctrl-C arrived as the callback was entered, before it could be caught.
            raise (raised[0] if raised else KeyboardInterrupt()) from None
        finally:
            self.set_progress_handler(None, 0)


def _authorizer(tables_read: set[str]) -> Callable[..., int]:
    def authorize(action: int, subject: str | None, detail: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ and subject:
            tables_read.add(subject.lower())
        if action == sqlite3.SQLITE_PRAGMA:
            pragma = str(subject).lower()
            allowed = pragma in _PRAGMAS or (pragma in _READ_ONLY_PRAGMAS and detail is None)
        else:
            allowed = action != sqlite3.SQLITE_ATTACH and (action, detail) != (
                sqlite3.SQLITE_FUNCTION,
                "fts3_tokenizer",
            )
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    return authorize


def connect(path: Path, mode: str) -> SQLiteConnection:
    """`mode` is SQLite's: "ro", "rw", "rwc", or "memory" for an empty database."""
    # The authorizer only hears of a statement as it is compiled, so none is cached.
    return sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        factory=SQLiteConnection,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=0,
    )


def is_database(path: Path) -> bool:
    if path.suffix.lower() in _SUFFIXES:
        return True
    # SQLite reads the header itself: closing a file of our own would drop this process's locks on the database.
    try:
        with closing(connect(path, "ro")) as connection:
            connection.execute("PRAGMA data_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode != sqlite3.SQLITE_NOTADB
    return True


def adapted(params: Mapping[str, Any]) -> dict[str, Any]:
    """The values as SQLite stores them."""
    try:
        return {name: _adapted(name, value) for name, value in params.items()}
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ToolError(f"A parameter's value can't be given to SQLite: {error}.") from None


def _adapted(name: str, value: Any) -> Any:
    if isinstance(value, Decimal):
        if value.is_nan():
            return None
        # As text it would compare greater than every number, so it is text only where a float would lose digits.
        if value.is_infinite() or value != value.to_integral_value():
            return float(value) if Decimal(str(float(value))) == value else str(value)
        # Converting a huge one takes minutes, and it is refused below either way.
        value = int(value) if value.adjusted() < 19 or not value else 2**63
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ToolError(f"The value of :{name} is too large for SQLite's 64-bit integers. Pass it as text.")
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, datetime) and value.tzinfo:
        # SQLite's own times are in UTC with no offset, and an offset's text would upset a comparison.
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, datetime | date | time_of_day | UUID):
        return str(value)
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if not isinstance(value, int | float | str | bytes | None):
        raise ToolError(
            f"SQLite has no type for the value of :{name}, a {type(value).__name__}. Pass a number or text."
        )
    return value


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
