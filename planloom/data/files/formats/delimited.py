"""CSV and TSV files. Every row arrives or the file is refused, with the line that is wrong.

The file is streamed, so its size doesn't matter: once, and again if a late cell changes a column's type. Arrow
reads a regular file. Python's stricter, slower reader takes over where rows differ in length, and checks the
quoting where a cell spans lines, since a stray quote would otherwise swallow the rows after it.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from planloom import cancellation
from planloom.data.files.formats import Findings, UnreadableFile
from planloom.data.files.formats.inference import ColumnConverter
from planloom.data.files.formats.layout import CsvLayout, rows
from planloom.data.files.formats.options import FileOptions
from planloom.data.records import Doubt

_BLOCK = 2**21
_BATCH_ROWS = 20_000
Reader = Callable[[CsvLayout], Iterator[list[pa.Array]]]


def convert(layout: CsvLayout, options: FileOptions, names: Collection[str], target: Path) -> Findings:
    """Writes the named columns as Parquet. Every row is checked in full, whichever they are."""

    def attempt(read: Reader) -> Findings:
        columns = {
            at: ColumnConverter(name, options, layout.delimiter)
            for at, name in enumerate(layout.names)
            if name in names
        }
        while (warnings := _write(layout, read, columns, target)) is None:
            pass  # Formats are only ever ruled out, so this ends.
        found = Findings(doubts=[*layout.doubts, *warnings])
        for column in columns.values():
            found.add(column.findings())
        return found

    try:
        return attempt(_regular_batches)
    except pa.ArrowInvalid:
        return attempt(_ragged_batches)


def _write(layout: CsvLayout, read: Reader, columns: dict[int, ColumnConverter], target: Path) -> list[Doubt] | None:
    """Gives the warnings, or None if a column's format changed after some of it was written."""
    names = [column.name for column in columns.values()]
    writer, is_stale, spans_lines, empty_rows = None, False, False, 0
    with ExitStack() as stack:
        for batch in read(layout):
            cancellation.check()
            spans_lines = spans_lines or (layout.has_quotes and any(map(_has_line_end, batch)))
            kept = _without_empty_rows(batch)
            empty_rows += len(batch[0]) - len(kept[0])
            before = [column.cell_format for column in columns.values()]
            table = pa.table([column.convert(kept[at]) for at, column in columns.items()], names=names)
            if writer is None:
                # Packing the copy would take longer than reading the file does.
                plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
                writer = stack.enter_context(
                    pq.ParquetWriter(target, table.schema, write_batch_size=_BATCH_ROWS, **plain)
                )
            elif before != [column.cell_format for column in columns.values()]:
                is_stale = True
            if not is_stale:
                writer.write_table(table)
    if is_stale:
        return None
    if writer is None:
        pq.write_table(pa.table({name: pa.array([], pa.string()) for name in names}), target)
    warnings = []
    if (spans_lines or read is _ragged_batches) and (short_rows := _count_short_rows(layout)):
        warnings.append(
            Doubt(
                "Short rows were filled with NULL",
                f"Rows with fewer cells than the header ({short_rows:,}) were filled with NULL.",
            )
        )
    if empty_rows:
        warnings.append(
            Doubt("Empty rows were skipped", f"Rows with nothing in any cell ({empty_rows:,}) were skipped.")
        )
    return warnings


def _without_empty_rows(batch: list[pa.Array]) -> list[pa.Array]:
    if not all(cells.null_count for cells in batch):
        return batch
    has_value = reduce(pc.or_, map(pc.is_valid, batch))
    return [cells.filter(has_value) for cells in batch]


def _data_rows(layout: CsvLayout) -> Iterator[list[str]]:
    width = len(layout.names)
    for line, row in rows(layout.path, layout.encoding, layout.delimiter):
        if line <= layout.header_lines:
            continue
        if any(row[width:]):
            raise UnreadableFile(
                f"Line {line:,} has {len(row)} cells, but the header has {width}. Quote any cell that holds "
                f"{layout.delimiter!r}, or add ?header_row=NUMBER or ?delimiter=CHARACTER after the path."
            )
        if width == 1 or len(row) > 1 or "".join(row).strip():
            yield row[:width]


def _count_short_rows(layout: CsvLayout) -> int:
    remaining, count = _data_rows(layout), 0
    while batch := list(islice(remaining, _BATCH_ROWS)):
        cancellation.check()
        count += sum(0 < len(row) < len(layout.names) for row in batch)
    return count


def _regular_batches(layout: CsvLayout) -> Iterator[list[pa.Array]]:
    names = [str(position) for position in range(len(layout.names))]
    try:
        with arrow_csv.open_csv(
            layout.path,
            arrow_csv.ReadOptions(
                column_names=names,
                use_threads=False,
                skip_rows=layout.header_lines,
                encoding=layout.encoding,
                block_size=_BLOCK,
            ),
            # In a file of one column a blank line may be a row, so it is counted.
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char='"' if layout.has_quotes else False,
                newlines_in_values=layout.has_quotes,
                ignore_empty_lines=len(names) > 1,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=not layout.is_ascii,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        ) as reader:
            for batch in reader:
                yield batch.columns
    except UnicodeError as error:
        raise pa.ArrowInvalid(str(error)) from None


def _ragged_batches(layout: CsvLayout) -> Iterator[list[pa.Array]]:
    remaining, width = _data_rows(layout), len(layout.names)
    while batch := [row + [""] * (width - len(row)) for row in islice(remaining, _BATCH_ROWS)]:
        yield [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*batch, strict=True)]


def _has_line_end(cells: pa.Array) -> bool:
    text = bytes(cells.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text
