"""What is asked of a database, done in a way that any SQLAlchemy dialect allows, and its rows as a table."""

import time
from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import pairwise
from sys import getsizeof
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from planloom.data.databases.server.types import declared_type, described_type
from planloom.data.dialects import dialect_of
from planloom.data.names import unique
from planloom.data.records import ColumnInfo, QueryContext
from planloom.data.sql.statement import SqlToken, Statement, tokens
from planloom.values import tables

BATCH_ROWS = 100
_STALE_SECONDS, _METERED_STALE_SECONDS = 300, 86_400
_SYSTEM_SCHEMAS = {"information_schema", "pg_catalog", "performance_schema", "mysql", "sys"}


@dataclass(frozen=True)
class Relation:
    """A table or a view."""

    schema: str | None
    name: str
    in_default_schema: bool
    is_view: bool

    @property
    def title(self) -> str:
        """Its name among the source's tables."""
        return self.name if self.in_default_schema else f"{self.schema}.{self.name}"


@dataclass(frozen=True)
class RowStream:
    fields: Sequence[pa.Field]
    """Each has the type that its column takes if it holds no value."""
    rows: Generator[Sequence[Any], None, None]


class Driver:
    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self._started = time.monotonic()

    def engine(self, url: sa.URL) -> sa.Engine:
        return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)

    def begin_reading(self, connection: sa.Connection, context: QueryContext) -> None:
        if read_only := dialect_of(self.dialect).read_only:
            connection.exec_driver_sql(read_only)

    def begin_writing(self, connection: sa.Connection, context: QueryContext) -> None:
        connection.begin()

    def cancel(self, raw: Any) -> None:
        """Stops what the DB-API connection is doing, if it has a way. Called from another thread."""
        if stop := getattr(raw, "cancel", None) or getattr(raw, "interrupt", None):
            stop()

    def read(self, connection: sa.Connection, statement: Statement) -> RowStream:
        result = connection.execute(self._text(statement), statement.params, execution_options={"stream_results": True})

        def rows() -> Generator[Sequence[Any], None, None]:
            with result:
                yield from result

        return RowStream(list(map(pa.field, result.keys(), self._types(connection, result.context.cursor))), rows())

    def write(self, connection: sa.Connection, statement: Statement) -> int:
        with connection.execute(self._text(statement), statement.params) as result:
            return max(result.rowcount, 0)

    def check(self, connection: sa.Connection, statement: Statement) -> None:
        """Has the database compile a query without running it, where there is a way."""

    def relations(self, connection: sa.Connection, named: Collection[str]) -> list[Relation]:
        """`named` are the schemas that the source's `tables` mention."""
        inspector, found = sa.inspect(connection), []
        own = self._schema_in(connection.engine.url)
        default = inspector.default_schema_name or own
        if own is None:
            others = [name for name in inspector.get_schema_names() if name.lower() not in _SYSTEM_SCHEMAS]
        else:
            others = [name for name in inspector.get_schema_names() if name.lower() in named] if named else []
        # With no default, BigQuery would list every table twice.
        for schema in dict.fromkeys([default, *others] if default or not others else others):
            views = inspector.get_view_names(schema)
            with suppress(NotImplementedError):
                views = views + inspector.get_materialized_view_names(schema)
            names = sorted({*inspector.get_table_names(schema), *views})
            found += [Relation(schema, name, schema == default, name in views) for name in names]
        return found

    def columns(self, connection: sa.Connection, relation: Relation) -> list[ColumnInfo]:
        found = sa.inspect(connection).get_columns(relation.name, relation.schema)
        return [ColumnInfo(c["name"], _type_name(c["type"], connection), comment=c.get("comment")) for c in found]

    def estimate(self, connection: sa.Connection, relation: Relation) -> int | None:
        """The number of rows by the database's statistics."""
        return None

    def version(self, connection: sa.Connection) -> Hashable:
        # No sign of change is common to all databases. Even listing a warehouse's columns may wake it.
        seconds = _METERED_STALE_SECONDS if dialect_of(self.dialect).is_metered else _STALE_SECONDS
        return (time.monotonic() - self._started) // seconds

    def quoted(self, connection: sa.Connection, *parts: str | None) -> str:
        preparer = connection.dialect.identifier_preparer
        # The preparer doubles a percent sign for some drivers, which is done again when the query is compiled.
        percent = preparer.quote_identifier("%")[1:-1]
        return ".".join(preparer.quote(part).replace(percent, "%") for part in parts if part)

    def origin(self, connection: sa.Connection, relation: Relation) -> Statement:
        """What follows FROM, to read the whole table."""
        return Statement(self.quoted(connection, relation.schema, relation.name), {})

    def selected(self, name: str, column: ColumnInfo) -> str:
        """How the column, whose quoted name is `name`, is fetched for DuckDB."""
        # Most drivers give PostgreSQL's money as text.
        return f"{name}::numeric" if (self.dialect, column.type) == ("postgresql", "MONEY") else name

    def select(self, columns: Iterable[str], origin: str, limit: int) -> str:
        body = f"{', '.join(columns)} FROM {origin}"
        if self.dialect == "mssql":
            return f"SELECT TOP {limit} {body}"
        return f"SELECT {body} " + (f"FETCH FIRST {limit} ROWS ONLY" if self.dialect == "oracle" else f"LIMIT {limit}")

    def _schema_in(self, url: sa.URL) -> str | None:
        """The one to keep to, where the others are the rest of a server's databases or of a company's warehouse."""
        path = url.database or ""
        if self.dialect == "snowflake":
            return path.partition("/")[2] or url.normalized_query.get("schema", [None])[0]
        if self.dialect == "databricks":
            return url.normalized_query.get("schema", [None])[0]
        return path or None if self.dialect in ("mysql", "mariadb", "bigquery", "awsathena") else None

    def _types(self, connection: sa.Connection, cursor: Any) -> list[pa.DataType]:
        return [described_type(column, self.dialect, connection.dialect.dbapi) for column in cursor.description]

    def _text(self, statement: Statement) -> sa.TextClause:
        # To SQLAlchemy, any other colon could be a mark too. No statement holds a NUL.
        sql = with_marks(statement, self.dialect, lambda name, _: f"\0{name} ")
        return sa.text(sql.replace(":", "\\:").replace("\0", ":"))


