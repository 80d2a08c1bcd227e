"""Decides which actual column and row stands for which expected one, so that a diff shows the least that is wrong."""

from bisect import bisect, bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence

import numpy as np

from planloom.evals.cells import Field

Pairs = dict[int, int]
"""From the index of an expected row to that of an actual one."""

_ASSIGNMENTS_KEPT = 24


def assignments(grid: Sequence[Sequence[Field]], *, ordered: bool) -> list[tuple[int, ...]]:
    """The likeliest choices of an actual column for each expected one, best first. `grid[expected][actual]`.

    Trying every choice takes factorial time, so this is a beam search. Columns that hold the same cells are told
    apart by how many whole rows they give.
    """

    def fields(choice: tuple[int, ...]) -> list[Field]:
        return [grid[position][column] for position, column in enumerate(choice)]

    def overlap(choice: tuple[int, ...]) -> int:
        return sum(field.overlap for field in fields(choice))

    def fit(choice: tuple[int, ...]) -> tuple[int, int, float]:
        wanted, got = _rows(fields(choice))
        whole = sum(map(tuple.__eq__, wanted, got)) if ordered else (Counter(wanted) & Counter(got)).total()
        return overlap(choice), whole, sum(field.likeness for field in fields(choice))

    beam: list[tuple[int, ...]] = [()]
    for options in grid:
        longer = [(*choice, column) for choice in beam for column in range(len(options)) if column not in choice]
        longer.sort(key=overlap, reverse=True)
        best = [choice for choice in longer if overlap(choice) == overlap(longer[0])]
        if len(best) > 1:
            longer[: len(best)] = sorted(best, key=fit, reverse=True)
        beam = longer[:_ASSIGNMENTS_KEPT]
    return [choice for choice in beam if overlap(choice) == overlap(beam[0])]


def equal_pairs(fields: Sequence[Field]) -> Pairs:
    """As many pairs of rows that agree in every field as there can be."""
    wanted, got = _rows(fields)
    if len(wanted) == len(got):
        in_place = dict(enumerate(range(len(got))))
        for guess in (in_place, dict(zip(_by_size(wanted), _by_size(got), strict=True))):
            if all(field.agrees(row, other) for row, other in guess.items() for field in fields):
                return guess
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for other, cells in enumerate(got):
        places[cells].append(other)
    pairs = {row: places[cells].popleft() for row, cells in enumerate(wanted) if places[cells]}
    _add_near_pairs(fields, pairs)
    return pairs


def similar_pairs(fields: Sequence[Field], equal: Pairs) -> Pairs:
    """Pairs among the other rows that agree in some field, the most alike first."""
    size, other_size = len(fields[0].wanted), len(fields[0].got)
    if size == other_size == 1 and not equal:
        return {0: 0}
    free = np.ones(other_size, bool)
    free[list(equal.values())] = False
    if not free.any():
        return {}
    # A field that tells rows apart, such as an id, says more than one that many rows share. Such a field is seldom
    # a measure and often comes first, which settles ties.
    weights = [np.float32(len(set(field.wanted)) / size + 0.01 / place) for place, field in enumerate(fields, 1)]
    telling = [(field, weight) for field, weight in zip(fields, weights, strict=True) if field.overlap]

    def best(row: int) -> tuple[float, int]:
        likeness = np.zeros(other_size, np.float32)
        for field, weight in telling:
            likeness += field.agreeing(row) * weight
        likeness *= free
        other = row if row < other_size and likeness[row] == likeness.max() else int(likeness.argmax())
        return float(likeness[other]), other

    wishes = {row: best(row) for row in range(size) if row not in equal}
    pairs = {}
    for row in sorted(wishes, key=lambda row: -wishes[row][0]):
        likeness, other = wishes[row]
        if likeness and not free[other]:
            likeness, other = best(row)
        if likeness:
            pairs[row], free[other] = other, False
    return pairs


def misplaced(pairs: Pairs) -> list[int]:
    """The fewest expected rows that must move to put the rest in order."""
    ends: list[int] = []
    before: dict[int, int | None] = {}
    for row in sorted(pairs):
        length = bisect_left(ends, pairs[row], key=pairs.__getitem__)
        before[row] = ends[length - 1] if length else None
        ends[length : length + 1] = [row]
    kept = ends[-1] if ends else None
    while kept is not None:
        kept = before.pop(kept)
    return list(before)


def kendall_tau(pairs: Pairs) -> float | None:
    """1 if the paired rows are in the expected order, and -1 if they are reversed. It takes two to have an order."""
    if len(pairs) < 2:
        return None
    seen: list[int] = []
    inversions = 0
    for row in sorted(pairs):
        place = bisect(seen, pairs[row])
        inversions += len(seen) - place
        seen.insert(place, pairs[row])
    return 1 - 4 * inversions / (len(seen) * (len(seen) - 1))


def _add_near_pairs(fields: Sequence[Field], pairs: Pairs) -> None:
    """Within a tolerance a row may have several partners, so earlier pairs give way: augmenting paths."""
    owners = {other: row for row, other in pairs.items()}
    size, other_size = len(fields[0].wanted), len(fields[0].got)
    free = np.ones(other_size, bool)
    free[list(owners)] = False
    unseen = np.ones(other_size, bool)
    rarest_first = sorted(fields, key=lambda field: field.overlap)
    for start in [row for row in range(size) if row not in pairs]:
        if len(pairs) == other_size:
            return
        reached_from: dict[int, int] = {}
        queue = deque([start])
        while queue:
            row = queue.popleft()
            partners = unseen.copy()
            for field in rarest_first:
                if partners.any():
                    partners &= field.agreeing(row)
            if (partners & free).any():
                end = int((partners & free).argmax())
                free[end], reached_from[end] = False, row
                _shift(pairs, owners, reached_from, end)
                # What a failed search has seen leads nowhere, and stays seen. This one's rows may serve again.
                unseen[list(reached_from)] = True
                break
            for other in np.flatnonzero(partners).tolist():
                unseen[other], reached_from[other] = False, row
                queue.append(owners[other])


def _shift(pairs: Pairs, owners: Pairs, reached_from: Pairs, end: int) -> None:
    other: int | None = end
    while other is not None:
        row = owners[other] = reached_from[other]
        pairs[row], other = other, pairs.get(row)


def _rows(fields: Sequence[Field]) -> tuple[list[tuple[Hashable, ...]], list[tuple[Hashable, ...]]]:
    wanted = zip(*(field.wanted for field in fields), strict=True)
    return list(wanted), list(zip(*(field.got for field in fields), strict=True))


def _by_size(rows: Sequence[tuple[Hashable, ...]]) -> list[int]:
    """Indexes by text first, and then by numbers, which may be a little off. Equal rows keep their order."""

    def order(index: int) -> tuple[list[str], list[float]]:
        texts = [str(key) for key in rows[index] if not isinstance(key, float)]
        return texts, [key for key in rows[index] if isinstance(key, float)]

    return sorted(range(len(rows)), key=order)
