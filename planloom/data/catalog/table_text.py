"""One source or one table as text for a planner, at each level of detail.

Stored values are written as JSON, so that none can pass for a line of the description.
"""

import json
from collections.abc import Iterable, Iterator, Sequence

from planloom.data.catalog.relevance import words
from planloom.data.names import quoted
from planloom.data.records import NO_DIALECT, ColumnInfo, Sample, SourceInfo, TableInfo
from planloom.errors import without_advice
from planloom.text import shorten

_MAX_DESCRIPTION, _MAX_MATCHES, _MAX_MEMBERS = 500, 5, 4
_MAX_REMARKS, _SHORTEST_REMARK = 2_100, 120


def heading(source: SourceInfo) -> str:
    traits = [source.kind, *(["writable"] if source.writable else [])]
    if source.dialect == NO_DIALECT:
        traits.append("query it without `source`")
    elif source.dialect != "duckdb":
        language = "SOQL, not SQL," if source.dialect == "soql" else f"{source.dialect} SQL"
        traits.append(f'source="{source.name}" runs {language} in it')
    text = f"Source {source.name} ({', '.join(traits)})"
    if source.description:
        text += ": " + _shortened(source.description)
    if source.problem:
        return f"{text} can't be read: {_shortened(without_advice(source.problem))}"
    text = text if source.tables else f"{text} has no tables."
    return "\n".join([text, *_remarks("Files not read", source.skipped, _MAX_DESCRIPTION)])


def in_full(table: TableInfo, members: Sequence[TableInfo], asked: frozenset[str], *, terse: bool = False) -> str:
    """`members` are the files that it unites. `terse` cuts notes shorter, and gives no samples beside whole rows."""
    lines = [_title(table, members) + _comment(table.comment)]
    if table.sql:
        lines.append(f"  Defined as: {_shortened(table.sql)}")
    if members:
        lines.append(f"  Each file is also a table: {_some(members, asked)}")
    room = _MAX_REMARKS // 3 if terse else _MAX_REMARKS
    lines += _remarks("Notes", table.notes, room) + _remarks("Doubts", table.doubts, room)
    for column in table.columns:
        facts = [] if terse and table._rows else list(_facts(table, column, asked))
        if column.text_because is not None:
            facts.append(f"text because of {_listed([shorten(column.text_because, 60)])}")
        lines.append(f"  {_declaration(column)} {'; '.join(facts)}".rstrip() + _comment(column.comment))
    if table._rows:
        lines.append(f"  All rows: {' '.join(table._rows)}")
    return "\n".join(lines)


def in_brief(
    table: TableInfo, members: Sequence[TableInfo], columns: Sequence[ColumnInfo], asked: frozenset[str]
) -> str:
    parts = [
        _declaration(column) + (f" (e.g. {_listed(found)})" if (found := _matching(column, asked)) else "")
        for column in columns
    ]
    if missing := len(table.columns) - len(columns):
        parts.append(f"and {missing:,} more columns")
    title = _title(table, members) + (f" {_listed([_shortened(table.comment)])}" if table.sql and table.comment else "")
    return f"{title}: {', '.join(parts)}" if parts else title


def in_outline(table: TableInfo) -> str:
    columns = (column.name + (f" ({_unit(column)})" if column.unit else "") for column in table.columns)
    problem = " (can't be read)" if table.problem else ""
    return _shortened(f"{table.sql_name}{problem}: {' | '.join(columns)}{_comment(table.comment)}")


def is_named(column: ColumnInfo, asked: frozenset[str]) -> bool:
    return bool(words(column.name) & asked or _matching(column, asked))


def _title(table: TableInfo, members: Sequence[TableInfo]) -> str:
    facts = [] if table.row_count is None else [f"{table.row_count:,} rows"]
    if members:
        facts.append(f"unites {len(members):,} files")
    if table.primary_key:
        facts.append("key " + " + ".join(map(quoted, table.primary_key)))
    if table.problem:
        facts.append(f"can't be read: {_shortened(without_advice(table.problem))}")
    title = f"{'View' if table.is_view else 'Table'} {table.sql_name}"
    return f"{title} ({', '.join(facts)})" if facts else title


def _some(members: Sequence[TableInfo], asked: frozenset[str]) -> str:
    """The first and the last, which show how they are named, and those that the question names."""
    if len(members) <= _MAX_MEMBERS:
        return ", ".join(member.sql_name for member in members)
    shared = frozenset.intersection(*(words(member.name) for member in members))
    named = [member for member in members if (own := words(member.name) - shared) and own <= asked]
    shown = dict.fromkeys(member.sql_name for member in (members[0], *named[: _MAX_MEMBERS - 2], members[-1]))
    return f"{', '.join(shown)} and {len(members) - len(shown):,} more"


def _remarks(label: str, texts: Sequence[str], room: int) -> list[str]:
    """The longest are cut, as far as it takes for all to fit, and then the last are left out."""
    shown = [" ".join(without_advice(text).split()) for text in texts[: room // _SHORTEST_REMARK * 2]]
    longest = room
    while sum(min(len(text), longest) for text in shown) > room:
        if longest > _SHORTEST_REMARK:
            longest = max(longest * 4 // 5, _SHORTEST_REMARK)
        else:
            shown.pop()
    shown = [shorten(text, longest) for text in shown]
    more = f" and {len(texts) - len(shown):,} more" if len(texts) > len(shown) else ""
    return [f"  {label}: {_listed(shown)}{more}"] if shown else []


def _declaration(column: ColumnInfo) -> str:
    return f"{quoted(column.name)} {column.type}".strip() + (f" ({_unit(column)})" if column.unit else "")


def _unit(column: ColumnInfo) -> str:
    return "% as fraction" if column.unit == "%" else shorten(" ".join(str(column.unit).split()), 40)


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
    if column.nulls:
        yield f"{column.nulls:,} NULL{'s' * (column.nulls > 1)}{extent}"


def _matching(column: ColumnInfo, asked: frozenset[str]) -> list[str]:
    """The column's values that the question spells out, the fullest first."""
    found = [value for value in column._vocabulary if words(value) and words(value) <= asked]
    return sorted(found, key=lambda value: -len(words(value)))[:_MAX_MATCHES]


def _listed(values: Iterable[Sample]) -> str:
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in values)


def _shortened(text: str) -> str:
    return shorten(" ".join(text.split()), _MAX_DESCRIPTION)
