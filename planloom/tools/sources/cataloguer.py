"""Builds the catalog from the back ends, and keeps each source's part until that source changes."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from planloom.errors import NotFoundError, ToolError, redact
from planloom.tools.catalog import Catalog, Relationship, SourceInfo, TableInfo
from planloom.tools.catalog.stated import StatedLink
from planloom.tools.sources.backends.base import Backend


@dataclass(frozen=True)
class _Part:
    version: Hashable
    source: SourceInfo
    links: tuple[Relationship, ...] = ()


class Cataloguer:
    def __init__(self, stated: Sequence[StatedLink]) -> None:
        self._stated = stated
        self._parts: dict[str, _Part] = {}
        self._lock = threading.Lock()

    def catalog(self, backends: Sequence[Backend]) -> Catalog:
        """A source or a table that can't be read is listed with its problem, so that the others stay usable."""
        with self._lock:
            parts = [self._part(backend) for backend in backends]
        sources = tuple(part.source for part in parts)
        links = [link for part in parts for link in part.links]
        declared = {link.condition for link in links} if self._stated else set()
        warnings = []
        by_name = {backend.name.lower(): backend for backend in backends}
        for stated in self._stated:
            if all(_is_visible(end, by_name) for end in stated.ends):
                try:
                    if (link := stated.resolve(sources)).condition not in declared:
                        links.append(link)
                except NotFoundError as error:
                    warnings.append(str(error))
        return Catalog(sources, tuple(dict.fromkeys(links)), tuple(warnings))

    def forget(self, backends: Sequence[Backend]) -> None:
        with self._lock:
            for backend in backends:
                self._parts.pop(backend.name, None)
                backend.close()

    def _part(self, backend: Backend) -> _Part:
        declared = backend.source
        info = SourceInfo(backend.name, backend.kind, backend.dialect, declared.description, declared.writable)
        try:
            version, part = backend.version(), self._parts.get(backend.name)
            if part is None or part.version != version:
                tables = tuple(_table(backend, table) for table in backend.tables())
                names = {table.sql_name for table in tables}
                links = tuple(link for link in backend.relationships() if {link.table, link.target} <= names)
                part = self._parts[backend.name] = _Part(version, replace(info, tables=tables), links)
        except ToolError as error:
            return _Part(None, replace(info, problem=redact(str(error))))
        return part


def _table(backend: Backend, table: str) -> TableInfo:
    try:
        return backend.describe(table)
    except ToolError as error:
        return TableInfo(table, backend.sql_name(table), problem=redact(str(error)))


def _is_visible(end: tuple[str, ...], backends: dict[str, Backend]) -> bool:
    backend = backends.get(end[0].lower())
    if backend is None:
        return False
    return backend.source.tables is None or end[-2].lower() in map(str.lower, backend.source.tables)
