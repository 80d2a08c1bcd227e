"""What a PostgreSQL query needs of a table, and how it reads that from arrays instead."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from planloom.data.access.postgres_schema import Column
from planloom.data.access.references import span_of, tables_in
from planloom.data.backend import ScanRequest
from planloom.data.names import in_quotes
from planloom.data.sql.analysis import Query, Reference, uses_whole_rows
from planloom.data.sql.statement import tokens


def needed(
    sql: str, tree: exp.Expr, places: Sequence[exp.Table], columns: Sequence[str], params: Mapping[str, Any]
) -> ScanRequest:
    """Of the table that the query names in these places."""
    words = frozenset(token.name for token in tokens(sql, "postgresql"))
    query = Query(tree, (), None if uses_whole_rows(tree, list(tables_in(tree))) else words)
    request = query.request([Reference("", node.name, node) for node in places], columns, params)
    # A condition was matched to its column whatever the case, but PostgreSQL minds it.
    spellings = {folded(each) for each in tree.find_all(exp.Identifier)}
    exact = (c for c in request.conditions if {s for s in spellings if s.lower() == c.column.lower()} == {c.column})
    return replace(request, conditions=tuple(exact))


def from_arrays(columns: Sequence[Column], marks: Sequence[str]) -> str:
    """A subquery with these columns, each from the array that one mark stands for."""
    names = [in_quotes(column.name) for column in columns]
    selected = ", ".join(f"{name}{column.cast} AS {name}" for name, column in zip(names, columns, strict=True))
    arrays = ", ".join(f"${mark}::{column.sent_as}[]" for mark, column in zip(marks, columns, strict=True))
    return f"(SELECT {selected} FROM unnest({arrays}) AS given ({', '.join(names)}))"


def folded(name: exp.Expr) -> str:
    return name.name if name.args.get("quoted") else re.sub("[A-Z]+", lambda found: found[0].lower(), name.name)


def grouped_by_key(
    sql: str, table: exp.Table, every: Sequence[Column], given: Sequence[Column]
) -> Iterator[tuple[int, str]]:
    """Where to add which columns to a GROUP BY. A table's primary key stands for them all, but arrays have no key."""
    select = table.parent_select
    group = select.args.get("group") if select else None
    if not (select and group) or group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return
    items = (
        select.selects[int(e.name) - 1].unalias() if e.is_int and 0 < int(e.name) <= len(select.selects) else e
        for e in group.expressions
    )
    alias = table.args["alias"].this if table.alias else table.this
    ours = [each for each in items if isinstance(each, exp.Column) and each.table.lower() in ("", alias.name.lower())]
    key, grouped = {column.name for column in every if column.is_key}, {folded(each.this) for each in ours}
    first = min((each.meta["start"] for each in group.walk() if "start" in each.meta), default=0)
    before = [token for token in tokens(sql, "postgresql") if token.start < first and token.name == "by"]
    if key and key <= grouped and before:
        name = sql[slice(*span_of(alias, alias))]
        more = [f" {name}.{in_quotes(c.name)}," for c in given if c.name not in grouped and c.type != "json"]
        yield before[-1].start + len("by"), "".join(more)
