"""Large values, named by the digest of what they hold. Tables are Parquet.

A blob is whole or absent, and storing it again repairs one that was damaged. Its holder's claim is committed before it
is written. Once a blob's last claim has gone, its file's name is never used again, so an erasure can't harm a run that
needs the same data, however late it lands.
"""

import hashlib
import itertools
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import sqlalchemy as sa

from planloom.errors import StorageError
from planloom.storage.backends.base import PARTIAL, BlobBackend, reason
from planloom.storage.blob_location import BlobLocation
from planloom.storage.database import Database, timestamp
from planloom.storage.schema import claims
from planloom.values import Table

_BATCH_ROWS = 128 * 1024
_COPIED_BYTES = 8 << 20
_ABANDONED_AFTER_SECONDS = 3600
# A bucket may hold other people's files too.
_OURS = re.compile(rf"([0-9a-f]{{2}}/[0-9a-f]+-[0-9a-f]{{12}}\.\w+)(\.[0-9a-f]+{re.escape(PARTIAL)})?")
_FILE = sa.select(claims.c.file).where(claims.c.blob == sa.bindparam("blob")).limit(1)


def digest_of(name: str) -> str:
    return name.partition(".")[0]


class Blobs:
    def __init__(self, backend: BlobBackend, database: Database, location: BlobLocation) -> None:
        self._backend, self._database, self._location = backend, database, location
        self.place = backend.place

    def put_table(self, table: Table, holder: str) -> str:
        return self._put(f"{table.digest}.parquet", holder, lambda file: write_parquet(table, file))

    def put_bytes(self, data: bytes, suffix: str, holder: str) -> str:
        return self._put(hashlib.sha256(data).hexdigest() + suffix, holder, lambda file: file.write(data))

    def table(self, name: str, *, rows: int | None = None) -> Table:
        """The table, or just its first `rows`."""
        with self._reading(name) as path, self._backend.open(path) as file:
            table = read_parquet(file, rows, pre_buffer=self._backend.is_remote and rows is None)
        return Table(table.arrow, known_digest=digest_of(name) if rows is None else None)

    def content(self, name: str) -> bytes:
        with self._reading(name) as path:
            data = self._backend.read(path)
            if not name.endswith(".parquet") and hashlib.sha256(data).hexdigest() != digest_of(name):
                raise ValueError("its content is not what was stored")
        return data

    def claim(self, name: str, holder: str) -> str:
        """Gives the blob's file."""
        digest, _, suffix = name.partition(".")
        with self._database.write() as connection:
            file = self._file(name) or f"{name[:2]}/{digest}-{secrets.token_hex(6)}.{suffix}"
            claim = self._database.insert(claims).values(blob=name, holder=holder, file=file, created=timestamp())
            connection.execute(claim.on_conflict_do_nothing())
        return file

    def claimed_by(self, holder: str) -> list[str]:
        return sorted(
            blob for (blob,) in self._database.rows(sa.select(claims.c.blob).where(claims.c.holder == holder))
        )

    def claim_all(self, holder: str) -> None:
        """Keeps every blob that is claimed now from being erased."""
        each = sa.select(claims.c.blob, sa.literal(holder), claims.c.file, sa.literal(timestamp())).distinct()
        # Without a WHERE, SQLite would read ON CONFLICT as a part of the SELECT.
        insert = self._database.insert(claims).from_select(list(claims.c), each.where(claims.c.holder != holder))
        self._database.change(insert.on_conflict_do_nothing())

    def copy_from(self, other: "Blobs", name: str, holder: str) -> int | None:
        """Gives its size, or None if the other workspace has no file for it."""
        with other._reading(name) as path:
            if not other._backend.has(path):
                return None
            with other._backend.open(path) as file:

                def write(copy: BinaryIO) -> None:
                    file.seek(0)
                    shutil.copyfileobj(file, copy, _COPIED_BYTES)

                self._put(name, holder, write)
                return file.seek(0, os.SEEK_END)

    def release(self, holder: str) -> list[str]:
        """Drops a holder's claims, and gives the files that are left with none, to `erase` once that is committed."""
        others = claims.alias()
        is_shared = sa.exists().where(others.c.blob == claims.c.blob, others.c.holder != holder)
        with self._database.write() as connection:
            files = connection.scalars(sa.select(claims.c.file).where(claims.c.holder == holder, ~is_shared)).all()
            connection.execute(claims.delete().where(claims.c.holder == holder))
        return list(files)

    def erase(self, files: Iterable[str]) -> list[int]:
        """Gives the sizes of those that were there."""
        sizes = []
        for file in files:
            with self._erasing(), suppress(FileNotFoundError):
                sizes.append(self._backend.remove(file))
        return sizes

    def sweep(self) -> list[int]:
        """Erases every blob that nothing claims, and what killed writers left. Gives their sizes."""
        with self._erasing():
            self._location.verify()
            # Listed before the claims are read, so that a file that is being written is seen with its claim.
            found = list(self._backend.files())
        claimed = {file for (file,) in self._database.rows(sa.select(claims.c.file))}
        abandoned = time.time() - _ABANDONED_AFTER_SECONDS
        return self.erase(
            path
            for path, modified in found
            if (match := _OURS.fullmatch(path)) and (match[1] not in claimed or (match[2] and modified < abandoned))
        )

    def _file(self, name: str) -> str | None:
        file: str | None = self._database.scalar(_FILE, {"blob": name})
        return file

    def _put(self, name: str, holder: str, write: Callable[[BinaryIO], object]) -> str:
        with self._database.write() as connection:
            self._location.require_place(connection)
            file = self.claim(name, holder)
        try:
            if not (self._backend.has(file) and self._is_sound(name, file)):
                self._backend.write(file, write)
        except OSError as error:
            raise StorageError(
                f"The workspace can't be written to: {reason(error)} ({self.place}). "
                f"{self._backend.fix}, then resume the run."
            ) from error
        return name

    def _is_sound(self, name: str, file: str) -> bool:
        """Whether the file holds what its name says. One that does is never replaced under its readers."""
        try:
            if not name.endswith(".parquet"):
                return hashlib.sha256(self._backend.read(file)).hexdigest() == digest_of(name)
            with self._backend.open(file) as opened:
                return read_parquet(opened, pre_buffer=self._backend.is_remote).digest == digest_of(name)
        except Exception:  # Arrow has many ways to fail on damaged bytes. An outage fails the write too.
            return False

    @contextmanager
    def _erasing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Data that is no longer needed can't be erased from {self.place}: {reason(error)}. "
                f"{self._backend.fix}, then run `planloom gc`."
            ) from error

    @contextmanager
    def _reading(self, name: str) -> Iterator[str]:
        file = self._file(name)
        data = f"The stored data {self.place}/{file or name}"
        try:
            if file is None:
                raise FileNotFoundError
            yield file
        except FileNotFoundError as error:
            raise StorageError(f"{data} is gone: its artifact or run was deleted.") from error
        except (OSError, ValueError) as error:
            if self._backend.is_outage(error):
                raise StorageError(f"{data} can't be read: {reason(error)}. {self._backend.fix}.") from error
            raise StorageError(f"{data} is damaged: {error}. Restore it from a backup, or store it again.") from error


def write_parquet(table: Table, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    # Blobs are read whole, so statistics are no use. A column that outgrows a small dictionary needs none.
    options = {"write_statistics": False, "dictionary_pagesize_limit": 64 * 1024, "compression": "lz4"}
    pq.write_table(table.arrow, file, write_page_checksum=True, **options)


def read_parquet(source: Any, rows: int | None = None, *, pre_buffer: bool = False) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=pre_buffer, buffer_size=1 << 20) as file:
        # In batches, because a whole column grows by doubling, and takes twice its size on the way.
        batches = (
            file.iter_batches(_BATCH_ROWS if rows is None else max(rows, 1), use_threads=False)
            if file.metadata.num_rows
            else ()
        )
        wanted = batches if rows is None else itertools.islice(batches, 1)
        return Table.of(pa.Table.from_batches(wanted, file.schema_arrow).slice(0, rows))
