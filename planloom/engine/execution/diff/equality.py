"""When two values count as the same: as in Python, except that NaN equals NaN and a bool is not a number."""

from collections.abc import Hashable
from decimal import Decimal
from typing import Any

from planloom.values import Table


def identity(value: Any) -> Hashable:
    if isinstance(value, Table):
        return Table, value.digest
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(identity, value))
    if isinstance(value, bool):
        return bool, value
    if (isinstance(value, Decimal) and value.is_nan()) or value != value:
        return float, "nan"
    hashable: Hashable = value
    return hashable
