"""Large values, in files named by the digest of what they hold. Tables are Parquet.

A blob is whole or absent. Its holder's claim is committed before it is written, and it is erased only inside a
write transaction that sees no claim, so erasing never races with a run that needs it.
"""

import hashlib
import itertools
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import sqlalchemy as sa

from planloom.errors import StorageError
from planloom.storage.database import Database, timestamp
from planloom.storage.schema import claims
from planloom.values import Table

_BATCH_ROWS = 128 * 1024
_PARTIAL = ".partial"
_ABANDONED_AFTER_SECONDS = 3600


def digest_of(name: str) -> str:
    return name.partition(".")[0]


class Blobs:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder = folder
        self._database = database

    def put_table(self, table: Table, holder: str) -> str:
        return self._put(f"{table.digest}.parquet", holder, lambda file: write_parquet(table, file))

    def put_bytes(self, data: bytes, suffix: str, holder: str) -> str:
        return self._put(hashlib.sha256(data).hexdigest() + suffix, holder, lambda file: file.write(data))

    def table(self, name: str, *, rows: int | None = None) -> Table:
        """The table, or just its first `rows`."""
        with self._reading(name) as path:
            table = read_parquet(path, rows)
        return Table(table.arrow, known_digest=digest_of(name) if rows is None else None)

    def content(self, name: str) -> bytes:
        with self._reading(name) as path:
            data = path.read_bytes()
            if not name.endswith(".parquet") and hashlib.sha256(data).hexdigest() != digest_of(name):
                raise ValueError("its content is not what was stored")
        return data

    def claim(self, connection: sa.Connection, name: str, holder: str) -> None:
        claim = self._database.insert(claims).values(blob=name, holder=holder, created=timestamp())
        connection.execute(claim.on_conflict_do_nothing())

    def claimed_by(self, connection: sa.Connection, holder: str) -> list[str]:
        return list(connection.scalars(sa.select(claims.c.blob).where(claims.c.holder == holder)))

    def release(self, connection: sa.Connection, holder: str) -> list[str]:
        """Drops a holder's claims, and gives the blobs to pass to `erase` once that is committed."""
        return list(connection.scalars(claims.delete().where(claims.c.holder == holder).returning(claims.c.blob)))

    def erase(self, names: Iterable[str]) -> list[int]:
        """Erases those of these blobs that nothing claims, and gives their sizes."""
        sizes = []
        for name in names:
            with self._database.write() as connection, suppress(FileNotFoundError):
                if connection.scalar(sa.select(claims.c.blob).where(claims.c.blob == name).limit(1)) is None:
                    size = self._path(name).stat().st_size
                    self._path(name).unlink()
                    sizes.append(size)
        return sizes

    def sweep(self) -> list[int]:
        """Erases every blob that nothing claims, and what killed writers left. Gives their sizes."""
        # Listed before the claims are read, so that a file that is being written is seen with its claim.
        paths = list(self._folder.glob("*/*"))
        with self._database.read() as connection:
            claimed = set(connection.scalars(sa.select(claims.c.blob)))
        unclaimed = []
        for path in paths:
            with suppress(FileNotFoundError):
                is_partial = path.suffix == _PARTIAL
                blob = path.name.rsplit(".", 2)[0] if is_partial else path.name
                if blob not in claimed or (is_partial and _is_old(path)):
                    unclaimed.append(path.name)
        return self.erase(unclaimed)

    def _path(self, name: str) -> Path:
        return self._folder / name[:2] / name

    def _put(self, name: str, holder: str, write: Callable[[BinaryIO], object]) -> str:
        with self._database.write() as connection:
            self.claim(connection, name, holder)
        path = self._path(name)
        if path.exists():
            return name
        partial = path.with_name(f"{name}.{secrets.token_hex(4)}{_PARTIAL}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
            _sync(path.parent)
        except OSError as error:
            raise StorageError(
                f"The workspace can't be written to: {error.strerror or error} ({self._folder}). "
                "Free some disk space, or mend its permissions, then resume the run."
            ) from error
        finally:
            with suppress(OSError):
                partial.unlink()
        return name

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        path = self._path(name)
        try:
            yield path
        except FileNotFoundError as error:
            raise StorageError(f"The stored data {path} is gone: its artifact or run was deleted.") from error
        except (OSError, ValueError) as error:
            raise StorageError(f"The stored data {path} is damaged: {error}. Restore it from a backup.") from error


def write_parquet(table: Table, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    # Blobs are read whole, so statistics are no use. A column that outgrows a small dictionary needs none.
    options = {"write_statistics": False, "dictionary_pagesize_limit": 64 * 1024, "compression": "lz4"}
    pq.write_table(table.arrow, file, write_page_checksum=True, **options)


def read_parquet(source: Any, rows: int | None = None) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20) as file:
        # In batches, because a whole column grows by doubling, and takes twice its size on the way.
        batches = (
            file.iter_batches(_BATCH_ROWS if rows is None else max(rows, 1), use_threads=False)
            if file.metadata.num_rows
            else ()
        )
        wanted = batches if rows is None else itertools.islice(batches, 1)
        return Table.of(pa.Table.from_batches(wanted, file.schema_arrow).slice(0, rows))


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
