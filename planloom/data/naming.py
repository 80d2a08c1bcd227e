"""Column names made unique, and the messages for names that are wrong."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from planloom.errors import ToolError, suggest

_LISTED = 30


class UnknownName(ToolError):
    """The query names a table or a column that surely isn't there."""


def unique(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names with a number on each repeat, as `id` and `id_2`, and the warnings. SQL ignores case, so this does."""
    taken = {name.lower() for name in names}
    seen: set[str] = set()
    result, warnings = [], []
    for name in names:
        new = name
        if name.lower() in seen:
            new = next(f"{name}_{n}" for n in range(2, len(names) + 2) if f"{name.lower()}_{n}" not in taken)
            taken.add(new.lower())
            warnings.append(f'More than one column is named "{name}", so a later one is now "{new}".')
        seen.add(name.lower())
        result.append(new)
    return result, warnings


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
