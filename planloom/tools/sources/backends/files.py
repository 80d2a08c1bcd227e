"""A data file, a workbook, or a folder of them, as a source. Each use checks whether the file has changed."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from planloom.errors import ToolError
from planloom.tools.catalog import TableInfo
from planloom.tools.catalog.profile import SAMPLED_ROWS
from planloom.tools.sources.backends.base import Backend, Need, Scan
from planloom.tools.sources.backends.formats import FORMATS, Part, Unreadable, is_workbook
from planloom.tools.sources.backends.stamp import Stamp, settled_stamp
from planloom.tools.sources.naming import unique
from planloom.tools.sources.records import POLL_SECONDS, QueryContext, Source

if TYPE_CHECKING:
    from planloom.tools.sources.backends.datafile import DataFile


class _Files(Backend):
    def __init__(self, name: str, source: Source, path: Path, cache_dir: Path) -> None:
        super().__init__(name, source)
        self._path = path
        self._cache_dir = cache_dir
        self._loaded: dict[Part, DataFile] = {}
        self._sheet_names: dict[Path, tuple[Stamp, list[str]]] = {}
        self._loading = threading.Lock()

    @abstractmethod
    def _parts(self) -> dict[str, Part]:
        """Where each table is."""

    def version(self) -> Hashable:
        with self._reading(self._path):
            return tuple((part, settled_stamp(part.path)) for part in self._parts().values())

    def tables(self) -> Sequence[str]:
        return list(self._parts())

    def columns(self, table: str, context: QueryContext) -> Sequence[str]:
        return self._file(table, context).parquet.columns

    def scan(self, table: str, need: Need, context: QueryContext) -> Scan:
        file = self._file(table, context)
        notes = [note.text for note in file.notes if note.column is None or note.column in need.columns]
        return Scan(file.parquet, tuple(f"{self.label(table)}: {text}" for text in notes))

    def describe(self, table: str) -> TableInfo:
        from planloom.tools.sources.backends.arrow import describe

        file = self._file(table, QueryContext())
        with self._reading(self._path):
            return describe(table, self.sql_name(table), file.head(SAMPLED_ROWS), file.parquet.rows)

    def close(self) -> None:
        self._loaded = {}

    def _file(self, table: str, context: QueryContext) -> DataFile:
        from planloom.tools.sources.backends.datafile import load

        part = self._parts().get(table)
        if part is None:
            raise ToolError(f"The file of {self.label(table)} has just been removed.")
        path = part.path
        with self._reading(path):
            version, file = settled_stamp(path), self._loaded.get(part)
        if file is None or file.stamp != version or not file.parquet.path.exists():
            # A thread that waits here then finds the other's copy in the cache.
            while not self._loading.acquire(timeout=POLL_SECONDS):
                context.poll()
            try:
                with self._reading(path):
                    file = self._loaded[part] = load(part, version, self._cache_dir, context.poll)
            finally:
                self._loading.release()
        return file

    def _sheets(self, path: Path) -> list[str]:
        from planloom.tools.sources.backends.formats.workbook import sheets

        with self._reading(path):
            version, known = settled_stamp(path), self._sheet_names.get(path)
            if known is None or known[0] != version:
                known = self._sheet_names[path] = version, sheets(path)
        return known[1]

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except TimeoutError:
            raise  # A deadline, from `poll`, though Python counts it as an OSError.
        except (OSError, pa.ArrowException, Unreadable) as error:
            raise ToolError(f'{path.name} (source "{self.name}") can\'t be read. {error}') from None


class FileBackend(_Files):
    is_table = True

    def __init__(self, name: str, source: Source, path: Path, cache_dir: Path) -> None:
        super().__init__(name, source, path, cache_dir)
        self.kind = path.suffix.lower().removeprefix(".")

    def _parts(self) -> dict[str, Part]:
        return {self.name: Part(self._path)}


class WorkbookBackend(_Files):
    """Each sheet that isn't empty is a table."""

    kind = "xlsx"

    def sole_table(self) -> str | None:
        tables = self.tables()
        return tables[0] if len(tables) == 1 else None

    def _parts(self) -> dict[str, Part]:
        return {sheet: Part(self._path, sheet) for sheet in self.permitted(self._sheets(self._path))}


class FolderBackend(_Files):
    """Each file directly in the folder is a table. Where two share a stem, they are `a_csv` and `a_parquet`.

    A workbook of several sheets gives `stem_sheet` for each.
    """

    kind = "folder"
    _listing: tuple[list[Stamp], list[Path], dict[str, Part]] = ([], [], {})

    def _parts(self) -> dict[str, Part]:
        known, books, parts = self._listing
        # A workbook can gain a sheet with no change to its folder.
        with suppress(OSError):
            if known == [*map(settled_stamp, [self._path, *books])]:
                return parts
        with self._reading(self._path):
            version = [settled_stamp(self._path)]
            files = sorted(
                path
                for path in self._path.iterdir()
                if path.suffix.lower() in FORMATS and not path.name.startswith((".", "~$")) and path.is_file()
            )
            books = list(filter(is_workbook, files))
            version += map(settled_stamp, books)
        stems = Counter(path.stem.lower() for path in files)
        found = []
        for path in files:
            stem = path.stem if stems[path.stem.lower()] == 1 else f"{path.stem}_{path.suffix[1:]}"
            found += [(f"{stem}_{part.sheet}" if part.sheet else stem, part) for part in self._parts_of(path)]
        names, _ = unique([name for name, _ in found])
        parts = {name: part for name, (_, part) in zip(names, found, strict=True)}
        self._listing = version, books, {name: parts[name] for name in self.permitted(parts)}
        return self._listing[2]

    def _parts_of(self, path: Path) -> list[Part]:
        # A damaged workbook stays listed, and fails only the queries that use it.
        with suppress(ToolError):
            if is_workbook(path) and len(sheets := self._sheets(path)) > 1:
                return [Part(path, sheet) for sheet in sheets]
        return [Part(path)]
