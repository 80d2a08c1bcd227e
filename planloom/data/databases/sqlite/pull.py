"""Copies the needed part of a SQLite table into Arrow, for a DuckDB query.

A SQLite column may hold anything, so its type is judged on the whole column, and doesn't depend on the rows that a
query pulls. A condition is passed on to SQLite only in a form that keeps every row which DuckDB would keep.
"""

import re
from array import array
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import closing
from datetime import date, datetime
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from planloom import forks
from planloom.data.backend import Condition, Scan, ScanRequest, became_text, require_copyable
from planloom.data.databases.sqlite.connection import batches
from planloom.data.databases.sqlite.snapshot import DeclaredColumn, SQLiteSnapshot
from planloom.data.names import in_quotes
from planloom.data.records import QueryContext
from planloom.errors import ToolError
from planloom.values.tables import as_text

# A smaller table is pulled whole, so that a loop of queries with different conditions pulls it once.
SMALL_ROWS = 100_000
_CACHE_BYTES, _CACHE_ENTRIES = 256 * 2**20, 64
_MAX_PUSHED_VALUES = 1000
_SMALL_ARRAY_ROWS = 10_000
_MIXED = pa.large_string()
_ISO_DAY = "{0} >= '0001' AND date(substr({0}, 1, 10), '+0 days') = substr({0}, 1, 10)"
_ISO_CLOCK = (
    "substr({0}, 11) GLOB '[ T][0-2][0-9]:[0-5][0-9]*' AND substr({0}, 12, 2) < '24' AND length({0}) <= 26 "
    "AND substr({0}, 17) NOT GLOB '*[^0-9:.]*' AND time({0}) NOT NULL"
)
# The first type that covers every class of value in the column is the column's.
_TYPES = [
    ({"integer", "huge"}, pa.int64()),
    ({"integer", "real"}, pa.float64()),
    ({"day"}, pa.date32()),
    ({"day", "moment"}, pa.timestamp("us")),
    ({"day", "moment", "text"}, pa.string()),
    ({"blob"}, pa.binary()),
]


class Puller:
    def __init__(self, snapshot: SQLiteSnapshot) -> None:
        self.snapshot = snapshot
        self._types: dict[tuple[str, str], pa.DataType] = {}
        self._rows: dict[str, int] = {}
        self._pulled: OrderedDict[Hashable, tuple[Scan, int]] = OrderedDict()
        self._lock = forks.lock()

    def pull(self, table: str, label: str, request: ScanRequest, context: QueryContext) -> Scan:
        types = self._column_types(table, request.columns, context)
        sql = f"SELECT {', '.join(map(in_quotes, types))} FROM {in_quotes(table)}"
        values: list[Any] = []
        if self._rows[table] > SMALL_ROWS:
            clauses = [self._clause(condition, types[condition.column]) for condition in request.conditions]
            sql += " WHERE " + (" AND ".join(text for text, _ in clauses) or "1")
            sql += "" if request.limit is None else f" LIMIT {request.most_rows}"
            values = [value for _, bound in clauses for value in bound]

        # A view may depend on the run's clock or seed.
        run = (
            (context.now or object(), context.timezone, context.seed)
            if self.snapshot.is_nondeterministic(sql)
            else None
        )
        key = sql, tuple(values), run
        with self._lock:
            if key in self._pulled:
                self._pulled.move_to_end(key)
                scan, size = self._pulled[key]
                require_copyable(0, size, label, context)
                return scan
        data, warnings = self._read(sql, values, types, label, context)
        scan = Scan(
            data, tuple(warnings), tuple(became_text(label, name) for name, kind in types.items() if kind == _MIXED)
        )
        with self._lock:
            self._pulled[key] = scan, data.nbytes
            while len(self._pulled) > _CACHE_ENTRIES or sum(size for _, size in self._pulled.values()) > _CACHE_BYTES:
                self._pulled.popitem(last=False)
        return scan

    def _read(
        self, sql: str, values: list[Any], types: dict[str, pa.DataType], label: str, context: QueryContext
    ) -> tuple[pa.Table, list[str]]:
        schema, pieces = pa.schema(types), []
        warnings: list[str] = []
        count = size = 0
        with self.snapshot.reading(sql, context) as connection, closing(connection.execute(sql, values)) as cursor:
            for rows, _ in batches(cursor, warnings):
                arrays = map(
                    _small_array if count < _SMALL_ARRAY_ROWS else _array, zip(*rows, strict=True), types.values()
                )
                try:
                    pieces.append(pa.record_batch(list(arrays), schema=schema))
                except (pa.ArrowException, TypeError):
                    raise ToolError(f"{label} changed while it was being read. Run the query again.") from None
                count, size = count + len(rows), size + pieces[-1].nbytes
                require_copyable(count, size, label, context)
        return pa.Table.from_batches(pieces, schema).combine_chunks(), warnings

    def _column_types(self, table: str, names: Sequence[str], context: QueryContext) -> dict[str, pa.DataType]:
        columns = [column for column in self.snapshot.columns(table) if column.name in names]
        if unknown := [column for column in columns if (table, column.name) not in self._types]:
            classes = ", ".join(f"group_concat(DISTINCT {_class_of(column)})" for column in unknown)
            sql = f"SELECT count(*), {classes} FROM {in_quotes(table)}"
            with self.snapshot.reading(sql, context) as connection:
                self._rows[table], *found = connection.execute(sql).fetchone()
            for column, text in zip(unknown, found, strict=True):
                held = set((text or "null").split(",")) - {"null"} or {_declared_class(column)}
                self._types[table, column.name] = next((kind for covered, kind in _TYPES if held <= covered), _MIXED)
        return {column.name: self._types[table, column.name] for column in columns}

    def _clause(self, condition: Condition, kind: pa.DataType) -> tuple[str, Sequence[Any]]:
        name, operator, values = in_quotes(condition.column), condition.operator, condition.values
        if pa.types.is_temporal(kind) and all(map(_is_plain_moment, values)):
            # The text of a moment has several spellings, but each starts with its day, and "~" sorts after the rest.
            days = sorted(str(value)[:10] for value in values)
            after, before = (f"{name} >= ?", [days[0]]), (f"{name} < ?", [days[-1] + "~"])
            return {">": after, "<": before, "=": (f"{after[0]} AND {before[0]}", after[1] + before[1])}[operator[0]]
        # Beyond these, the two engines round differently.
        exact = {pa.int64(): {int: 2**63, float: 2**53}, pa.float64(): {int: 2**53, float: 2**53}}.get(kind, {})
        numbers = all(type(value) in exact and abs(value) < exact[type(value)] for value in values)
        texts = kind == pa.string() and all(type(value) is str for value in values)
        if operator == "=" and (numbers or texts) and len(values) <= _MAX_PUSHED_VALUES:
            return f"{name} IN ({', '.join('?' * len(values))})", values
        if operator != "=" and numbers:
            return f"{name} {operator} ?", values
        if operator != "=" and texts and self.snapshot.is_utf8:
            # The plus stops SQLite from turning '2024' into a number, where the column was declared as one.
            return f"+{name} {operator} ? COLLATE BINARY", values
        return "1", ()


