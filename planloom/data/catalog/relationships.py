"""Relationships that no database declares: those that the user states, and those inferred from names and values.

Inference looks keys up by name or by hash, and gives up a lookup that finds too many, so its cost is linear in the
number of columns. Where the evidence fits two keys equally well, it infers nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from planloom.data.catalog.profile import SKETCH_SIZE
from planloom.data.records import ColumnInfo, Relationship, SourceInfo, TableInfo
from planloom.errors import NotFoundError, UsageError, suggest
from planloom.text import stems

_PART = r'\s*(?:"(?:[^"]|"")+"|(?:(?!->)[^."\s])(?:(?!->)[^."])*)\s*'
_END = rf"({_PART}(?:\.{_PART}){{1,2}})"
# Each name is looked at several times.
_stems = lru_cache(maxsize=50_000)(stems)
_KEY_WORDS = frozenset(("id", "key", "code", "no", "number", "uuid"))
_MAX_CANDIDATES, _MIN_OVERLAP, _MIN_TEXTS = 8, 0.8, 5


@dataclass(frozen=True)
class StatedRelationship:
    """A relationship written as "shop.Invoice.CustomerId -> crm.customers.id".

    Each end is (source, table, column), or (source, column) where the source is one table.
    """

    text: str
    ends: tuple[tuple[str, ...], ...]

    @classmethod
    def parse(cls, text: str) -> "StatedRelationship":
        match = re.fullmatch(f"{_END}->{_END}", text) if isinstance(text, str) else None
        if not match:
            raise UsageError(
                f"The relationship {text!r} can't be read. Write it as "
                '"shop.Invoice.CustomerId -> crm.customers.id"; a column of a file is "NAME.column".'
            )
        ends = [[part.strip() for part in re.findall(_PART, end)] for end in match.groups()]
        return cls(text, tuple(tuple(p[1:-1].replace('""', '"') if p[0] == '"' else p for p in end) for end in ends))

    def resolve(self, sources: Sequence[SourceInfo]) -> Relationship:
        """Raises NotFoundError where an end names something that isn't there."""
        (table, column), (target, target_column) = (self._column(end, sources) for end in self.ends)
        return Relationship(table, (column,), target, (target_column,), "user")

    def _column(self, end: tuple[str, ...], sources: Sequence[SourceInfo]) -> tuple[str, str]:
        source = sources[self._find("source", end[0], [source.name for source in sources])]
        table = source.tables[self._find("table", end[-2], [table.name for table in source.tables])]
        column = table.columns[self._find("column", end[-1], [column.name for column in table.columns])]
        return table.sql_name, column.name

    def _find(self, noun: str, name: str, known: list[str]) -> int:
        for position, option in enumerate(known):
            if option.lower() == name.lower():
                return position
        raise NotFoundError(f'The relationship "{self.text}" is ignored: no {noun} "{name}".{suggest(name, known)}')


@dataclass(frozen=True, eq=False)
class _ColumnRef:
    source: str
    table: TableInfo
    column: ColumnInfo

    @property
    def address(self) -> tuple[str, str]:
        return self.table.sql_name, self.column.name

    @property
    def is_primary(self) -> bool:
        return self.table.primary_key == (self.column.name,)

    @property
    def is_text(self) -> bool:
        return len(self.column._vocabulary) >= _MIN_TEXTS


def inferred(sources: Sequence[SourceInfo], known: Sequence[Relationship]) -> list[Relationship]:
    places = [_ColumnRef(s.name, table, column) for s in sources for table in s.tables for column in table.columns]
    keys = _Keys([ref for ref in places if ref.is_primary or ref.column.is_unique])
    taken = {(link.table, column) for link in known for column in link.columns}
    joined = {frozenset((link.table, link.target)) for link in known}
    links = []
    for ref in places:
        # A file of a family is joined through that family.
        if ref.address in taken or ref.table.family or not (key := keys.by_name(ref) or keys.by_values(ref)):
            continue
        (table, column), (target, target_column) = ref.address, key.address
        pair = frozenset((table, target))
        # Two unique columns each find the other, and a copy of a linked table's column adds nothing.
        if pair not in joined or (key.is_primary and not ref.column.is_unique):
            joined.add(pair)
            links.append(Relationship(table, (column,), target, (target_column,), "inferred"))
    return links


