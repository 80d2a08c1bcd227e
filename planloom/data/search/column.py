"""A table's text column. It is read as a query reads it, and each distinct text is a document named by its digest."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from planloom import cancellation
from planloom.data import QueryContext, Sources
from planloom.data.backend import Backend
from planloom.data.files.documents import storable
from planloom.data.names import find, listing, no_column, unique
from planloom.data.search.corpus import Document, Hit, IndexEntry, WhereFilter, cut
from planloom.errors import ToolError, suggest

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH = 10_000
_JUDGED_ROWS = 1000
_PROSE_WORDS = 4


class ColumnCorpus:
    def __init__(self, sources: Sources, source: str, where: Mapping[Any, Any], context: QueryContext) -> None:
        from planloom.values.tables import to_rows

        name, _, rest = source.partition(".")
        backend = sources.backend(name)
        table, named = _locate(backend, rest)
        result = sources.query(f"SELECT * FROM {backend.sql_name(table)}", source=None, context=context)
        self._table = result.table
        self.label = backend.label(table)
        self.warnings, self.doubts = list(result.warnings), list(result.doubts)
        columns = self._table.column_names
        column = find(named, columns) if named else _evident_column(self._table, self.label)
        if column is None:
            raise no_column(named, {self.label: columns})
        self._column = column
        self.identity = f"column {(repr(backend.source), self.label, column)}{backend.scope}"
        wanted = WhereFilter(where, columns, self.label)

        self._texts: dict[str, str] = {}
        self._admitted: dict[str, list[int]] = {}
        needed = self._table.select(list(dict.fromkeys([column, *wanted.attributes])))
        for start in range(0, needed.num_rows, _BATCH):
            cancellation.check()
            for position, row in enumerate(to_rows(needed.slice(start, _BATCH)), start):
                if row[column] is not None:
                    text = storable(str(row[column]))
                    document = hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
                    self._texts[document] = text
                    if wanted.passes(row):
                        self._admitted.setdefault(document, []).append(position)
        self.versions = dict.fromkeys(self._texts, "")

    def read(self, document: str) -> Document:
        return Document(cut(self._texts[document]))

    def admits(self, entry: IndexEntry) -> bool:
        return entry.document in self._admitted

    def rows(self, hits: Iterable[Hit], limit: int) -> list[dict[str, Any]]:
        """A row comes once, with its best passage."""
        from planloom.values.tables import to_rows

        best: dict[int, Hit] = {}
        for hit in hits:
            for position in self._admitted[hit.entry.document][: limit - len(best)]:
                best.setdefault(position, hit)
            if len(best) == limit:
                break
        if not best:
            return []
        columns = self._table.column_names
        names, _ = unique(["text", "score", *columns])
        for old, new in zip(columns, names[2:], strict=True):
            if old not in (new, self._column):
                self.warnings.append(
                    f'Results have a "{old.lower()}" of their own, so that of {self.label} is "{new}".'
                )
        return [
            dict(zip(names, [hit.text, hit.score, *row.values()], strict=True))
            for hit, row in zip(best.values(), to_rows(self._table.take(list(best))), strict=True)
        ]


def _locate(backend: Backend, rest: str) -> tuple[str, str]:
    """The table and the column, or "", that follow a source's name. Either may hold dots."""
    if backend.is_table:
        return backend.name, rest
    tables = backend.tables()
    for table in sorted(tables, key=len, reverse=True):
        if f"{rest.lower()}.".startswith(f"{table.lower()}."):
            return table, rest[len(table) + 1 :]
    if sole := backend.sole_table():
        return sole, rest
    name = rest.partition(".")[0]
    fault = f'has no table "{name}".{suggest(name, tables)}' if name else "holds tables."
    raise ToolError(
        f'Source "{backend.name}" {fault} Write source="{backend.name}.TABLE.COLUMN". '
        f"Its tables are: {listing(tables)}."
    )


def _evident_column(table: pa.Table, label: str) -> str:
    """The only column of text, or else the only one whose texts run to several words."""
    from planloom.values.tables import to_rows

    words: dict[str, list[int]] = {}
    for row in to_rows(table.slice(0, _JUDGED_ROWS)):
        for name, cell in row.items():
            if isinstance(cell, str) and cell:
                words.setdefault(name, []).append(len(cell.split()))
    candidates = [name for name, counts in words.items() if sum(counts) >= _PROSE_WORDS * len(counts)] or list(words)
    if len(candidates) == 1:
        return candidates[0]
    raise ToolError(
        f'{label} has no one evident text column. Write source="{label}.COLUMN", '
        f"with one of: {listing(candidates or table.column_names)}."
    )
