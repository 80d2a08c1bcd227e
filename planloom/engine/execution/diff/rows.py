"""Two tables compared exactly. Equal cells get equal integers, and the rest is arithmetic on whole columns."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from planloom.engine.execution.diff.equality import identity
from planloom.engine.execution.diff.records import Row, RowChange, TableDiff
from planloom.values import tables

# One integer for each row of the old table, then for each row of the new.
Codes = NDArray[Any]
_SAMPLE = 10
_COLUMNS_IN_PAIRS = 4


def compare_tables(old: pa.Table, new: pa.Table) -> TableDiff:
    shared = [name for name in old.column_names if name in new.column_names]
    split = old.num_rows
    codes = {name: _codes(old, new, name) for name in shared}
    key = _natural_key(old, new, codes)
    if shared:
        ids = _combined(codes[name] for name in key or shared)
        ids = ids if key else _combined([ids, np.concatenate([_repeats(ids[:split]), _repeats(ids[split:])])])
    else:
        ids = np.arange(split + new.num_rows)
    partners = pd.Index(ids[:split]).get_indexer(pd.Index(ids[split:]))
    added, in_new = np.flatnonzero(partners < 0), np.flatnonzero(partners >= 0)
    in_old = partners[in_new]
    removed = np.flatnonzero(np.bincount(in_old, minlength=split) == 0)
    differs = {name: column[in_old] != column[split + in_new] for name, column in codes.items()}
    changed = np.flatnonzero(np.any(list(differs.values()), axis=0))
    changes = []
    for pair, was, now in zip(changed, _sample(old, in_old[changed]), _sample(new, in_new[changed]), strict=False):
        names = [name for name in shared if differs[name][pair]]
        changes.append(RowChange(_only(now, key), _only(was, names), _only(now, names)))
    before, after = tables.column_types(old), tables.column_types(new)
    return TableDiff(
        key=key,
        added=len(added),
        removed=len(removed),
        changed=len(changed),
        reordered=bool((np.diff(in_old) < 0).any()) and not _in_order(codes, split, new.num_rows),
        added_sample=_sample(new, added),
        removed_sample=_sample(old, removed),
        changed_sample=changes,
        columns_added=[name for name in after if name not in before],
        columns_removed=[name for name in before if name not in after],
        columns_retyped={name: (before[name], after[name]) for name in shared if before[name] != after[name]},
        columns_reordered=shared != [name for name in after if name in before],
    )


def _in_order(codes: dict[str, Codes], split: int, count: int) -> bool:
    """Whether one table is the other less some rows, which duplicates can make look like a move."""
    if split == count:
        return False
    ids = _combined(codes.values()).tolist()
    shorter, longer = sorted((ids[:split], ids[split:]), key=len)
    rest = iter(longer)
    return all(row in rest for row in shorter)


def _codes(old: pa.Table, new: pa.Table, name: str) -> Codes:
    one, other = old.field(name), new.field(name)
    if one.type == other.type and not tables.is_boxed(one) and not tables.is_boxed(other):
        cells = pa.chunked_array([*old[name].chunks, *new[name].chunks], one.type)
        if pa.types.is_floating(one.type):
            # NaN has many bit patterns, and zero has two.
            cells = pc.if_else(pc.is_nan(cells), float("nan"), pc.add(cells, 0.0))
        with suppress(pa.ArrowNotImplementedError):  # Arrow can't hash lists or dicts.
            return np.asarray(pc.index_in(cells, value_set=pc.unique(cells)), dtype=np.int64)
    seen: dict[Hashable, int] = {}
    values = tables.cells_of(one, old[name]) + tables.cells_of(other, new[name])
    return np.array([seen.setdefault(identity(value), len(seen)) for value in values], dtype=np.int64)


def _combined(columns: Iterable[Codes]) -> Codes:
    ids, *others = columns
    for column in others:
        ids = pd.factorize(ids * (column.max(initial=0) + 1) + column)[0]
    return ids


def _repeats(ids: Codes) -> Codes:
    """How many equal rows come before each."""
    return np.asarray(pd.Series(ids).groupby(ids, sort=False).cumcount())


def _natural_key(old: pa.Table, new: pa.Table, codes: dict[str, Codes]) -> list[str]:
    """Columns that tell the rows apart in both tables, and that match at least one row."""
    usable = [name for name in codes if _can_identify(old[name]) and _can_identify(new[name])]
    named = [name for name in usable if name.lower() in ("id", "key") or name.endswith(("_id", "Id", "ID", "_key"))]
    # A later column of numbers is more likely a measure that happens to be unique.
    labels = [name for name in usable if name == old.column_names[0] or not pa.types.is_integer(old[name].type)]
    pairs = map(list, combinations(usable[:_COLUMNS_IN_PAIRS], 2))
    for key in [*([name] for name in dict.fromkeys(named + labels)), *pairs, usable[:3]]:
        if 0 < len(key) < len(codes):
            ids = _combined(codes[name] for name in key)
            counts = [np.bincount(side, minlength=len(ids)) for side in np.split(ids, [old.num_rows])]
            if all(side.max(initial=0) == 1 for side in counts) and (counts[0] & counts[1]).any():
                return key
    return []


def _can_identify(column: pa.ChunkedArray) -> bool:
    unfit = (pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_nested)
    return not any(test(column.type) for test in unfit)


def _sample(table: pa.Table, positions: Codes) -> list[Row]:
    return [row for position in positions[:_SAMPLE] for row in tables.to_rows(table.slice(int(position), 1))]


def _only(row: Row, names: list[str]) -> Row:
    return {name: row[name] for name in names}
