"""`write_sql`: one statement, run once for each set of values, in one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from planloom import cancellation
from planloom.data.databases.base import DatabaseBackend
from planloom.data.records import QueryContext
from planloom.data.sql.statement import Batch, Statement, bind, tokens
from planloom.errors import ToolError
from planloom.values.codec import is_tabular

_SCHEMA_CHANGES = ("create", "alter", "drop", "truncate", "comment")


def write(database: DatabaseBackend, sql: str, params: Any, context: QueryContext) -> int:
    """`params` is a dict, a list of dicts, or a table whose rows are those."""
    if is_tabular(params):
        from planloom.values import Table

        params = Table.of(params).shaped("rows").open()
    if not isinstance(params, list | tuple):
        return database.write(Batch([bind(sql, params, database.dialect)]), context)
    batch = Batch(_bound(sql, params, database.dialect))
    if not params:
        return 0
    # Some databases commit such a statement at once.
    if len(params) > 1 and (verb := tokens(sql, database.dialect)[0].name) in _SCHEMA_CHANGES:
        raise ToolError(f"A list of `params` is for a statement that changes rows, not for {verb.upper()}.")
    try:
        return database.write(batch, context)
    except ToolError as error:
        cancellation.check()
        if batch.position is None:
            raise
        raise _at(batch.position, params, error) from None


def _bound(sql: str, rows: Sequence[Any], dialect: str) -> Iterator[Statement]:
    for position, row in enumerate(rows):
        cancellation.check()
        if not isinstance(row, Mapping):
            raise ToolError(
                f"`params` is a dict, or a list of dicts, but params[{position}] is of type {type(row).__name__}. "
                'Write "... WHERE id = :id", [{"id": 7}, {"id": 8}].'
            )
        try:
            yield bind(sql, row, dialect)
        except ToolError as error:
            raise _at(position, rows, error) from None


def _at(position: int, rows: Sequence[Any], error: ToolError) -> ToolError:
    return ToolError(f"The write failed at params[{position}] of {len(rows):,}, so none of it was kept. {error}")
