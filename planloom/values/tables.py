"""Rows and Arrow tables, converted without dropping or retyping anything.

Each kind of value has one Arrow type (`canonical`), so equal tables are equal wherever they came from. A column
that no Arrow type holds exactly is *boxed*: each cell is kept encoded, and the field's metadata says why.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pyarrow as pa

from planloom.errors import UsageError
from planloom.values import codec

_BOXED = b"planloom.boxed"
_MIXED, _EXACT = b"mixed", b"exact"
_DIGITS = 38
# Parquet readers limit a schema's depth.
_MAX_DEPTH = 16
_SIMPLE = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    timedelta: pa.duration("us"),
    UUID: pa.uuid(),
}
_PLAIN = {*_SIMPLE, Decimal, time, datetime, type(None)}

Column = tuple[pa.Field, pa.Array | pa.ChunkedArray]


def from_rows(rows: Sequence[Any]) -> pa.Table:
    """Every key of any row is a column, and a key that a row lacks is None."""
    if not set(map(type, rows)) <= {dict}:
        rows = _plain(rows)
        for number, row in enumerate(rows):
            if not isinstance(row, dict):
                raise UsageError(f"A table's rows are dicts, but row {number} is of type {type(row).__name__}.")
    keys = dict.fromkeys(chain.from_iterable(rows))
    if rows and not keys:
        raise UsageError("The rows are all empty, and a table needs at least one column.")
    return assemble([column(str(key), [row.get(key) for row in rows]) for key in keys])


def from_columns(columns: Mapping[str, Sequence[Any]]) -> pa.Table:
    return assemble([column(name, cells) for name, cells in columns.items()])


def canonical(table: pa.Table) -> pa.Table:
    return assemble([canonical_column(field, data) for field, data in zip(table.schema, table.columns, strict=True)])


def assemble(columns: Sequence[Column]) -> pa.Table:
    seen: set[str] = set()
    for field, _ in columns:
        if field.name in seen:
            raise UsageError(f'The table has two columns named "{field.name}". Rename one.')
        seen.add(field.name)
    return pa.Table.from_arrays([data for _, data in columns], schema=pa.schema([field for field, _ in columns]))


def to_rows(table: pa.Table) -> list[dict[str, Any]]:
    names = table.column_names
    columns = [cells_of(field, data) for field, data in zip(table.schema, table.columns, strict=True)]
    return [dict(zip(names, row, strict=False)) for row in zip(*columns, strict=True)]


def cells_of(field: pa.Field, data: pa.Array | pa.ChunkedArray) -> list[Any]:
    # Through numpy is faster, but for a short column that doesn't pay for the import of pandas, which it causes.
    if len(data) > 1_000 and data.null_count == 0 and data.type in (pa.int64(), pa.float64(), pa.bool_()):
        return list(data.to_numpy(zero_copy_only=False).tolist())
    try:
        cells: list[Any] = data.to_pylist()
    except (pa.ArrowException, OverflowError, ValueError, LookupError) as error:
        raise UsageError(f'The column "{field.name}" holds a value that Python has no form for: {error}') from error
    return [None if cell is None else codec.unpack(cell) for cell in cells] if is_boxed(field) else cells


def is_boxed(field: pa.Field) -> bool:
    return _BOXED in (field.metadata or {})


def is_mixed(field: pa.Field) -> bool:
    return (field.metadata or {}).get(_BOXED) == _MIXED


def mixed_columns(table: pa.Table) -> list[str]:
    """The columns that hold values of different kinds, such as 1 and "a"."""
    return [field.name for field in table.schema if is_mixed(field)]


def columns_with_nan(table: pa.Table) -> list[str]:
    import pyarrow.compute as pc

    floats = [field.name for field in table.schema if field.type == pa.float64()]
    return [name for name in floats if pc.any(pc.is_nan(table[name])).as_py()]


def portable(table: pa.Table) -> pa.Table:
    """The table with each boxed column in the nearest type that other programs read, which may be text."""
    for index, field in enumerate(table.schema):
        if is_boxed(field):
            table = table.set_column(index, field.name, _unboxed(cells_of(field, table.column(index))))
    return table


def column(name: str, cells: Sequence[Any]) -> Column:
    """The column of these Python values."""
    name = _valid_text(name)
    if not set(map(type, cells)) <= _PLAIN:
        cells = _plain(list(cells))
    present = [cell for cell in cells if cell is not None]
    kinds = set(map(type, present))
    if kinds == {int, float} and all(_widens(cell) for cell in present if type(cell) is int):
        return pa.field(name, pa.float64()), pa.array([c if c is None else float(c) for c in cells], pa.float64())
    kind = _arrow_type(present)
    if kind is not None:
        try:
            return pa.field(name, kind), pa.array(cells, kind)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass  # Out of the type's range: a huge integer or span, or a lone surrogate.
    families = set(map(_family, present))
    field = pa.field(name, pa.large_binary(), metadata={_BOXED: _MIXED if len(families) > 1 else _EXACT})
    return field, pa.array([None if cell is None else codec.pack(cell) for cell in cells], field.type)


def canonical_column(field: pa.Field, data: pa.Array | pa.ChunkedArray) -> Column:
    if is_boxed(field) and pa.types.is_large_binary(field.type):
        return pa.field(field.name, field.type, metadata={_BOXED: field.metadata[_BOXED]}), data
    kind = _canonical_type(data.type)
    if kind is not None:
        try:
            # Arrow's equality ignores the name of a list's item, which a cast would only copy the data to change.
            return pa.field(field.name, kind), data if kind == data.type else data.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if getattr(data.type, "unit", "") == "ns" and not pa.types.is_time(data.type):
                return pa.field(field.name, data.type), data
    return column(field.name, _foreign_cells(data))


def _foreign_cells(data: pa.Array | pa.ChunkedArray) -> list[Any]:
    cells: list[Any] = data.to_pylist(maps_as_pydicts="strict")
    if data.type == pa.month_day_nano_interval():
        return [None if cell is None else _interval(*cell) for cell in cells]
    return cells


def _interval(months: int, days: int, nanoseconds: int) -> timedelta | dict[str, int]:
    if months or nanoseconds % 1000:  # A month has no length in days.
        return {"months": months, "days": days, "nanoseconds": nanoseconds}
    return timedelta(days=days, microseconds=nanoseconds // 1000)


def _canonical_type(kind: pa.DataType, depth: int = 0) -> pa.DataType | None:
    """The one type for this kind of value, or None where the values themselves must decide."""
    test = pa.types
    if kind in _SIMPLE.values() or test.is_null(kind) or test.is_large_string(kind) or test.is_large_binary(kind):
        return kind
    if depth > _MAX_DEPTH:
        return None
    if test.is_dictionary(kind):
        return _canonical_type(kind.value_type, depth)
    if test.is_timestamp(kind):
        return pa.timestamp("us", {"+00:00": "UTC", "Etc/UTC": "UTC"}.get(kind.tz, kind.tz))
    if test.is_decimal(kind):
        return pa.decimal128(_DIGITS, kind.scale) if 0 <= kind.scale <= _DIGITS else None
    if test.is_list(kind) or test.is_large_list(kind) or test.is_fixed_size_list(kind):
        item = _canonical_type(kind.value_type, depth + 1)
        return None if item is None else pa.list_(item)
    if test.is_struct(kind):
        return _struct({field.name: _canonical_type(field.type, depth + 1) for field in kind})
    families = [
        (test.is_integer, pa.int64()),
        (test.is_floating, pa.float64()),
        (test.is_date, pa.date32()),
        (test.is_time, pa.time64("us")),
        (test.is_duration, pa.duration("us")),
        (test.is_string_view, pa.large_string()),
        (test.is_binary_view, pa.large_binary()),
        (test.is_fixed_size_binary, pa.binary()),
    ]
    return next((target for matches, target in families if matches(kind)), None)


def _arrow_type(values: list[Any], depth: int = 0) -> pa.DataType | None:
    """The Arrow type that gives all of these back as they are, if there is one. None of them is None."""
    kinds = set(map(type, values))
    if len(kinds) != 1 or depth > _MAX_DEPTH:
        return None if kinds else pa.null()
    (kind,) = kinds
    if kind is list:
        item = _arrow_type([item for items in values for item in items if item is not None], depth + 1)
        return None if item is None or item == pa.uuid() else pa.list_(item)
    if kind is dict:
        keys = tuple(values[0])
        if any(tuple(value) != keys for value in values) or any(type(key) is not str for key in keys):
            return None
        return _struct({key: _arrow_type([v[key] for v in values if v[key] is not None], depth + 1) for key in keys})
    if kind is Decimal:
        return _decimal_type(values)
    if kind is time:
        return None if any(value.tzinfo for value in values) else pa.time64("us")
    return _timestamp_type(values) if kind is datetime else _SIMPLE.get(kind)


def _struct(fields: Mapping[str, pa.DataType | None]) -> pa.DataType | None:
    # Parquet can't write a struct with no fields.
    if not fields or any(kind is None or kind == pa.uuid() or _valid_text(n) != n for n, kind in fields.items()):
        return None
    return pa.struct(fields.items())


def _decimal_type(values: list[Decimal]) -> pa.DataType | None:
    if not all(value.is_finite() for value in values):
        return None
    scale = max(0, *(-int(value.as_tuple().exponent) for value in values))
    whole = max(0, *(value.adjusted() + 1 for value in values))
    return pa.decimal128(_DIGITS, scale) if whole + scale <= _DIGITS else None


def _timestamp_type(values: list[datetime]) -> pa.DataType | None:
    zones = {value.tzinfo for value in values}
    if zones == {None}:
        return pa.timestamp("us")
    # Arrow keeps the instant in UTC, which the first and last days of the calendar may not have.
    if len(zones) > 1 or any(value.year in (date.min.year, date.max.year) for value in values):
        return None
    (zone,) = zones
    if isinstance(zone, ZoneInfo):
        # A wall time that a clock change skipped would come back as another.
        exists = all(value.astimezone(UTC).astimezone(zone) == value for value in values)
        return pa.timestamp("us", zone.key) if exists and zone.key else None
    offset = values[0].strftime("%z")
    if len(offset) != len("+0100") or any(value.utcoffset() != values[0].utcoffset() for value in values):
        return None
    return pa.timestamp("us", "UTC" if offset == "+0000" else f"{offset[:3]}:{offset[3:]}")


def _widens(number: int) -> bool:
    return number.bit_length() < 1024 and float(number) == number


def _family(cell: Any) -> object:
    """Cells of one family belong in one column, even where Arrow has no type for them all."""
    if isinstance(cell, datetime):
        return datetime, cell.tzinfo is None
    if isinstance(cell, timedelta):
        return timedelta
    return {int: Decimal, list: dict}.get(type(cell), type(cell))


def _unboxed(cells: list[Any]) -> pa.Array:
    present = [cell for cell in cells if cell is not None]
    families = set(map(_family, present))
    if families == {Decimal} and (kind := _decimal_type([Decimal(cell) for cell in present])):
        return pa.array([None if cell is None else Decimal(cell) for cell in cells], kind)
    if families == {(datetime, False)}:
        return pa.array(cells, pa.timestamp("us", "UTC"))
    return pa.array([None if cell is None else as_text(cell) for cell in cells], pa.large_string())


def as_text(cell: Any) -> str:
    simple = cell if isinstance(cell, float) else codec.json_value(cell)
    return _valid_text(codec.json_text(simple) if isinstance(simple, list | dict) else str(simple))


def _valid_text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _plain(values: Sequence[Any]) -> Any:
    return codec.copy(values, lambda table: table.open() if isinstance(table, codec.BaseTable) else table)


def column_types(table: pa.Table) -> dict[str, str]:
    """Each column's type by its Python name, which is what a plan sees."""
    types = {}
    for field, data in zip(table.schema, table.columns, strict=True):
        first = cells_of(field, data.drop_null().slice(0, 1)) if is_boxed(field) else None
        types[field.name] = type(first[0]).__name__ if first else _python_type(field.type)
    return types


def _python_type(kind: pa.DataType) -> str:
    test = pa.types
    if test.is_timestamp(kind):
        return f"datetime[{kind.tz}]" if kind.tz else "datetime"
    if test.is_list(kind):
        return f"list[{_python_type(kind.value_type)}]"
    names = [
        (test.is_large_string, "str"),
        (test.is_large_binary, "bytes"),
        (test.is_decimal, "Decimal"),
        (test.is_time, "time"),
        (test.is_duration, "timedelta"),
        (test.is_struct, "dict"),
    ]
    simple = next((python.__name__ for python, arrow in _SIMPLE.items() if arrow == kind), "None")
    return next((name for matches, name in names if matches(kind)), simple)
