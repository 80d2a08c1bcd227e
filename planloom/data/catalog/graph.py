"""The relationship graph, and the way through it from one table to others."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from planloom.data.records import Relationship, TableInfo

# Two sure links are a better way than one guess.
_SURE, _INFERRED = 2, 5


@dataclass(frozen=True)
class Join:
    table: str
    relationship: Relationship
    multiplies_rows: bool
    """Whether a row so far can meet several rows of `table`, so that sums and counts over it are inflated."""


@dataclass(frozen=True)
class JoinPath:
    start: str
    joins: tuple[Join, ...] = ()
    bridges: tuple[str, ...] = ()
    """The tables on the way that were not asked for."""
    unreachable: tuple[str, ...] = ()
    """Those that no links lead to from `start`."""

    @property
    def tables(self) -> tuple[str, ...]:
        return self.start, *(join.table for join in self.joins)

    def __str__(self) -> str:
        lines = [f"FROM {self.start}"]
        for join in self.joins:
            link = join.relationship
            notes = ["inferred"] * (link.origin == "inferred") + ["multiplies rows"] * join.multiplies_rows
            lines.append(f"JOIN {join.table} ON {link.condition}" + (f" -- {', '.join(notes)}" if notes else ""))
        return "\n".join(lines + [f"-- no known link to {table}" for table in self.unreachable])


class Graph:
    def __init__(self, tables: Mapping[str, TableInfo], links: Sequence[Relationship]) -> None:
        self._tables = tables
        self._edges: dict[str, list[tuple[str, Relationship]]] = defaultdict(list)
        for link in links:
            if link.table != link.target:
                self._edges[link.table].append((link.target, link))
                self._edges[link.target].append((link.table, link))

    def neighbours(self, table: str) -> list[str]:
        return [other for other, _ in self._edges.get(table, ())]

    def path(self, tables: Sequence[str]) -> JoinPath:
        """Grows a tree from the first table, each time by the shortest way to the nearest that is still wanted."""
        reached, wanted = [tables[0]], set(tables) - {tables[0]}
        joins: list[Join] = []
        while wanted and (way := self._nearest(reached, wanted)):
            joins += way
            reached += [join.table for join in way]
            wanted.remove(reached[-1])
        bridges = tuple(table for table in reached if table not in tables)
        return JoinPath(tables[0], tuple(joins), bridges, tuple(t for t in dict.fromkeys(tables) if t in wanted))

    def _nearest(self, reached: Sequence[str], wanted: Collection[str]) -> list[Join]:
        costs = dict.fromkeys(reached, 0)
        steps: dict[str, tuple[str, Relationship]] = {}
        queue = sorted((0, table) for table in reached)
        while queue:
            cost, table = heapq.heappop(queue)
            if table in wanted:
                way = []
                while table in steps:
                    previous, link = steps[table]
                    way.append(Join(table, link, self._multiplies(table, link)))
                    table = previous
                return way[::-1]
            for other, link in self._edges.get(table, ()):
                total = cost + (_INFERRED if link.origin == "inferred" else _SURE)
                if total < costs.get(other, total + 1):
                    costs[other], steps[other] = total, (table, link)
                    heapq.heappush(queue, (total, other))
        return []

    def _multiplies(self, name: str, link: Relationship) -> bool:
        table = self._tables[name]
        columns = link.target_columns if name == link.target else link.columns
        if table.primary_key and set(table.primary_key) <= set(columns):
            return False
        if name != link.target:
            return True
        # What a link refers to is taken for a key, unless its rows show otherwise.
        return any(columns == (column.name,) and column.is_unique is False for column in table.columns)
