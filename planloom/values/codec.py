"""Values as MessagePack, with a tag for each type that MessagePack lacks, and as JSON.

The bytes are a stored format: tags are never renumbered. Decoding builds only the types named here, so
bytes from a worker or a bundle can't run code, and bad ones are a `UsageError`.

Tables keep some of their cells in these forms, so this module can't depend on them. Each function takes a hook for
the tables inside a value, which `serialization` supplies.
"""

import base64
import dataclasses
import json
import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack

from planloom.errors import PlanloomError, UsageError
from planloom.values.stand_in import StandIn, Unknown

_MICROSECOND = timedelta(microseconds=1)
_MOST_SIMPLIFICATIONS = 8


class Tag(IntEnum):
    BIG_INT = 1
    DECIMAL = 2
    DATE = 3
    TIME = 4
    DATETIME = 5
    TIMEDELTA = 6
    UUID = 7
    TABLE = 8
    STAND_IN = 9
    NANO_DATETIME = 10
    NANO_TIMEDELTA = 11


class BaseTable:
    """As much of `serialization.Table` as this module needs."""

    def open(self) -> Any:
        raise NotImplementedError


def is_tabular(value: object) -> bool:
    """Whether this is a `Table`, a DataFrame or an Arrow table. It imports nothing."""
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    return (
        isinstance(value, BaseTable)
        or (pandas is not None and isinstance(value, getattr(pandas, "DataFrame", ())))
        or (arrow is not None and isinstance(value, getattr(arrow, "Table", ())))
    )


def refuse_table(_: object) -> Any:
    """The hook for a value that is itself a table's cell."""
    raise UsageError("A table's cell can't hold another table.")


def pack(value: Any, put: Callable[[Any], bytes] = refuse_table) -> bytes:
    """`value` as bytes. `put` gives the bytes that stand for each table."""

    def convert(item: Any) -> Any:
        # The packer calls this hook once for each value, so a simpler value that needs a tag gets it here. A loop,
        # because a closure that calls itself is a cycle, which would keep tables alive until the next collection.
        for _ in range(_MOST_SIMPLIFICATIONS):
            if tagged := _TAGGED.get(type(item)):
                return tagged(item)
            if is_tabular(item):
                return msgpack.ExtType(Tag.TABLE, put(item))
            if _is_native(item := simplify(item)):
                return item
        raise _refusal(item)

    try:
        packer = msgpack.Packer(default=convert, strict_types=True, unicode_errors="surrogatepass", buf_size=1024)
        return bytes(packer.pack(value))
    except PlanloomError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError("The value contains itself, or is nested too deeply to be passed on.") from error


def unpack(data: bytes | memoryview, get: Callable[[bytes], Any] = refuse_table) -> Any:
    """The value that `pack` wrote. `get` is given what `put` returned."""

    def untag(tag: int, payload: bytes) -> Any:
        return get(payload) if tag == Tag.TABLE else _UNTAGGED[tag](payload)

    options = {"ext_hook": untag, "strict_map_key": False, "unicode_errors": "surrogatepass", "timestamp": 3}
    try:
        try:
            return msgpack.unpackb(data, **options)
        except TypeError:
            return msgpack.unpackb(data, object_pairs_hook=_with_tuple_keys, **options)
    except PlanloomError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, OSError, RecursionError) as error:
        raise UsageError(f"The bytes are not an encoded value ({type(error).__name__}).") from error


def copy(value: Any, each_table: Callable[[Any], Any]) -> Any:
    """A copy of `value` in the value types, with what `each_table` gives in place of each table."""
    tables: list[Any] = []

    def put(table: Any) -> bytes:
        tables.append(table)
        return b"%d" % (len(tables) - 1)

    return unpack(pack(value, put), lambda index: each_table(tables[int(index)]))