def with_marks(statement: Statement, dialect: str, spell: Callable[[str, str], str]) -> str:
    """The SQL with each `$name` as `spell(name, the next word)`."""
    found = tokens(statement.sql, dialect)
    changes: dict[SqlToken, str] = {}
    for position, (sign, name) in enumerate(pairwise(found)):
        if sign.text == "$" and name.start == sign.start + 1 and name.text in statement.params:
            following = found[position + 2].name if position + 2 < len(found) else ""
            changes |= {sign: "", name: spell(name.text, following)}
    return rewritten(found, changes)


def rewritten(found: Sequence[SqlToken], changes: Mapping[SqlToken, str]) -> str:
    """The tokens as text. Comments are left out, so the database can't read one differently than the guard did."""
    parts: list[str] = []
    end = 0
    for token in found:
        # Two minus signs would become a comment in MySQL if a space came to follow them.
        is_apart = parts and (token.start > end or parts[-1] == token.text == "-")
        parts += [" " if is_apart else "", changes.get(token, token.text)]
        end = token.start + len(token.text)
    return "".join(parts)


def _type_name(kind: sa.types.TypeEngine[Any], connection: sa.Connection) -> str:
    try:
        return kind.compile(connection.dialect)
    except sa.exc.CompileError:
        return ""


def collect(found: RowStream, context: QueryContext, what: str) -> tuple[pa.Table, list[str]]:
    """The table and its warnings."""
    names, warnings = unique([field.name for field in found.fields])
    columns: list[list[Any]] = [[] for _ in names]
    size = 0
    with closing(found.rows) as rows:
        for row in rows:
            for cells, cell in zip(columns, row, strict=True):
                cells.append(bytes(cell) if type(cell) is memoryview else cell)
                size += _size(cells[-1])
            context.require_room(size, what)
    return tables.assemble(list(map(_column, names, found.fields, columns))), warnings


def typed(table: pa.Table, columns: Iterable[ColumnInfo], dialect: str) -> pa.Table:
    """A column that has no value, and whose type the driver didn't say, takes the one that is declared for its name."""
    declared = {column.name.lower(): column.type for column in columns}
    for position, field in enumerate(table.schema):
        if field.type == pa.null() and (name := declared.get(field.name.lower())):
            table = table.set_column(position, field.name, pa.nulls(len(table), declared_type(name, dialect)))
    return table


def _column(name: str, field: pa.Field, cells: list[Any]) -> tables.Column:
    if all(cell is None for cell in cells):
        return pa.field(name, field.type), pa.nulls(len(cells), field.type)
    return tables.column(name, cells)


def _size(cell: Any) -> int:
    if isinstance(cell, dict):
        return getsizeof(cell) + sum(map(_size, cell.items()))
    return getsizeof(cell) + (sum(map(_size, cell)) if isinstance(cell, list | tuple) else 0)
