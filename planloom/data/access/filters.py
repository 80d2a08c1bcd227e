"""A role's filter as a condition that its engine can run, with its values bound and other tables as the role sees them.

A filter is the operator's own SQL, so it is trusted. The checks here are for mistakes that SQL would forgive by
letting every row through.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from sqlglot import exp

from planloom.data.access.references import (
    Edits,
    Span,
    edited,
    parsed,
    span_of,
    substituted,
    tables_in,
    without_schemas,
)
from planloom.data.access.rules import Filter, RoleRules, RuleError
from planloom.data.dialects import dialect_of
from planloom.data.names import UnknownName, find
from planloom.data.records import QueryContext, QueryResult
from planloom.data.sql.namespace import Target
from planloom.data.sql.statement import tokens
from planloom.errors import ToolError

_OPENING = "SELECT 1 WHERE ("


class Surroundings(Protocol):
    """The source of a filter's table, among the others that the role may use."""

    rules: RoleRules

    def locate(self, parts: Sequence[str]) -> Target: ...

    def whole_columns(self, target: Target) -> Sequence[str]: ...

    def query_as_role(self, sql: str, context: QueryContext) -> QueryResult: ...


@dataclass
class Conditions:
    """Writes the filters of one statement, and gathers the values for their marks."""

    surroundings: Surroundings
    dialect: str
    quote: Callable[[str], str]
    origin: Callable[[Target], str | None]
    """What to read for a table, or None if it is out of this engine's reach."""
    context: QueryContext
    values: dict[str, Any] = field(default_factory=dict)

    def of(self, rule: Filter, columns: Sequence[str]) -> str:
        """In brackets. `columns` are all those of the table that it filters, which must go by `alias(rule)`."""
        sql = f"{_OPENING}{rule.sql}\n)"
        tree = self._parsed(rule, sql)
        try:
            named = [
                (table, self.surroundings.locate([part.name for part in table.parts])) for table in tables_in(tree)
            ]
        except UnknownName as error:
            raise self._wrong(rule, "reads a table that the role can't see.", str(error)) from None
        edits = self._marks(rule, sql) | without_schemas(tree) | dict(self._columns(rule, tree, named, columns))
        outside = []
        for table, target in named:
            if (origin := self.origin(target)) is None:
                outside.append(self._subquery_around(rule, sql, table))
            else:
                edits |= substituted(sql, table, origin)
        for start, end in outside:
            if not any(first < start and end < last for first, last in outside):
                edits[start, end] = self._mark(self._fetched(rule, sql, (start, end)))
        return edited(sql, edits)[len(_OPENING) - 1 :]

    def alias(self, rule: Filter) -> str:
        return self.quote(rule.table.rpartition(".")[2])

    def _parsed(self, rule: Filter, sql: str) -> exp.Expr:
        tree = parsed(sql, "duckdb" if self.dialect == "duckdb" else dialect_of(self.dialect).parser)
        # Brackets that close early would leave the rest outside the condition.
        is_whole = (len(_OPENING), len(sql) - 1) in dict(self._brackets(sql))
        if tree is None or not is_whole or not rule.sql.strip():
            raise self._wrong(rule, 'is not one SQL condition, such as "rep = :owner".')
        if any(isinstance(each.args.get("field"), exp.Column) for each in tree.find_all(exp.In)):
            raise self._wrong(rule, "has a name after IN. Write IN (SELECT ...).")
        return tree

    def _marks(self, rule: Filter, sql: str) -> Edits:
        """Each gets a name of its own, as a server gives one mark one type."""
        edits, values = {}, self.surroundings.rules.values
        found = tokens(sql, self.dialect)
        words = [token.text.lower() for token in found]
        for at, token in enumerate(found):
            if token.kind != "mark":
                if token.text.endswith(("'", '"')) and re.search(r":owner\b", token.text):
                    raise self._wrong(rule, "has :owner in quotes, where it is only text. Take them away.")
                continue
            if (name := token.text[1:]) not in values:
                raise self._wrong(rule, f'needs "{name}" in the context, as a text, a number, a date or a list.')
            is_list, follows_in = isinstance(values[name], list), words[at - 1] == "in"
            if is_list and not follows_in and [*words[at - 2 : at], words[at + 1]] != ["in", "(", ")"]:
                raise self._wrong(rule, f'is given a list as "{name}", which can stand only in `IN :{name}`.')
            value = [values[name]] if follows_in and not is_list else values[name]
            edits[token.start, token.start + len(token.text)] = self._mark(value)
        return edits

    def _mark(self, value: Any) -> str:
        self.values[name := f"filter{len(self.values)}"] = value
        return f":{name}"

    def _columns(
        self, rule: Filter, tree: exp.Expr, named: Sequence[tuple[exp.Table, Target]], own: Sequence[str]
    ) -> Iterator[tuple[Span, str]]:
        """Checks each column, and spells it as its table does."""
        aliases = {each.alias.lower() for each in tree.find_all(exp.Alias)}
        aliases |= {name.name.lower() for each in tree.find_all(exp.TableAlias) for name in each.columns}
        for column in tree.find_all(exp.Column):
            if column.is_star or not isinstance(column.this, exp.Identifier):
                continue
            scopes = list(_enclosing(column))[:-1]
            near = [(table, target) for table, target in named if any(table.parent_select is s for s in scopes)]
            near = [(t, target) for t, target in near if column.table.lower() in ("", t.alias_or_name.lower())]
            seen = [name for _, target in near if target.backend for name in target.backend.columns(target.table)]
            spelling = _spelling(column.name, seen)
            if spelling is None and column.name.lower() not in aliases:
                # SQL would take it for the filtered table's own column, and then `id IN (SELECT id ...)` is true.
                is_hidden = any(find(column.name, self.surroundings.whole_columns(target)) for _, target in near)
                if is_hidden or (near and any(column is each.unalias() for each in scopes[0].expressions)):
                    raise self._wrong(rule, "reads a column that the other table lacks, or that the role can't see.")
                spelling = _spelling(column.name, own)
                # SQLite would take a quoted one for text.
                if spelling is None and (column.this.quoted or not (scopes or column.table)):
                    raise self._wrong(rule, f'names no column "{column.name}". Text goes in single quotes.')
            if spelling is not None:
                yield span_of(column.this, column.this), self.quote(spelling)
            if not near and column.table.lower() == rule.table.rpartition(".")[2].lower():
                yield span_of(column.args["table"], column.args["table"]), self.alias(rule)

    def _subquery_around(self, rule: Filter, sql: str, table: exp.Table) -> Span:
        place = table.this.meta["start"]
        for (start, end), before in self._brackets(sql):
            is_query = tokens(sql[start:end], self.dialect)[0].name in ("select", "with") if start < place < end else 0
            if is_query and before in ("in", "=", "<", ">"):
                return start, end
        raise self._wrong(rule, "reads another source, which it can do only as `column IN (SELECT ...)`.")

    def _fetched(self, rule: Filter, sql: str, span: Span) -> Any:
        """The value or values of a subquery that reads another source."""
        try:
            found = self.surroundings.query_as_role(sql[slice(*span)], self.context).table
        except RuleError:
            raise
        except ToolError as error:
            raise self._wrong(rule, "has a query of another source that fails alone.", str(error)) from None
        from planloom.values.tables import to_rows

        is_list = dict(self._brackets(sql))[span] == "in"
        if found.num_columns != 1 or (found.num_rows > 1 and not is_list):
            raise self._wrong(rule, "has a query of another source that gives too many columns or rows.")
        values = [value for row in to_rows(found) for value in row.values()]
        return values if is_list else next(iter(values), None)

    def _brackets(self, sql: str) -> Iterator[tuple[Span, str]]:
        """What each pair encloses, the inner ones first, with the word or sign before it."""
        opened: list[tuple[int, str]] = []
        before = ""
        for token in tokens(sql, self.dialect):
            if token.text == "(":
                opened.append((token.start + 1, before))
            elif token.text == ")" and opened:
                start, word = opened.pop()
                yield (start, token.start), word
            before = token.name

    def _wrong(self, rule: Filter, fault: str, detail: str = "") -> RuleError:
        return self.surroundings.rules.wrong(rule.rule, fault, detail)


def _enclosing(node: exp.Expr) -> Iterator[exp.Select]:
    while (select := node.parent_select) is not None:
        yield (node := select)


def _spelling(name: str, known: Sequence[str]) -> str | None:
    return name if name in known else find(name, known)
