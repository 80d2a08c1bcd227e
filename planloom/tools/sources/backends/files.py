"""A data file, or a folder of them, as a source. Each use checks whether the file has changed."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from planloom.errors import ToolError
from planloom.tools.catalog import TableInfo
from planloom.tools.catalog.profile import SAMPLED_ROWS
from planloom.tools.sources.backends.base import Backend, Need, Scan
from planloom.tools.sources.backends.formats import FORMATS, Unreadable
from planloom.tools.sources.backends.stamp import settled_stamp
from planloom.tools.sources.naming import unique
from planloom.tools.sources.records import POLL_SECONDS, QueryContext, Source

if TYPE_CHECKING:
    from planloom.tools.sources.backends.datafile import DataFile


class _Files(Backend):
    def __init__(self, name: str, source: Source, path: Path, cache_dir: Path) -> None:
        super().__init__(name, source)
        self._path = path
        self._cache_dir = cache_dir
        self._loaded: dict[Path, DataFile] = {}
        self._loading = threading.Lock()

    @abstractmethod
    def _paths(self) -> dict[str, Path]:
        """The file of each table."""

    def version(self) -> Hashable:
        with self._reading(self._path):
            return tuple((path, settled_stamp(path)) for path in self._paths().values())

    def tables(self) -> Sequence[str]:
        return list(self._paths())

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

        path = self._paths().get(table)
        if path is None:
            raise ToolError(f"The file of {self.label(table)} has just been removed.")
        with self._reading(path):
            version, file = settled_stamp(path), self._loaded.get(path)
        if file is None or file.stamp != version or not file.parquet.path.exists():
            # A thread that waits here then finds the other's copy in the cache.
            while not self._loading.acquire(timeout=POLL_SECONDS):
                context.poll()
            try:
                with self._reading(path):
                    file = self._loaded[path] = load(path, version, self._cache_dir, context.poll)
            finally:
                self._loading.release()
        return file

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

    def _paths(self) -> dict[str, Path]:
        return {self.name: self._path}


class FolderBackend(_Files):
    """Each file directly in the folder is a table. Where two share a stem, they are `a_csv` and `a_parquet`."""

    kind = "folder"
    _listing: tuple[Hashable, dict[str, Path]] = (None, {})

    def _paths(self) -> dict[str, Path]:
        with self._reading(self._path):
            version = settled_stamp(self._path)
            if version == self._listing[0]:
                return self._listing[1]
            files = sorted(
                path
                for path in self._path.iterdir()
                if path.suffix.lower() in FORMATS and not path.name.startswith((".", "~$")) and path.is_file()
            )
        stems = Counter(path.stem.lower() for path in files)
        names, _ = unique([p.stem if stems[p.stem.lower()] == 1 else f"{p.stem}_{p.suffix[1:]}" for p in files])
        paths = dict(zip(names, files, strict=True))
        self._listing = version, {name: paths[name] for name in self.permitted(paths)}
        return self._listing[1]
