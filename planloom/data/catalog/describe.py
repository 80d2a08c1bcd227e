"""The catalog as text for a planner. It never exceeds its budget, and it says what it left out.

Stored values are written as JSON, so that none can pass for a line of the description.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from planloom.data.catalog.graph import JoinPath
from planloom.data.catalog.relevance import asked_words, words
from planloom.data.names import quoted
from planloom.data.records import ColumnInfo, Relationship, Sample, SourceInfo, TableInfo
from planloom.text import shorten

_MAX_DESCRIPTION, _MAX_MATCHES, _MAX_SKIPPED = 500, 5, 20


def describe(
    sources: Sequence[SourceInfo],
    links: Sequence[Relationship],
    tables: Sequence[TableInfo],
    path: JoinPath | None,
    question: str,
    budget: int,
) -> str:
    """`tables` are all of them, the most relevant first."""
    if not sources:
        return "No sources are declared."[: max(budget, 0)]
    asked = asked_words(question)
    route = f"\n\nJoin path, if you need all of these tables:\n{path}" if path and path.joins else ""
    if len(route) > budget // 6:
        route = ""
    empty = [source for source in sources if not source.tables]
    description = _Description(sources, links, asked)
    if all(description.add_source(source, budget - len(route)) for source in empty) and all(
        description.add(table, _in_full(table, asked), budget - len(route)) for table in tables
    ):
        return description.text() + route

    description = _Description(sources, links, asked)
    room = budget - len(route) - min(max(budget // 6, 60), 1500)  # The rest names what is left out.
    left_out: list[str] = []
    for position, table in enumerate(tables):
        if len(left_out) >= _MAX_SKIPPED:
            left_out.append(table.sql_name)
            continue
        # The columns of many tables are worth more than the samples of a few, so samples get only part of the room.
        fits = description.add(table, _in_full(table, asked), room * 2 // 3 if position else room)
        if not fits and not description.add_columns(table, room):
            left_out.append(table.sql_name)
    left_out += [source.name for source in empty if not description.add_source(source, room)]
    text = description.text() + (route if path and set(path.tables).isdisjoint(left_out) else "")
    return (text + _omissions(left_out, budget - len(text))).strip()[: max(budget, 0)]


class _Description:
    """Tables as they are added, each with the source that it comes from and its joins to those before it."""

    def __init__(self, sources: Sequence[SourceInfo], links: Sequence[Relationship], asked: frozenset[str]) -> None:
        self._asked = asked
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
            f"  {link.condition}{' (inferred)' if link.origin == 'inferred' else ''}"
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
        while len(text := _in_brief(table, columns, self._asked)) > room // 2 and len(columns) > 8:
            columns.sort(key=lambda column: column.name not in keys and not _is_named(column, self._asked))
            del columns[len(columns) * 3 // 4 :]
        return self.add(table, text, room)

    def text(self) -> str:
        parts = [self._headings.values(), self._tables.values(), ["Joins:", *self._joins] if self._joins else []]
        return "\n\n".join("\n".join(part) for part in parts if part)


def _heading(source: SourceInfo) -> str:
    traits = [source.kind, *(["writable"] if source.writable else [])]
    if source.dialect != "duckdb":
        language = "SOQL, not SQL," if source.dialect == "soql" else f"{source.dialect} SQL"
        traits.append(f'source="{source.name}" runs {language} in it')
    text = f"Source {source.name} ({', '.join(traits)})"
    if source.description:
        text += ": " + _shortened(source.description)
    if source.problem:
        return f"{text} can't be read: {_shortened(source.problem)}"
    return text if source.tables else f"{text} has no tables."


def _title(table: TableInfo) -> str:
    facts = [] if table.row_count is None else [f"{table.row_count:,} rows"]
    if table.primary_key:
        facts.append("key " + " + ".join(map(quoted, table.primary_key)))
    if table.problem:
        facts.append(f"can't be read: {_shortened(table.problem)}")
    title = f"{'View' if table.is_view else 'Table'} {table.sql_name}"
    return f"{title} ({', '.join(facts)})" if facts else title


def _in_full(table: TableInfo, asked: frozenset[str]) -> str:
    lines = [_title(table) + _comment(table.comment)]
    for column in table.columns:
        facts = "; ".join(_facts(table, column, asked))
        lines.append(f"  {_declaration(column)} {facts}".rstrip() + _comment(column.comment))
    return "\n".join(lines)


def _declaration(column: ColumnInfo) -> str:
    return f"{quoted(column.name)} {column.type}".strip()


def _comment(text: str | None) -> str:
    return f" -- {_shortened(text)}" if text else ""


def _facts(table: TableInfo, column: ColumnInfo, asked: frozenset[str]) -> Iterator[str]:
    extent = "" if table.sampled_rows in (0, table.row_count) else f" in the first {table.sampled_rows:,} rows"
    if column.values:
        yield f"{'seen' if extent else 'values'}{extent}: {_listed(column.values)}"
    elif column.range:
        yield f"from {_listed(column.range[:1])} to {_listed(column.range[1:])}{extent}"
    elif shown := list(dict.fromkeys([*_matching(column, asked), *column.samples])):
        yield f"e.g. {_listed(shown)}"
    if column.has_nulls:
        yield "has NULLs"


def _matching(column: ColumnInfo, asked: frozenset[str]) -> list[str]:
    """The column's values that the question spells out, the fullest first."""
    found = [value for value in column._vocabulary if words(value) and words(value) <= asked]
    return sorted(found, key=lambda value: -len(words(value)))[:_MAX_MATCHES]


def _is_named(column: ColumnInfo, asked: frozenset[str]) -> bool:
    return bool(words(column.name) & asked or _matching(column, asked))


def _in_brief(table: TableInfo, columns: Sequence[ColumnInfo], asked: frozenset[str]) -> str:
    parts = [
        _declaration(column) + (f" (e.g. {_listed(found)})" if (found := _matching(column, asked)) else "")
        for column in columns
    ]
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
    return shorten(" ".join(text.split()), _MAX_DESCRIPTION)
