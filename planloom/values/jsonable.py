"""Values as JSON: NaN and infinity become null; Decimal, dates and UUIDs become text; bytes become Base64."""

import base64
import json
import math
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from planloom.values.codec import simplify
from planloom.values.table import Table, is_tabular


def jsonable(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if type(value) is list:
        return [jsonable(item) for item in value]
    if type(value) is dict:
        return {str(jsonable(key)): jsonable(item) for key, item in value.items()}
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
        return base64.b64encode(value).decode()
    if is_tabular(value):
        return jsonable(Table.of(value).shaped("rows").open())
    return jsonable(simplify(value))


def to_json(value: Any, *, indent: int | None = None) -> str:
    text = json.dumps(jsonable(value), indent=indent, ensure_ascii=False)
    # A lone surrogate can't be written as UTF-8, but its JSON escape can.
    return text.encode(errors="backslashreplace").decode()


def _iso_duration(span: timedelta) -> str:
    size = abs(span)
    seconds = f"{size.seconds}.{size.microseconds:06}".rstrip("0").rstrip(".")
    return f"{'-' if span < timedelta() else ''}P{size.days}DT{seconds}S"
