"""The relationships that the user states, as "shop.Invoice.CustomerId -> crm.customers.id"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from planloom.data.catalog.records import Relationship, SourceInfo
from planloom.errors import NotFoundError, UsageError, suggest

_PART = r'\s*(?:"(?:[^"]|"")+"|(?:(?!->)[^."\s])(?:(?!->)[^."])*)\s*'
_END = rf"({_PART}(?:\.{_PART}){{1,2}})"


@dataclass(frozen=True)
class StatedLink:
    """Each end is (source, table, column), or (source, column) where the source is one table."""

    text: str
    ends: tuple[tuple[str, ...], ...]

    @classmethod
    def parse(cls, text: str) -> "StatedLink":
        match = re.fullmatch(f"{_END}->{_END}", text) if isinstance(text, str) else None
        if not match:
            raise UsageError(
                f"The relationship {text!r} can't be read. Write it as "
                '"shop.Invoice.CustomerId -> crm.customers.id"; a column of a file is "NAME.column".'
            )
        ends = [[part.strip() for part in re.findall(_PART, end)] for end in match.groups()]
        return cls(text, tuple(tuple(p[1:-1].replace('""', '"') if p[0] == '"' else p for p in end) for end in ends))

    def resolve(self, sources: Sequence[SourceInfo]) -> Relationship:
        """Raises NotFoundError where an end names something that isn't there."""
        (table, column), (target, target_column) = (self._column(end, sources) for end in self.ends)
        return Relationship(table, (column,), target, (target_column,), "user")

    def _column(self, end: tuple[str, ...], sources: Sequence[SourceInfo]) -> tuple[str, str]:
        source = sources[self._find("source", end[0], [source.name for source in sources])]
        table = source.tables[self._find("table", end[-2], [table.name for table in source.tables])]
        column = table.columns[self._find("column", end[-1], [column.name for column in table.columns])]
        return table.sql_name, column.name

    def _find(self, noun: str, name: str, known: list[str]) -> int:
        for position, option in enumerate(known):
            if option.lower() == name.lower():
                return position
        raise NotFoundError(f'The relationship "{self.text}" is ignored: no {noun} "{name}".{suggest(name, known)}')
