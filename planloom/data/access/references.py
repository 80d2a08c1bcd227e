"""Puts something else in place of the tables that SQL names, and leaves the rest of its text as it is."""

from collections.abc import Iterator, Mapping

import sqlglot
from sqlglot import exp

from planloom.data.sql.analysis import visible_ctes
from planloom.extras import quiet

Span = tuple[int, int]
Edits = dict[Span, str]


def parsed(sql: str, parser: str | None) -> exp.Expr | None:
    """None where it isn't one query that sqlglot can read."""
    try:
        with quiet("sqlglot"):
            trees = sqlglot.parse(sql, read=parser)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return trees[0] if len(trees) == 1 and isinstance(trees[0], exp.Query | exp.Values) else None


def tables_in(tree: exp.Expr) -> Iterator[exp.Table]:
    """Neither functions nor the names of WITH clauses."""
    for table in tree.find_all(exp.Table):
        is_cte = not table.db and table.name.lower() in map(str.lower, visible_ctes(table))
        if isinstance(table.this, exp.Identifier) and not is_cte:
            yield table


def span_of(first: exp.Expr, last: exp.Expr) -> Span:
    """Of two identifiers, and what lies between them."""
    return first.meta["start"], last.meta["end"] + 1


def substituted(sql: str, table: exp.Table, origin: str) -> Edits:
    """The edit that reads `origin` in place of the table, and under its name."""
    start, end = span_of(table.this, table.this)
    return {span_of(table.parts[0], table.this): origin if table.alias else f"{origin} {sql[start:end]}"}


def without_schemas(tree: exp.Expr) -> Edits:
    """The edits that make `schema.table.column` just `table.column`, since a substitute is in no schema."""
    qualified = (column for column in tree.find_all(exp.Column) if column.db)
    return {(column.parts[0].meta["start"], column.args["table"].meta["start"]): "" for column in qualified}


def edited(sql: str, edits: Mapping[Span, str]) -> str:
    """An edit that lies inside another is left out."""
    parts, position = [], 0
    for start, end in sorted(edits, key=lambda span: (span[0], -span[1])):
        if start >= position:
            parts += [sql[position:start], edits[start, end]]
            position = end
    return "".join(parts) + sql[position:]
