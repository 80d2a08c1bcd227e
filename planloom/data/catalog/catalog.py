"""The catalog itself: an immutable picture of the sources at one moment."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from planloom.data.catalog.describe import Description, describe, outline
from planloom.data.catalog.graph import Graph, JoinPath
from planloom.data.catalog.relevance import Ranking, RelevanceIndex
from planloom.data.records import Relationship, SourceInfo, TableInfo
from planloom.errors import NotFoundError, UsageError, suggest

_LEADING_VIEWS = 8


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
        return description(self, question, budget).text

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

    def _in_order(self, ranking: Ranking, first: Iterable[str] = ()) -> list[TableInfo]:
        """Each table to show: `first`, a few views, then the most relevant. A family stands for its unlinked files."""
        ranked = list(dict.fromkeys([*ranking.tables, *self._tables]))
        views = {table.sql_name for source in self.sources if source.kind == "views" for table in source.tables}
        shown = [n for n in ranked if self._tables[n].family not in self._tables or self._graph.neighbours(n)]
        names = [*first, *[name for name in ranked if name in views][:_LEADING_VIEWS], *shown]
        return [self._tables[name] for name in dict.fromkeys(names)]

    def _named_in(self, text: str) -> list[str]:
        """The tables whose names `text` spells out, as code does."""
        text = text.replace('"', "").replace("\\", "").lower()
        likely = (table for table in self._tables.values() if table.name.lower() in text)
        return [t.sql_name for t in likely if re.search(rf"(?<![\w/]){re.escape(t.name.lower())}(?![\w/])", text)]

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


def description(catalog: Catalog, question: str, budget: int, code: str = "") -> Description:
    """As `Catalog.describe`. The tables that `code` names lead."""
    ranking, named = catalog._index.rank(f"{question}\n{code}"), catalog._named_in(code)
    tables = catalog._in_order(ranking, named)
    return describe(catalog.sources, catalog.relationships, tables, ranking.path, question, budget, len(named))


def further_tables(catalog: Catalog, code: str, shown: Collection[str], budget: int) -> str:
    """The tables that `code` names, but for those that are `shown` already, alone or as their family."""
    named = (catalog._tables[name] for name in catalog._named_in(code))
    tables = [table for table in named if table.sql_name not in shown and table.family not in shown]
    sources = [source for source in catalog.sources if source.tables]
    return describe(sources, catalog.relationships, tables, None, code, budget, len(tables)).text if tables else ""


def overview(catalog: Catalog, question: str, budget: int) -> str:
    """For a router, which chooses tables and writes no query."""
    return outline(catalog.sources, catalog._in_order(catalog._index.rank(question)), budget)
