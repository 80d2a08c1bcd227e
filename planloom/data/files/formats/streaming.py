"""The rows of a CSV file's table, as batches of text. Every row arrives or the file is refused, with the wrong line.

Arrow reads a regular file. Python's stricter, slower reader takes over where rows differ in length, and checks the
quoting where a cell spans lines, since a stray quote would otherwise swallow the rows after it.
"""

from collections import deque
from collections.abc import Collection, Iterator
from functools import reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from planloom import cancellation
from planloom.data.files.formats import Findings
from planloom.data.files.formats.cell_formats import matches
from planloom.data.files.formats.finder import mended_rows, too_many_cells
from planloom.data.files.formats.layout import CsvLayout
from planloom.data.files.formats.totals import MAY_BE_TOTALS
from planloom.data.files.formats.vocabulary import TOTAL_WORDS
from planloom.data.records import Doubt

BATCH_ROWS = 20_000
_BLOCK = 2**21
# The first bytes of the commonest words for a total, which spare most cells the pattern.
_STARTS_A_TOTAL = np.isin(np.arange(256), list(b"TtSGZ"))


class StartAgain(Exception):
    """The batches so far are to be thrown away, and read again."""


class Stream:
    def __init__(self, layout: CsvLayout, tidies: bool) -> None:
        self.names, self.style = layout.names, layout.style
        self.findings = layout.findings
        """Complete once every batch has been read."""
        self._layout = layout
        self._tidies = tidies
        self._is_regular = not layout.file.skips_spaces
        # Unless quotes or the encoding are to be checked, or a row may be empty, no other column need be built.
        self._skips_columns = layout.file.is_ascii and not layout.file.has_quotes

    def batches(self, names: Collection[str]) -> Iterator[dict[str, pa.Array]]:
        """Every row is checked in full, whichever columns are wanted."""
        layout, spans_lines, empty, found = self._layout, False, 0, Findings()
        unnamed = set(range(layout.width)) - set(layout.positions)
        wanted = {name: at for name, at in zip(layout.names, layout.positions, strict=True) if name in names}
        built = sorted({*wanted.values(), *unnamed, *([] if layout.label_column is None else [layout.label_column])})
        built = built if self._skips_columns and self._is_regular else list(range(layout.width))
        for batch in self._regular_batches(built) if self._is_regular else self._ragged_batches():
            cancellation.check()
            spans_lines = spans_lines or (layout.file.has_quotes and any(map(_has_line_end, batch)))
            kept = dict(zip(built, _without_empty_rows(batch), strict=True))
            empty += len(batch[0]) - len(kept[built[0]])
            if empty and len(built) < layout.width:
                self._skips_columns = False
                raise StartAgain
            if layout.label_column is not None and (label := _total_label(kept[layout.label_column])):
                said = f'Rows that may be totals of other rows are read as data, such as one of "{label}".'
                found.add(Findings(doubts=[Doubt(MAY_BE_TOTALS, said)]))
            if any(_trimmed(kept[at]).null_count < len(kept[at]) for at in unnamed):
                said = (
                    "A column with no name is empty at both ends of the file, and was left out. It has cells between."
                )
                found.add(Findings(doubts=[Doubt("Cells under no name were left out", said, advice="Name it.")]))
            yield {name: _trimmed(kept[at]) if layout.trims else kept[at] for name, at in wanted.items()}
        short = self._count_short_rows() if spans_lines or not self._is_regular else 0
        self.findings = Findings()
        for more in (layout.findings, mended_rows(empty, short, self._tidies and len(layout.names) > 1), found):
            self.findings.add(more)

    def _rows(self) -> Iterator[list[str]]:
        layout, waiting = self._layout, deque[tuple[int, list[str]]]()
        for numbered in layout.file.rows():
            waiting.append(numbered)
            if len(waiting) <= layout.footer[0]:
                continue
            line, row = waiting.popleft()
            if line <= layout.header_lines:
                continue
            if any(row[layout.width :]):
                raise too_many_cells(line, len(row), layout.width, layout.file.delimiter)
            if layout.width == 1 or len(row) > 1 or "".join(row).strip():
                yield row[: layout.width]

    def _count_short_rows(self) -> int:
        remaining, count = self._rows(), 0
        while batch := list(islice(remaining, BATCH_ROWS)):
            cancellation.check()
            count += sum(0 < len(row) <= self._layout.positions[-1] for row in batch)
        return count

    def _ragged_batches(self) -> Iterator[list[pa.Array]]:
        remaining, width = self._rows(), self._layout.width
        size = min(BATCH_ROWS, 100 * BATCH_ROWS // width)
        while batch := [row + [""] * (width - len(row)) for row in islice(remaining, size)]:
            yield [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*batch, strict=True)]

    def _regular_batches(self, positions: list[int]) -> Iterator[list[pa.Array]]:
        layout, file = self._layout, self._layout.file
        names = [str(position) for position in range(layout.width)]
        try:
            with (
                pa.OSFile(str(file.path)) as whole,
                arrow_csv.open_csv(
                    whole.get_stream(0, whole.size() - layout.footer[1]),
                    arrow_csv.ReadOptions(
                        column_names=names,
                        use_threads=False,
                        skip_rows=layout.header_lines,
                        encoding=file.encoding,
                        block_size=_BLOCK,
                    ),
                    # In a file of one column a blank line may be a row, so it is counted.
                    arrow_csv.ParseOptions(
                        delimiter=file.delimiter,
                        quote_char='"' if file.has_quotes else False,
                        newlines_in_values=file.has_quotes,
                        ignore_empty_lines=len(names) > 1,
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.string()),
                        include_columns=[names[at] for at in positions],
                        check_utf8=not file.is_ascii,
                        null_values=[""],
                        strings_can_be_null=file.has_quotes,
                        quoted_strings_can_be_null=False,
                    ),
                ) as reader,
            ):
                for batch in reader:
                    yield batch.columns if file.has_quotes else list(map(_null_if_empty, batch.columns))
        except (pa.ArrowInvalid, UnicodeError):
            self._is_regular = False
            raise StartAgain from None


def _null_if_empty(cells: pa.Array) -> pa.Array:
    """It is faster than having Arrow compare each cell with its spellings of NULL."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1)
    if (is_filled := bounds[1:] != bounds[:-1]).all():
        return cells
    validity = pa.py_buffer(np.packbits(is_filled, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(cells), [validity, offsets, data])


def _without_empty_rows(batch: list[pa.Array]) -> list[pa.Array]:
    if not all(cells.null_count for cells in batch):
        return batch
    has_value = reduce(pc.or_, map(pc.is_valid, batch))
    return [cells.filter(has_value) for cells in batch]


def _trimmed(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _total_label(cells: pa.Array) -> str | None:
    _, offsets, data = cells.buffers()
    if not data or not len(cells):
        return None
    starts = np.frombuffer(offsets, np.int32, len(cells), 4 * cells.offset)
    likely = np.flatnonzero(_STARTS_A_TOTAL.take(np.frombuffer(data, np.uint8).take(starts, mode="clip")))
    if not len(likely):
        return None
    cells = cells.take(likely)
    labels = cells.filter(matches(f"(?i:{TOTAL_WORDS}):?", cells))
    return str(labels[0]) if len(labels) else None


def _has_line_end(cells: pa.Array) -> bool:
    text = bytes(cells.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text
