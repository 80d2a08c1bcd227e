"""Decides whether a statement may go to a server, and finds the tables that it names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from planloom.data.databases.base import require_write
from planloom.data.databases.server.driver import Relation, rewritten, with_marks
from planloom.data.databases.server.words import require_contained, require_no_write, require_one_write
from planloom.data.dialects import dialect_of
from planloom.data.names import find, no_table
from planloom.data.sql.analysis import visible_ctes
from planloom.data.sql.statement import ONE_STATEMENT, READ_ONLY, SqlToken, Statement, tokens
from planloom.errors import ToolError
from planloom.extras import quiet

_READS = ("select", "with", "values", "table", "(")
ROW_CHANGES = ("insert", "update", "delete", "merge", "with")
_SCHEMA_CHANGES = ("create", "alter", "drop", "truncate", "comment")
_WRITERS = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.NextValueFor)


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
        if dialect_of(self.dialect).parser is None:
            raise ToolError(
                f'Source "{self.source}" speaks {self.dialect}, in which a query can\'t be shown to only read. '
                f"Leave out `source` and name its tables as {self.source}.TABLE: the query then runs in DuckDB."
            )
        found = self._tokens(statement)
        if found[0].name not in _READS:
            raise ToolError(READ_ONLY)
        require_no_write(found, self.dialect)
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
        require_write(found[0].name, ROW_CHANGES + (() if self.restricted else _SCHEMA_CHANGES), self.source)
        require_one_write(found, self.dialect)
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
        require_contained(found, self.dialect)
        if self.restricted and any(token.text.lower() == "table" for token in found):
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
                if title := find(last.name, [last.text.strip('"`')] & self.relations.keys() or self.relations):
                    changes |= {first: "", dot: "", last: self.qualified(self.relations[title])}
        return rewritten(found, changes)

    def _parse(self, statement: Statement, *, required: bool) -> exp.Expr | None:
        dialect = dialect_of(self.dialect).parser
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
