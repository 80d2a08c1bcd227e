"""Types the columns of one or more tables of text together, and writes them as Parquet.

The rows are streamed, so their number doesn't matter: once, and again if a late cell changes a column's type.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from planloom import cancellation
from planloom.data.files.formats import Findings
from planloom.data.files.formats.grid import Row
from planloom.data.files.formats.inference import ColumnConverter
from planloom.data.files.formats.numbers import NumberStyle
from planloom.data.files.formats.options import FileOptions
from planloom.data.files.formats.streaming import BATCH_ROWS, StartAgain, Stream
from planloom.values.tables import as_text


@dataclass
class HeldTable:
    """A table whose cells are in memory, and have no types yet."""

    columns: Mapping[str, Row]
    style: NumberStyle
    findings: Findings

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def batches(self, names: Collection[str]) -> Iterator[dict[str, pa.Array]]:
        wanted = {name: cells for name, cells in self.columns.items() if name in names}
        for start in range(0, max(map(len, wanted.values())), 10 * BATCH_ROWS):
            yield {name: _as_texts(cells[start : start + 10 * BATCH_ROWS]) for name, cells in wanted.items()}


def _as_texts(cells: Row) -> pa.Array:
    return pa.array([cell if cell is None or type(cell) is str else as_text(cell) for cell in cells], pa.string())


TextTable = Stream | HeldTable


def write(
    tables: Sequence[TextTable],
    names: Sequence[str],
    options: FileOptions,
    target: Path,
    labels: Mapping[str, list[str]] = {},
) -> Findings:
    """Gives the findings of the types. `names` ignore case. `labels` are more columns, with a value for each table."""
    style = NumberStyle.shared(table.style for table in tables)
    columns = [ColumnConverter(name, options, style) for name in names]
    while True:  # Formats are only ever ruled out, so this ends.
        with suppress(StartAgain):
            _write(_batches(tables, names, labels), columns, [*names, *labels], target)
            break
    found = Findings()
    for column in columns:
        found.add(column.findings())
    return found


def _batches(
    tables: Sequence[TextTable], names: Sequence[str], labels: Mapping[str, list[str]]
) -> Iterator[list[pa.Array]]:
    """Small tables are put together, since a batch has a cost of its own."""
    waiting: list[list[pa.Array]] = []
    for position, table in enumerate(tables):
        spelling = {name.lower(): name for name in table.names}
        own = [spelling.get(name.lower(), "") for name in names]
        for batch in table.batches(set(own)):
            size = len(next(iter(batch.values())))
            cells = [batch[name] if name else pa.nulls(size, pa.string()) for name in own]
            waiting.append(cells + [pa.repeat(values[position], size) for values in labels.values()])
            if len(tables) == 1 or sum(len(each[0]) for each in waiting) >= BATCH_ROWS:
                yield _joined(waiting)
                waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[list[pa.Array]]) -> list[pa.Array]:
    return batches[0] if len(batches) == 1 else [pa.concat_arrays(cells) for cells in zip(*batches, strict=True)]


def _repetitive(table: pa.Table) -> list[str]:
    """The columns of a few distinct texts, which a query reads faster from a dictionary."""
    texts = {name: cells[:1000] for name, cells in zip(table.column_names, table.columns, strict=True)}
    return [
        name for name, cells in texts.items() if cells.type == pa.string() and 10 * len(cells.unique()) < len(cells)
    ]


def _write(batches: Iterator[list[pa.Array]], columns: list[ColumnConverter], names: list[str], target: Path) -> None:
    writer, is_stale = None, False
    with ExitStack() as stack:
        for batch in batches:
            before = [column.cell_format for column in columns]
            for at, column in enumerate(columns):
                cancellation.check()
                batch[at] = column.convert(batch[at])
            table = pa.table(batch, names=names)
            if writer is None:
                # Packing the copy would take longer than reading the file does.
                plain = {"compression": "none", "use_dictionary": _repetitive(table), "write_statistics": False}
                writer = stack.enter_context(
                    pq.ParquetWriter(target, table.schema, write_batch_size=BATCH_ROWS, **plain)
                )
            elif before != [column.cell_format for column in columns]:
                is_stale = True
            if not is_stale:
                writer.write_table(table)
    if is_stale:
        raise StartAgain
    if writer is None:
        pq.write_table(pa.table({name: pa.array([], pa.string()) for name in names}), target)
