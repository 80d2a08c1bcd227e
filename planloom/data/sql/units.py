"""Which columns of a query's result keep the unit of a table's column. Where there is any doubt, one has none.

Names are not resolved by scope. A name has a unit only if all that it could mean have that unit: each table's column
of that name, and each expression that is given the name, anywhere in the query or its views.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def result_units(sql: str, tables: Sequence[Mapping[str, str | None]], views: Sequence[str]) -> dict[str, str]:
    """`tables` has each column of each table that was read, with its unit. `views` are the queries of those used."""
    import sqlglot
    from sqlglot import exp

    try:
        query, *others = (sqlglot.parse_one(text, read="duckdb") for text in (sql, *views))
    except (sqlglot.errors.SqlglotError, RecursionError):
        return {}
    trees = (query, *others)
    # These name or fill a column by its position.
    if any(
        tree.find(exp.SetOperation, exp.Pivot) or any(each.columns for each in tree.find_all(exp.TableAlias))
        for tree in trees
    ):
        return {}
    if not isinstance(query, exp.Select):
        return {}
    names = _Names(tables, (alias for tree in trees for alias in tree.find_all(exp.Alias)))
    units = {
        each.alias_or_name: names.unit_of(each.unalias(), frozenset()) for each in query.selects if not each.is_star
    }
    if any(each.is_star for each in query.selects):
        units = {name: names.unit_named(name, frozenset()) for name in names.spellings} | units
    return {name: unit for name, unit in units.items() if name and unit}


class _Names:
    def __init__(self, tables: Sequence[Mapping[str, str | None]], aliases: Iterable[Any]) -> None:
        self._units: dict[str, set[str | None]] = defaultdict(set)
        self._expressions: dict[str, list[Any]] = defaultdict(list)
        self.spellings = [name for table in tables for name in table]
        for table in tables:
            for name, unit in table.items():
                self._units[name.lower()].add(unit)
        for alias in aliases:
            self._expressions[alias.alias.lower()].append(alias.this)
            self.spellings.append(alias.alias)

    def unit_named(self, name: str, within: frozenset[str]) -> str | None:
        """`within` holds the names being resolved: in `sum(amount) AS amount`, the first is the table's column."""
        name = name.lower()
        expressions = [] if name in within else self._expressions[name]
        return _agreed({*self._units[name], *(self.unit_of(each, within | {name}) for each in expressions)})

    def unit_of(self, node: Any, within: frozenset[str]) -> str | None:
        from sqlglot import exp

        match node:
            case exp.Column():
                return self.unit_named(node.name, within)
            case exp.Sum() | exp.Avg() | exp.Min() | exp.Max() | exp.Median() | exp.AnyValue():
                return self.unit_of(node.this, within)
            case exp.Round() | exp.Abs() | exp.Neg() | exp.Cast() | exp.Paren() | exp.Filter() | exp.Window():
                return self.unit_of(node.this, within)
            case exp.Add() | exp.Sub():
                return _agreed({self.unit_of(side, within) for side in (node.left, node.right)})
            case exp.Coalesce():
                parts = (node.this, *node.expressions)
                return _agreed({self.unit_of(part, within) for part in parts if not part.is_number})
        return None


def _agreed(units: set[str | None]) -> str | None:
    return next(iter(units)) if len(units) == 1 else None
