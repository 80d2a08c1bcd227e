"""Compares an argument with what pydantic made of it: refuses a lossy conversion, and keeps a plain record of the rest.

The record identifies the call in the journal. It is the same in every process, and shares nothing that a tool could
change.
"""

import dataclasses
import re
from collections import deque
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import pydantic

from planloom.errors import UsageError, redact
from planloom.values import Table, encode, plain
from planloom.values.codec import is_tabular

Path = tuple[Any, ...]

SCALARS = frozenset({type(None), bool, int, float, str, bytes, Decimal, date, time, datetime, timedelta, UUID})
_NUMBERS = (int, float, Decimal)
_EPOCH_TEXT = re.compile(r"[+-]?[\d.]+")


class LossyConversion(Exception):
    def __init__(self, path: Path, given: Any, got: Any) -> None:
        self.path, self.given, self.got = path, given, got


def record(given: Any, got: Any, path: Path = ()) -> Any:
    """`got` as a plain value. Raises LossyConversion where it doesn't mean what `given` did."""
    if type(got) in SCALARS:
        if type(given) is not type(got) and type(given) in SCALARS and not _same_meaning(given, got):
            raise LossyConversion(path, given, got)
        return got
    if isinstance(got, Enum):
        return record(given, got.value, path)
    if isinstance(got, pydantic.RootModel):
        return record(given, got.root, path)
    if is_tabular(got):
        return Table.of(got).open() if isinstance(got, Table) else got[:]
    if is_tabular(given):
        raise LossyConversion(path, given, got)
    if isinstance(got, set | frozenset):
        _check_members(given if isinstance(given, list) else [], got, path)
        return sorted((record(item, item) for item in got), key=encode)
    if isinstance(got, list | tuple | deque):
        sources = given if isinstance(given, list | tuple) and len(given) == len(got) else got
        return [record(*pair, (*path, index)) for index, pair in enumerate(zip(sources, got, strict=True))]
    if isinstance(got, dict):
        return _record_dict(given if isinstance(given, dict) else got, got, path)
    if isinstance(given, dict) and (fields := _stable_fields(named := _by_name(given, got), got)) is not None:
        return {name: record(named.get(name, value), value, (*path, name)) for name, value in fields.items()}
    # A URL, a secret, a lazy iterator and their like are known by what they were made from.
    return plain(given)


def _record_dict(given: dict[Any, Any], got: dict[Any, Any], path: Path) -> dict[Any, Any]:
    if len(got) < len(given):
        raise LossyConversion(path, given, got)
    # A TypedDict reorders its keys, and a typed mapping may convert them.
    keys = got if given.keys() == got.keys() or len(given) != len(got) else given
    return {
        new if isinstance(new, tuple) else record(old, new, path): record(given.get(old, value), value, (*path, old))
        for old, (new, value) in zip(keys, got.items(), strict=True)
    }


def _by_name(given: dict[str, Any], got: Any) -> dict[str, Any]:
    if not isinstance(got, pydantic.BaseModel):
        return given
    names = {field.alias: name for name, field in type(got).model_fields.items()}
    return {names.get(key, key): value for key, value in given.items()}


def _stable_fields(given: dict[str, Any], got: Any) -> dict[str, Any] | None:
    """A record's fields, less those that it made up itself: a new id or the time would make each call a new one."""
    if isinstance(got, pydantic.BaseModel):
        declared = type(got).model_fields
        names = [name for name, field in declared.items() if name in got.model_fields_set or not field.default_factory]
        values = {name: getattr(got, name) for name in names} | (got.model_extra or {})
    elif dataclasses.is_dataclass(got):
        values = {
            field.name: getattr(got, field.name) if field.name in given else field.default
            for field in dataclasses.fields(got)
            if field.name in given or field.default is not dataclasses.MISSING
        }
    else:
        return None
    # Keys that can't be matched to fields identify the call by themselves.
    if not given.keys() <= values.keys():
        return None
    return {name: value for name, value in values.items() if name in given or _is_encodable(value)}


def is_public(default: Any) -> bool:
    """Whether a default may be shown and journaled: it is a plain value, and holds no secret of the environment's."""
    return _is_encodable(default) and redact(text := repr(default)) == text


def _is_encodable(value: Any) -> bool:
    # Encoding an iterator, such as an open file, would use it up.
    if isinstance(value, Iterator):
        return False
    try:
        encode(value)
    except UsageError:
        return False
    return True


def _check_members(given: list[Any], members: set[Any] | frozenset[Any], path: Path) -> None:
    """A set has no order to pair its members by, so each item is compared with the one kind that they all have."""
    if len({type(member) for member in members}) == 1:
        sample = next(iter(members))
        for index, item in enumerate(given):
            if not (type(item) in _NUMBERS and type(sample) in _NUMBERS):
                record(item, sample, (*path, index))


def _same_meaning(given: Any, got: Any) -> bool:
    if isinstance(given, bool) or isinstance(got, bool):
        return False
    if isinstance(given, _NUMBERS):
        if isinstance(got, _NUMBERS):
            return bool(given == got or Decimal(str(given)) == Decimal(str(got)))
        return not isinstance(got, date | time | timedelta)
    if isinstance(given, str | bytes):
        if isinstance(got, date | time | timedelta):
            return isinstance(given, str) and not _EPOCH_TEXT.fullmatch(given)
        return not isinstance(got, int | float)
    return True
