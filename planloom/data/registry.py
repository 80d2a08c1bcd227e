"""Chooses the back end for a source. A new kind of source is a `Backend` and a line in `_choose`."""

import os
import re
from pathlib import Path

from planloom.data.backend import Backend
from planloom.data.databases.base import DatabaseBackend
from planloom.data.databases.sqlite.backend import SQLiteBackend
from planloom.data.databases.sqlite.connection import is_database
from planloom.data.files.backend import FileBackend, FolderBackend, WorkbookBackend
from planloom.data.files.formats import FORMATS, check_options, is_workbook
from planloom.data.files.formats.options import split
from planloom.data.files.frame import FrameBackend
from planloom.data.records import Source
from planloom.errors import UsageError, redact, suggest
from planloom.text import short_repr
from planloom.values.codec import is_tabular

_SUPPORTED = f"A source is a database, a URL, a file ({', '.join(FORMATS)}), a folder of such files, or a frame."


def open_backend(name: str, source: Source, cache_dir: Path) -> Backend:
    """Checks what can be checked without reading any data."""
    backend = _choose(name, source, cache_dir)
    if source.writable and not isinstance(backend, DatabaseBackend):
        raise UsageError(f'Source "{name}" is not a database, so it can\'t be writable. Leave out `writable`.')
    if source.tables is not None and backend.is_table:
        raise UsageError(f'Source "{name}" is one table, so there are none to choose. Leave out `tables`.')
    return backend


def _choose(name: str, source: Source, cache_dir: Path) -> Backend:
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
    path = _existing(name, location)
    if path.is_dir():
        return FolderBackend(name, source, path, options, cache_dir)
    check_options(path, options)
    if is_workbook(path):
        return WorkbookBackend(name, source, path, options, cache_dir)
    if path.suffix.lower() in FORMATS:
        return FileBackend(name, source, path, options, cache_dir)
    if is_database(path):
        return SQLiteBackend(name, source, path)
    raise UsageError(f'Source "{name}" is {path}, which is of no known format. {_SUPPORTED}')


def _existing(name: str, location: str) -> Path:
    try:
        path = Path(location).expanduser().absolute()
        if path.is_file() or path.is_dir():
            return path
        hint = suggest(path.name, [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else [])
    except (OSError, RuntimeError) as error:
        raise UsageError(redact(f'Source "{name}" can\'t be read: {error}. Check the path.')) from None
    raise UsageError(redact(f'Source "{name}" is {path}, but there is no such file.{hint or " Check the path."}'))
