"""A folder's documents as a table, with a row for each page."""

from __future__ import annotations

from collections.abc import Mapping

from planloom import cancellation
from planloom.data.backend import Scan, ScanRequest
from planloom.data.catalog.profile import profile
from planloom.data.files import documents
from planloom.data.files.archives import Stored
from planloom.data.files.documents import Pages, storable
from planloom.data.files.formats import limits
from planloom.data.files.reader import FileReader, reason_of
from planloom.data.records import ColumnInfo, Doubt, QueryContext, TableInfo
from planloom.errors import ToolError

NAME = "documents"
COLUMNS = ("path", "page", "text")


def describe(name: str, sql_name: str, files: Mapping[str, Stored]) -> TableInfo:
    """No document is read, since a folder of PDFs would hold up every question."""
    columns = profile("path", "VARCHAR", files), ColumnInfo("page", "BIGINT"), ColumnInfo("text", "VARCHAR")
    note = f"The whole text of the folder's documents ({len(files):,}): a row for each page of a PDF, and one row, "
    return TableInfo(name, sql_name, columns, notes=(f"{note}whose page is NULL, for each other file.",))


def scan(files: Mapping[str, Stored], request: ScanRequest, reader: FileReader, context: QueryContext) -> Scan:
    """A document that can't be read still has a row, with no text."""
    import pyarrow as pa

    rows: list[tuple[str, int | None, str | None]] = []
    doubts, size = [], 0
    chosen = [each.values for each in request.conditions if (each.column, each.operator) == ("path", "=")]
    for path, file in files.items():
        if all(path in values for values in chosen):
            found = _pages(file, reader)
            rows += [(path, page, text) for page, text in found.pages] or [(path, None, None)]
            context.require_room(size := size + sum(len(text) for _, text in found.pages), "The documents' text")
            if found.problem:
                doubts.append(Doubt("Documents may not be read in full", f"{path}: {found.problem}"))
    schema = pa.schema(zip(COLUMNS, (pa.string(), pa.int64(), pa.large_string()), strict=True))
    return Scan(pa.table([[row[at] for row in rows] for at in range(len(COLUMNS))], schema), doubts=tuple(doubts))


def _pages(file: Stored, reader: FileReader) -> Pages:
    def read() -> Pages:
        path = reader.plain(file)
        limits.require_room(4 * path.stat().st_size)
        found = documents.read(path)
        is_html = documents.TYPES[file.suffix] == "html"
        pages = [(page, storable(_without_markup(text) if is_html else text)) for page, text in found.pages]
        return Pages(pages, found.problem)

    try:
        if file.suffix == ".pdf":  # The others are as quick to read again.
            return reader.remembered("pages", file, read)
        with reader.reading(file.name):
            return read()
    except ToolError as error:
        cancellation.check()
        return Pages(problem=reason_of(error))


def _without_markup(markup: str) -> str:
    return "\n".join(text for _, text in documents.html_blocks(markup))
