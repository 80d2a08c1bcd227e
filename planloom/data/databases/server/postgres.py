"""PostgreSQL through psycopg: values are bound by the server, and rows arrive a few at a time."""

import re
from collections.abc import Collection, Generator, Hashable, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import cache
from random import SystemRandom
from typing import Any

import psycopg
import pyarrow as pa
import sqlalchemy as sa
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types import TypeInfo
from psycopg.types.json import JsonbDumper
from psycopg.types.string import TextLoader

from planloom.data.databases.server.driver import BATCH_ROWS, Driver, Relation, RowStream, with_marks
from planloom.data.names import in_quotes
from planloom.data.records import ColumnInfo, QueryContext
from planloom.data.sql.statement import Statement

_DEFAULTS = {"connect_timeout": "10", "application_name": "planloom", "client_encoding": "utf8"}
_SETTINGS = """SELECT set_config('TimeZone', $1, true), set_config('IntervalStyle', 'iso_8601', true),
    set_config('standard_conforming_strings', 'on', true), set_config('DateStyle', 'ISO', true), setseed($2)"""
_RELATIONS = """SELECT nspname, relname, coalesce(nspname = current_schema(), false), relkind IN ('v', 'm')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
    AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') ORDER BY 3 DESC, 1, 2"""
_COLUMNS = """SELECT attname, format_type(atttypid, atttypmod), col_description(attrelid, attnum) FROM pg_attribute
    WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
    AND has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum"""
_ESTIMATE = """SELECT sum(reltuples::bigint)::bigint FROM pg_class WHERE reltuples > 0 AND relkind <> 'p'
    AND (oid = $1::text::regclass OR oid IN (SELECT relid FROM pg_partition_tree($1::text::regclass)))"""
# A change to a definition rewrites its row, and ANALYZE follows any large change to the data.
_VERSION = """WITH ours AS (SELECT oid, xmin AS made FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't')
    SELECT (SELECT sum(made::text::bigint) FROM ours),
    (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid IN (SELECT oid FROM ours)),
    (SELECT sum(xmin::text::bigint) FROM pg_description WHERE objoid >= 16384),
    (SELECT sum(xmin::text::bigint) FROM pg_constraint WHERE conrelid IN (SELECT oid FROM ours)),
    (SELECT sum(pg_stat_get_analyze_count(oid) + pg_stat_get_autoanalyze_count(oid)) FROM ours)"""
# The arrays of enums, and of text by another name such as citext, which psycopg would leave as one text.
_TEXT_ARRAYS = "SELECT typarray, oid FROM pg_type WHERE typarray = ANY($1::oid[]) AND typcategory IN ('E', 'S')"
_MONEY, _MONEY_DIGITS = psycopg.postgres.types["money"], "SELECT scale(0::money::numeric)"
_RANGES = [f"{of}{kind}range" for of in ("int4", "int8", "num", "date", "ts", "tstz") for kind in ("", "multi")]
_TYPES = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), pa.int64()),
    **dict.fromkeys(("float4", "float8"), pa.float64()),
    "bool": pa.bool_(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "interval": pa.duration("us"),
    "uuid": pa.uuid(),
}
_INTERVAL = re.compile(r"P(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?[\d.]+)S)?)?")


class _IntervalLoader(Loader):
    """psycopg's own takes a month for 30 days. This gives what DuckDB's intervals do."""

    def load(self, data: Buffer) -> timedelta | dict[str, int] | str:
        text = bytes(data).decode()
        if not (match := _INTERVAL.fullmatch(text)):
            return text
        years, months, days, hours, minutes, seconds = (Decimal(part or 0) for part in match.groups())
        microseconds = int((hours * 3600 + minutes * 60 + seconds) * 10**6)
        if years or months:
            return {"months": int(years * 12 + months), "days": int(days), "nanoseconds": microseconds * 1000}
        return timedelta(days=int(days), microseconds=microseconds)


@cache
def _money_loader(digits: int) -> type[Loader]:
    class MoneyLoader(Loader):
        """The server writes an amount in its locale's way, always with so many digits after the point."""

        def load(self, data: Buffer) -> Decimal:
            text = bytes(data).decode()
            sign = "-" if "-" in text or "(" in text else ""
            return Decimal(f"{sign}{re.sub('[^0-9]', '', text)}e-{digits}")

    return MoneyLoader


