"""Whether a query's result can depend on how a column's values compare. In any doubt, it can."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from planloom.data.backend import Scan
from planloom.data.records import Doubt
from planloom.data.sql.analysis import Query

SHOWN, MATCHED, ORDERED = range(3)
_MATCHES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Like, exp.Group, exp.Distinct, exp.Case)
_INDIFFERENT = (exp.Is, exp.Count, exp.Lower, exp.Upper, exp.ILike, exp.Length)
_UNNAMED = (exp.Columns, exp.PositionalColumn, exp.Pivot, exp.Summarize)


def comparison_doubts(scan: Scan, query: Query, views: Sequence[Query]) -> Iterator[Doubt]:
    """Those that bear on this query, which reads these views."""
    for doubts, least in ((scan.if_compared, MATCHED), (scan.if_ordered, ORDERED)):
        for doubt in doubts:
            name = str(doubt.column).lower()
            if any(use >= least for each in (query, *views) for use in uses(each.tree, name, query.tree)):
                yield doubt


def uses(tree: exp.Expr | None, name: str, root: exp.Expr | None) -> Iterator[int]:
    """How each place in a query, or in a view of the query `root`, uses the column of this lower-case name."""
    if tree is None or tree.find(*_UNNAMED) or any(alias.columns for alias in tree.find_all(exp.TableAlias)):
        yield ORDERED
        return
    for join in tree.find_all(exp.Join):
        if join.method == "NATURAL" or any(key.name.lower() == name for key in join.args.get("using") or ()):
            yield MATCHED
    for node in tree.find_all(exp.Column, exp.Star):
        if isinstance(node.parent, exp.Column) or not (node.is_star or node.name.lower() == name):
            continue
        item = node.parent if isinstance(node.parent, exp.Alias) else node
        if isinstance(select := item.parent, exp.Select) and item.arg_key == "expressions":
            yield _as_output(item, select, root)
        elif isinstance(node.parent, _INDIFFERENT):
            yield SHOWN
        else:
            is_tested = isinstance(node.parent, _MATCHES) and node.arg_key != "default"
            is_gathered = isinstance(node.parent, exp.Distinct) and not isinstance(node.parent.parent, exp.Count)
            yield MATCHED if is_tested and not is_gathered else ORDERED


def _as_output(item: exp.Expr, select: exp.Select, root: exp.Expr | None) -> int:
    """A column that keeps its name on its way out of a subquery is judged where that name is used."""
    holder = select.parent.parent if isinstance(select.parent, exp.Subquery) else select.parent
    is_passed_on = isinstance(holder, exp.From | exp.Join | exp.CTE | None) and not any(
        item.args.get(key) for key in ("alias", "rename")
    )
    is_reused = item.alias and any(column.name.lower() == item.alias.lower() for column in select.find_all(exp.Column))
    if is_reused or not (select is root or is_passed_on):
        return ORDERED
    order = select.args.get("order")
    for key in (each.this for each in order.expressions) if order else ():
        is_after_star = any(each.is_star for each in select.expressions)
        is_its_place = key.is_int and (is_after_star or int(key.name) - 1 == item.index)
        if is_its_place or key.name.lower() == "all":
            return ORDERED
    return MATCHED if select.args.get("distinct") or select.args.get("group") else SHOWN
