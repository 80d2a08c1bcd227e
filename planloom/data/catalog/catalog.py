"""The catalog itself: an immutable picture of the sources at one moment."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from planloom.data.catalog.describe import describe
from planloom.data.catalog.graph import Graph, JoinPath
from planloom.data.catalog.relevance import RelevanceIndex
from planloom.data.records import Relationship, SourceInfo, TableInfo
from planloom.errors import NotFoundError, UsageError, suggest


@dataclass(frozen=True)
class Catalog:
    sources: tuple[SourceInfo, ...] = ()
    relationships: tuple[Relationship, ...] = ()
    warnings: tuple[str, ...] = ()
    """Stated relationships that name no existing table or column."""

    def to_dict(self) -> dict[str, Any]:
        """The catalog as JSON data."""
        data = asdict(self, dict_factory=lambda fields: {k: v for k, v in fields if not k.startswith("_")})
        return dict(json.loads(json.dumps(data)))

    def join_path(self, tables: Iterable[str | TableInfo]) -> JoinPath:
        """How to join `tables`, starting from the first, through others where need be."""
        names = [self._sql_name(table) for table in ([tables] if isinstance(tables, str) else tables)]
        if not names:
            raise UsageError('A join path needs tables, such as ["shop.orders", "shop.products"].')
        return self._graph.path(names)

    def describe(self, question: str, budget: int) -> str:
        """At most `budget` characters for a planner, the tables that bear on `question` first."""
        ranking = self._index.rank(question)
        tables = [self._tables[name] for name in dict.fromkeys([*ranking.tables, *self._tables])]
        return describe(self.sources, self.relationships, tables, ranking.path, question, budget)

    def _repr_html_(self) -> str:
        from planloom.display import notebook

        return notebook.html("catalog", catalog=self)

    @cached_property
    def _tables(self) -> dict[str, TableInfo]:
        return {table.sql_name: table for source in self.sources for table in source.tables}

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._tables, self.relationships)

    @cached_property
    def _index(self) -> RelevanceIndex:
        return RelevanceIndex(self.sources, self._graph)

    def _sql_name(self, table: str | TableInfo) -> str:
        name = table.sql_name if isinstance(table, TableInfo) else str(table)
        if name in self._tables:
            return name
        bare = name.replace('"', "").lower()
        found = [known for known in self._tables if known.replace('"', "").lower() == bare]
        found = found or [known for known, info in self._tables.items() if info.name.lower() == bare]
        if len(found) > 1:
            raise UsageError(f'"{name}" could be {" or ".join(found)}. Write the one that you mean.')
        if not found:
            raise NotFoundError(f'No table "{name}".{suggest(name, list(self._tables))}')
        return found[0]


def relevant(catalog: Catalog, question: str, limit: int = 8) -> tuple[TableInfo, ...]:
    """The tables that bear on `question`, and those that join them, the most relevant first."""
    return tuple(catalog._tables[name] for name in catalog._index.rank(question).tables[:limit])
