"""Reads one source's files under its options and limits, and remembers what it found until a file changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from planloom import cancellation, forks
from planloom.data.files import archives
from planloom.data.files.archives import Stored
from planloom.data.files.formats import FORMATS, Findings, TableLocation, UnreadableFile, limits
from planloom.data.files.formats.options import FileOptions
from planloom.data.files.memo import Memo
from planloom.data.files.stamp import Stamp, settled_stamp
from planloom.errors import ToolError, with_setting

if TYPE_CHECKING:
    import pyarrow as pa

    from planloom.data.files.conversion import DataFile
    from planloom.data.files.formats.layout import CsvLayout
    from planloom.data.files.formats.readers import ColumnSubset

T = TypeVar("T")

# The first query on a CSV file of this size converts only the columns that it reads.
_LARGE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class ReadSettings:
    """What a workspace's settings say about reading files."""

    tidy: bool = True
    compare_tidy: bool = False
    """Whether to warn where tidying would differ, since nobody has chosen to do without it."""
    memory_mb: int = 4096
    wall_seconds: float = math.inf

    def applied_to(self, options: FileOptions) -> FileOptions:
        """A file's own option wins."""
        return replace(options, tidy=self.tidy, compare_tidy=self.compare_tidy) if options.tidy is None else options

    @contextmanager
    def limited(self) -> Iterator[None]:
        said = f"Reading it takes more than the limit of {self.wall_seconds:,g} s."
        late = limits.OutOfTime(with_setting(said, "wall_seconds"))
        with limits.within(self.memory_mb), cancellation.timeout(self.wall_seconds, late):
            try:
                yield
            except MemoryError:
                raise limits.too_large() from None


class Part(NamedTuple):
    """One table of a file. `sheet` is None where there is no choice of sheets."""

    file: Stored
    sheet: str | None = None
    position: int = 0

    @property
    def title(self) -> str:
        table = f"table {self.position + 1}"
        return table if self.sheet is None else f'{f"{table} of " * (self.position > 0)}sheet "{self.sheet}"'


class ReadFailure(ToolError):
    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def reason_of(error: Exception) -> str:
    """Why a file can't be read, for a message that already names it."""
    return error.reason if isinstance(error, ReadFailure) else str(error)


