"""The catalog as text for a planner. It never exceeds its budget, and it says what it left out.

A database's tables are described as fully as the budget allows, since a question rarely names all that it must join.
The files of a large folder are mostly about other things, so only the likeliest are, whatever the budget.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from planloom.data.catalog.graph import JoinPath
from planloom.data.catalog.relevance import asked_words, is_large_folder
from planloom.data.catalog.table_text import heading, in_brief, in_full, in_outline, is_named
from planloom.data.records import Relationship, SourceInfo, TableInfo
from planloom.text_budget import leading

_MAX_SKIPPED = 20
# Of a large folder's tables, so many are described in full, and so many more by their columns. The rest are named.
_IN_FULL, _IN_BRIEF = 3, 9


class Description(NamedTuple):
    text: str
    in_full: frozenset[str] = frozenset()
    """The `sql_name` of each table of which it says all that is known."""


def describe(
    sources: Sequence[SourceInfo],
    links: Sequence[Relationship],
    tables: Sequence[TableInfo],
    path: JoinPath | None,
    question: str,
    budget: int,
    named: int = 0,
) -> Description:
    """`tables` are all that may be shown, the most relevant first. The first `named` were asked for by name."""
    if not sources:
        return Description("No sources are declared."[: max(budget, 0)])
    route = f"\n\nJoin path, if you need all of these tables:\n{path}" if path and path.joins else ""
    places = _places_in_large_folders(sources, tables)
    if len(route) > budget // 6 or (path and places.keys() >= set(path.tables)):
        route = ""
    empty = [source for source in sources if not source.tables]
    builder = _Builder(sources, links, question, terse=False)
    if (
        not places
        and all(builder.add_source(source, budget - len(route)) for source in empty)
        and all(builder.add_in_full(table, budget - len(route)) for table in tables)
    ):
        return Description(builder.text() + route, frozenset(builder.in_full))

    builder = _Builder(sources, links, question, terse=True)
    room = budget - len(route) - min(max(budget // 6, 60), 1500)  # The rest names what is left out.
    left_out: list[str] = []
    skipped = 0
    for position, table in enumerate(tables):
        place = places.get(table.sql_name, 0) if position >= named else 0
        if skipped >= _MAX_SKIPPED or place >= _IN_FULL + _IN_BRIEF:
            left_out.append(table.sql_name)
            continue
        # The columns of many tables are worth more than the samples of a few, so samples get only part of the room.
        if place < _IN_FULL:
            fits = builder.add_in_full(table, room * 2 // 3 if position else room) or builder.add_in_brief(table, room)
        else:
            fits = builder.add_in_outline(table, room)
        if not fits:
            left_out.append(table.sql_name)
            skipped += 1
    left_out += [source.name for source in empty if not builder.add_source(source, room)]
    text = builder.text() + (route if path and set(path.tables).isdisjoint(left_out) else "")
    text = (text + _omissions(left_out, budget - len(text))).strip()[: max(budget, 0)]
    return Description(text, frozenset(builder.in_full))


def outline(sources: Sequence[SourceInfo], tables: Sequence[TableInfo], budget: int) -> str:
    """Each table's name and those of its columns, which is enough to choose among them."""
    lines = [heading(source) for source in sources]
    return leading([*lines, *map(in_outline, tables)], budget, "tables")


def _places_in_large_folders(sources: Sequence[SourceInfo], tables: Sequence[TableInfo]) -> Mapping[str, int]:
    """For each table of a large folder, how many of that folder's come before it."""
    folder_of = {table.sql_name: each.name for each in sources if is_large_folder(each) for table in each.tables}
    sizes: Counter[str] = Counter()
    places = {}
    for table in tables:
        if folder := folder_of.get(table.sql_name):
            places[table.sql_name] = sizes[folder]
            sizes[folder] += 1
    return places


class _Builder:
    """Tables as they are added, each with the source that it comes from and its joins to those before it."""

    def __init__(
        self, sources: Sequence[SourceInfo], links: Sequence[Relationship], question: str, *, terse: bool
    ) -> None:
        self._asked, self._terse = asked_words(question), terse
        self._source_of = {table.sql_name: source for source in sources for table in source.tables}
        self._members: dict[str | None, list[TableInfo]] = defaultdict(list)
        for table in (table for source in sources for table in source.tables if table.family):
            self._members[table.family].append(table)
        self._links: dict[str, list[Relationship]] = defaultdict(list)
        for link in links:
            for name in {link.table, link.target}:
                self._links[name].append(link)
        self._headings: dict[str, str] = {}
        self._tables: dict[str, str] = {}
        self._joins: list[str] = []
        self._size = len("\n\n\nJoins:")
        self.in_full: set[str] = set()

    def add_source(self, source: SourceInfo, room: int) -> bool:
        text = heading(source)
        if self._size + len(text) >= room:
            return False
        self._headings[source.name] = text
        self._size += len(text) + 1
        return True

    def add_in_full(self, table: TableInfo, room: int) -> bool:
        text = in_full(table, self._members[table.sql_name], self._asked, terse=self._terse)
        if fits := self._add(table, text, room):
            self.in_full.add(table.sql_name)
        return fits

    def add_in_brief(self, table: TableInfo, room: int) -> bool:
        """Adds the table without samples. A very wide one keeps its keys and the columns that the question names."""
        keys = set(table.primary_key)
        for link in self._links[table.sql_name]:
            keys.update(link.columns if link.table == table.sql_name else link.target_columns)
        columns, members = list(table.columns), self._members[table.sql_name]
        while len(text := in_brief(table, members, columns, self._asked)) > room // 2 and len(columns) > 8:
            columns.sort(key=lambda column: column.name not in keys and not is_named(column, self._asked))
            del columns[len(columns) * 3 // 4 :]
        return self._add(table, text, room)

    def add_in_outline(self, table: TableInfo, room: int) -> bool:
        return self._add(table, f"Table {in_outline(table)}", room, guesses=False)

    def text(self) -> str:
        parts = [self._headings.values(), self._tables.values(), ["Joins:", *self._joins] if self._joins else []]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def _add(self, table: TableInfo, text: str, room: int, *, guesses: bool = True) -> bool:
        name, source = table.sql_name, self._source_of[table.sql_name]
        headings = {} if source.name in self._headings else {source.name: heading(source)}
        joins = [
            f"  {link.condition}{' (inferred)' if link.origin == 'inferred' else ''}"
            for link in self._links[name]
            if all(end == name or end in self._tables for end in (link.table, link.target))
            and (guesses or link.origin != "inferred")
        ]
        size = self._size + sum(len(line) + 1 for line in (*headings.values(), text, *joins))
        if size > room:
            return False
        self._headings |= headings
        self._tables[name] = text
        self._joins += joins
        self._size = size
        return True


def _omissions(names: Sequence[str], room: int) -> str:
    if not names:
        return ""
    text = f"\n\nLeft out for lack of room ({len(names):,}):"
    for position, name in enumerate(names):
        item = f"{',' if position else ''} {name}"
        if len(text) + len(item) + len(" ...") > room:
            return text + " ..."
        text += item
    return text