def json_value(
    value: Any, rows_of: Callable[[Any], Any] = refuse_table, each_bytes: Callable[[bytes], str] | None = None
) -> Any:
    """NaN and infinity become null; Decimal, dates and UUIDs become text; bytes become Base64 by default."""
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if type(value) is list:
        return [json_value(item, rows_of, each_bytes) for item in value]
    if type(value) is dict:
        return {
            str(json_value(key, rows_of, each_bytes)): json_value(item, rows_of, each_bytes)
            for key, item in value.items()
        }
    if isinstance(value, date | time):
        return value.isoformat() if value == value else None  # pandas' NaT is a date that equals nothing.
    if isinstance(value, timedelta):
        return _iso_duration(value)
    if isinstance(value, Decimal):
        # Plain digits, unless the exponent would make a page of them.
        return f"{value:f}" if value.is_finite() and abs(value.adjusted()) < 100 else str(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, bytes):
        return each_bytes(value) if each_bytes else base64.b64encode(value).decode()
    if is_tabular(value):
        return json_value(rows_of(value), rows_of, each_bytes)
    return json_value(simplify(value), rows_of, each_bytes)


def json_text(value: Any, indent: int | None = None) -> str:
    """`value` comes from `json_value`."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    # A lone surrogate can't be written as UTF-8, but its JSON escape can.
    return text.encode(errors="backslashreplace").decode()


def _iso_duration(span: timedelta) -> str:
    size = abs(span)
    seconds = f"{size.seconds}.{size.microseconds:06}".rstrip("0").rstrip(".")
    return f"{'-' if span < timedelta() else ''}P{size.days}DT{seconds}S"


def simplify(item: Any) -> Any:
    """The nearest of the value types to an object that is none of them. Its contents are left as they are."""
    if isinstance(item, Enum):
        return item.value
    if type(item).__module__.partition(".")[0] in ("numpy", "pandas", "pyarrow"):
        return _from_data_library(item)
    for kind, rebuild in _BASES:
        if isinstance(item, kind):
            return rebuild(item)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    if (pydantic := sys.modules.get("pydantic")) and isinstance(item, pydantic.BaseModel):
        return item.model_dump()
    if isinstance(item, Collection | Iterator):
        return list(item)
    raise _refusal(item)


def _refusal(item: Any) -> UsageError:
    return UsageError(
        f"A value of type {type(item).__name__} can't be passed on or stored. "
        "Convert it to text, numbers, dates, lists, dicts or a table."
    )


def _from_data_library(item: Any) -> Any:
    import numpy as np
    import pandas as pd

    if item is pd.NA or item is pd.NaT:
        return None
    if isinstance(item, np.datetime64 | np.timedelta64) and np.isnat(item):
        return None
    if isinstance(item, np.datetime64):
        return pd.Timestamp(item) if np.datetime_data(item.dtype)[0] == "ns" else item.item()
    if isinstance(item, np.timedelta64):
        return pd.Timedelta(item)
    if isinstance(item, pd.Timestamp):
        if item.nanosecond:
            return _text(Tag.NANO_DATETIME, f"{item.value} {_zone_name(item)}")
        return item.to_pydatetime()
    if isinstance(item, pd.Timedelta):
        return _text(Tag.NANO_TIMEDELTA, str(item.value)) if item.nanoseconds else item.to_pytimedelta()
    if isinstance(item, pd.Period | pd.Interval):
        return str(item)
    if isinstance(item, pd.Series) and has_labels(item):
        return dict(item.items()) if item.index.is_unique else list(item.items())
    if isinstance(item, np.floating):
        return float(item)
    if isinstance(item, np.ndarray) and item.dtype.kind in "mM" and item.ndim:
        return list(item)
    for method in ("as_py", "to_pylist", "tolist"):
        if hasattr(item, method):
            return getattr(item, method)()
    raise _refusal(item)


def has_labels(data: Any) -> bool:
    """Whether a pandas index holds data. Unnamed integers count as row numbers, except in `value_counts`' result."""
    import pandas as pd

    index = data.index
    names = [data.name] if isinstance(data, pd.Series) else list(data.columns)
    if index.nlevels > 1 or index.name is not None:
        return True
    if isinstance(index, pd.RangeIndex) or index.empty:
        return False
    return names in (["count"], ["proportion"]) or not pd.api.types.is_integer_dtype(index)


def _is_native(item: Any) -> bool:
    if type(item) is int:
        return -(2**63) <= item < 2**64
    return item is None or type(item) in (bool, float, str, bytes, list, dict, msgpack.ExtType)