class FileReader:
    def __init__(self, source: str, options: FileOptions, settings: ReadSettings, cache_dir: Path) -> None:
        self.source = source
        self.options = settings.applied_to(options)
        self._settings, self._cache_dir = settings, cache_dir
        self._memo = Memo(cache_dir, self.options)
        self._loaded: dict[Part, DataFile] = {}
        self._loading = forks.lock()

    def forget(self) -> None:
        self._memo, self._loaded = Memo(self._cache_dir, self.options), {}

    def sheets(self, file: Stored) -> list[str]:
        from planloom.data.files.formats.workbook import sheets

        return list(self._shared("sheets", file, lambda: sheets(self._location(Part(file)).path)))

    def firsts(self, file: Stored) -> list[Part]:
        """The first table of the file, or of each sheet if it has several."""
        sheets = self.sheets(file) if FORMATS[file.suffix] == "workbook" else ()
        return [Part(file, sheet) for sheet in sheets] if len(sheets) > 1 else [Part(file)]

    def stack(self, first: Part) -> list[Part]:
        """Every table of the same file or sheet."""
        return [first._replace(position=position) for position in range(len(self._headers(first)))]

    def header(self, part: Part) -> tuple[str, ...]:
        return self._headers(part)[part.position]

    def holds_table(self, file: Stored) -> bool:
        from planloom.data.files.formats.csv_tables import holds_table

        try:
            return bool(self._shared("is a table", file, lambda: holds_table(self._location(Part(file)).path)))
        except ReadFailure:
            return False

    def cells(self, part: Part) -> list[list[Any]]:
        from planloom.data.files.formats.readers import cells

        with self.reading(part.file.name):
            return cells(self._location(part))

    def read(self, part: Part) -> tuple[pa.Table, Findings]:
        """The whole table, in memory."""
        from planloom.data.files.formats.readers import read

        with self.reading(part.file.name):
            return read(self._location(part))

    def columns(self, part: Part) -> tuple[str, ...]:
        layout = self._unconverted(part)
        return layout.names if layout else self.load(part).parquet.columns

    def load(self, part: Part, columns: Collection[str] | None = None) -> DataFile:
        """A typed copy that has at least these columns, or all."""
        from planloom.data.files.conversion import load

        subset = None if columns is None else self._subset(part, columns)
        with self.reading(part.file.name):
            location = self._location(part)
            version = settled_stamp(location.path)
            file = self._current(part, version)
            if file is None or file.subset != subset:
                with self._one_at_a_time():
                    file = self._loaded[part] = load(location, version, self._cache_dir, subset)
        return file

    def load_family(self, name: str, members: Mapping[str, Part]) -> DataFile:
        from planloom.data.files.conversion import load_family

        try:
            with self.reading(name):
                locations = {filename: self._location(part) for filename, part in members.items()}
                with self._one_at_a_time():
                    return load_family(locations, self._cache_dir)
        except ReadFailure as failure:
            if not isinstance(failure.__context__, limits.OutOfTime):
                for part in members.values():
                    self.load(part)  # Its error names the file.
            raise

    def plain(self, file: Stored) -> Path:
        return archives.unpacked(file, self._cache_dir)

    def remembered(self, what: Hashable, file: Stored, find: Callable[[], T]) -> T:
        with self.reading(file.name):
            return self._memo.get(what, file, find)

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        import pyarrow as pa

        try:
            with self._settings.limited():
                yield
        except TimeoutError:
            raise  # A deadline, from a token, though Python counts it as an OSError.
        except (OSError, pa.ArrowException, UnreadableFile) as error:
            raise ReadFailure(f'{name} (source "{self.source}") can\'t be read. {error}', str(error)) from None

    def _shared(self, what: Hashable, file: Stored, find: Callable[[], Any]) -> Any:
        with self.reading(file.name):
            return self._memo.shared(what, file, find)

    def _location(self, part: Part) -> TableLocation:
        path = self.plain(part.file)
        self.remembered("is within limits", part.file, lambda: limits.require_readable(path))
        return TableLocation(path, part.sheet, self.options, part.position)

    def _headers(self, part: Part) -> list[tuple[str, ...]]:
        from planloom.data.files.formats.readers import headers

        first = part._replace(position=0)
        return list(
            map(tuple, self._shared(("headers", part.sheet), part.file, lambda: headers(self._location(first))))
        )

    def _unconverted(self, part: Part) -> CsvLayout | None:
        """The layout of a large CSV file that has no whole copy yet."""
        from planloom.data.files.conversion import cached
        from planloom.data.files.formats.readers import large_layout

        if FORMATS[part.file.suffix] != "delimited" or part.position:
            return None
        with self.reading(part.file.name):
            location = self._location(part)
            version, file = settled_stamp(location.path), self._loaded.get(part)
            if version.size < _LARGE_BYTES or (file and file.subset is None and self._current(part, version)):
                return None
            if cached(location, version, self._cache_dir):
                return None
            return self.remembered("layout", part.file, lambda: large_layout(location))

    def _subset(self, part: Part, columns: Collection[str]) -> ColumnSubset | None:
        """A query that needs more than the first one did converts everything, so that no third reading is needed."""
        from planloom.data.files.formats.readers import ColumnSubset

        if (layout := self._unconverted(part)) is None:
            return None
        with self.reading(part.file.name):
            file = self._current(part, settled_stamp(layout.path))
        wanted = tuple(name for name in layout.names if name in columns) or layout.names[:1]
        if file:
            wanted = file.parquet.columns if set(columns) <= set(file.parquet.columns) else layout.names
        return ColumnSubset(layout, wanted) if wanted != layout.names else None

    def _current(self, part: Part, version: Stamp) -> DataFile | None:
        file = self._loaded.get(part)
        return file if file and file.stamp == version and file.parquet.path.exists() else None

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """A thread that waits here then finds the other's copy in the cache."""
        while not self._loading.acquire(timeout=cancellation.CHECK_SECONDS):
            cancellation.check()
        try:
            yield
        finally:
            self._loading.release()
