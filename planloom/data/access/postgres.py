"""Limits a PostgreSQL database. A query in its dialect is given the role's rows as arrays, in an empty database.

The query's text never reaches the source's own database. It is read here only to learn which rows and columns to
bring, so a name that is misread makes it fail, and can't make it see more.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import sqlalchemy as sa
from sqlglot import exp

from planloom.data.access.backend import Peers
from planloom.data.access.empty_database import NONE_FOUND, EmptyDatabase
from planloom.data.access.filters import Conditions
from planloom.data.access.postgres_query import folded, from_arrays, grouped_by_key, needed
from planloom.data.access.postgres_schema import Column, PostgresLayout, Stored, lay_out
from planloom.data.access.references import Edits, edited, parsed, substituted, tables_in, without_schemas
from planloom.data.access.rules import Limit, RoleRules
from planloom.data.access.server import LimitedServer
from planloom.data.backend import MAX_ROWS, ScanRequest, require_copyable
from planloom.data.databases.server.backend import ServerBackend
from planloom.data.databases.server.driver import rewritten, with_marks
from planloom.data.databases.server.postgres import PostgresDriver, fetch
from planloom.data.databases.server.pull import where
from planloom.data.databases.server.words import require_contained, require_no_write
from planloom.data.names import in_quotes, no_column, no_table
from planloom.data.records import QueryContext, QueryResult, TooLarge
from planloom.data.sql.analysis import Query
from planloom.data.sql.checking import unknown_columns
from planloom.data.sql.statement import READ_ONLY, Statement, tokens
from planloom.data.sql.usage import MATCHED, ORDERED, SHOWN, uses

# These would describe the empty database.
_OF_THE_DATABASE = re.compile(r"pg_(?!typeof$|catalog$)\w+|current_(database|catalog|setting|user|role)|to_reg\w+")


class LimitedPostgres(LimitedServer):
    def __init__(self, whole: ServerBackend, rules: RoleRules, peers: Peers) -> None:
        super().__init__(whole, rules, peers)
        self.dialect = whole.dialect
        self._empty = EmptyDatabase(whole)

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        sql, tree = self._parsed(statement)
        named: dict[str, list[exp.Table]] = defaultdict(list)
        for node in tables_in(tree):
            named[self._table(node)].append(node)
        requests = {t: needed(sql, tree, nodes, self.columns(t), statement.params) for t, nodes in named.items()}
        with self._withholding(*requests):
            brought = self._whole.server.read(partial(self._bring, requests, context), context) if requests else {}
        edits, values = without_schemas(tree), dict[str, str]()
        for table, (every, arrays) in brought.items():
            columns = [every[name] for name in requests[table].columns]
            self._require_alike(columns, tree)
            marks = {f"limited__{len(values) + position}": array for position, array in enumerate(arrays)}
            values |= marks
            for node in named[table]:
                edits |= substituted(sql, node, from_arrays(columns, list(marks)))
                for place, more in grouped_by_key(sql, node, list(every.values()), columns):
                    edits[place, place] = edits.get((place, place), "") + more
        edits |= {(t.start, t.start + 1): "$" for t in tokens(sql, "postgresql") if t.kind == "mark"}
        if (result := self._empty.run(Statement(edited(sql, edits), statement.params), values, context)) is None:
            raise self._refusal(NONE_FOUND)
        return QueryResult(result[0], tuple(result[1]), tuple(map(self.label, sorted(named))))

    def check(self, statement: Statement) -> None:
        _, tree = self._parsed(statement)
        columns = {table: self.columns(table) for table in map(self._table, tables_in(tree))}
        for name in unknown_columns(Query(tree, (), None), columns):
            raise no_column(name, columns)

    def _layout(self) -> PostgresLayout:
        return cast(PostgresLayout, super()._layout())

    def _read_version(self) -> Hashable:
        return self._whole.version()

    def _lay_out(self, limits: dict[str, Limit]) -> PostgresLayout:
        whole = self._whole
        listed = {table: whole.relation(table) for table in whole.tables()}
        return whole.look_up(lambda connection: lay_out(connection, listed, limits))

    def _whole_columns(self, table: str) -> Sequence[str]:
        return self._stored(table).columns

    def _stored(self, table: str) -> Stored:
        relation = self._whole.relation(table)
        return self._layout().stored[str(relation.schema), relation.name]

    def _limited(self, table: str, conditions: Conditions) -> str:
        self.limit(table)
        return self._remade(self._stored(table), conditions)

    def _remade(self, stored: Stored, conditions: Conditions) -> str:
        """A view of limited tables is read by its definition, with the role's rows in place of each."""
        layout, origin = self._layout(), f"{in_quotes(stored.schema)}.{in_quotes(stored.name)}"
        if stored.oid in layout.remade and (tree := parsed(sql := str(stored.definition).rstrip("; \n"), "postgres")):
            edits: Edits = {}
            for node in tables_in(tree):
                part = layout.stored.get((node.db, node.name))
                if part and (layout.inherited[part.oid] or part.oid in layout.remade):
                    edits |= substituted(sql, node, self._remade(part, conditions))
            origin = f"({edited(sql, edits)})"
        name = f"{stored.schema}.{stored.name}"
        return self._filtered(name, origin, stored.columns, layout.inherited[stored.oid], conditions)

    def _parsed(self, statement: Statement) -> tuple[str, exp.Expr]:
        """Its text, with no comments and with marks as `:name`, and its tree."""
        found = list(tokens(statement.sql, "postgresql"))
        while len(found) > 1 and found[-1].text == ";":
            found.pop()
        if found[0].name not in ("select", "with", "values", "table", "("):
            raise self._refusal(READ_ONLY.rstrip("."))
        require_contained(found, "postgresql")
        require_no_write(found, "postgresql")
        for token in found:
            if token.kind != "string" and _OF_THE_DATABASE.fullmatch(token.name):
                raise self._refusal(f"{token.text} describes the database, and the role has only its tables")
        sql = with_marks(Statement(rewritten(found, {}), statement.params), "postgresql", lambda name, _: f" :{name}")
        if (tree := parsed(sql, "postgres")) is None:
            raise self._refusal("it can't be read as one SELECT statement, to learn which tables it needs")
        return sql, tree

    def _table(self, node: exp.Table) -> str:
        """By PostgreSQL's rules, but `shop.Orders` is how the catalog spells a table, so it works too."""
        parts = [folded(part) for part in node.parts]
        layout, name = self._layout(), ".".join(parts)
        for table in (*layout.limits, *layout.withheld):
            relation = self._whole.relation(table)
            if parts in ([relation.schema, relation.name], [table] * relation.in_default_schema) and self._if_known(
                table
            ):
                return table
        is_prefixed = len(parts) > 1 and parts[0].lower() == self.name.lower()
        if is_prefixed and (found := self.find_table(".".join(part.name for part in node.parts[1:]))):
            return found
        raise no_table(name, self.name, self.tables())

    def _bring(
        self, requests: Mapping[str, ScanRequest], context: QueryContext, connection: sa.Connection
    ) -> dict[str, tuple[Mapping[str, Column], list[str]]]:
        """Each table's columns, and each needed one as the text of an array."""
        driver, brought, size = self._whole.server.driver, {}, 0
        for table, request in requests.items():
            types, names = self._layout().types(connection, self._stored(table)), list(map(in_quotes, request.columns))
            plain = [each for each in request.conditions if types[each.column].is_built_in]
            typed = {name: (in_quotes(name), column.type) for name, column in types.items()}
            rows = where(self._rows(table, connection, context), plain, typed)
            select = driver.select(names, rows.sql, request.most_rows)
            arrays = ", ".join(f"array_agg({in_quotes(name)}::{types[name].sent_as})::text" for name in request.columns)
            count, *found = self._one_row(
                connection, Statement(f"SELECT count(*), {arrays} FROM ({select}) needed", rows.params)
            )
            brought[table] = types, (given := [array or "{}" for array in found])
            size += sum(map(len, given))
            if count > MAX_ROWS:
                raise TooLarge(f"A role's query can read at most {MAX_ROWS:,} rows of {self.label(table)}. Filter it.")
            require_copyable(0, size, self.label(table), context)
        return brought

    def _one_row(self, connection: sa.Connection, statement: Statement) -> Sequence[Any]:
        sql, values = cast(PostgresDriver, self._whole.server.driver).numbered(statement)
        return cast(Sequence[Any], fetch(connection, sql, *values)[0])

    def _require_alike(self, columns: Sequence[Column], tree: exp.Expr) -> None:
        """A type of the database's own arrives as text, which is the same only if it is not compared."""
        for column in (column for column in columns if not column.is_built_in):
            most = max(uses(tree, column.name.lower(), tree), default=SHOWN)
            is_scalar = not column.type.endswith("]")
            if most >= (ORDERED if column.is_enum else MATCHED) or not is_scalar:
                raise self._refusal(f'"{column.name}" has a type or a collation that exists only in that database')