class PostgresDriver(Driver):
    def engine(self, url: sa.URL) -> sa.Engine:
        options = {name: value for name, value in _DEFAULTS.items() if name not in url.query}
        return sa.create_engine(
            url,
            pool_pre_ping=True,
            hide_parameters=True,
            max_overflow=-1,
            # Prepared statements don't survive a pooler.
            connect_args={**options, "prepare_threshold": None},
        )

    def begin_reading(self, connection: sa.Connection, context: QueryContext) -> None:
        super().begin_reading(connection, context)
        fetch(connection, _SETTINGS, context.timezone, context.seed % (2**31 - 1) / 2**31)

    def begin_writing(self, connection: sa.Connection, context: QueryContext) -> None:
        super().begin_writing(connection, context)
        # A query's seed stays with its connection, and two runs must not write the same "random" keys.
        fetch(connection, _SETTINGS, context.timezone, SystemRandom().random())

    def cancel(self, raw: Any) -> None:
        raw.cancel_safe(timeout=2)

    def read(self, connection: sa.Connection, statement: Statement, trial: Statement | None = None) -> RowStream:
        """`trial` is the same query with smaller values, from which its columns are learned."""
        sql, values = self.numbered(statement)
        columns = _declare(connection, *(self.numbered(trial) if trial else (sql, values)))
        codes = {column.type_code for column in columns}
        unknown = [code for code in codes if psycopg.postgres.types.get(code) is None]
        arrays = dict(fetch(connection, _TEXT_ARRAYS, unknown)) if unknown else {}
        digits = fetch(connection, _MONEY_DIGITS)[0][0] if codes & {_MONEY.oid, _MONEY.array_oid} else 2
        zone = getattr(_raw(connection).info.timezone, "key", "UTC")
        fields = [
            pa.field(each.name, pa.list_(pa.string()) if each.type_code in arrays else _arrow_type(each, zone, digits))
            for each in columns
        ]

        def rows() -> Generator[Sequence[Any], None, None]:
            # The declared cursor is not read, as a cursor's query never runs in parallel.
            with _cursor(connection) as cursor:
                cursor.adapters.register_loader("money", _money_loader(digits))
                for array, item in arrays.items():
                    TypeInfo(f"type_{item}", item, array).register(cursor)
                size = BATCH_ROWS if psycopg.capabilities.has_stream_chunked() else 1
                yield from cursor.stream(sql, values, size=size)

        return RowStream(fields, rows())

    def write(self, connection: sa.Connection, statement: Statement) -> int:
        with _cursor(connection) as cursor:
            # Binary results need the extended protocol, in which the server takes only one statement.
            return max(cursor.execute(*self.numbered(statement), binary=True).rowcount, 0)

    def check(self, connection: sa.Connection, statement: Statement) -> None:
        _declare(connection, with_marks(statement, self.dialect, lambda *_: "NULL"), [])

    def relations(self, connection: sa.Connection, named: Collection[str]) -> list[Relation]:
        return [Relation(*row) for row in fetch(connection, _RELATIONS)]

    def columns(self, connection: sa.Connection, relation: Relation) -> list[ColumnInfo]:
        name = self.quoted(connection, relation.schema, relation.name)
        return [ColumnInfo(title, kind, comment=text) for title, kind, text in fetch(connection, _COLUMNS, name)]

    def estimate(self, connection: sa.Connection, relation: Relation) -> int | None:
        ((rows,),) = fetch(connection, _ESTIMATE, self.quoted(connection, relation.schema, relation.name))
        return int(rows) if rows else None

    def version(self, connection: sa.Connection) -> Hashable:
        return tuple(map(str, fetch(connection, _VERSION)[0]))

    def quoted(self, connection: sa.Connection, *parts: str | None) -> str:
        return ".".join(in_quotes(part) for part in parts if part)

    def selected(self, name: str, column: ColumnInfo) -> str:
        # Otherwise the type of JSON would depend on the rows pulled, and padding would take part in comparisons.
        return f"{name}::text" if re.fullmatch(r"jsonb?|character\(\d+\)", column.type) else name

    def numbered(self, statement: Statement) -> tuple[str, list[Any]]:
        slots: dict[tuple[str, str], int] = {}

        def spell(name: str, following: str) -> str:
            # In ":x IS NULL", nothing tells the server the type of a text or of a NULL.
            cast = "::text" if following == "is" and isinstance(statement.params[name], str | None) else ""
            return f"${slots.setdefault((name, cast), len(slots) + 1)}{cast}"

        return with_marks(statement, self.dialect, spell), [statement.params[name] for name, _ in slots]


def _raw(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection


def _cursor(connection: sa.Connection) -> psycopg.RawCursor[Any]:
    cursor: psycopg.RawCursor[Any] = psycopg.RawCursor(_raw(connection))
    cursor.adapters.register_dumper(dict, JsonbDumper)
    cursor.adapters.register_loader("interval", _IntervalLoader)
    for name in ("inet", "cidr", *_RANGES):
        cursor.adapters.register_loader(name, TextLoader)
    return cursor


def fetch(connection: sa.Connection, sql: str, *values: Any) -> list[Any]:
    with psycopg.RawCursor(_raw(connection)) as cursor:
        return cursor.execute(sql, values).fetchall()


def _declare(connection: sa.Connection, sql: str, values: Sequence[Any]) -> list[psycopg.Column]:
    """The query's columns. The server itself refuses a cursor for anything but one query that writes nothing."""
    with psycopg.RawServerCursor(_raw(connection), "planloom") as cursor:
        cursor.adapters.register_dumper(dict, JsonbDumper)
        cursor.execute(sql, values)
        return cursor.description or []


def _arrow_type(column: psycopg.Column, zone: str, money_digits: int) -> pa.DataType:
    info = psycopg.postgres.types.get(column.type_code)
    if info is None:
        return pa.string()
    scale = column.scale if column.scale and 0 < column.scale <= 38 else 0
    kinds = {**_TYPES, "numeric": pa.decimal128(38, scale), "timestamptz": pa.timestamp("us", zone)}
    kinds["money"] = pa.decimal128(38, money_digits)
    kind = kinds.get(info.name, pa.string())
    if column.type_code == info.array_oid:
        return pa.list_(pa.string() if kind == pa.uuid() else kind)
    return kind
