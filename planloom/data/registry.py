"""Chooses the back end for a source. A new kind of source is a `Backend` and a line in `_choose`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from planloom.data.backend import Backend
from planloom.data.databases.base import DatabaseBackend
from planloom.data.databases.sqlite.backend import SQLiteBackend
from planloom.data.databases.sqlite.connection import is_database
from planloom.data.files.archives import Stored, is_zip
from planloom.data.files.backend import FileBackend, WorkbookBackend
from planloom.data.files.folder import FolderBackend
from planloom.data.files.formats import FORMATS, check_options, is_workbook
from planloom.data.files.formats.options import split
from planloom.data.files.frame import FrameBackend
from planloom.data.files.pattern import GlobBackend, matches, split_pattern
from planloom.data.files.reader import FileReader, ReadSettings
from planloom.data.names import find
from planloom.data.records import Source
from planloom.errors import UsageError, redact, suggest
from planloom.text import short_repr
from planloom.values.codec import is_tabular

# Each already means something as the first part of a table's name.
_RESERVED = ("artifacts", "information_schema", "memory", "pg_catalog", "system", "temp")
_SUPPORTED = (
    f"A source is a database, a URL, a file ({', '.join(FORMATS)}), which may be gzipped, "
    "a folder, zip file or glob of such files, or a frame."
)


def check_name(name: object, earlier: Iterable[str]) -> None:
    if not isinstance(name, str) or not name.isidentifier():
        example = re.sub(r"\W+|^(?=\d)|^$", "_", redact(str(name)))
        raise UsageError(
            f"{redact(repr(name))} can't name a source: use letters, digits and underscores, and no digit first, "
            f'as in "{example}".'
        )
    if name.lower() in _RESERVED:
        raise UsageError(f'"{name}" can\'t name a source, as it has a meaning in queries. Try "{name}_data".')
    if other := find(name, earlier):
        raise UsageError(f'The sources "{other}" and "{name}" differ only in case, which SQL ignores. Rename one.')


def open_backend(name: str, source: Source, cache_dir: Path, reading: ReadSettings) -> Backend:
    """Checks what can be checked without reading any data."""
    backend = _choose(name, source, cache_dir, reading)
    if source.writable and not isinstance(backend, DatabaseBackend):
        raise UsageError(f'Source "{name}" is not a database, so it can\'t be writable. Leave out `writable`.')
    if source.tables is not None and backend.is_table:
        raise UsageError(f'Source "{name}" is one table, so there are none to choose. Leave out `tables`.')
    return backend


def _choose(name: str, source: Source, cache_dir: Path, reading: ReadSettings) -> Backend:
    if is_tabular(source.url):
        return FrameBackend(name, source)
    if not isinstance(source.url, str | os.PathLike) or source.url == "":
        raise UsageError(f'Source "{name}" is {short_repr(source.url)}, which is no path, URL or frame. {_SUPPORTED}')
    location = os.fspath(source.url)
    if url := re.fullmatch(r"sqlite(?:\+pysqlite)?:///(.+)", location):
        return SQLiteBackend(name, source, _existing(name, url[1]))
    if location.startswith("salesforce://"):
        from planloom.data.databases.salesforce.backend import SalesforceBackend

        return SalesforceBackend(name, source)
    if url := re.fullmatch(r"duckdb:///(.+)|(.+\.(?:duckdb|ddb))", location):
        from planloom.data.databases.duckdb_file.backend import DuckDBBackend

        return DuckDBBackend(name, source, _existing(name, url[1] or url[2]))
    if re.match(r"[\w+.-]+://", location):
        from planloom.data.databases.server.backend import ServerBackend

        return ServerBackend(name, source)
    location, options = split(location)
    reader = FileReader(name, options, reading, cache_dir)
    if pattern := _pattern(name, location):
        return GlobBackend(name, source, *pattern, reader)
    path = _existing(name, location)
    if path.is_dir() or is_zip(path):
        return FolderBackend(name, source, path, reader)
    plain = Path(Stored(path).name)
    check_options(plain, options)
    if is_workbook(plain):
        return WorkbookBackend(name, source, path, reader)
    if plain.suffix.lower() in FORMATS:
        return FileBackend(name, source, path, reader)
    if is_database(path):
        return SQLiteBackend(name, source, path)
    raise UsageError(f'Source "{name}" is {path}, which is of no known format. {_SUPPORTED}')


def _pattern(name: str, location: str) -> tuple[Path, str] | None:
    pattern = split_pattern(Path(os.path.expanduser(location)).absolute())  # noqa: PTH111 (Path's can raise)
    if pattern and not matches(*pattern):
        raise UsageError(redact(f'Source "{name}" is {location}, but no such file matches it. Check the path.'))
    return pattern


def _existing(name: str, location: str) -> Path:
    try:
        path = Path(location).expanduser().absolute()
        if path.is_file() or path.is_dir():
            return path
        hint = suggest(path.name, [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else [])
    except (OSError, RuntimeError) as error:
        raise UsageError(redact(f'Source "{name}" can\'t be read: {error}. Check the path.')) from None
    raise UsageError(redact(f'Source "{name}" is {path}, but there is no such file.{hint or " Check the path."}'))
