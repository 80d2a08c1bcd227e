"""A plan's own SQL, checked against the source's tables and run in the file."""

import re
from collections.abc import Sequence
from itertools import pairwise

import duckdb
from sqlglot import exp

from planloom import cancellation
from planloom.data.databases.base import commit_unknown
from planloom.data.databases.duckdb_file.snapshot import BEHIND_VIEWS, DuckDBSnapshot, StoredTable, table_key
from planloom.data.names import listing, no_column
from planloom.data.records import QueryContext, QueryResult
from planloom.data.sql.analysis import Reference, analyse
from planloom.data.sql.checking import unknown_columns
from planloom.data.sql.guard import require_contained, require_read_only, statement_kind
from planloom.data.sql.results import Result, read
from planloom.data.sql.runner import explained
from planloom.data.sql.session import DuckDBError
from planloom.data.sql.statement import Batch, SqlToken, Statement, replaced, tokens
from planloom.errors import ToolError

_ROW_CHANGES = ("INSERT", "UPDATE", "DELETE", "MERGE_INTO")
_SCHEMA_CHANGE = re.compile(
    r"(create( or replace)?( unique)?|alter|drop|comment on) (table|view|column|index|schema|sequence|type|macro) "
)
_REFUSED_COMMIT = re.compile("constraint|conflict", re.IGNORECASE)
# These look the catalog up, whatever tables the query names.
_INTROSPECTION = re.compile(r"pg_get_\w+|\w+_description|get_block_size")
_SYSTEM_VIEWS = ("duckdb_", "sqlite_", "pg_", "pragma_")


def query(snapshot: DuckDBSnapshot, statement: Statement, context: QueryContext) -> QueryResult:
    require_read_only(statement.sql)
    sql, tables = _resolved(snapshot, statement.sql)

    def run(connection: duckdb.DuckDBPyConnection) -> Result:
        connection.execute("BEGIN TRANSACTION READ ONLY")
        return read(connection.sql(sql, params=dict(statement.params) or None), context)

    with snapshot.reading_only(tables, context) if snapshot.is_restricted else snapshot.reading(context) as session:
        try:
            result, warnings = session.perform(run, context)
        except DuckDBError as error:
            raise explained(snapshot.without_hints(str(error)), _columns(tables), context) from None
    return QueryResult(result, tuple(warnings), tuple(snapshot.backend.label(table.key) for table in tables))


def write(snapshot: DuckDBSnapshot, batch: Batch, context: QueryContext) -> int:
    statement = batch.statements[0]
    words = [token.text.lower() for token in tokens(statement.sql, "duckdb")]
    kinds = "INSERT, UPDATE, DELETE, MERGE" + ("" if snapshot.is_restricted else ", CREATE, ALTER, DROP, COMMENT")
    rule = f'write_sql on source "{snapshot.backend.name}" takes one statement of these kinds: {kinds}.'
    changes_rows = statement_kind(statement.sql) in _ROW_CHANGES
    if not changes_rows and (snapshot.is_restricted or not _SCHEMA_CHANGE.match(" ".join(words))):
        raise ToolError(rule)
    require_contained(statement.sql, rule)
    resolved = batch.checked(lambda each: _resolved(snapshot, each.sql)[0] if changes_rows else each.sql)

    def run(connection: duckdb.DuckDBPyConnection) -> int:
        connection.execute("BEGIN TRANSACTION")
        changed = 0
        for each in batch:
            rows = connection.execute(resolved[each.sql], dict(each.params) or None).fetchall()
            if changes_rows:
                changed += len(rows) if "returning" in words else int(rows[0][0])
        return changed

    # Closing the session undoes whatever was not committed.
    with snapshot.writing(context) as session:
        changed = session.unpinned(run)
        # Not interruptible, so that a write which was kept is never reported as stopped.
        with cancellation.Token(shield=True):
            try:
                session.unpinned(lambda connection: connection.execute("COMMIT"))
            except DuckDBError as error:
                if _REFUSED_COMMIT.search(str(error)):
                    raise
                raise commit_unknown(snapshot.backend.name, str(error)) from None
    return changed


