"""The Arrow type of a column that holds no value, from what the driver or the table says of it."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

_MYSQL = {
    **dict.fromkeys((1, 2, 3, 8, 9, 13), "int"),
    **dict.fromkeys((0, 246), "decimal"),
    **dict.fromkeys((4, 5), "double"),
    **dict.fromkeys((7, 12), "datetime"),
    **dict.fromkeys((10, 14), "date"),
    **dict.fromkeys((15, 245, 247, 248, 249, 250, 251, 252, 253, 254), "text"),
    **dict.fromkeys((16, 255), "blob"),
    11: "time",
}
_SNOWFLAKE = "number real text date timestamp variant timestamptz timestamptz timestamp object array binary time bool"
_POSTGRESQL = {16: "bool", 17: "bytea", 1082: "date", 1083: "time", 1114: "timestamp", 1184: "timestamptz"}
_POSTGRESQL |= {20: "int", 21: "int", 23: "int", 700: "real", 701: "real", 1186: "interval", 1700: "decimal"}
_POSTGRESQL |= dict.fromkeys((19, 25, 1042, 1043), "text")
# What the numbers in a cursor's description stand for. Other drivers give a name or a Python type.
_CODES = {
    **dict.fromkeys(("mysql", "mariadb"), _MYSQL),
    **dict.fromkeys(("postgresql", "cockroachdb", "redshift"), _POSTGRESQL),
    "snowflake": dict(enumerate(_SNOWFLAKE.split())),
}
_NAMES = {
    r"(tiny|small|medium|big)?int(eger|\d+)?|year": pa.int64(),
    r"(binary_)?(float\d*|double)|real": pa.float64(),
    r"bool(ean)?": pa.bool_(),
    r"date": pa.date32(),
    r"timestamptz|timestamp_l?tz|datetimeoffset": pa.timestamp("us", "UTC"),
    r"(small)?datetime2?|timestamp(_ntz)?": pa.timestamp("us"),
    r"time": pa.time64("us"),
    r"interval(_ds)?|timedelta": pa.duration("us"),
    r"uuid": pa.uuid(),
    r"\w*blob|(var)?binary|byte(a|s|array)|raw|image": pa.binary(),
    r"\w*(char|character|char2|text|clob)|str(ing)?|enum|set|json|variant|object|xml": pa.string(),
}
_OWN_NAMES = {
    **{dialect: {"time": "interval", "bit": "blob"} for dialect in ("mysql", "mariadb")},
    "mssql": {"bit": "bool", "money": "decimal(19,4)", "smallmoney": "decimal(10,4)", "timestamp": "binary"},
    "oracle": {"date": "timestamp"},
    "bigquery": {"timestamp": "timestamptz"},
}


def declared_type(name: str, dialect: str, scale: int | None = None) -> pa.DataType:
    """For a type's name, such as "DECIMAL(8, 2)". It is Arrow's null type where the name says nothing."""
    name = _OWN_NAMES.get(dialect, {}).get(re.split(r"[ (]", name.lower())[0], name.lower())
    first = "timestamptz" if re.match(r"timestamp.* with (local )?time zone", name) else re.split(r"[ (]", name)[0]
    if first in ("decimal", "numeric", "bignumeric", "number"):
        scale = int(given[1]) if (given := re.search(r",\s*(\d+)\)", name)) else scale
        scale = scale if scale and 0 < scale <= 38 else 0
        # The drivers of the databases that call it NUMBER give whole ones as integers.
        return pa.int64() if not scale and dialect in ("snowflake", "oracle") else pa.decimal128(38, scale)
    return next((kind for pattern, kind in _NAMES.items() if re.fullmatch(pattern, first)), pa.null())


def described_type(column: Sequence[Any], dialect: str, module: Any) -> pa.DataType:
    """For an entry of a cursor's description, from the DB-API driver `module`."""
    code, scale = column[1], column[5] if len(column) > 5 and isinstance(column[5], int) else None
    if isinstance(code, int):
        name = _CODES.get(dialect, {}).get(code, "")
    else:
        name = code if isinstance(code, str) else getattr(code, "__name__", None) or getattr(code, "name", "")
    if not name and code is not None:
        standard = {"DECIMAL": "decimal", "STRING": "text", "BINARY": "blob", "NUMBER": "real", "DATETIME": "datetime"}
        name = next((name for key, name in standard.items() if code == getattr(module, key, None)), "")
    return declared_type(name.removeprefix("DB_TYPE_"), dialect, scale)
