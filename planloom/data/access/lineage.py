"""The views of a database in which they can't be made again from a role's rows."""

from collections.abc import Mapping

from sqlglot import exp

from planloom.data.access.references import parsed, tables_in
from planloom.data.access.rules import Layout
from planloom.data.sql.statement import tokens

MADE_FROM_LIMITED = "it may show what the role can't see of the tables that it is made from. Query those."


def withhold_views(layout: Layout, views: Mapping[str, str], dialect: str, parser: str | None) -> None:
    """Keeps only those that surely read nothing but tables with no limit. `views` has their definitions."""
    reads = {view: _names_read(sql, dialect, parser) for view, sql in views.items()}
    # Names are compared without their schemas, so a name is clear only if each table that has it is.
    unclear = {_bare(table) for table, limit in layout.limits.items() if limit or table in views}
    known, cleared = set(map(_bare, layout.limits)), set[str]()
    while found := {v for v, names in reads.items() if names is not None and names <= known - unclear} - cleared:
        cleared |= found
        unclear = {_bare(t) for t, limit in layout.limits.items() if limit or (t in views and t not in cleared)}
    for view in views.keys() - cleared:
        layout.withhold(view, MADE_FROM_LIMITED)


def _names_read(definition: str, dialect: str, parser: str | None) -> set[str] | None:
    """None where it can't be told, as when it calls a function that may be the database's own."""
    start = next((token.start for token in tokens(definition, dialect) if token.name in ("select", "with")), None)
    tree = None if start is None else parsed(definition[start:].rstrip("; \n"), parser)
    # DuckDB stores count(*) as count_star().
    if tree is None or any(call.name.lower() != "count_star" for call in tree.find_all(exp.Anonymous)):
        return None
    if any(not isinstance(table.this, exp.Identifier) for table in tree.find_all(exp.Table)):
        return None
    return {table.name.lower() for table in tables_in(tree)}


def _bare(table: str) -> str:
    return table.rpartition(".")[2].lower()
