"""The `.planloom` folder of a workspace."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from planloom.errors import StorageError
from planloom.storage.blobs import Blobs
from planloom.storage.database import Database, new_id
from planloom.storage.locks import Locks


class Store:
    def __init__(self, workspace: Path) -> None:
        self.folder = workspace / ".planloom"
        try:
            if not self.folder.is_dir():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self.folder / ".gitignore").write_text("*\n")
            elif self.folder.stat().st_mode & 0o077 and self.folder.stat().st_uid == os.getuid():
                self.folder.chmod(0o700)
        except OSError as error:
            raise StorageError(
                f"The workspace {workspace} can't be created: {error.strerror}. Choose a folder that you can write to."
            ) from error
        self.database = Database(self.folder / "planloom.sqlite")
        self.blobs = Blobs(self.folder / "blobs", self.database)
        self.locks = Locks(self.folder / "locks")

    @contextmanager
    def writing(self) -> Iterator[str]:
        """A holder for blobs whose record doesn't exist yet. Its lock tells `gc` that its claims are alive."""
        holder = new_id("writer")
        with self.locks.hold(holder):
            try:
                yield holder
            finally:
                # A claim that can't be dropped now is dropped by the next `gc`.
                with suppress(StorageError):
                    with self.database.write() as connection:
                        released = self.blobs.release(connection, holder)
                    self.blobs.erase(released)

    def close(self) -> None:
        self.database.close()
