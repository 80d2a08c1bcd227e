"""The schema of a role's private SQLite database: tables that compare as the originals do, and views over them."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise

from planloom.data.access.lineage import MADE_FROM_LIMITED
from planloom.data.access.rules import Layout, Limit, words
from planloom.data.databases.sqlite.snapshot import SQLiteSnapshot
from planloom.data.names import find, in_quotes
from planloom.data.sql.statement import tokens

_MODULES = ("fts3", "fts4", "fts5", "rtree")
_INTERNAL = ("sqlite_", "pragma_", "dbstat")
_ROWIDS = ("rowid", "_rowid_", "oid")
# By how many of the probe's four texts it tells apart.
_COLLATIONS = {3: " COLLATE NOCASE", 2: " COLLATE RTRIM"}
_PROBE = "SELECT count(*) FROM (SELECT {} FROM {} WHERE 0 UNION VALUES ('a'), ('A'), ('a '), ('a  '))"


@dataclass(frozen=True)
class Stored:
    """A table or a view of the private database."""

    statements: tuple[str, ...]
    columns: tuple[str, ...] = ()
    """Those that are copied into it. A view has none."""
    needs: tuple[str, ...] = ()
    """The tables of the private database that it is made from."""
    view: str | None = None
    """What follows a view's name in its definition, if its rows are copied from that and not from the original."""


