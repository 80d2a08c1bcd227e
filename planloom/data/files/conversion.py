"""A table of a data file, as Parquet: the file itself, or a typed copy in the cache for any process to reuse."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from planloom.data.backend import ParquetFile
from planloom.data.files.formats import Findings, TableLocation, UnreadableFile, parquet, readers, renamed, uniting
from planloom.data.files.formats.readers import ColumnSubset
from planloom.data.files.stamp import Stamp, settled_stamp, stamp
from planloom.data.names import unique
from planloom.data.records import Doubt

# Raise it when a format reads the same file differently, so that old copies are made again.
READER_VERSION = 6


@dataclass(frozen=True)
class DataFile:
    stamp: Stamp
    parquet: ParquetFile
    findings: Findings
    subset: ColumnSubset | None = None
    """The columns that the copy holds, unless it holds all."""

    def head(self, rows: int) -> pa.Table:
        """Fewer, if they are very large."""
        with pq.ParquetFile(self.parquet.path) as file:
            batches: list[pa.RecordBatch] = []
            for batch in parquet.batches(file, rows):
                batches.append(batch.slice(0, rows - sum(map(len, batches))))
                if sum(map(len, batches)) == rows or sum(each.nbytes for each in batches) > parquet.BATCH_BYTES:
                    break
            return pa.Table.from_batches(batches, file.schema_arrow).rename_columns(list(self.parquet.columns))


def cached(part: TableLocation, version: Stamp, cache_dir: Path) -> DataFile | None:
    """The copy of the whole table, if there is a sound one."""
    return _reopened(_copy_path(part, version, cache_dir, None), version)


def load(part: TableLocation, version: Stamp, cache_dir: Path, subset: ColumnSubset | None = None) -> DataFile:
    if readers.format_of(part) is None:
        return _opened(part.path, version, Findings())
    copy = _copy_path(part, version, cache_dir, subset.columns if subset else None)
    if not (file := _reopened(copy, version)):
        file = _opened(copy, version, _make(copy, {part.path: version}, lambda at: readers.write(part, at, subset)))
        prefix, current, _ = copy.name.split("-")
        for old in cache_dir.glob(f"{prefix}-*"):
            if not old.name.startswith(f"{prefix}-{current}"):
                old.unlink(missing_ok=True)
    return replace(file, subset=subset)


def load_family(members: Mapping[str, TableLocation], cache_dir: Path) -> DataFile:
    """One table of all the members' rows, with each member's key in the last column, `filename`."""
    versions = {part.path: settled_stamp(part.path) for part in members.values()}
    newest = max(versions.values(), key=lambda version: version.changed)
    folder = os.path.commonpath([path.parent for path in versions])
    keys = ("family", folder), (versions, READER_VERSION), dict(members)
    copy = cache_dir / f"{'-'.join(map(_digest, keys))}.parquet"
    if file := _reopened(copy, newest):
        return file
    findings = _make(copy, versions, lambda target: uniting.write(members, target))
    # A folder may have several families, so only the copies from before this one last changed are taken to be stale.
    for old in cache_dir.glob(f"{copy.name.partition('-')[0]}-*"):
        with suppress(OSError):
            if old.stem != copy.stem and old.stat().st_mtime_ns < newest.changed:
                old.unlink()
    return _opened(copy, newest, findings)


def _make(copy: Path, versions: Mapping[Path, Stamp], write: Callable[[Path], Findings]) -> Findings:
    copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=copy.parent) as folder:
        findings = write(draft := Path(folder, "draft"))
        if any(stamp(path) != version for path, version in versions.items()):
            raise UnreadableFile("It changed while it was being read. Run the query again.")
        draft.replace(copy)
        draft.write_text(json.dumps(asdict(findings)))
        draft.replace(copy.with_suffix(".json"))
    return findings


def _copy_path(part: TableLocation, version: Stamp, cache_dir: Path, columns: Sequence[str] | None) -> Path:
    keys = str(part.path), (version, READER_VERSION), (part.sheet, part.position, part.options, columns)
    return cache_dir / f"{'-'.join(map(_digest, keys))}.parquet"


def _reopened(copy: Path, version: Stamp) -> DataFile | None:
    try:
        stored = json.loads(copy.with_suffix(".json").read_text())
        return _opened(copy, version, Findings(**stored | {"doubts": [Doubt(**doubt) for doubt in stored["doubts"]]}))
    except (OSError, ValueError):
        return None  # Not made yet, or damaged.


def _opened(path: Path, version: Stamp, findings: Findings) -> DataFile:
    with pq.ParquetFile(path) as file:
        facts, (names, repeats) = file.metadata, unique(file.schema_arrow.names)
    stored = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    size = stored + 16 * facts.num_rows * facts.num_columns
    findings = replace(findings, doubts=findings.doubts + renamed(repeats))
    return DataFile(version, ParquetFile(path, version, facts.num_rows, size, tuple(names)), findings)


def _digest(value: object) -> str:
    return hashlib.sha256(os.fsencode(repr(value))).hexdigest()[:20]