class _Keys:
    def __init__(self, keys: Sequence[_ColumnRef]) -> None:
        self._named: dict[tuple[str | None, str], list[_ColumnRef]] = defaultdict(list)
        self._holding: dict[int, list[_ColumnRef]] = defaultdict(list)
        for key in keys:
            for name in set(_names(key)):
                self._named[key.source, name].append(key)
                self._named[None, name].append(key)
            if key.is_text and not key.table.family:
                for value in key.column._sketch:
                    self._holding[value].append(key)

    def by_name(self, ref: _ColumnRef) -> _ColumnRef | None:
        """The key that the column is named for: `customer_id`, `billing_customer_id`, or `customer`."""
        name = _stems(ref.column.name)
        if not name or ("".join(name).startswith("".join(_stems(ref.table.name))) and ref.column.is_unique):
            return None
        # A bare `customer` may be anything, so its values must agree. A name that ends as a key's does is enough.
        unknown = _MIN_OVERLAP if name[-1] in _KEY_WORDS else 0.0
        for scope in (ref.source, None):
            for start in range(len(name)):
                if key := _best(ref, self._named.get((scope, "".join(name[start:])), ()), unknown):
                    return key
        return None

    def by_values(self, ref: _ColumnRef) -> _ColumnRef | None:
        """The unique column that holds this one's texts. Numbers coincide too easily to count without a name."""
        if not ref.is_text:
            return None
        holders = (self._holding.get(value, ()) for value in ref.column._sketch)
        shared = Counter(key for keys in holders if len(keys) <= _MAX_CANDIDATES for key in keys)
        name = set(_stems(ref.column.name))
        likely = [
            key
            for key, count in shared.most_common(_MAX_CANDIDATES)
            if count >= _MIN_TEXTS and (key.is_primary or name & {*_stems(key.column.name), *_stems(key.table.name)})
        ]
        return _best(ref, likely, 0.0)


def _names(key: _ColumnRef) -> Iterator[str]:
    """What a column that refers to this key might be called."""
    table, column = _stems(key.table.name), _stems(key.column.name)
    if not column:
        return
    is_own = set(column) - _KEY_WORDS <= set(table)
    if is_own and (key.is_primary or column[-1] in _KEY_WORDS):
        yield "".join(table)
        yield "".join((*table, column[-1]))
    if set(column) - _KEY_WORDS and column[-1] in _KEY_WORDS and (is_own or key.is_primary):
        yield "".join(column)


def _best(ref: _ColumnRef, keys: Sequence[_ColumnRef], unknown: float) -> _ColumnRef | None:
    if len(keys) > _MAX_CANDIDATES:
        return None
    others = [key for key in keys if not _are_siblings(key.table, ref.table)]
    fits = {key: (unknown if (o := _overlap(ref, key)) is None else o, not key.table.is_view) for key in others}
    best = max(fits.values(), default=(0.0, False))
    winners = [key for key, fit in fits.items() if fit == best]
    return winners[0] if len(winners) == 1 and best[0] >= _MIN_OVERLAP else None


def _are_siblings(one: TableInfo, other: TableInfo) -> bool:
    """Tables of one shape, such as a file for each month, share values because they are parts of one whole."""
    if one is other or one.family == other.sql_name or other.family == one.sql_name:
        return True
    ours, theirs = ({column.name.lower() for column in table.columns} - {"filename"} for table in (one, other))
    return ours == theirs


def _overlap(ref: _ColumnRef, key: _ColumnRef) -> float | None:
    """The estimated share of the column's values that the key holds, or None where the samples can't tell."""
    ours, theirs = ref.column._sketch, key.column._sketch
    if not ours or not theirs:
        return None
    comparable = [value for value in ours if len(theirs) < SKETCH_SIZE or value <= theirs[-1]]
    share = len(set(comparable).intersection(theirs)) / len(comparable) if comparable else None
    if key.table.sampled_rows != key.table.row_count:
        return share if share and share >= _MIN_OVERLAP else None  # The rest may be in rows that weren't sampled.
    return share
