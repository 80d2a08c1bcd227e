"""What a DuckDB query asks of each table that it names. In any doubt, it asks for everything."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import sqlglot
from sqlglot import exp

from planloom.data.backend import Condition, ScanRequest
from planloom.data.names import find
from planloom.data.sql.statement import tokens
from planloom.extras import quiet

_OPERATORS: dict[type, str] = {exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_WHOLE_ROWS = (exp.Columns, exp.PositionalColumn, exp.Pivot, exp.Describe, exp.Summarize)
_UNKNOWN = object()


@dataclass(frozen=True)
class Reference:
    """A table's name as the query spells it. `schema` is empty where the name is bare."""

    schema: str
    name: str
    node: exp.Table | None = None
    """None where the name is only a guess: it may belong to a WITH clause, or be no table at all."""

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class Query:
    tree: exp.Expr | None
    """None where sqlglot can't parse it."""
    references: tuple[Reference, ...]
    names: frozenset[str] | None
    """The lower-case words that may name a column, or None where the query may use columns that it doesn't name."""

    def request(
        self, references: Sequence[Reference], columns: Sequence[str], params: Mapping[str, Any]
    ) -> ScanRequest:
        """What is needed of the one table that `references` mean, which has `columns`."""
        named = [column for column in columns if self.names is None or column.lower() in self.names]
        wanted = tuple(named or columns[:1])
        node = references[0].node
        select = node.parent.parent if node is not None and isinstance(node.parent, exp.From | exp.Join) else None
        if len(references) > 1 or node is None or not isinstance(select, exp.Select) or not _is_plain(node, select):
            return ScanRequest(wanted)
        return ScanRequest(wanted, tuple(_conditions(node, select, wanted, params)), _limit(select, params))


@lru_cache(maxsize=256)
def analyse(sql: str) -> Query:
    try:
        with quiet("sqlglot"):  # It logs each statement that it only half understands. DuckDB is the judge of those.
            tree = sqlglot.parse_one(sql, read="duckdb")
    except (sqlglot.errors.SqlglotError, RecursionError):
        tree = None
    if tree is None or isinstance(tree, exp.Command) or not tree.find(exp.Select, exp.Table, exp.Values):
        return Query(None, tuple(_guesses(sql)), None)
    tables = [table for table in tree.find_all(exp.Table) if isinstance(table.this, exp.Identifier)]
    references = [
        Reference(".".join(part.name for part in table.parts[:-1]), table.name, table)
        for table in tables
        if not _is_cte(table)
    ]
    words = frozenset(token.name for token in tokens(sql, "duckdb"))
    return Query(tree, tuple(references), None if uses_whole_rows(tree, tables) else words)


def _guesses(sql: str) -> Iterator[Reference]:
    found = tokens(sql, "duckdb")
    for position, token in enumerate(found):
        if token.kind in ("word", "quoted"):
            schema = found[position - 2].name if position > 1 and found[position - 1].text == "." else ""
            yield Reference(schema, token.text.strip('"'))


def _is_cte(table: exp.Table) -> bool:
    if table.db == "recurring":
        return True
    return not table.db and table.name.lower() in map(str.lower, visible_ctes(table))


def visible_ctes(node: exp.Expr) -> Iterator[str]:
    """The names of the WITH clauses that can be seen from here."""
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.With):
            # Within the clause, a query sees those before it, and itself where the clause is recursive.
            visible = parent.expressions if parent.recursive else parent.expressions[: node.index]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        yield from (cte.alias for cte in visible)
        node = parent


def uses_whole_rows(tree: exp.Expr, tables: list[exp.Table]) -> bool:
    row_names = {table.alias_or_name.lower() for table in tables}
    return (
        tree.find(*_WHOLE_ROWS) is not None
        or any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
        or any(join.method == "NATURAL" for join in tree.find_all(exp.Join))
        or any(table.alias_column_names or not isinstance(table.parent, exp.From | exp.Join) for table in tables)
        or any(column.name.lower() in row_names for column in tree.find_all(exp.Column))
    )


def _is_plain(table: exp.Table, select: exp.Select) -> bool:
    """Whether leaving out rows that fail the WHERE clause can't change the result.

    That holds in outer joins too: a row that loses its partner gets NULLs, and those fail every `Condition`.
    """
    joins = select.args.get("joins") or []
    return not (
        table.alias_column_names
        or select.find(exp.TableSample, exp.Pivot)
        or any(join.method or join.kind in ("SEMI", "ANTI") for join in joins)
        or any(join.args.get("using") and join.side for join in joins)
    )


def _conditions(
    table: exp.Table, select: exp.Select, columns: Sequence[str], params: Mapping[str, Any]
) -> Iterator[Condition]:
    where = select.args.get("where")
    for left, operator, rights in _comparisons(where.this) if where else ():
        ours = isinstance(left, exp.Column) and not left.db and left.table.lower() in ("", table.alias_or_name.lower())
        values = tuple(constant(right, params) for right in rights)
        if ours and values and all(value is not _UNKNOWN for value in values) and (name := find(left.name, columns)):
            yield Condition(name, operator, values)


def _comparisons(where: exp.Expr) -> Iterator[tuple[exp.Expr, str, list[exp.Expr]]]:
    pending = [where]
    while pending:
        node = pending.pop().unnest()
        if isinstance(node, exp.And):
            pending += [node.left, node.right]
        elif operator := _OPERATORS.get(type(node)):
            yield node.this, operator, [node.expression]
            yield node.expression, operator.translate(str.maketrans("<>", "><")), [node.this]
        elif isinstance(node, exp.In):
            yield node.this, "=", node.expressions
        elif isinstance(node, exp.Between) and not node.args.get("symmetric"):
            yield node.this, ">=", [node.args["low"]]
            yield node.this, "<=", [node.args["high"]]


def constant(node: exp.Expr, params: Mapping[str, Any]) -> Any:
    if isinstance(node, exp.Placeholder):
        return params.get(node.name, _UNKNOWN)
    if node.is_string:
        return node.name
    try:
        if isinstance(node, exp.Literal | exp.Neg) and node.is_number:
            text = node.sql()
            # A longer literal is a DECIMAL to DuckDB, which a float would round.
            return int(text) if node.is_int else float(text) if len(text) <= 15 else _UNKNOWN
        if isinstance(node, exp.Cast) and node.this.is_string and node.is_type("date"):
            return date.fromisoformat(node.this.name)
        if isinstance(node, exp.Cast) and node.this.is_string and node.is_type("timestamp", "timestampntz"):
            return datetime.fromisoformat(node.this.name)
    except ValueError:
        pass
    return _UNKNOWN


def _limit(select: exp.Select, params: Mapping[str, Any]) -> int | None:
    """The LIMIT of a query that only shows a table's first rows."""
    clauses = {clause for clause, value in select.args.items() if value}
    limit = select.args.get("limit")
    if clauses != {"expressions", "from_", "limit"} or not isinstance(limit, exp.Limit):
        return None
    if limit.args.get("limit_options") or any(column.find(exp.Func, exp.Window) for column in select.expressions):
        return None
    count = constant(limit.expression, params)
    return count if type(count) is int and count >= 0 else None