def _with_tuple_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """A tuple becomes a list everywhere but in a dict's key, where a list can't stand."""

    def key(part: Any) -> Any:
        return tuple(map(key, part)) if isinstance(part, list) else part

    return {key(name): item for name, item in pairs}


def _text(tag: Tag, text: str) -> Any:
    return msgpack.ExtType(tag, text.encode())


def _zone_name(moment: datetime | time) -> str:
    """An IANA name, an offset in microseconds, or nothing."""
    if isinstance(moment.tzinfo, ZoneInfo) and moment.tzinfo.key:
        return moment.tzinfo.key
    offset = moment.utcoffset()
    return "" if offset is None else f"{offset // _MICROSECOND:+}"


def _zone(name: str) -> tzinfo | None:
    if not name:
        return None
    return timezone(int(name) * _MICROSECOND) if name[0] in "+-" else ZoneInfo(name)


def _moment(tag: Tag, moment: datetime | time) -> Any:
    return _text(tag, f"{moment.replace(tzinfo=None).isoformat()} {moment.fold} {_zone_name(moment)}")


def _read_moment(kind: type[datetime] | type[time], payload: bytes) -> datetime | time:
    text, fold, zone = payload.decode().split(" ")
    return kind.fromisoformat(text).replace(fold=int(fold), tzinfo=_zone(zone))


def _read_nano_datetime(payload: bytes) -> datetime:
    import pandas as pd

    nanoseconds, zone = payload.decode().split(" ")
    return pd.Timestamp(int(nanoseconds), tz=_zone(zone))


def _read_nano_timedelta(payload: bytes) -> timedelta:
    import pandas as pd

    return pd.Timedelta(int(payload))


_TAGGED: dict[type, Callable[[Any], Any]] = {
    tuple: list,
    int: lambda n: msgpack.ExtType(Tag.BIG_INT, n.to_bytes(n.bit_length() // 8 + 1, "big", signed=True)),
    Decimal: lambda number: _text(Tag.DECIMAL, str(number)),
    date: lambda day: _text(Tag.DATE, day.isoformat()),
    time: lambda moment: _moment(Tag.TIME, moment),
    datetime: lambda moment: _moment(Tag.DATETIME, moment),
    timedelta: lambda span: _text(Tag.TIMEDELTA, str(span // _MICROSECOND)),
    UUID: lambda identifier: msgpack.ExtType(Tag.UUID, identifier.bytes),
    Unknown: lambda unknown: _text(Tag.STAND_IN, str(unknown.variant)),
}

_UNTAGGED: dict[int, Callable[[bytes], Any]] = {
    Tag.BIG_INT: lambda payload: int.from_bytes(payload, "big", signed=True),
    Tag.DECIMAL: lambda payload: Decimal(payload.decode()),
    Tag.DATE: lambda payload: date.fromisoformat(payload.decode()),
    Tag.TIME: lambda payload: _read_moment(time, payload),
    Tag.DATETIME: lambda payload: _read_moment(datetime, payload),
    Tag.TIMEDELTA: lambda payload: int(payload) * _MICROSECOND,
    Tag.UUID: lambda payload: UUID(bytes=payload),
    Tag.STAND_IN: lambda payload: StandIn.of(int(payload)),
    Tag.NANO_DATETIME: _read_nano_datetime,
    Tag.NANO_TIMEDELTA: _read_nano_timedelta,
}

# Subclasses and near relations of the value types. A datetime is a date, so it comes first.
_BASES: list[tuple[Any, Callable[[Any], Any]]] = [
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (bytes | bytearray | memoryview, bytes),
    (Decimal, Decimal),
    (datetime, lambda moment: datetime.combine(moment.date(), moment.timetz())),
    (date, lambda day: date(day.year, day.month, day.day)),
    (time, lambda moment: datetime.combine(date.min, moment).timetz()),
    (timedelta, lambda span: timedelta(span.days, span.seconds, span.microseconds)),
    (UUID, lambda identifier: UUID(int=identifier.int)),
    (PurePath, str),
    (Mapping, dict),
]
