"""Makes SQLite's 'now', 'localtime' and random() follow the run rather than the machine.

SQLite has no setting for these, so its functions are replaced by ones that fix their arguments and then ask the
originals. That is slower, so it is done only for queries that need it.
"""

import random
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

from planloom.data.records import QueryContext

NONDETERMINISTIC = re.compile(
    r"""(?ix) ['"](now|localtime|utc)['"] | \bcurrent_(date|time) | \brandom(blob)?\s*\(
    | \b(date|time|datetime|julianday|unixepoch)\s*\(\s*\) | \bstrftime\s*\(\s*'[^']*'\s*\)"""
)
_EXACT = "%Y-%m-%d %H:%M:%f"
_KEYWORDS = {"current_date": "date", "current_time": "time", "current_timestamp": "datetime"}


@contextmanager
def pinned(connection: sqlite3.Connection, context: QueryContext) -> Iterator[None]:
    """The replacements stay on `connection`, so it is of no use for other queries afterwards."""
    now = _text((context.now or datetime.now(UTC)).astimezone(UTC))
    zone, generator = ZoneInfo(context.timezone), random.Random(context.seed)
    with closing(sqlite3.connect(":memory:")) as plain:

        def original(function: str, *arguments: Any) -> Any:
            return plain.execute(f"SELECT {function}({', '.join('?' * len(arguments))})", arguments).fetchone()[0]

        @lru_cache(maxsize=4096, typed=True)
        def pinned_call(function: str, *arguments: Any) -> Any:
            split = 1 if function == "strftime" else 0
            moment, *modifiers = arguments[split:] or ["now"]
            time = [now if str(moment).lower() == "now" else moment]
            for modifier in modifiers:
                shift = {"localtime": (UTC, zone), "utc": (zone, UTC)}.get(str(modifier).lower())
                if shift is None:
                    time.append(modifier)
                elif (text := original("strftime", _EXACT, *time)) is not None:
                    time = [_text(datetime.fromisoformat(text).replace(tzinfo=shift[0]).astimezone(shift[1]))]
            return original(function, *arguments[:split], *time)

        for name in ("date", "time", "datetime", "julianday", "unixepoch", "strftime", *_KEYWORDS):
            connection.create_function(name, -1, partial(pinned_call, _KEYWORDS.get(name, name)), deterministic=True)
        connection.create_function("random", 0, lambda: generator.getrandbits(64) - 2**63)
        connection.create_function("randomblob", 1, lambda size: generator.randbytes(min(max(int(size), 1), 2**24)))
        yield


def _text(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(" ", "milliseconds")
