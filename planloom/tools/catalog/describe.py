"""The catalog as text for a planner. It never exceeds its budget, and it says what it left out.

Stored values are written as JSON, so that none can pass for a line of the description.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from planloom.tools.catalog.names import quoted
from planloom.tools.catalog.records import ColumnInfo, Relationship, Sample, SourceInfo, TableInfo
from planloom.tools.catalog.relevance import ranked, words

_MAX_DESCRIPTION = 500


def describe(sources: Sequence[SourceInfo], links: Sequence[Relationship], question: str, budget: int) -> str:
    if not sources:
        return "No sources are declared."[: max(budget, 0)]
    tables = ranked(sources, links, question)
    empty = [source for source in sources if not source.tables]
    page = _Page(sources, links, question)
    if all(page.add_source(source, budget) for source in empty) and all(
        page.add(table, _in_full(table), budget) for table in tables
    ):
        return page.text()

    page = _Page(sources, links, question)
    room = budget - min(max(budget // 6, 60), 1500)  # The rest names what is left out.
    left_out = []
    for position, table in enumerate(tables):
        # The columns of many tables are worth more than the samples of a few, so samples get only part of the room.
        fits = page.add(table, _in_full(table), room * 2 // 3 if position else room)
        if not fits and not page.add_columns(table, room):
            left_out.append(table.sql_name)
    left_out += [source.name for source in empty if not page.add_source(source, room)]
    text = page.text()
    return (text + _omissions(left_out, budget - len(text))).strip()[: max(budget, 0)]


class _Page:
    """Tables as they are added, each with the source that it comes from and its joins to those before it."""

    def __init__(self, sources: Sequence[SourceInfo], links: Sequence[Relationship], question: str) -> None:
        self._asked = words(question)
        self._source_of = {table.sql_name: source for source in sources for table in source.tables}
        self._links: dict[str, list[Relationship]] = defaultdict(list)
        for link in links:
            for name in {link.table, link.target}:
                self._links[name].append(link)
        self._headings: dict[str, str] = {}
        self._tables: dict[str, str] = {}
        self._joins: list[str] = []
        self._size = len("\n\n\nJoins:")

    def add_source(self, source: SourceInfo, room: int) -> bool:
        heading = _heading(source)
        if self._size + len(heading) >= room:
            return False
        self._headings[source.name] = heading
        self._size += len(heading) + 1
        return True

    def add(self, table: TableInfo, text: str, room: int) -> bool:
        name, source = table.sql_name, self._source_of[table.sql_name]
        heading = {} if source.name in self._headings else {source.name: _heading(source)}
        joins = [
            f"  {link.condition}"
            for link in self._links[name]
            if all(end == name or end in self._tables for end in (link.table, link.target))
        ]
        size = self._size + sum(len(line) + 1 for line in (*heading.values(), text, *joins))
        if size > room:
            return False
        self._headings |= heading
        self._tables[name] = text
        self._joins += joins
        self._size = size
        return True

    def add_columns(self, table: TableInfo, room: int) -> bool:
        """Adds the table without samples. A very wide one keeps its keys and the columns that the question names."""
        keys = set(table.primary_key)
        for link in self._links[table.sql_name]:
            keys.update(link.columns if link.table == table.sql_name else link.target_columns)
        columns = list(table.columns)
        while len(text := _in_brief(table, columns)) > room // 2 and len(columns) > 8:
            columns.sort(key=lambda column: column.name not in keys and not words(column.name) & self._asked)
            del columns[len(columns) * 3 // 4 :]
        return self.add(table, text, room)

    def text(self) -> str:
        parts = [self._headings.values(), self._tables.values(), ["Joins:", *self._joins] if self._joins else []]
        return "\n\n".join("\n".join(part) for part in parts if part)


def _heading(source: SourceInfo) -> str:
    traits = [source.kind, *(["writable"] if source.writable else [])]
    if source.dialect != "duckdb":
        traits.append(f'source="{source.name}" runs {source.dialect} SQL in it')
    text = f"Source {source.name} ({', '.join(traits)})"
    if source.description:
        text += ": " + _shortened(source.description)
    if source.problem:
        return f"{text} can't be read: {_shortened(source.problem)}"
    return text if source.tables else f"{text} has no tables."


def _title(table: TableInfo) -> str:
    facts = [] if table.rows is None else [f"{table.rows:,} rows"]
    if table.primary_key:
        facts.append("key " + " + ".join(map(quoted, table.primary_key)))
    if table.problem:
        facts.append(f"can't be read: {_shortened(table.problem)}")
    title = f"{'View' if table.is_view else 'Table'} {table.sql_name}"
    return f"{title} ({', '.join(facts)})" if facts else title


def _in_full(table: TableInfo) -> str:
    return "\n".join([_title(table), *(f"  {' '.join(_column(table, column))}" for column in table.columns)])


def _column(table: TableInfo, column: ColumnInfo) -> Iterator[str]:
    yield f"{quoted(column.name)} {column.type}".strip()
    if column.values:
        yield "values:" if table.sampled_rows == table.rows else f"values in the first {table.sampled_rows:,} rows:"
        yield _listed(column.values)
    elif column.samples:
        yield f"e.g. {_listed(column.samples)}"


def _in_brief(table: TableInfo, columns: Sequence[ColumnInfo]) -> str:
    parts = [f"{quoted(column.name)} {column.type}".strip() for column in columns]
    if missing := len(table.columns) - len(columns):
        parts.append(f"and {missing:,} more columns")
    return f"{_title(table)}: {', '.join(parts)}" if parts else _title(table)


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


def _listed(values: Iterable[Sample]) -> str:
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in values)


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _MAX_DESCRIPTION else text[:_MAX_DESCRIPTION] + "..."
