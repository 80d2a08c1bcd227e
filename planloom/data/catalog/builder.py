"""Builds the catalog from the back ends, and keeps each source's part until that source changes or it grows old.

Parts are kept in memory, and on disk for other processes, where a missing or damaged file is only a cache miss.
No value from a source with `sample=False` gets past this module.
"""

import hashlib
import json
import tempfile
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from planloom import cancellation, forks
from planloom.data.backend import Backend
from planloom.data.catalog.catalog import Catalog
from planloom.data.catalog.relationships import StatedRelationship, inferred
from planloom.data.records import VIEWS, ColumnInfo, Relationship, SourceInfo, TableInfo
from planloom.errors import NotFoundError, ToolError, redact

_KEPT_CATALOGS = 8
# Raise it when the same data would be described differently.
_FORMAT = 4


@dataclass(frozen=True)
class _Contents:
    """What was found in a source, and when."""

    tables: tuple[TableInfo, ...]
    links: tuple[Relationship, ...]
    time: float


@dataclass(frozen=True)
class _SourceEntry:
    version: Hashable
    source: SourceInfo
    links: tuple[Relationship, ...] = ()
    time: float = 0.0


class CatalogBuilder:
    def __init__(
        self, stated: Sequence[StatedRelationship], cache_dir: Path, shared: "CatalogBuilder | None" = None
    ) -> None:
        """A role's builder keeps only what is limited for it, and in memory. `shared` has the other sources."""
        self._stated, self._shared = stated, shared
        self._folder = cache_dir / "catalog"
        self._parts: dict[str, _SourceEntry] = {}
        self._forgotten: set[str] = set()
        # One for each set of sources that has been asked about, as a catalog keeps its index.
        self._catalogs: dict[tuple[str, ...], tuple[list[_SourceEntry], Catalog]] = {}
        self._lock = forks.lock()

    def catalog(self, backends: Sequence[Backend]) -> Catalog:
        """A source or a table that can't be read is listed with its problem, so that the others stay usable."""
        names = tuple(backend.name for backend in backends)
        with self._locked():
            parts = [self._part(backend) for backend in backends]
            kept = self._catalogs.pop(names, None)
            catalog = kept[1] if kept and kept[0] == parts else self._assemble(parts, backends)
            self._catalogs[names] = parts, catalog
            if len(self._catalogs) > _KEPT_CATALOGS:
                del self._catalogs[next(iter(self._catalogs))]
        return catalog

    def forget(self, backends: Sequence[Backend]) -> None:
        """These sources are read again when next needed, whatever is on disk."""
        with self._locked():
            self._catalogs.clear()
            for backend in backends:
                self._parts.pop(backend.name, None)
                self._forgotten.add(backend.name)
                backend.close()
        if self._shared and (whole := [backend for backend in backends if not backend.scope]):
            self._shared.forget(whole)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Another thread may hold the lock for as long as it reads a source, so the wait can be cancelled."""
        while not self._lock.acquire(timeout=cancellation.CHECK_SECONDS):
            cancellation.check()
        try:
            yield
        finally:
            self._lock.release()

    def _assemble(self, parts: Sequence[_SourceEntry], backends: Sequence[Backend]) -> Catalog:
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
                    # To a role, it may only be that a column is hidden.
                    warnings += [] if any(by_name[end[0].lower()].scope for end in stated.ends) else [str(error)]
        return Catalog(sources, (*dict.fromkeys(links), *inferred(sources, links)), tuple(warnings))

    def _part(self, backend: Backend) -> _SourceEntry:
        if self._shared and not backend.scope:
            with self._shared._locked():
                return self._shared._part(backend)
        declared = backend.source
        info = SourceInfo(backend.name, backend.kind, backend.dialect, declared.description, declared.writable)
        try:
            part = self._parts.get(backend.name)
            if part and _is_expired(backend, part.time):
                backend.close()
                part = None
            version = backend.version()
            if part is None or part.version != version:
                contents = self._contents(backend, version)
                found = replace(info, tables=contents.tables, skipped=tuple(backend.skipped()))
                part = _SourceEntry(version, found, contents.links, contents.time)
                self._parts[backend.name] = part
        except ToolError as error:
            cancellation.check()  # A token may raise any error, and that is no problem of the source's.
            return _SourceEntry(None, replace(info, problem=redact(str(error))))
        return part

    def _contents(self, backend: Backend, version: Hashable) -> _Contents:
        if backend.scope:
            return _read(backend)
        path, key = self._folder / f"{_digest(backend.name)}.json", _cache_key(backend, version)
        stored = _load(path, key) if key and backend.name not in self._forgotten else None
        if stored and not _is_expired(backend, stored.time):
            return stored
        _discard(path)  # It may hold values that are no longer to be sampled.
        contents = _read(backend)
        self._forgotten.discard(backend.name)
        if key and not any(table.problem for table in contents.tables):  # A problem may be a passing one.
            _save(path, key, contents)
        return contents


def _is_expired(backend: Backend, read_at: float) -> bool:
    seconds = backend.source.refresh_seconds
    return seconds is not None and not 0 <= time.time() - read_at < seconds


def _cache_key(backend: Backend, version: Hashable) -> str | None:
    version = backend.persistent_version(version)
    return None if version is None else _digest((version, backend.kind, vars(backend.source)))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _read(backend: Backend) -> _Contents:
    started = time.time()
    tables = tuple(_table(backend, table) for table in backend.tables())
    if backend.kind == VIEWS and backend.scope:  # A view's query would name what the role can't see.
        tables = tuple(table for table in tables if not table.problem)
    names = {table.sql_name for table in tables}
    links = tuple(link for link in backend.relationships() if {link.table, link.target} <= names)
    return _Contents(tables, links, started)


def _table(backend: Backend, name: str) -> TableInfo:
    cancellation.check()
    try:
        table = backend.describe(name)
    except ToolError as error:
        cancellation.check()
        return TableInfo(name, backend.sql_name(name), problem=redact(str(error)))
    if backend.source.sample:
        return table
    # A file's notes and doubts quote its cells.
    columns = (
        replace(column, values=(), samples=(), range=(), text_because=None, _vocabulary=(), _sketch=())
        for column in table.columns
    )
    return replace(table, columns=tuple(columns), notes=(), doubts=(), _advice=(), _rows=())


def _is_visible(end: tuple[str, ...], backends: dict[str, Backend]) -> bool:
    backend = backends.get(end[0].lower())
    if backend is None:
        return False
    if backend.kind == VIEWS:  # One that this caller lacks must not be named in a warning.
        return end[-2].lower() in map(str.lower, backend.tables())
    return backend.source.tables is None or end[-2].lower() in map(str.lower, backend.source.tables)


def _load(path: Path, key: str) -> _Contents | None:
    try:
        stored = json.loads(path.read_bytes())
        if stored["key"] != [_FORMAT, key]:
            return None
        tables = tuple(
            TableInfo(**_frozen(table | {"columns": [ColumnInfo(**_frozen(column)) for column in table["columns"]]}))
            for table in stored["tables"]
        )
        return _Contents(
            tables, tuple(Relationship(**_frozen(link)) for link in stored["links"]), float(stored["time"])
        )
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None


def _save(path: Path, key: str, contents: _Contents) -> None:
    text = json.dumps({"key": [_FORMAT, key], **vars(contents)}, default=vars, separators=(",", ":"))
    with suppress(OSError):  # On a full or read-only disk, the next process reads the source again.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            temporary = Path(folder, "draft")
            temporary.write_text(text)
            temporary.replace(path)


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
