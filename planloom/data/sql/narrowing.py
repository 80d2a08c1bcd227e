"""Which rows of a table a query can use a costly column of: found by a query that doesn't use it.

It may find too many rows, and never too few. In any doubt there is no such query, and the column is read whole.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlglot import exp

from planloom.data.backend import DeferredColumn
from planloom.data.sql.analysis import Query, Reference, constant, uses_whole_rows, visible_ctes
from planloom.data.sql.session import USES_RANDOM
from planloom.data.sql.statement import Statement

_OF_A_PAGE = {"expressions", "from_", "where", "order", "limit", "offset", "with_"}


def may_use(tree: exp.Expr | None, column: DeferredColumn) -> bool:
    """Whether a query's result can depend on the column."""
    if tree is None or isinstance(tree, exp.Describe):
        return tree is None
    tree = tree.copy()
    for star in list(tree.find_all(exp.Star)):
        place = star.parent if isinstance(star.parent, exp.Column) else star
        is_excluded = any(_mentions(each, column.name) for each in star.args.get("except_") or [])
        if (is_excluded or _is_passed_on(place)) and not (star.args.get("replace") or star.args.get("rename")):
            place.replace(exp.null())
    return _mentions(tree, column.name) or uses_whole_rows(tree, list(tree.find_all(exp.Table)))


def _is_passed_on(star: exp.Expr) -> bool:
    """Whether it only hands columns to an outer query, which must then name those that it uses."""
    select = star.parent
    if not isinstance(select, exp.Select) or any(select.args.get(each) for each in ("distinct", "group", "order")):
        return False
    outer = select.parent
    is_a_table = isinstance(outer, exp.CTE) or (isinstance(outer, exp.Subquery) and isinstance(outer.parent, exp.From))
    if outer is None or not is_a_table or outer.alias_column_names:
        return False
    return not any(each.name.lower() == outer.alias.lower() for each in outer.root().find_all(exp.Column))


def narrowing(
    query: Query, reference: Reference, column: DeferredColumn, params: Mapping[str, Any]
) -> Statement | None:
    """A query for the keys of the rows that get through the joins, the WHERE and the LIMIT around `reference`."""
    table, tree = reference.node, query.tree
    if tree is None or table is None or table.alias_column_names or not isinstance(table.parent, exp.From | exp.Join):
        return None
    if not isinstance(select := table.parent.parent, exp.Select) or tree.find(exp.TableSample, exp.Pivot):
        return None
    name = table.args["alias"].this if table.alias else table.this
    keys = exp.select(exp.column(column.key, name.copy()))
    keys.set("from_", select.args["from_"].copy())
    keys.set("joins", [join.copy() for join in select.args.get("joins") or []])
    conditions = list(_conjuncts(select.args["where"].this)) if select.args.get("where") else []
    usable = [each for each in conditions if not _mentions(each, column.name)]
    keys = keys.where(*usable)
    if not _add_ctes(keys, select, tree) or may_use(keys, column) or USES_RANDOM.search(_functions(keys)):
        return None
    if len(usable) == len(conditions) and (page := _page(select, column, params)):
        keys = keys.qualify(page, dialect="duckdb")
    marks = {mark.name for mark in keys.find_all(exp.Placeholder)}
    return Statement(keys.sql("duckdb"), {name: value for name, value in params.items() if name in marks})


def _conjuncts(condition: exp.Expr) -> Iterator[exp.Expr]:
    pending = [condition]
    while pending:
        if isinstance(node := pending.pop(), exp.Paren) and isinstance(node.this, exp.And):
            node = node.this
        if isinstance(node, exp.And):
            pending += [node.right, node.left]
        else:
            yield node


def _mentions(node: exp.Expr, name: str) -> bool:
    return any(each.name.lower() == name for each in node.find_all(exp.Identifier))


def _functions(node: exp.Expr) -> str:
    return " ".join(each.sql("duckdb").partition("(")[0] for each in node.find_all(exp.Func))


def _add_ctes(keys: exp.Select, select: exp.Select, tree: exp.Expr) -> bool:
    """Gives `keys` the WITH clauses that it may need. False if they are nested, so that names may mean other things."""
    visible = {name.lower() for name in visible_ctes(select.args["from_"])}
    if visible.isdisjoint(table.name.lower() for table in keys.find_all(exp.Table) if not table.db):
        return True
    clauses = list(tree.find_all(exp.With))
    if len(clauses) > 1 or clauses[0].recursive:
        return False
    keys.set(
        "with_", exp.With(expressions=[cte.copy() for cte in clauses[0].expressions if cte.alias.lower() in visible])
    )
    return True


def _page(select: exp.Select, column: DeferredColumn, params: Mapping[str, Any]) -> str | None:
    """The condition for the rows in reach of LIMIT and OFFSET, with all that tie, where each row gives one result."""
    clauses = {clause for clause, value in select.args.items() if value}
    limit, offset, order = (select.args.get(clause) for clause in ("limit", "offset", "order"))
    if not clauses <= _OF_A_PAGE or not isinstance(limit, exp.Limit) or limit.args.get("limit_options"):
        return None
    count, skipped = constant(limit.expression, params), constant(offset.expression, params) if offset else 0
    if type(count) is not int or type(skipped) is not int or not all(map(_is_as_it_stands, select.expressions)):
        return None
    if order is None:
        return f"row_number() OVER () BETWEEN {skipped + 1} AND {skipped + count}"
    if not _orders_by_columns(order, select.expressions) or _mentions(order, column.name):
        return None
    window = order.sql("duckdb")
    return f"rank() OVER ({window}) <= {skipped + count} AND count(*) OVER ({window}) > {skipped}"


def _is_as_it_stands(item: exp.Expr) -> bool:
    """Any function might be an aggregate, or make several rows of one."""
    return not item.find(exp.Func, exp.Window, exp.Subquery, exp.Columns) and not any(
        any(star.args.values()) for star in item.find_all(exp.Star)
    )


def _orders_by_columns(order: exp.Order, selected: Sequence[exp.Expr]) -> bool:
    aliases = {item.alias.lower() for item in selected}
    return all(
        isinstance(each.this, exp.Column) and each.this.name.lower() not in aliases for each in order.expressions
    )