@dataclass
class SQLiteLayout(Layout):
    stored: dict[str, Stored] = field(default_factory=dict)
    untouched: set[str] = field(default_factory=set)
    """Those that are the same for the role as for anyone."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """Hidden ones too."""
    indexes: set[str] = field(default_factory=set)
    """The full-text and spatial tables."""
    encoding: str = "UTF-8"


class SchemaCopier:
    def __init__(self, snapshot: SQLiteSnapshot, connection: sqlite3.Connection, limits: dict[str, Limit]) -> None:
        self._snapshot, self._connection = snapshot, connection
        self._sql = {name.lower(): sql for kind, name, _, sql in snapshot.schema if kind in ("table", "view")}
        self._views = {name.lower() for name in snapshot.views}
        self._virtual = {name for name, sql in self._sql.items() if sql.upper().startswith("CREATE VIRTUAL")}
        self._limits = {
            name: limit.with_generated(self._generated(name), "sqlite") if limit.hidden else limit
            for name, limit in limits.items()
        }
        triggers = (sql for kind, _, table, sql in snapshot.schema if kind == "trigger" and table.lower() in limits)
        # A search index that a limited table's triggers fill is a copy of its text.
        self._fed = self._virtual.intersection(word for sql in triggers for word in words(sql, "sqlite"))

    def layout(self) -> SQLiteLayout:
        tables = list(self._snapshot.tables)
        layout = SQLiteLayout({table: self._limits.get(table.lower(), Limit()) for table in tables}, listed=tables)
        (layout.encoding,) = self._connection.execute("PRAGMA encoding").fetchone()
        for table in (table for table in tables if not layout.limits[table].is_absent):
            try:
                stored = self._stored(table, layout)
            except sqlite3.OperationalError:
                stored = None
            if stored:
                layout.stored[table] = stored
            else:
                layout.withhold(table, MADE_FROM_LIMITED)
        self._try_out(layout)
        return layout

    def _stored(self, table: str, layout: SQLiteLayout) -> Stored | None:
        name, limit = table.lower(), layout.limits[table]
        layout.columns[table] = [column.name for column in self._snapshot.columns(table)]
        parts = self._parts(name)
        named = {word for each in {name, *parts} & (self._views | self._virtual) for word in self._words(each)}
        is_plain = not ({name, *parts} & self._virtual or any(word.startswith(_INTERNAL) for word in named))
        is_plain &= not any(each.startswith(f"{index}_") for each in parts for index in self._virtual)
        is_clear = is_plain and not any(self._limits.get(each) for each in parts)
        if is_clear and not limit:
            layout.untouched.add(table)
        needs = tuple(found for each in sorted(parts) if (found := self._snapshot.spellings.get(each)))
        is_offered = len(needs) == len(parts)
        if is_clear and (limit or name not in self._views or not is_offered):
            return self._table(table, limit)
        # Without its hidden column, a name in a definition could come to mean another column, or a text.
        hidden = {column for each in parts for column in self._limits.get(each, Limit()).hidden}
        if not is_offered or hidden & named:
            return None
        if name in self._virtual:
            layout.indexes.add(table)
            return self._index(table, limit, needs)
        if not limit:
            return Stored((self._sql[name],), needs=needs)
        stored = self._table(table, limit | Limit(frozenset(hidden)))
        after = tokens(self._sql[name], "sqlite")[2]
        view = self._sql[name][after.start + len(after.text) :]
        return stored and Stored(stored.statements, stored.columns, needs, view)

    def _table(self, table: str, limit: Limit) -> Stored | None:
        declared, sql = self._snapshot.columns(table), self._sql[table.lower()]
        if not (visible := [column for column in declared if column.name.lower() not in limit.hidden]):
            return None
        options = set() if table.lower() in self._views else words(sql.rpartition(")")[2], "sqlite")
        is_collated = any("collate" in self._words(each) for each in {table.lower(), *self._parts(table.lower())})
        fields = []
        for column in visible:
            kind = "" if "strict" in options and column.type.upper() == "ANY" else column.type
            kind = kind if re.fullmatch(r"[A-Za-z]*", kind) and kind.upper() != "NULL" else in_quotes(kind)
            probe = _PROBE.format(in_quotes(column.name), in_quotes(table))
            collation = _COLLATIONS.get(self._connection.execute(probe).fetchone()[0], "") if is_collated else ""
            fields.append(f"{in_quotes(column.name)} {kind}{collation}")
        key = [column for column in sorted(declared, key=lambda column: column.key_position) if column.key_position]
        indexes = self._connection.execute(f"PRAGMA index_list({in_quotes(table)})").fetchall()
        is_rowid = bool(key) and not any(origin == "pk" for _, _, _, origin, _ in indexes)
        has_key = bool(key) and set(key) <= set(visible)
        if has_key:
            fields.append(f"PRIMARY KEY ({', '.join(in_quotes(column.name) for column in key)})")
        ending = " WITHOUT ROWID" if has_key and "without" in options else ""
        statements = [f"CREATE TABLE {in_quotes(table)} ({', '.join(fields)}){ending}"]
        names = [column.name for column in visible]
        for _, index, _, origin, is_partial in indexes:
            indexed = [row[2] for row in self._connection.execute(f"PRAGMA index_info({in_quotes(index)})")]
            if origin != "pk" and not is_partial and set(indexed) <= set(names):
                title, listed = in_quotes(f"index of {table}: {len(statements)}"), ", ".join(map(in_quotes, indexed))
                statements.append(f"CREATE INDEX {title} ON {in_quotes(table)} ({listed})")
        # An INTEGER PRIMARY KEY is the rowid, which is then copied, or hidden, as that column.
        has_rowid = not (is_rowid or "without" in options or table.lower() in self._views)
        rowid = [name for name in _ROWIDS if not find(name, [column.name for column in declared])][:has_rowid]
        return Stored(tuple(statements), (*rowid, *names))

    def _index(self, table: str, limit: Limit, needs: tuple[str, ...]) -> Stored | None:
        """A full-text or spatial table. One that indexes another table is built again from the role's rows."""
        sql = self._sql[table.lower()]
        found = tokens(sql, "sqlite")
        module = next(after.name for before, after in pairwise(found) if before.name == "using")
        is_external = any((before.name, after.text) == ("content", "=") for before, after in pairwise(found))
        if module not in _MODULES or limit.hidden or (is_external and (limit or not needs)):
            return None
        if is_external:
            return Stored((sql,), needs=needs)
        if table.lower() in self._fed and not limit:
            return None
        columns = [column.name for column in self._snapshot.columns(table)]
        return Stored((sql,), tuple(columns if module == "rtree" else ["rowid", *columns]))

    def _try_out(self, layout: SQLiteLayout) -> None:
        """Withholds what can't be made there, and what is made from that."""
        with closing(sqlite3.connect(":memory:")) as trial:
            for statements in (
                lambda table: layout.stored[table].statements,
                lambda table: [f"SELECT * FROM {in_quotes(table)} LIMIT 0"],
            ):
                for table in list(layout.stored):
                    if not _succeeds(trial, statements(table)):
                        del layout.stored[table]
                        layout.withhold(table, MADE_FROM_LIMITED)
            for table, stored in list(layout.stored.items()):
                if not layout.stored.keys() >= set(stored.needs):
                    del layout.stored[table]
                    layout.withhold(table, MADE_FROM_LIMITED)
                elif stored.needs and not stored.columns:  # `SELECT *` has lost the hidden columns.
                    cursor = trial.execute(f"SELECT * FROM {in_quotes(table)} LIMIT 0")
                    layout.columns[table] = [column[0] for column in cursor.description]
                elif stored.view:
                    layout.columns[table] = [*stored.columns, *layout.limits[table].hidden]

    def _parts(self, name: str) -> set[str]:
        """Every table and view that it may be made from, directly or not."""
        found, pending = set[str](), [name]
        while pending:
            if (each := pending.pop()) in self._views or each in self._virtual:
                pending += (new := (self._words(each) & self._sql.keys()) - found - {name})
                found |= new
        return found

    def _words(self, name: str) -> set[str]:
        return words(self._sql[name], "sqlite")

    def _generated(self, name: str) -> dict[str, str]:
        """The definition of each column of a table that has AS in it."""
        definitions: list[list[str]] = [[]]
        depth = 0
        for token in () if name in self._views else tokens(self._sql[name], "sqlite"):
            depth += {"(": 1, ")": -1}.get(token.text, 0)
            if depth == 1 and token.text in ("(", ","):
                definitions.append([])
            elif depth:
                definitions[-1].append(token.text)
        texts = (" ".join(each) for each in definitions if "as" in map(str.lower, each))
        return {tokens(text, "sqlite")[0].name: text for text in texts}


def _succeeds(connection: sqlite3.Connection, statements: Iterable[str]) -> bool:
    try:
        for statement in statements:
            connection.execute(statement)
    except sqlite3.Error:
        return False
    return True
