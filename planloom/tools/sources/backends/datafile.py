"""One data file, as Parquet: itself, or a typed copy in the cache that any process may reuse until the file changes."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from planloom.tools.sources.backends import formats
from planloom.tools.sources.backends.base import ParquetFile
from planloom.tools.sources.backends.formats import Note, Unreadable
from planloom.tools.sources.backends.stamp import Stamp, stamp
from planloom.tools.sources.naming import unique

# Raise it when a format reads the same file differently, so that old copies are made again.
_READER_VERSION = 1


@dataclass(frozen=True)
class DataFile:
    stamp: Stamp
    parquet: ParquetFile

    notes: list[Note]

    def head(self, rows: int) -> pa.Table:
        with pq.ParquetFile(self.parquet.path) as file:
            batches = [batch for batch, _ in zip(file.iter_batches(rows), range(1), strict=False)]
            return pa.Table.from_batches(batches, file.schema_arrow).rename_columns(list(self.parquet.columns))


def load(path: Path, version: Stamp, cache_dir: Path, poll: Callable[[], None]) -> DataFile:
    module = formats.FORMATS[path.suffix.lower()]
    if module is None:
        return _opened(path, version, [])
    prefix = _digest(str(path))
    copy = cache_dir / f"{prefix}-{_digest((version, _READER_VERSION))}.parquet"
    notes_path = copy.with_suffix(".json")
    try:
        return _opened(copy, version, [Note(*note) for note in json.loads(notes_path.read_text())])
    except (OSError, ValueError):
        pass  # Not made yet, or damaged.

    cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir) as folder:
        draft = Path(folder, "draft")
        notes = import_module(f"{formats.__name__}.{module}").convert(path, draft, poll)
        if stamp(path) != version:
            raise Unreadable("It changed while it was being read. Run the query again.")
        draft.replace(copy)
        draft.write_text(json.dumps(notes))
        draft.replace(notes_path)
    for old in cache_dir.glob(f"{prefix}-*"):
        if old.stem != copy.stem:
            old.unlink(missing_ok=True)
    return _opened(copy, version, notes)


def _opened(path: Path, version: Stamp, notes: list[Note]) -> DataFile:
    with pq.ParquetFile(path) as file:
        facts, (names, renamed) = file.metadata, unique(file.schema_arrow.names)
    stored = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    size = stored + 16 * facts.num_rows * facts.num_columns
    notes = notes + [Note(None, text) for text in renamed]
    return DataFile(version, ParquetFile(path, version, facts.num_rows, size, tuple(names)), notes)


def _digest(value: object) -> str:
    return hashlib.sha256(os.fsencode(repr(value))).hexdigest()[:20]