def _class_of(column: DeclaredColumn) -> str:
    name = in_quotes(column.name)
    cases = f"WHEN typeof({name}) = 'integer' AND {name} NOT BETWEEN {-(2**53)} AND {2**53} THEN 'huge'"
    if _declared_class(column) in ("day", "moment"):
        day = "day" if _declared_class(column) == "day" else "moment"
        cases += (
            f" WHEN typeof({name}) = 'text' AND {_ISO_DAY.format(name)} THEN CASE WHEN length({name}) = 10"
            f" THEN '{day}' WHEN {_ISO_CLOCK.format(name)} THEN 'moment' ELSE 'text' END"
        )
    return f"CASE {cases} ELSE typeof({name}) END"


def _declared_class(column: DeclaredColumn) -> str:
    parts = {"DATETIME|TIMESTAMP": "moment", "DATE": "day", "INT|BOOL": "integer", "REAL|FLOA|DOUB|NUM|DEC": "real"}
    return next((found for part, found in parts.items() if re.search(part, column.type, re.IGNORECASE)), "text")


def _is_plain_moment(value: object) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?)?", value))
    return value.tzinfo is None if isinstance(value, datetime) else isinstance(value, date)


def _array(cells: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if kind == _MIXED:
        return pa.array([None if cell is None else as_text(cell) for cell in cells], kind)
    return pa.array(cells).cast(kind)


def _small_array(cells: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """The same as `_array`. `pa.array` imports pandas, which takes longer than a query on a small table does."""
    if kind in (pa.int64(), pa.float64()):
        stored, data = kind, [array("q" if kind == pa.int64() else "d", [0 if c is None else c for c in cells])]
    elif kind == pa.string() or pa.types.is_temporal(kind):
        texts = [b"" if cell is None else str.encode(cell) for cell in cells]
        stored, data = pa.string(), [array("i", accumulate(map(len, texts), initial=0)), array("B", b"".join(texts))]
    else:
        return _array(cells, kind)
    present = np.packbits([cell is not None for cell in cells], bitorder="little")
    column = pa.Array.from_buffers(stored, len(cells), list(map(pa.py_buffer, [present, *data])))
    return column if stored == kind else column.cast(kind)
