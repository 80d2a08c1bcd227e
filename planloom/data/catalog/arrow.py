"""An Arrow table, from a file or a frame, described for the catalog in SQL's types."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from planloom.data.catalog.profile import profile, whole_rows
from planloom.data.names import quoted
from planloom.data.records import TableInfo

_SLICE = 100
# By a part of the Arrow type's name; the first match wins.
_SQL_TYPES = {
    "string": "VARCHAR",
    "json": "JSON",
    "uuid": "UUID",
    "binary": "BLOB",
    "duration": "INTERVAL",
    "interval": "INTERVAL",
    "int": "BIGINT",
    "float": "FLOAT",
    "bool": "BOOLEAN",
    "date": "DATE",
    "time": "TIME",
}


def describe(name: str, sql_name: str, sample: pa.Table, rows: int) -> TableInfo:
    columns = tuple(
        profile(field.name, _sql_type(field.type), _cells(data))
        for field, data in zip(sample.schema, sample.columns, strict=True)
    )
    whole: tuple[str, ...] = ()
    if rows == sample.num_rows <= _SLICE:
        with suppress(ValueError):  # Some cells were passed over.
            whole = whole_rows(list(zip(*map(_cells, sample.columns), strict=True)))
    return TableInfo(name, sql_name, columns, row_count=rows, sampled_rows=sample.num_rows, _rows=whole)


def _cells(data: pa.ChunkedArray) -> Iterator[object]:
    # In slices, so that one cell that can't be converted doesn't cost the whole sample.
    for start in range(0, len(data), _SLICE):
        with suppress(ValueError, OverflowError):  # Python has no value for it, as for a date of "infinity".
            yield from data.slice(start, _SLICE).to_pylist()


def _sql_type(kind: pa.DataType) -> str:
    test = pa.types
    if test.is_dictionary(kind):
        return _sql_type(kind.value_type)
    if test.is_timestamp(kind):
        return "TIMESTAMPTZ" if kind.tz else "TIMESTAMP"
    if test.is_decimal(kind):
        return f"DECIMAL({kind.precision},{kind.scale})"
    if test.is_struct(kind):
        return f"STRUCT({', '.join(f'{quoted(field.name)} {_sql_type(field.type)}' for field in kind)})"
    if test.is_map(kind):
        return f"MAP({_sql_type(kind.key_type)}, {_sql_type(kind.item_type)})"
    if test.is_nested(kind) and hasattr(kind, "value_type"):
        return f"{_sql_type(kind.value_type)}[]"
    return next((name for part, name in _SQL_TYPES.items() if part in str(kind)), str(kind).upper())
