"""A workspace's state: in its `.planloom` folder, but for what the settings `database` and `blobs` send elsewhere."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import sqlalchemy as sa

from planloom import interrupts
from planloom.errors import StorageError
from planloom.storage import schema
from planloom.storage.backends.bucket import Bucket
from planloom.storage.backends.folder import Folder
from planloom.storage.backends.sqlite import Sqlite
from planloom.storage.blob_location import BlobLocation
from planloom.storage.blobs import Blobs
from planloom.storage.database import Database, new_id
from planloom.storage.locks import Locks

if TYPE_CHECKING:
    from planloom.storage.backends.postgres import Postgres
    from planloom.storage.leases import Leases


class Store:
    def __init__(
        self, workspace: Path, database: str | None = None, blobs: str | None = None, lease_seconds: float = 30
    ) -> None:
        self.folder = workspace / ".planloom"
        server = _postgres(database, lease_seconds) if database else None
        # A folder of its own, or `gc` would erase the blobs of a SQLite workspace that was here first.
        backend = Bucket(blobs) if blobs else Folder(self.folder / ("postgres-blobs" if server else "blobs"))
        self._make_folder()
        self.database = Database(server or Sqlite(self.folder / "planloom.sqlite"))
        self.locks: Locks | Leases = _leases(server, self.database) if server else Locks(self.folder / "locks")
        location = BlobLocation(self.database, backend, is_embedded=not (database or blobs))
        self.blobs = Blobs(backend, self.database, location)
        try:
            location.establish()
        except BaseException:
            self.close()
            raise

    @property
    def id(self) -> str:
        """The same for every process of the workspace, however each spells the database's address."""
        return str(self.database.scalar(sa.select(schema.workspace.c.id)))

    @property
    def upgraded_from(self) -> str | None:
        """The format in which an earlier release made the workspace, if one did."""
        return cast(str | None, self.database.scalar(sa.select(schema.workspace.c.upgraded_from)))

    @contextmanager
    def writing(self) -> Iterator[str]:
        """A holder for blobs whose record doesn't exist yet. Its lock tells `gc` that its claims are alive."""
        holder = new_id("writer")
        with interrupts.deferred(), self.locks.hold(holder):
            try:
                yield holder
            finally:
                # A claim that can't be dropped now is dropped by the next `gc`.
                with suppress(StorageError):
                    self.blobs.erase(self.blobs.release(holder))

    def close(self) -> None:
        self.locks.close()
        self.database.close()

    def _make_folder(self) -> None:
        try:
            if not self.folder.is_dir():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self.folder / ".gitignore").write_text("*\n")
            elif self.folder.stat().st_mode & 0o077 and self.folder.stat().st_uid == os.getuid():
                self.folder.chmod(0o700)
        except OSError as error:
            raise StorageError(
                f"The workspace {self.folder.parent} can't be created: {error.strerror}. "
                "Choose a folder that you can write to."
            ) from error


def _postgres(url: str, lease_seconds: float) -> "Postgres":
    from planloom.storage.backends.postgres import Postgres

    return Postgres(url, lease_seconds)


def _leases(server: "Postgres", database: Database) -> "Leases":
    from planloom.storage.leases import Leases

    return Leases(server, database)
