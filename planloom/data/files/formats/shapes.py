"""Gives nested JSON values one shape, so that objects which differ by optional keys are one struct in SQL."""

from itertools import chain, islice
from typing import Any

from planloom import cancellation
from planloom.values.tables import column, is_boxed

# Past these, the keys are data, such as ids or dates, and each would become a field that is nearly always NULL.
_MOST_KEYS = 500
_MOST_GAPS_FOR_A_VALUE = 30


def of_one_shape(cells: list[Any]) -> list[Any] | None:
    """The cells with None for each key that an object lacks, if that gives a type to a column that had none."""
    if not {dict, list} & set(map(type, cells)) or not is_boxed(column("", cells)[0]):
        return None
    filled = _filled(cells)
    return None if is_boxed(column("", filled)[0]) else filled


def _filled(values: list[Any]) -> list[Any]:
    """`values` are those at one place in each row."""
    cancellation.check()
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {int, float} and all(abs(value) <= 2**53 for value in present if type(value) is int):
        return [None if value is None else float(value) for value in values]
    if kinds == {list}:
        items = iter(_filled(list(chain.from_iterable(present))))
        return [None if value is None else list(islice(items, len(value))) for value in values]
    if kinds != {dict}:
        return values
    keys = dict.fromkeys(chain.from_iterable(present))
    is_sparse = len(keys) * len(present) > _MOST_GAPS_FOR_A_VALUE * (sum(map(len, present)) + len(present))
    # SQL can't tell apart fields that differ only in case.
    if not 0 < len(keys) <= _MOST_KEYS or is_sparse or len(set(map(str.lower, keys))) < len(keys):
        return values
    rows = zip(*(_filled([value.get(key) for value in present]) for key in keys), strict=True)
    return [None if value is None else dict(zip(keys, next(rows), strict=True)) for value in values]
