"""A data file, a workbook, or a folder of them, as a source. Each use checks whether the file has changed."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from planloom import cancellation
from planloom.data.backend import Backend, Scan, ScanRequest
from planloom.data.catalog.profile import SAMPLED_ROWS
from planloom.data.files.formats import FORMATS, TableLocation, UnreadableFile, is_workbook
from planloom.data.files.formats.options import FileOptions
from planloom.data.files.stamp import Stamp, settled_stamp
from planloom.data.names import unique
from planloom.data.records import QueryContext, Source, TableInfo
from planloom.errors import ToolError

if TYPE_CHECKING:
    from planloom.data.files.conversion import ColumnSubset, DataFile
    from planloom.data.files.formats.layout import CsvLayout

# The first query on a CSV file of this size converts only the columns that it reads.
_LARGE_BYTES = 32 * 2**20


class _FileSource(Backend):
    def __init__(self, name: str, source: Source, path: Path, options: FileOptions, cache_dir: Path) -> None:
        super().__init__(name, source)
        self.path = path
        self._options = options
        self._cache_dir = cache_dir
        self._layouts: dict[TableLocation, tuple[Stamp, CsvLayout]] = {}
        self._loaded: dict[TableLocation, DataFile] = {}
        self._sheet_names: dict[Path, tuple[Stamp, list[str]]] = {}
        self._loading = threading.Lock()

    @abstractmethod
    def _parts(self) -> dict[str, TableLocation]:
        """Where each table is."""

    def version(self) -> Hashable:
        with self._reading(self.path):
            return tuple((part, settled_stamp(part.path)) for part in self._parts().values())

    def persistent_version(self, version: Hashable) -> Hashable:
        return version

    def tables(self) -> Sequence[str]:
        return list(self._parts())

    def columns(self, table: str) -> Sequence[str]:
        layout = self._unconverted(self._part(table))
        names = layout.names if layout else self._file(table).parquet.columns
        # Among several tables, each may lack the column.
        if self._options.text and self.sole_table() and (complaint := self._options.unknown_column(names)):
            raise ToolError(f'In source "{self.name}", {complaint}')
        return names

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        file = self._file(table, self._subset(self._part(table), request))
        doubts = [doubt for doubt in file.findings.doubts if doubt.column in (None, *request.columns)]
        notes = [f"{doubt.text} {doubt.advice or ''}".strip() for doubt in doubts]
        return Scan(file.parquet, tuple(f"{self.label(table)}: {text}" for text in notes))

    def describe(self, table: str) -> TableInfo:
        from planloom.data.catalog.arrow import describe

        file = self._file(table)
        with self._reading(self.path):
            return describe(table, self.sql_name(table), file.head(SAMPLED_ROWS), file.parquet.rows)

    def close(self) -> None:
        self._loaded, self._layouts = {}, {}

    def _part(self, table: str) -> TableLocation:
        part = self._parts().get(table)
        if part is None:
            raise ToolError(f"The file of {self.label(table)} has just been removed.")
        return part

    def _unconverted(self, part: TableLocation) -> CsvLayout | None:
        """The layout of a large CSV file that has no whole copy yet."""
        from planloom.data.files.conversion import cached
        from planloom.data.files.formats.layout import layout_of

        with self._reading(part.path):
            version, known = settled_stamp(part.path), self._layouts.get(part)
            if FORMATS[part.path.suffix.lower()] != "delimited" or version.size < _LARGE_BYTES:
                return None
            if known is None or known[0] != version:
                if self._current(part, version) or cached(part, version, self._cache_dir):
                    return None
                known = self._layouts[part] = version, layout_of(part)
        return known[1]

    def _subset(self, part: TableLocation, request: ScanRequest) -> ColumnSubset | None:
        """A query that needs more than the first one did converts everything, so that no third reading is needed."""
        from planloom.data.files.conversion import ColumnSubset

        if (layout := self._unconverted(part)) is None:
            return None
        with self._reading(part.path):
            file = self._current(part, settled_stamp(part.path))
        wanted = tuple(name for name in layout.names if name in request.columns) or layout.names[:1]
        if file:
            wanted = file.parquet.columns if set(request.columns) <= set(file.parquet.columns) else layout.names
        return ColumnSubset(layout, wanted) if wanted != layout.names else None

    def _current(self, part: TableLocation, version: Stamp) -> DataFile | None:
        file = self._loaded.get(part)
        return file if file and file.stamp == version and file.parquet.path.exists() else None

    def _file(self, table: str, subset: ColumnSubset | None = None) -> DataFile:
        from planloom.data.files.conversion import load

        part = self._part(table)
        path = part.path
        with self._reading(path):
            version = settled_stamp(path)
            file = self._current(part, version)
        if file is None or file.subset != subset:
            # A thread that waits here then finds the other's copy in the cache.
            while not self._loading.acquire(timeout=cancellation.CHECK_SECONDS):
                cancellation.check()
            try:
                with self._reading(path):
                    file = self._loaded[part] = load(part, version, self._cache_dir, subset)
            finally:
                self._loading.release()
        return file

    def _sheets(self, path: Path) -> list[str]:
        from planloom.data.files.formats.workbook import sheets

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
            raise  # A deadline, from a token, though Python counts it as an OSError.
        except (OSError, pa.ArrowException, UnreadableFile) as error:
            raise ToolError(f'{path.name} (source "{self.name}") can\'t be read. {error}') from None


class FileBackend(_FileSource):
    is_table = True

    def __init__(self, name: str, source: Source, path: Path, options: FileOptions, cache_dir: Path) -> None:
        super().__init__(name, source, path, options, cache_dir)
        self.kind = path.suffix.lower().removeprefix(".")

    def _parts(self) -> dict[str, TableLocation]:
        return {self.name: TableLocation(self.path, None, self._options)}


class WorkbookBackend(_FileSource):
    """Each sheet that isn't empty is a table."""

    kind = "xlsx"

    def sole_table(self) -> str | None:
        tables = self.tables()
        return tables[0] if len(tables) == 1 else None

    def _parts(self) -> dict[str, TableLocation]:
        return {
            sheet: TableLocation(self.path, sheet, self._options) for sheet in self.permitted(self._sheets(self.path))
        }


class FolderBackend(_FileSource):
    """Each file directly in the folder is a table. Where two share a stem, they are `a_csv` and `a_parquet`.

    A workbook of several sheets gives `stem_sheet` for each.
    """

    kind = "folder"
    _listing: tuple[list[Stamp], list[Path], dict[str, TableLocation]] = ([], [], {})

    def _parts(self) -> dict[str, TableLocation]:
        known, books, parts = self._listing
        # A workbook can gain a sheet with no change to its folder.
        with suppress(OSError):
            if known == [*map(settled_stamp, [self.path, *books])]:
                return parts
        with self._reading(self.path):
            version = [settled_stamp(self.path)]
            files = sorted(
                path
                for path in self.path.iterdir()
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

    def _parts_of(self, path: Path) -> list[TableLocation]:
        # A damaged workbook stays listed, and fails only the queries that use it.
        with suppress(ToolError):
            if is_workbook(path) and len(sheets := self._sheets(path)) > 1:
                return [TableLocation(path, sheet, self._options) for sheet in sheets]
        return [TableLocation(path, None, self._options)]
