"""A DuckDB result as a table of Planloom's values, with the types that Arrow's export blurs put back."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

import duckdb
import pyarrow as pa

from planloom.data.names import unique
from planloom.data.records import QueryContext
from planloom.errors import ToolError
from planloom.values import tables

Result = tuple[pa.Table, list[str]]

_BATCH_ROWS = 16_384
_INTEGERS = ("hugeint", "uhugeint")
_OPAQUE = {"bignum", "bit", "variant", "geometry"}


def fetch(relation: duckdb.DuckDBPyRelation, require: Callable[[int, int], None]) -> pa.Table:
    """`require` is given the rows and the bytes so far, and raises if they are too many."""
    batches, rows, size = [], 0, 0
    with relation.to_arrow_reader(_BATCH_ROWS) as reader:
        for batch in reader:
            batches.append(batch)
            rows, size = rows + batch.num_rows, size + batch.nbytes
            require(rows, size)
        return pa.Table.from_batches(batches, reader.schema)


def read(relation: duckdb.DuckDBPyRelation, context: QueryContext) -> Result:
    """The table and its warnings."""
    table = fetch(relation, lambda _, size: context.require_room(size, "The result"))
    names, warnings = unique(table.column_names)
    columns, zoned = [], []
    for name, data, kind in zip(names, table.columns, relation.types, strict=True):
        parts = _parts(kind)
        if parts & _OPAQUE:
            raise ToolError(f'Column "{name}" is of type {kind}, which has no Python value. Cast it to VARCHAR.')
        if "time with time zone" in parts:
            zoned.append(f'"{name}"')
        try:
            columns.append(_column(name, data, kind, parts))
        except (OverflowError, ValueError) as error:
            raise ToolError(
                f'Column "{name}" holds a value that Python can\'t ({error}). Cast it to VARCHAR.'
            ) from None
    if zoned:
        warnings.append(f"Column {' and '.join(zoned)} lost its UTC offset. To keep it, cast the column to VARCHAR.")
    return tables.assemble(columns), warnings


def _column(name: str, data: pa.ChunkedArray, kind: Any, parts: set[str]) -> tables.Column:
    if kind.id in _INTEGERS:  # As every sum of integers is.
        with suppress(pa.ArrowInvalid):
            return pa.field(name, pa.int64()), data.cast(pa.int64())
    if parts & {*_INTEGERS, "uuid"}:
        return tables.column(name, [_restored(cell, kind) for cell in data.to_pylist(maps_as_pydicts="strict")])
    if kind.id == "interval" and data.null_count == len(data):  # Otherwise its values say whether it is a duration.
        return pa.field(name, pa.duration("us")), pa.nulls(len(data), pa.duration("us"))
    if pa.types.is_date(data.type) or pa.types.is_timestamp(data.type):
        from pyarrow.compute import min_max

        min_max(data).as_py()  # Raises for "infinity", and for years that Python lacks.
    return tables.canonical_column(pa.field(name, data.type), data)


def _children(kind: Any) -> list[Any]:
    if kind.id not in ("list", "array", "struct", "tuple", "map"):
        return []
    return [child for _, child in kind.children if not isinstance(child, int)]


def _parts(kind: Any) -> set[str]:
    return {kind.id}.union(*map(_parts, _children(kind)))


def _restored(cell: Any, kind: Any) -> Any:
    if cell is None:
        return None
    children = _children(kind)
    if kind.id == "map":
        return {_restored(key, children[0]): _restored(value, children[1]) for key, value in cell.items()}
    if kind.id in ("struct", "tuple"):
        return {key: _restored(value, child) for (key, value), child in zip(cell.items(), children, strict=True)}
    if children:
        return [_restored(item, children[0]) for item in cell]
    return int(cell) if kind.id in _INTEGERS else UUID(cell) if kind.id == "uuid" else cell
