"""What PostgreSQL's catalog says of how its tables and views are made from each other."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import or_

import sqlalchemy as sa

from planloom.data.access.lineage import MADE_FROM_LIMITED
from planloom.data.access.references import parsed, tables_in
from planloom.data.access.rules import Layout, Limit, words
from planloom.data.databases.server.driver import Relation
from planloom.data.databases.server.postgres import fetch
from planloom.data.databases.server.words import require_contained
from planloom.data.sql.statement import tokens
from planloom.errors import ToolError

_COMMON = re.compile(r"(smallint|integer|bigint|numeric|double precision|boolean|date|timestamp)[^\[]*")
# With no search path, a definition names each table with its schema.
_UNQUALIFIED = "SELECT set_config('search_path', '', true)"
# A function that isn't built in may read any table, unless it is compiled code that depends only on its arguments.
_RELATIONS = """SELECT c.oid, nspname, relname, relkind::text,
    CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END,
    ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid),
    ARRAY(SELECT ARRAY[refobjid::bigint, refobjsubid] FROM pg_rewrite r JOIN pg_depend ON objid = r.oid
        WHERE ev_class = c.oid AND relkind IN ('v', 'm') AND classid = 'pg_rewrite'::regclass
        AND refclassid = 'pg_class'::regclass AND refobjid <> c.oid),
    EXISTS(SELECT FROM pg_rewrite r JOIN pg_depend ON objid = r.oid AND classid = 'pg_rewrite'::regclass
        LEFT JOIN pg_operator o ON refclassid = 'pg_operator'::regclass AND o.oid = refobjid
        JOIN pg_proc p ON p.oid = CASE WHEN refclassid = 'pg_proc'::regclass THEN refobjid ELSE o.oprcode END
        JOIN pg_language l ON l.oid = prolang
        WHERE ev_class = c.oid AND NOT (lanname IN ('c', 'internal') AND provolatile = 'i' AND prokind = 'f')),
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        AND has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum),
    ARRAY(SELECT ARRAY[attname::text, pg_get_expr(adbin, adrelid)] FROM pg_attrdef
        JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = c.oid AND attgenerated <> '')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND nspname !~ '^(pg_|information_schema$)'"""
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


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    is_enum: bool
    is_built_in: bool
    collation: str | None
    is_key: bool

    @property
    def sent_as(self) -> str:
        """The type of the array's items. Text serves for any value, but is slower."""
        return self.type if self.is_built_in and _COMMON.fullmatch(self.type) else "text"

    @property
    def cast(self) -> str:
        """What follows an item, to give its value. A type that only its own database has stays text."""
        collation = f" COLLATE {self.collation}" if self.collation else ""
        return f"::{self.type}{collation}" if self.is_built_in else ""


@dataclass(frozen=True)
class Stored:
    """A table, a partition or a view, whether or not the source lists it."""

    oid: int
    schema: str
    name: str
    kind: str
    definition: str | None
    parents: list[int]
    reads: list[list[int]]
    """Each table of a view's definition, with the number of a column that it uses, or 0."""
    calls_functions: bool
    numbered: list[str]
    columns: list[str]
    generated: list[tuple[str, str]]


@dataclass
class PostgresLayout(Layout):
    stored: dict[tuple[str, str], Stored] = field(default_factory=dict)
    """By schema and name."""
    inherited: dict[int, Limit] = field(default_factory=dict)
    """Each one's own limit with those of the tables that it is a part of."""
    remade: set[int] = field(default_factory=set)
    """The views that are read by their definitions, over the role's rows."""
    _types: dict[int, dict[str, Column]] = field(default_factory=dict)

    def types(self, connection: sa.Connection, table: Stored) -> Mapping[str, Column]:
        if table.oid not in self._types:
            self._types[table.oid] = {row[0]: Column(*row) for row in fetch(connection, _TYPES, table.oid)}
        return self._types[table.oid]


def lay_out(connection: sa.Connection, listed: Mapping[str, Relation], limits: Mapping[str, Limit]) -> PostgresLayout:
    connection.exec_driver_sql(_UNQUALIFIED)
    every = {row[0]: Stored(*row) for row in connection.exec_driver_sql(_RELATIONS)}
    layout = PostgresLayout(listed=list(listed), stored={(each.schema, each.name): each for each in every.values()})
    oids = {
        title: layout.stored[key].oid
        for title, r in listed.items()
        if (key := (str(r.schema), r.name)) in layout.stored
    }
    own = {oid: limits.get(title.lower(), Limit()) for title, oid in oids.items()}

    @cache
    def limit_of(oid: int) -> Limit:
        limit = reduce(or_, map(limit_of, every[oid].parents), own.get(oid, Limit()))
        return limit.with_generated(dict(every[oid].generated), "postgresql")

    def ancestors(oid: int) -> Iterator[int]:
        for parent in every[oid].parents:
            yield from (parent, *ancestors(parent))

    # A table has the rows of those that inherit from it, but their rules are not its own.
    too_wide = {up for oid in every for up in ancestors(oid) if limit_of(up) | limit_of(oid) != limit_of(up)}

    @cache
    def is_withheld(oid: int, *, within: frozenset[int] = frozenset()) -> bool:
        each = every[oid]
        if each.definition is None or oid in within:
            return oid in too_wide or oid in within
        parts = {part for part, _ in each.reads if part in every}
        if _is_opaque(each) or any(limit_of(p).is_absent or is_withheld(p, within=within | {oid}) for p in parts):
            return True
        changed = [every[part] for part in parts if limit_of(part) or part in layout.remade]
        used = ((every[part].numbered[n - 1].lower(), part) for part, n in each.reads if part in every and n > 0)
        if changed:
            layout.remade.add(oid)
        is_remade = each.kind == "v" and _is_each_found(each.definition, changed)
        return bool(changed) and (not is_remade or any(name in limit_of(part).hidden for name, part in used))

    layout.inherited = {oid: limit_of(oid) for oid in every}
    for title, oid in oids.items():
        layout.limits[title] = limit_of(oid)
        if is_withheld(oid):
            layout.withhold(title, MADE_FROM_LIMITED)
    return layout


def _is_opaque(view: Stored) -> bool:
    """Whether it may read what the catalog doesn't record, as through statistics or SQL given as text."""
    sql = view.definition or ""
    try:
        require_contained(tokens(sql, "postgresql"), "postgresql")
    except ToolError:
        return True
    return view.calls_functions or any(w.startswith(("pg_", "information_schema")) for w in words(sql, "postgresql"))


def _is_each_found(definition: str, tables: list[Stored]) -> bool:
    """Whether the parser sees a table at every place where the text names one of these."""
    if not tables or (tree := parsed(definition.rstrip("; \n"), "postgres")) is None:
        return False
    found, names = tokens(definition, "postgresql"), {(each.schema.lower(), each.name.lower()) for each in tables}
    triples = zip(found, found[1:], found[2:], strict=False)
    places = {last.start for first, dot, last in triples if dot.text == "." and (first.name, last.name) in names}
    return places <= {table.this.meta["start"] for table in tables_in(tree)}
