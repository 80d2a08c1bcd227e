"""A role's rules as they are written, and as they bear on the tables of one source."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from planloom.data.backend import Backend
from planloom.data.names import find
from planloom.data.sql.statement import tokens
from planloom.errors import ToolError, suggest

_MARK = re.compile(r"(?<![\w:']):([^\W\d]\w*)")
_PLAIN = (str, int, float, bytes, Decimal, date, time, UUID, type(None))


class RuleError(ToolError):
    """A rule can't be applied, so what it limits can't be read. Only `detail` may quote what the role must not see."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


@dataclass(frozen=True)
class RoleRules:
    """Those of one role, with what its marks stand for: the caller's `owner`, and their context."""

    role: str
    hide: tuple[str, ...]
    rows: Mapping[str, str]
    values: Mapping[str, Any]

    def __post_init__(self) -> None:
        """Keeps its own copy of the values that the filters use, and only those that their text identifies."""
        used = {name: _listed(self.values[name]) for name in marks_in(self.rows) if name in self.values}
        object.__setattr__(self, "values", {name: value for name, value in used.items() if _is_plain(value)})

    @property
    def identity(self) -> str:
        """The same for two callers only if they see the same."""
        described = ascii((self.role, sorted(self.hide), sorted(self.rows.items()), self.values))
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    def about(self, source: str) -> list[str]:
        return [rule for rule in (*self.hide, *self.rows) if source_of(rule).lower() == source.lower()]

    def wrong(self, rule: str, fault: str, detail: str = "") -> RuleError:
        return RuleError(f'The role "{self.role}" can\'t be used here: its rule for "{rule}" {fault}', detail)


@dataclass(frozen=True)
class Filter:
    rule: str
    """The table's name, as the rule spells it."""
    table: str
    sql: str


@dataclass(frozen=True)
class Limit:
    """What a role may not see of one table."""

    hidden: frozenset[str] = frozenset()
    """In lower case."""
    filters: tuple[Filter, ...] = ()
    is_absent: bool = False

    def __bool__(self) -> bool:
        return bool(self.hidden or self.filters or self.is_absent)

    def __or__(self, other: Limit) -> Limit:
        filters = self.filters + tuple(each for each in other.filters if each not in self.filters)
        return Limit(self.hidden | other.hidden, filters, self.is_absent or other.is_absent)

    def visible(self, columns: Iterable[str]) -> list[str]:
        return [name for name in columns if name.lower() not in self.hidden]

    def with_generated(self, expressions: Mapping[str, str], dialect: str) -> Limit:
        """Hides too each column that the database computes from a hidden one. `expressions` go by the column."""
        hidden = set(self.hidden)
        for _ in expressions:
            hidden |= {name.lower() for name, sql in expressions.items() if hidden & words(sql, dialect)}
        return Limit(frozenset(hidden), self.filters, self.is_absent)


@dataclass
class Layout:
    """What a role sees of one version of a source. A table that isn't in `limits` or `withheld` doesn't exist."""

    limits: dict[str, Limit] = field(default_factory=dict)
    withheld: dict[str, str] = field(default_factory=dict)
    """The tables that can't be limited, each with the reason."""
    listed: list[str] = field(default_factory=list)

    def withhold(self, table: str, reason: str) -> None:
        if not self.limits.pop(table, Limit()).is_absent:
            self.withheld[table] = reason


def marks_in(filters: Mapping[str, str]) -> list[str]:
    return sorted({name for text in filters.values() for name in _MARK.findall(text)})


def limits_of(rules: RoleRules, source: Backend) -> dict[str, Limit]:
    """By each table's name in lower case, so that a rule also covers a table that differs only in case."""
    limits: dict[str, Limit] = {}
    for rule in dict.fromkeys(rules.about(source.name)):
        name = _parts(rule)[1:]
        found = [_hidden(rules, rule, name, source)] if rule in rules.hide else []
        if rule in rules.rows:
            if (table := table_named(source, name)) is None:
                raise rules.wrong(rule, "names no table.", suggest(".".join(name), source.tables()))
            found.append((table, Limit(filters=(Filter(rule, table, rules.rows[rule]),))))
        for table, limit in found:
            limits[table.lower()] = limits.get(table.lower(), Limit()) | limit
    return limits


def table_named(source: Backend, parts: list[str]) -> str | None:
    """The table that these parts name after the source's own name."""
    if not parts:
        return source.sole_table() or source.find_table(source.name)
    found = source.find_qualified(".".join(parts))
    is_in_schema = not found and len(parts) == 2 and parts[0].lower() == str(source.default_schema()).lower()
    return source.find_qualified(parts[1]) if is_in_schema else found


def source_of(rule: str) -> str:
    return _parts(rule)[0]


def words(sql: str, dialect: str) -> set[str]:
    """All that could be a name, in lower case."""
    return {token.name for token in tokens(sql, dialect) if token.kind != "symbol"}


def _listed(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return list(value) if isinstance(value, list | tuple) else value


def _is_plain(value: Any) -> bool:
    return all(isinstance(item, _PLAIN) for item in (value if isinstance(value, list) else [value]))


def _hidden(rules: RoleRules, rule: str, parts: list[str], source: Backend) -> tuple[str, Limit]:
    """Tables' and columns' names may both hold dots, so each way to read the rule is tried."""
    readings = list(_readings(parts, source))
    if len(readings) > 1:
        raise rules.wrong(rule, "could mean a table or a column, since a name holds a dot.")
    if not readings:
        table = table_named(source, parts[:-1])
        known = source.columns(table) if table else source.tables()
        raise rules.wrong(rule, "names no column or table.", suggest(parts[-1 if table else 0], known) if parts else "")
    return readings[0]


def _readings(parts: list[str], source: Backend) -> Iterator[tuple[str, Limit]]:
    for cut in range(len(parts) + 1):
        if table := table_named(source, parts[:cut]):
            if cut == len(parts):
                yield table, Limit(is_absent=True)
            elif column := find(".".join(parts[cut:]), source.columns(table)):
                yield table, Limit(frozenset([column.lower()]))


def _parts(rule: str) -> list[str]:
    found = re.findall(r'(?:^|\.)(?:"((?:[^"]|"")*)"(?=\.|$)|([^.]*))', rule.strip())
    return [quoted.replace('""', '"') or bare for quoted, bare in found]
