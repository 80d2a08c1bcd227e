"""Refuses a DuckDB statement that could do more than it may. DuckDB's own parser and tokenizer are the judges."""

import os
import re
from functools import cache, lru_cache
from itertools import pairwise

import duckdb

from planloom import forks
from planloom.data.sql.statement import ONE_STATEMENT, READ_ONLY
from planloom.errors import ToolError
from planloom.text import shorten

# The others read files, run SQL given as text, show the session's settings or change them.
_PURE_TABLE_FUNCTIONS = {
    *("generate_series", "range", "repeat", "repeat_row", "unnest", "json_each", "json_tree"),
    *("histogram", "histogram_values", "summary", "icu_calendar_names", "pg_timezone_names"),
}
_PIVOTS = {"select", "with", "from", "pivot", "pivot_wider", "("}
_parsing = forks.lock()


@lru_cache(maxsize=256)
def require_read_only(sql: str) -> None:
    kind = statement_kind(sql)
    # A PIVOT that finds its own columns is one statement made of several.
    if kind != "SELECT" and not (kind == "MULTI" and _words(sql)[0] in _PIVOTS):
        raise ToolError(READ_ONLY)
    require_contained(sql, READ_ONLY)


def statement_kind(sql: str) -> str:
    """DuckDB's name for the kind of the one statement in `sql`."""
    try:
        with forks.postponed(), _parsing:
            statements = _parser().extract_statements(sql)
    except duckdb.Error as error:
        raise ToolError(f"The query is not valid in DuckDB. {shorten(str(error), 1500)}") from None
    if len(statements) != 1:
        raise ToolError(ONE_STATEMENT)
    return str(statements[0].type.name)


def require_contained(sql: str, rule: str) -> None:
    """Refuses what reaches beyond tables, to files or settings. `rule` tells the caller what is allowed."""
    words = _words(sql)
    # `WITH w AS (COPY ... TO ...) SELECT` counts as a SELECT, and writes its file even in a read-only transaction.
    if "copy" in words and "to" in words[words.index("copy") :]:
        raise ToolError(f'{rule} If "copy" is a name here, put it in double quotes.')
    for word, following in pairwise(words):
        if following == "(" and word.strip('"') in _impure_table_functions():
            raise ToolError(f"{word}() is not available: a query reads only declared sources and artifacts, by name.")


def _words(sql: str) -> list[str]:
    """How each token starts, in lower case. DuckDB gives positions in bytes."""
    data, start = sql.encode(), re.compile(rb'"[^"]*"|[\w\x80-\xff]+|.', re.DOTALL)
    starts = [start.match(data, at) for at, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment]
    return [match[0].decode(errors="replace").lower() for match in starts if match]


@cache
def _impure_table_functions() -> frozenset[str]:
    with forks.postponed(), _parsing:
        rows = _parser().execute("SELECT function_name FROM duckdb_functions() WHERE function_type LIKE 'table%'")
        return frozenset(name for (name,) in rows.fetchall()) - _PURE_TABLE_FUNCTIONS


@cache
def _parser() -> duckdb.DuckDBPyConnection:
    # Merely parsing IMPORT DATABASE reads files, so this connection is locked too.
    closed = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
    return duckdb.connect(config={"threads": 1, **dict.fromkeys(closed, False)})


def _forget_parser() -> None:
    """A connection has threads of its own, so closing it in a forked child, even at exit, crashes."""
    if _parser.cache_info().currsize:
        forks.abandon(_parser())
        _parser.cache_clear()


os.register_at_fork(after_in_child=_forget_parser)
