"""A folder's files as a table, whatever their format. Content is read last, and only for the rows that need it."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from planloom import cancellation
from planloom.data.backend import DeferredColumn, Scan, ScanRequest
from planloom.data.catalog.profile import profile
from planloom.data.files import documents
from planloom.data.files.archives import RawFiles, Stored
from planloom.data.files.reader import FileReader, reason_of
from planloom.data.records import ColumnInfo, Doubt, QueryContext, TableInfo
from planloom.errors import ToolError

if TYPE_CHECKING:
    import pyarrow as pa

NAME = "files"
COLUMNS = ("path", "type", "size", "content")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
# A document's type is the one that search gives it.
_TYPES = {**documents.TYPES, ".jpg": "jpeg", ".tif": "tiff"}


def names() -> Iterator[str]:
    """Those that it may have, in order of preference."""
    yield NAME
    yield from (f"{NAME}_{number}" for number in itertools.count(2))


def is_worth_listing(files: Mapping[str, Stored]) -> bool:
    """Whether there is anything for a model to look at."""
    return any(path.lower().endswith((*IMAGE_SUFFIXES, ".pdf")) for path in files)


def describe(name: str, sql_name: str, files: Mapping[str, Stored]) -> TableInfo:
    """No file is read."""
    columns = profile("path", "VARCHAR", files), profile("type", "VARCHAR", map(_type, files))
    note = "A row for each file. `content` is its bytes: give an image's or a PDF's to a primitive, which sees it."
    return TableInfo(
        name,
        sql_name,
        (*columns, ColumnInfo("size", "BIGINT"), ColumnInfo("content", "BLOB")),
        row_count=len(files),
        notes=(note,),
    )


def scan(
    label: str, files: Mapping[str, Stored], request: ScanRequest, reader: FileReader, context: QueryContext
) -> Scan:
    """A file that can't be read still has a row, with no size or no content."""
    import pyarrow as pa

    chosen = [each.values for each in request.conditions if (each.column, each.operator) == ("path", "=")]
    paths = [path for path in sorted(files) if all(path in values for values in chosen)][: request.limit]
    sizes: dict[str, int] = {}
    doubts = []
    with closing(RawFiles()) as raw:
        for path in paths if {"size", "content"} & set(request.columns) else ():
            cancellation.check()
            try:
                with reader.reading(path):
                    sizes[path] = raw.size(files[path])
            except ToolError as error:
                doubts.append(_unread(label, path, error))
    schema = pa.schema(zip(COLUMNS, (pa.string(), pa.string(), pa.int64(), pa.large_binary()), strict=True))
    table = pa.table([paths, list(map(_type, paths)), list(map(sizes.get, paths)), [None] * len(paths)], schema)
    read = partial(_with_content, label, table, files, sizes, reader, context)
    return Scan(table, doubts=tuple(doubts), deferred=DeferredColumn("content", "path", read))


def _with_content(
    label: str,
    table: pa.Table,
    files: Mapping[str, Stored],
    sizes: Mapping[str, int],
    reader: FileReader,
    context: QueryContext,
    needed: Collection[object] | None,
) -> Scan:
    import pyarrow as pa

    paths = [path for path in sizes if needed is None or path in needed]
    context.require_room(sum(sizes[path] for path in paths), f"The content of these {len(paths):,} files of {label}")
    contents, doubts = {}, []
    with closing(RawFiles()) as raw:
        for path in paths:
            cancellation.check()
            try:
                with reader.reading(path):
                    contents[path] = raw.content(files[path])
            except ToolError as error:
                doubts.append(_unread(label, path, error))
    column = pa.array(map(contents.get, table["path"].to_pylist()), pa.large_binary())
    return Scan(table.set_column(COLUMNS.index("content"), "content", column), doubts=tuple(doubts))


def _unread(label: str, path: str, error: ToolError) -> Doubt:
    return Doubt(
        "Files could not be read", f"{path} can't be read, so its content is NULL. {reason_of(error)}", table=label
    )


def _type(path: str) -> str:
    suffix = PurePosixPath(path).suffix.lower()
    return _TYPES.get(suffix, suffix.removeprefix("."))
