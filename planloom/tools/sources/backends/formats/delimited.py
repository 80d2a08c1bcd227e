"""CSV and TSV files. Every row arrives or the file is refused, with the line that is wrong.

The file is streamed twice, to judge each column's type and then to convert it, so its size doesn't matter. Arrow
reads a regular file. Python's stricter, slower reader takes over where rows differ in length, and checks the
quoting where a cell spans lines, since a stray quote would otherwise swallow the rows after it.
"""

import codecs
import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from planloom.tools.sources.backends.formats import Note, Unreadable
from planloom.tools.sources.backends.formats.inference import ColumnType
from planloom.tools.sources.naming import unique

_BLOCK = 2**21
_BATCH_ROWS = 20_000
Poll = Callable[[], None]


@dataclass(frozen=True)
class _Layout:
    path: Path
    encoding: str
    delimiter: str
    header: list[str]
    header_lines: int


Reader = Callable[[_Layout], Iterator[list[pa.Array]]]


def convert(path: Path, target: Path, poll: Poll) -> list[Note]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    layout = _layout(path, _encoding(path, poll))
    try:
        return _convert(layout, _regular_batches, target, poll)
    except pa.ArrowInvalid:
        return _convert(layout, _ragged_batches, target, poll)


def _convert(layout: _Layout, read: Reader, target: Path, poll: Poll) -> list[Note]:
    names, renamed = unique([name.strip() or f"column_{n}" for n, name in enumerate(layout.header, 1)])
    types = [ColumnType() for _ in names]
    spans_lines = False
    for batch in read(layout):
        for kind, cells in zip(types, batch, strict=True):
            poll()
            kind.see(cells)
            spans_lines = spans_lines or _has_line_end(cells)
    short_rows = _count_short_rows(layout, poll) if spans_lines or read is _ragged_batches else 0

    empty_rows = 0
    schema = pa.schema([(name, kind.type) for name, kind in zip(names, types, strict=True)])
    with pq.ParquetWriter(target, schema) as writer:
        for batch in read(layout):
            poll()
            table = pa.table([kind.convert(cells) for kind, cells in zip(types, batch, strict=True)], schema=schema)
            if all(cells.null_count for cells in batch):
                table = table.filter(reduce(pc.or_, map(pc.is_valid, batch)))
                empty_rows += len(batch[0]) - table.num_rows
            writer.write_table(table, row_group_size=_BATCH_ROWS)

    notes = [Note(None, text) for text in renamed]
    if layout.encoding == "cp1252":
        notes.append(
            Note(None, "It is not UTF-8, and was read as Windows-1252. If letters look wrong, save it as UTF-8.")
        )
    if short_rows:
        notes.append(Note(None, f"Rows with fewer cells than the header ({short_rows:,}) were filled with NULL."))
    if empty_rows:
        notes.append(Note(None, f"Rows with nothing in any cell ({empty_rows:,}) were skipped."))
    for name, kind in zip(names, types, strict=True):
        if kind.markers:
            notes.append(Note(name, f'In column "{name}", {" and ".join(kind.markers)} became NULL.'))
    return notes


def _encoding(path: Path, poll: Poll) -> str:
    with path.open("rb") as file:
        block = file.read(_BLOCK)
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if b"\0" in block[:2]:
            return "utf-16-le" if block[0] else "utf-16-be"
        if block.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
            raise Unreadable("It is a workbook or an archive, not text. Export or unpack it as CSV.")
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block:
                poll()
                decoder.decode(block)
                block = file.read(_BLOCK)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return "cp1252"
    return "utf-8"


def _layout(path: Path, encoding: str) -> _Layout:
    def evidence(delimiter: str) -> tuple[bool, int, int]:
        with path.open(encoding=_without_mark(encoding), errors="replace", newline="") as file:
            widths = [
                len(row) for row in islice(filter(None, csv.reader(file.readlines(2**16), delimiter=delimiter)), 50)
            ]
        if not widths or widths[0] == 1:
            return False, 0, 0
        return True, 100 * widths.count(widths[0]) // len(widths), widths[0]

    delimiter = "\t" if path.suffix.lower() == ".tsv" else max(",;\t|", key=evidence)
    for line, row in _rows(path, encoding, delimiter):
        if any(row):
            return _Layout(path, encoding, delimiter, row, line)
    raise Unreadable("It is empty. It needs at least a line of column names.")


def _rows(path: Path, encoding: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it ends."""
    with path.open(encoding=_without_mark(encoding), newline="") as file:
        reader, line = csv.reader(file, delimiter=delimiter, strict=True), 0
        try:
            for row in reader:
                line = reader.line_num
                yield line, row
        except csv.Error as error:
            raise Unreadable(
                f'The row on line {line + 1:,} has a stray quote ({error}). Close it, or write a " in a cell as "".'
            ) from None
        except UnicodeError:
            raise Unreadable("It is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.") from None


def _data_rows(layout: _Layout) -> Iterator[list[str]]:
    width = len(layout.header)
    for line, row in _rows(layout.path, layout.encoding, layout.delimiter):
        if any(row[width:]):
            raise Unreadable(
                f"Line {line:,} has {len(row)} cells, but the header has {width}. "
                f"Quote any cell that holds {layout.delimiter!r}, and remove any title above the column names."
            )
        if line > layout.header_lines and (row or width == 1):
            yield row[:width]


def _count_short_rows(layout: _Layout, poll: Poll) -> int:
    rows, count = _data_rows(layout), 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        poll()
        count += sum(0 < len(row) < len(layout.header) for row in batch)
    return count


def _regular_batches(layout: _Layout) -> Iterator[list[pa.Array]]:
    names = [str(position) for position in range(len(layout.header))]
    if layout.header_lines > 1:
        raise pa.ArrowInvalid("The header is not the first line.")
    try:
        with arrow_csv.open_csv(
            layout.path,
            arrow_csv.ReadOptions(column_names=names, skip_rows=1, encoding=layout.encoding, block_size=_BLOCK),
            # In a file of one column a blank line may be a row, so it is counted.
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True, ignore_empty_lines=len(names) > 1
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        ) as reader:
            for batch in reader:
                yield batch.columns
    except UnicodeError as error:
        raise pa.ArrowInvalid(str(error)) from None


def _ragged_batches(layout: _Layout) -> Iterator[list[pa.Array]]:
    rows, width = _data_rows(layout), len(layout.header)
    while batch := [row + [""] * (width - len(row)) for row in islice(rows, _BATCH_ROWS)]:
        yield [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*batch, strict=True)]


def _has_line_end(cells: pa.Array) -> bool:
    text = bytes(cells.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text


def _without_mark(encoding: str) -> str:
    return "utf-8-sig" if encoding == "utf-8" else encoding
