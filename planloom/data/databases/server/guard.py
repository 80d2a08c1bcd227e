"""Decides whether a statement may go to a server, and finds the tables that it names."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from planloom.data.backend import quiet
from planloom.data.databases.base import require_write
from planloom.data.databases.server.driver import Relation, rewritten, with_marks
from planloom.data.names import find, no_table
from planloom.data.sql.analysis import visible_ctes
from planloom.data.sql.statement import ONE_STATEMENT, READ_ONLY, SqlToken, Statement, tokens
from planloom.errors import ToolError

_SQLGLOT = {"postgresql": "postgres", "cockroachdb": "postgres", "mssql": "tsql", "mariadb": "mysql"}
_READS = ("select", "with", "values", "table", "(")
_ROW_CHANGES = ("insert", "update", "delete", "merge", "with")
_SCHEMA_CHANGES = ("create", "alter", "drop", "truncate", "comment")
_WRITERS = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.NextValueFor)
# These read files or secrets, run SQL given as text, or have effects that a rollback doesn't undo.
_REFUSED = re.compile(
    r"""pg_(read_|ls_|file_|hba_|ident_file|logdir|current_logfile|terminate_|cancel_|reload_|rotate_|promote|switch_
        |create_|drop_|copy_|backup_|start_|stop_|wal_replay|replication_|logical_|log_|sync_|advisory_|try_advisory
        |notify|import_|export_|nextoid|prewarm|truncate_|restore_|clear_|stat_file|stat_\w*reset|stat_activity
        |stat_get_\w*activity|authid|shadow|user_mapping|subscription|largeobject)\w*
    | lo_(import|export|creat|create|unlink|open|get|put|from_bytea|truncate\d*) | loread | lowrite
    | (query|cursor|table|schema|database)_to_xml\w* | dblink\w* | crosstab\d | connectby | ts_stat | ts_rewrite
    | brin_(de)?summarize\w* | gin_clean_pending_list | heap_force_\w+ | get_raw_page | set_config
    | user_mapping_options | pg_stat_statements
    | load_file | load_extension | outfile | dumpfile | openrowset | openquery | opendatasource | utl_(file|http)""",
    re.VERBOSE,
)
_REFUSED_CALLS = ("crosstab", "readfile", "writefile", "get_lock")
_SEQUENCES = ("nextval", "setval")


@dataclass(frozen=True)
class Guard:
    source: str
    dialect: str
    relations: Mapping[str, Relation]
    """Those that are permitted, by title."""
    restricted: bool
    qualified: Callable[[Relation], str]

    def reading(self, statement: Statement) -> tuple[Statement, list[str]]:
        """The statement to send, and the tables that it reads."""
        found = self._tokens(statement)
        if found[0].name not in _READS or any(t.kind in ("word", "quoted") and t.name in _SEQUENCES for t in found):
            raise ToolError(READ_ONLY)
        statement = Statement(self._in_own_names(found), statement.params)
        # PostgreSQL judges for itself what is a query, so all of its syntax can be used.
        tree = self._parse(statement, required=self.restricted or self.dialect != "postgresql")
        if tree is None:
            return statement, []
        if tree.find(*_WRITERS) or not (self.dialect == "postgresql" or isinstance(tree, exp.Query | exp.Values)):
            raise ToolError(READ_ONLY)
        return statement, self._tables(tree)

    def writing(self, statement: Statement) -> Statement:
        found = self._tokens(statement)
        require_write(found[0].name, _ROW_CHANGES + (() if self.restricted else _SCHEMA_CHANGES), self.source)
        statement = Statement(self._in_own_names(found), statement.params)
        if self.restricted and (tree := self._parse(statement, required=True)):
            if tree.find(exp.Into, exp.Command):
                raise ToolError(f'Source "{self.source}" lists its `tables`, so write_sql only changes their rows.')
            self._tables(tree)
        return statement

    def _tokens(self, statement: Statement) -> Sequence[SqlToken]:
        found = list(tokens(statement.sql, self.dialect))
        while found and found[-1].text == ";":
            found.pop()
        if not found or any(token.text == ";" for token in found):
            raise ToolError(ONE_STATEMENT)
        for token, following in pairwise([*found, SqlToken("symbol", "", -1)]):
            refused = _REFUSED.fullmatch(token.name) or (token.name in _REFUSED_CALLS and following.text == "(")
            if token.kind in ("word", "quoted") and refused:
                raise ToolError(f"{token.text} can't be used: a query reaches tables, not the server's files or state.")
            if statement.sql[token.start : token.start + 3].lower() == 'u&"':
                raise ToolError('Write names with their own characters, not as U&"...".')
            if self.restricted and token.text.lower() == "table":
                raise ToolError("Write SELECT * FROM name in place of TABLE name.")
        return found

    def _in_own_names(self, found: Sequence[SqlToken]) -> str:
        """`shop.orders` and `shop."sales.orders"` are how the catalog spells tables, so they work here too."""
        prefix = self.source.lower()
        changes: dict[SqlToken, str] = {}
        if not any(token.name == prefix and after.text != "." for token, after in pairwise(found)):
            for first, dot, last in zip(found, found[1:], found[2:], strict=False):
                if first.name != prefix or dot.text != "." or find(f"{prefix}.{last.name}", self.relations):
                    continue
                if title := find(last.name, [last.text.strip('"')] & self.relations.keys() or self.relations):
                    changes |= {first: "", dot: "", last: self.qualified(self.relations[title])}
        return rewritten(found, changes)

    def _parse(self, statement: Statement, *, required: bool) -> exp.Expr | None:
        name = _SQLGLOT.get(self.dialect, self.dialect)
        dialect = name if sqlglot.Dialect.get(name) else None
        try:
            with quiet("sqlglot"):
                trees = sqlglot.parse(with_marks(statement, self.dialect, lambda *_: "(NULL)"), read=dialect)
        except (sqlglot.errors.SqlglotError, RecursionError) as error:
            if not required:
                return None
            reason = str(error).partition("\n")[0]
            raise ToolError(
                f'The SQL for source "{self.source}" can\'t be checked, so it was not run: {reason}'
            ) from None
        if len(trees) != 1 or trees[0] is None:
            raise ToolError(ONE_STATEMENT)
        return normalize_identifiers(trees[0], dialect=dialect)

    def _tables(self, tree: exp.Expr) -> list[str]:
        titles = set()
        for table in tree.find_all(exp.Table):
            if not isinstance(table.this, exp.Identifier | exp.Dot) or _is_cte(table):
                continue
            if title := self._title(table):
                titles.add(title)
            elif self.restricted:
                raise no_table(".".join(part.name for part in table.parts), self.source, self.relations)
        return sorted(titles)

    def _title(self, table: exp.Table) -> str | None:
        # Where case matters, a permitted table must not let through a hidden one that differs only in case.
        fold: Callable[[str], str] = str if self.dialect in ("postgresql", "mysql", "mariadb") else str.lower
        for title, relation in self.relations.items():
            placed = fold(table.db) == fold(relation.schema or "") if table.db else relation.in_default_schema
            if placed and not table.catalog and fold(table.name) == fold(relation.name):
                return title
        return None


def _is_cte(table: exp.Table) -> bool:
    holder = table.parent.parent if isinstance(table.parent, exp.Schema) else table.parent
    if table.db or (isinstance(holder, exp.DML) and table.arg_key == "this"):
        return False
    return table.name in visible_ctes(table)
