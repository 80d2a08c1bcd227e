"""The names that a DuckDB query surely gets wrong, found without running it. In any doubt, it says nothing."""

from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from planloom.data.backend import Backend
from planloom.data.names import UnknownName, no_column
from planloom.data.sql.analysis import Query, analyse
from planloom.data.sql.namespace import resolve

_IMPLICIT = {"rowid", "localtime", "localtimestamp", "user", "session_user", "filename", "file_row_number"}
# These make names of their own.
_NAMERS = (exp.Pivot, exp.Columns, exp.Unnest, exp.Explode, exp.Lateral, exp.Values, exp.Lambda, exp.Comprehension)


def problems(sql: str, backends: Sequence[Backend]) -> list[str]:
    query = analyse(sql)
    if query.tree is None:
        return []
    found, tables, certain = [], {}, True
    for reference in query.references:
        try:
            target = resolve(reference, backends)
        except UnknownName as error:
            found.append(str(error))
            continue
        if target.backend is None:
            certain = False
        else:
            tables[target.label] = target.backend.columns(target.table)
    if certain and not found:
        found = [str(no_column(name, tables)) for name in unknown_columns(query, tables)]
    return list(dict.fromkeys(found))


def unknown_columns(query: Query, tables: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Names that no table of the query has, and that the query doesn't define."""
    tree = query.tree
    if tree is None or tree.find(*_NAMERS, exp.Describe, exp.Summarize):
        return
    if any(not isinstance(table.this, exp.Identifier) for table in tree.find_all(exp.Table)):
        return
    inner = [select for select in tree.find_all(exp.Select) if select is not tree]
    if any(_may_invent_names(select) for select in inner) or any(
        isinstance(d.expression, exp.Star) for d in tree.find_all(exp.Dot)
    ):
        return
    columns = {column.lower() for names in tables.values() for column in names}
    columns |= {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    columns |= {name.name.lower() for alias in tree.find_all(exp.TableAlias) for name in alias.columns}
    defined = {name.name.lower() for name in tree.find_all(exp.Identifier) if not isinstance(name.parent, exp.Column)}
    for column in tree.find_all(exp.Column):
        parts = [part.name.lower() for part in column.parts]
        # Any part may be a column, whose fields the others are.
        if column.is_star or columns.intersection(parts) or parts[-1] in defined | _IMPLICIT:
            continue
        # An argument of a function may be an option's name, and current_x is a function.
        if isinstance(column.parent, exp.PropertyEQ | exp.Kwarg | exp.Dot) or parts[-1].startswith("current_"):
            continue
        if parts[-1].rstrip("0123456789").removesuffix("_").removesuffix(":") not in columns | defined:
            yield ".".join(part.name for part in column.parts)


def _may_invent_names(select: exp.Select) -> bool:
    """DuckDB names an expression that has no alias, and `s.*` may spread a struct."""
    if isinstance(select.parent, exp.Exists) or (select.parent and isinstance(select.parent.parent, exp.Predicate)):
        return False
    return any(
        not isinstance(item, exp.Alias | exp.Star | exp.Column) or (isinstance(item, exp.Column) and item.is_star)
        for item in select.expressions
    )
