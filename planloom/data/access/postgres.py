"""Limits a PostgreSQL database. A query in its dialect is given the role's rows as arrays, in an empty database.

The query's text never reaches the source's own database. It is read here only to learn which rows and columns to
bring, so a name that is misread makes it fail, and can't make it see more.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import sqlalchemy as sa
from sqlglot import exp

from planloom.data.access import empty_database
from planloom.data.access.filters import Conditions
from planloom.data.access.postgres_schema import PostgresLayout, Stored, lay_out
from planloom.data.access.references import Edits, edited, parsed, span_of, substituted, tables_in, without_schemas
from planloom.data.access.rules import Limit
from planloom.data.access.server import LimitedServer
from planloom.data.backend import MAX_ROWS, ScanRequest, require_copyable
from planloom.data.databases.server.driver import rewritten, with_marks
from planloom.data.databases.server.postgres import PostgresDriver, fetch
from planloom.data.databases.server.pull import where
from planloom.data.databases.server.words import require_contained, require_no_write
from planloom.data.names import in_quotes, no_column, no_table
from planloom.data.records import QueryContext, QueryResult, TooLarge
from planloom.data.sql.analysis import Query, Reference, uses_whole_rows
from planloom.data.sql.checking import unknown_columns
from planloom.data.sql.statement import READ_ONLY, Statement, tokens
from planloom.data.sql.usage import MATCHED, ORDERED, SHOWN, uses

# For each column: its type beneath any domain, whether that is an enum, whether it and the column's collation are
# built in and so in every database, that collation, and whether the column is in the primary key.
_TYPES = """WITH RECURSIVE typed AS (
        SELECT attnum, attname, attcollation, atttypid AS type, atttypmod AS size FROM pg_attribute
        WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT attnum, attname, attcollation, typbasetype, typtypmod
        FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd')
    SELECT attname::text, format_type(type, size), typtype = 'e', type < 16384 AND attcollation < 16384,
        CASE WHEN attcollation <> typcollation THEN attcollation::regcollation::text END,
        EXISTS (SELECT FROM pg_constraint WHERE conrelid = $1 AND contype = 'p' AND attnum = ANY (conkey))
    FROM typed JOIN pg_type t ON t.oid = type WHERE typtype <> 'd'"""
# These would describe the empty database.
_OF_THE_DATABASE = re.compile(r"pg_(?!typeof$|catalog$)\w+|current_(database|catalog|setting|user|role)|to_reg\w+")


@dataclass(frozen=True)
class _Column:
    name: str
    type: str
    is_enum: bool
    is_built_in: bool
    collation: str | None
    is_key: bool

    @property
    def restored(self) -> str:
        """It, from its text."""
        cast = f"::{self.type}" + (f" COLLATE {self.collation}" if self.collation else "")
        return f"{in_quotes(self.name)}{cast if self.is_built_in else ''} AS {in_quotes(self.name)}"


class LimitedPostgres(LimitedServer):
    _types: dict[str, dict[str, _Column]]
    _databases: list[str]

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        sql, tree = self._parsed(statement)
        named: dict[str, list[exp.Table]] = defaultdict(list)
        for node in tables_in(tree):
            named[self._table(node)].append(node)
        spellings = {_folded(each) for each in tree.find_all(exp.Identifier)}
        names = (
            None if uses_whole_rows(tree, list(tables_in(tree))) else {each.name for each in tokens(sql, "postgresql")}
        )
        query, requests = Query(tree, (), None if names is None else frozenset(names)), {}
        for table, nodes in named.items():
            request = query.request(
                [Reference("", table, node) for node in nodes], self.columns(table), statement.params
            )
            # A condition was matched to its column whatever the case, but PostgreSQL minds it.
            exact = (
                c for c in request.conditions if {s for s in spellings if s.lower() == c.column.lower()} == {c.column}
            )
            requests[table] = replace(request, conditions=tuple(exact))
        with self._withholding(*requests):
            brought = self._whole.server.read(partial(self._bring, requests, context), context) if requests else {}
        edits, values = without_schemas(tree), dict(statement.params)
        for table, arrays in brought.items():
            columns = [self._types[table][name] for name in requests[table].columns]
            self._require_alike(columns, tree)
            marks = {f"limited__{len(values) + position}": array for position, array in enumerate(arrays)}
            values |= marks
            origin = (
                f"(SELECT {', '.join(column.restored for column in columns)} "
                f"FROM unnest({', '.join(f'${mark}::text[]' for mark in marks)}) "
                f"AS given ({', '.join(in_quotes(column.name) for column in columns)}))"
            )
            for node in named[table]:
                edits |= substituted(sql, node, origin)
                for place, more in _grouped_by_key(sql, node, list(self._types[table].values()), columns):
                    edits[place, place] = edits.get((place, place), "") + more
        edits |= {(t.start, t.start + 1): "$" for t in tokens(sql, "postgresql") if t.kind == "mark"}
        try:
            result, warnings = empty_database.run(
                self._whole, self._databases, Statement(edited(sql, edits), values), context
            )
        except empty_database.NoEmptyDatabase as error:
            self._databases = self._whole.look_up(empty_database.candidates)  # One may be made meanwhile.
            raise self._refusal(str(error)) from None
        return QueryResult(result, tuple(warnings), tuple(map(self.label, sorted(named))))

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
        self._types, self._databases = {}, whole.look_up(empty_database.candidates)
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
        parts = [_folded(part) for part in node.parts]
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
    ) -> dict[str, list[str]]:
        """Each needed column of each table, as the text of an array of texts."""
        driver, brought, size = self._whole.server.driver, {}, 0
        for table, request in requests.items():
            if table not in self._types:
                self._types[table] = {
                    row[0]: _Column(*row) for row in fetch(connection, _TYPES, self._stored(table).oid)
                }
            types, names = self._types[table], list(map(in_quotes, request.columns))
            plain = [each for each in request.conditions if types[each.column].is_built_in]
            typed = {name: (in_quotes(name), column.type) for name, column in types.items()}
            rows = where(self._rows(table, connection, context), plain, typed)
            select = driver.select(names, rows.sql, request.most_rows)
            arrays = ", ".join(f"array_agg({name}::text)::text" for name in names)
            count, *found = self._one_row(
                connection, Statement(f"SELECT count(*), {arrays} FROM ({select}) needed", rows.params)
            )
            brought[table] = [array or "{}" for array in found]
            size += sum(map(len, brought[table]))
            if count > MAX_ROWS:
                raise TooLarge(f"A role's query can read at most {MAX_ROWS:,} rows of {self.label(table)}. Filter it.")
            require_copyable(0, size, self.label(table), context)
        return brought

    def _one_row(self, connection: sa.Connection, statement: Statement) -> Sequence[Any]:
        sql, values = cast(PostgresDriver, self._whole.server.driver).numbered(statement)
        return cast(Sequence[Any], fetch(connection, sql, *values)[0])

    def _require_alike(self, columns: Sequence[_Column], tree: exp.Expr) -> None:
        """A type of the database's own arrives as text, which is the same only if it is not compared."""
        for column in (column for column in columns if not column.is_built_in):
            most = max(uses(tree, column.name.lower(), tree), default=SHOWN)
            is_scalar = not column.type.endswith("]")
            if most >= (ORDERED if column.is_enum else MATCHED) or not is_scalar:
                raise self._refusal(f'"{column.name}" has a type or a collation that exists only in that database')


def _folded(name: exp.Expr) -> str:
    return name.name if name.args.get("quoted") else re.sub("[A-Z]+", lambda found: found[0].lower(), name.name)


def _grouped_by_key(
    sql: str, table: exp.Table, every: Sequence[_Column], given: Sequence[_Column]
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
    key, grouped = {column.name for column in every if column.is_key}, {_folded(each.this) for each in ours}
    first = min((each.meta["start"] for each in group.walk() if "start" in each.meta), default=0)
    before = [token for token in tokens(sql, "postgresql") if token.start < first and token.name == "by"]
    if key and key <= grouped and before:
        name = sql[slice(*span_of(alias, alias))]
        more = [f" {name}.{in_quotes(c.name)}," for c in given if c.name not in grouped and c.type != "json"]
        yield before[-1].start + len("by"), "".join(more)
