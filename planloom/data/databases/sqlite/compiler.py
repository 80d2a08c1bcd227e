"""Compiles a statement without running it, to learn what it reads and whether it may."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from planloom.data.databases.sqlite.connection import SQLiteConnection
from planloom.data.databases.sqlite.snapshot import SQLiteSnapshot
from planloom.data.names import UnknownName, listing, no_column, no_table
from planloom.data.sql.statement import ONE_STATEMENT, SqlToken, replaced, tokens
from planloom.errors import ToolError, suggest

_HARMLESS = {"sqlite_version"}
_COMPARISONS = {"=", "<", ">", "like"}


@dataclass(frozen=True)
class Compiled:
    sql: str
    tables: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Compiler:
    source: str
    snapshot: SQLiteSnapshot
    restricted: bool

    def compile(self, sql: str, params: Mapping[str, Any]) -> Compiled:
        if self.restricted:
            self._refuse_schema_tables(sql)
        with self.snapshot.schema_only() if self.restricted else self.snapshot.reader() as connection:
            failure = _failure(connection, sql, params)
            if failure.lower().startswith(f"no such table: {self.source.lower()}."):
                sql = self._without_prefix(sql)
                failure = _failure(connection, sql, params)
            if failure:
                raise self._explained(failure, sql)
            # The authorizer isn't called for a table that is only joined with USING.
            joined = {b.name for a, b in pairwise(tokens(sql, "sqlite")) if a.name in ("from", "join")}
            read = connection.tables_read | joined
            tables = sorted(self.snapshot.spellings[name] for name in read if name in self.snapshot.spellings)
            return Compiled(sql, tables, self._quoted_strings(connection, sql, params))

    def _refuse_schema_tables(self, sql: str) -> None:
        for token in tokens(sql, "sqlite"):
            internal = token.name.startswith(("sqlite_", "pragma_")) or token.name in ("dbstat", "pragma")
            if internal and token.name not in _HARMLESS and token.name not in self.snapshot.spellings:
                raise ToolError(
                    f'{token.text} can\'t be used on source "{self.source}", which offers only these tables: '
                    f"{listing(self.snapshot.tables)}. If it is a value, pass it in `params`."
                )

    def _without_prefix(self, sql: str) -> str:
        """`shop.Invoice` is how the catalog spells the table, so it works inside the database too."""
        found = tokens(sql, "sqlite")
        prefixes = [
            first
            for first, dot, last in zip(found, found[1:], found[2:], strict=False)
            if first.name == self.source.lower() and dot.text == "."
            if last.name in self.snapshot.spellings or not self._names_alias(found, first)
        ]
        return replaced(sql, dict.fromkeys(prefixes, "main"))

    def _names_alias(self, found: tuple[SqlToken, ...], prefix: SqlToken) -> bool:
        return any(token.name == prefix.name and after.text != "." for token, after in pairwise(found))

    def _quoted_strings(self, connection: SQLiteConnection, sql: str, params: Mapping[str, Any]) -> list[str]:
        """SQLite reads a misspelt "name" as the text 'name'. In backticks it can only be a name."""
        found = tokens(sql, "sqlite")
        doubtful = [token for token in found if token.text.startswith('"')]
        warnings = []
        while doubtful:
            strict = {token: "`" + token.text[1:-1].replace('""', '"').replace("`", "``") + "`" for token in doubtful}
            kind, _, name = _failure(connection, replaced(sql, strict), params).partition(": ")
            texts = [token for token in doubtful if token.name == name.lower()]
            if kind != "no such column" or not texts:
                break
            columns = self._columns(sql)
            compared = {after for before, after in pairwise(found) if before.name in _COMPARISONS}
            if not compared.issuperset(texts) and suggest(name, [c for names in columns.values() for c in names]):
                raise UnknownName(f"{no_column(name, columns)} Text goes in single quotes.")
            warnings.append(f'No column is named "{name}", so SQLite read it as text. Text goes in single quotes.')
            doubtful = [token for token in doubtful if token not in texts]
        return warnings

    def _explained(self, failure: str, sql: str) -> ToolError:
        kind, _, name = failure.partition(": ")
        if kind == "no such column":
            return no_column(name, self._columns(sql))
        if " has no column named " in failure:
            return no_column(failure.partition(" has no column named ")[2], self._columns(sql))
        if kind == "no such table":
            name = name.removeprefix("main.")
            elsewhere = " To reach other sources or artifacts, leave out `source`." if "." in name else ""
            return UnknownName(f"{no_table(name, self.source, self.snapshot.tables)}{elsewhere}")
        if "one statement at a time" in failure:
            return ToolError(ONE_STATEMENT)
        return ToolError(f'The query failed in source "{self.source}", which speaks SQLite: {failure}.')

    def _columns(self, sql: str) -> dict[str, list[str]]:
        """The columns of the tables that `sql` mentions."""
        named = [self.snapshot.spellings.get(token.name) for token in tokens(sql, "sqlite")]
        return {table: [column.name for column in self.snapshot.columns(table)] for table in named if table}


def _failure(connection: SQLiteConnection, sql: str, params: Mapping[str, Any]) -> str:
    connection.tables_read.clear()
    try:
        connection.execute(f"EXPLAIN {sql}", params).close()
    except (sqlite3.Error, UnicodeError) as error:
        return str(error)
    return ""