def check(snapshot: DuckDBSnapshot, statement: Statement) -> None:
    parsed = analyse(statement.sql)
    if parsed.tree is not None and statement_kind(statement.sql) in ("SELECT", "MULTI"):
        columns = _columns(_resolved(snapshot, statement.sql)[1])
        if name := next(unknown_columns(parsed, columns), None):
            raise no_column(name, columns)


def _columns(tables: Sequence[StoredTable]) -> dict[str, list[str]]:
    return {table.key: [column.name for column in table.columns] for table in tables}


def _resolved(snapshot: DuckDBSnapshot, sql: str) -> tuple[str, list[StoredTable]]:
    """The SQL with each qualified name spelt in full, as DuckDB needs it, and the tables that it names."""
    parsed, found = analyse(sql), tokens(sql, "duckdb")
    _require_no_listing(snapshot, found)
    if snapshot.is_restricted:
        _require_no_bypass(snapshot, found)
        if parsed.tree is None:
            raise ToolError(
                f'It is unclear which tables this reads, and source "{snapshot.backend.name}" allows only some. '
                "Write it in plainer SQL."
            )
        _require_no_shadowing(snapshot, parsed.tree)
    tables: dict[str, StoredTable] = {}
    spellings: dict[SqlToken, str] = {}
    for reference in parsed.references:
        if reference.node is None:
            if table := snapshot.spellings.get(_key(snapshot, reference).lower()):
                tables[table.key] = table
            continue
        table = snapshot.table(_key(snapshot, reference))
        tables[table.key] = table
        if reference.schema or table.schema != "main":
            start, end = reference.node.parts[0].meta["start"], reference.node.parts[-1].meta["end"] + 1
            spellings[SqlToken("name", sql[start:end], start)] = table.within(snapshot.database)
    return replaced(sql, spellings), [tables[key] for key in sorted(tables)]


def _key(snapshot: DuckDBSnapshot, reference: Reference) -> str:
    """A name may start with its source's, as it does in the catalog. A schema of that name comes first."""
    key = table_key(reference.schema or "main", reference.name)
    first, _, schema = reference.schema.partition(".")
    if key.lower() not in snapshot.spellings and first.lower() == snapshot.backend.name.lower():
        return table_key(schema or "main", reference.name)
    return key


def _require_no_listing(snapshot: DuckDBSnapshot, found: Sequence[SqlToken]) -> None:
    texts = ["(", *(token.text.lower() for token in found), ")"]
    for before, word, after in zip(texts, texts[1:], texts[2:], strict=False):
        is_bare = word in ("describe", "desc") and after in (")", ";", "all", "tables", "databases", "schemas")
        if before == "(" and (is_bare or (word in ("show", "pragma") and after[0] not in "),.=")):
            raise ToolError(
                "SHOW and PRAGMA are not available; DESCRIBE gives a table's columns. "
                f"The tables are: {listing(snapshot.tables)}."
            )


def _require_no_bypass(snapshot: DuckDBSnapshot, found: Sequence[SqlToken]) -> None:
    """A stored macro may read any table, and sqlglot can take the query `(TABLE name)` for a column."""
    for token, following in pairwise(found):
        is_call = following.text == "(" and (token.name in snapshot.macros or _INTROSPECTION.fullmatch(token.name))
        if is_call or token.name == BEHIND_VIEWS or token.text.lower() == "table":
            raise ToolError(f'{token.text} is not available, as source "{snapshot.backend.name}" lists its `tables`.')


def _require_no_shadowing(snapshot: DuckDBSnapshot, tree: exp.Expr) -> None:
    """As the target of a write, or within its own clause, the name of a WITH clause may still mean the real table."""
    for clause in tree.find_all(exp.CTE):
        if clause.alias.lower() in snapshot.hidden or clause.alias.lower().startswith(_SYSTEM_VIEWS):
            raise ToolError(f'A WITH clause can\'t be named "{clause.alias}" in this source. Rename it.')
