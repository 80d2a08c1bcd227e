"""Reads Parquet in pieces of a bounded size, since a small file may repeat one huge value in every row."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from planloom import cancellation
from planloom.data.files.formats import limits

BATCH_BYTES = 2**25
_PROBED_ROWS = 8


def batches(file: pq.ParquetFile, most_rows: int = 2**16) -> Iterator[pa.RecordBatch]:
    probe = next(file.iter_batches(_PROBED_ROWS), None)
    rows = most_rows if probe is None else BATCH_BYTES * len(probe) // max(probe.nbytes, 1)
    for batch in file.iter_batches(max(1, min(rows, most_rows))):
        cancellation.check()
        yield batch


def whole(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        pieces, size = [], 0
        for batch in batches(file):
            limits.require_room(size := size + batch.nbytes, "Holding it")
            pieces.append(batch)
        return pa.Table.from_batches(pieces, file.schema_arrow)
