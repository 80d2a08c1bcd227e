"""Names of tables and columns: quoting them, making them unique, and the errors for wrong ones."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count

from planloom.errors import ToolError, suggest

_LISTED = 30
# The words that DuckDB or SQLite refuses, or reads as something else, where a bare name should be.
_RESERVED = """
    add all alter analyse analyze and anti any array as asc asof asymmetric at authorization autoincrement between
    binary both by case cast check collate collation column commit concurrently constraint create cross current_date
    current_time current_timestamp default deferrable delete desc describe distinct do drop else end escape except
    exists false fetch for foreign freeze from full glob grant group having ilike in index initially inner insert
    intersect into is isnull join lambda lateral leading left like limit natural not nothing notnull null offset on
    only or order outer overlaps pivot pivot_longer pivot_wider placing positional primary qualify raise references
    returning right select semi set show similar some summarize symmetric table tablesample then to trailing
    transaction true union unique unpack unpivot update using values variadic verbose when where window with
"""
_KEYWORDS = frozenset(_RESERVED.split())


class UnknownName(ToolError):
    """The query names a table or a column that surely isn't there."""


def unique(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names with a number on each repeat, as `id` and `id_2`, and the warnings. SQL ignores case, so this does."""
    taken = {name.lower() for name in names}
    numbers: dict[str, Iterator[int]] = {}
    result, renamed = [], []
    for name in names:
        new = name
        if name.lower() in numbers:
            new = next(f"{name}_{n}" for n in numbers[name.lower()] if f"{name.lower()}_{n}" not in taken)
            taken.add(new.lower())
            renamed.append((name, new))
        numbers.setdefault(name.lower(), count(2))
        result.append(new)
    if len(renamed) > 1:
        now = listing([f'"{new}"' for _, new in renamed])
        return result, [f"Several columns repeat the names of others, so the later ones are now {now}."]
    return result, [f'More than one column is named "{old}", so a later one is now "{new}".' for old, new in renamed]


def find(name: str, known: Iterable[str]) -> str | None:
    """The known spelling of `name`, whatever its case."""
    lowered = name.lower()
    return next((option for option in known if option.lower() == lowered), None)


def listing(names: Collection[str]) -> str:
    shown = ", ".join(list(names)[:_LISTED]) or "none"
    return shown if len(names) <= _LISTED else f"{shown} and {len(names) - _LISTED:,} more"


def no_column(name: str, tables: Mapping[str, Sequence[str]]) -> UnknownName:
    """`tables` are those of the query, with their columns."""
    hint = suggest(name.rpartition(".")[2], [column for columns in tables.values() for column in columns])
    known = "".join(f" {table} has: {listing(columns)}." for table, columns in list(tables.items())[:5])
    return UnknownName(f'No column "{name}".{hint}{known}')


def quoted(name: str) -> str:
    """`name`, in double quotes unless every back end reads it bare."""
    bare = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _KEYWORDS
    return name if bare else in_quotes(name)


def in_quotes(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def no_table(name: str, source: str, tables: Collection[str]) -> UnknownName:
    return UnknownName(f'No table "{name}" in source "{source}".{suggest(name, tables)} Its tables: {listing(tables)}.')
