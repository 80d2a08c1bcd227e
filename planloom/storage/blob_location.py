"""Ties a database to the one place that has its blobs, and that place to the one database.

Otherwise a process could store data where no other finds it, and `gc` could erase another workspace's. The database
records the place, and the place has a marker: an empty file named after the workspace and its database.
"""

import hashlib
from contextlib import suppress

import sqlalchemy as sa

from planloom.errors import StorageError
from planloom.storage.backends.base import PARTIAL, BlobBackend, reason
from planloom.storage.database import Database, new_id
from planloom.storage.schema import claims, workspace

_MARKERS = "markers"
# SQLite's file and the folder beside it move together, so they need no marker.
_BESIDE = "the folder beside it"
_IF_MOVED = "If it was moved on purpose, see Moving in docs/scaling.md."


class BlobLocation:
    def __init__(self, database: Database, backend: BlobBackend, *, is_embedded: bool) -> None:
        self._database, self._backend, self._is_embedded = database, backend, is_embedded
        self._place = _BESIDE if is_embedded else backend.identity

    def establish(self) -> None:
        """Pairs the two if they are new, and refuses them if either belongs with something else."""
        with self._database.read() as connection:
            is_free = self._is_free(connection)
        try:
            if is_free:
                self._pair()
            self.verify()
        except OSError as error:
            backend = self._backend
            raise StorageError(
                f"The workspace's blobs, in {backend.place}, can't be used: {reason(error)}. {backend.fix}."
            ) from None

    def verify(self) -> None:
        with self._database.read() as connection:
            self.require_place(connection)
            if self._is_embedded:
                return
            own, marker = self._marker(connection)
        if marker in (markers := self._markers()):
            return
        if any(other.startswith(own) for other in markers):
            raise StorageError(
                f"{self._backend.place} belongs to another copy of the database {self._database.place}, and each would "
                f"erase the other's data. Use the first copy. {_IF_MOVED}"
            )
        raise StorageError(
            f"{self._backend.place} lacks the marker of the workspace in {self._database.place}, so it has been "
            f"emptied or is on another server. Check AWS_ENDPOINT_URL, or restore it from a backup. {_IF_MOVED}"
        )

    def require_place(self, connection: sa.Connection) -> None:
        if (recorded := connection.scalar(sa.select(workspace.c.blobs))) != self._place:
            raise StorageError(
                f"The workspace in {self._database.place} keeps its blobs in {recorded}, and this process would use "
                f"{self._backend.place}. Give every process the same setting blobs: to share a workspace between "
                f"folders or machines, an s3:// URL. {_IF_MOVED}"
            )

    def _is_free(self, connection: sa.Connection) -> bool:
        """A workspace that has nothing in its folder yet may still take to a bucket."""
        if (recorded := connection.scalar(sa.select(workspace.c.blobs))) is None:
            return True
        is_leaving_a_folder = self._backend.is_remote and not recorded.startswith("s3://")
        return is_leaving_a_folder and connection.scalar(sa.select(claims.c.blob).limit(1)) is None

    def _pair(self) -> None:
        # The id is committed first, so that a marker left by a killed process is still known as this workspace's.
        with self._database.write() as connection:
            if connection.scalar(sa.select(workspace.c.id)) is None:
                place = _BESIDE if self._is_embedded else None
                connection.execute(workspace.insert().values(id=new_id("workspace"), blobs=place))
                if self._is_embedded:
                    return
            own, marker = self._marker(connection)
        if not self._is_embedded:
            self._mark(own, marker)
        with self._database.write() as connection:
            if self._is_free(connection):
                connection.execute(workspace.update().values(blobs=self._place))

    def _mark(self, own: str, marker: str) -> None:
        """Writes before it looks, so that of two workspaces that come at once, at least one sees the other."""
        self._backend.write(marker, lambda file: None)
        others = self._markers() - {marker}
        if not all(other.startswith(own) for other in others):
            with suppress(FileNotFoundError):
                self._backend.remove(marker)
            raise StorageError(
                f"{self._backend.place} belongs to another workspace than the one in {self._database.place}, and each "
                "would erase the other's data. Give this one a place of its own, or the other's setting database."
            )
        for former in others:
            with suppress(FileNotFoundError):
                self._backend.remove(former)

    def _marker(self, connection: sa.Connection) -> tuple[str, str]:
        """How this workspace's markers start, and the whole of the one for this copy of its database."""
        own = f"{_MARKERS}/{connection.scalar(sa.select(workspace.c.id))}-"
        return own, own + hashlib.sha256(ascii(self._database.identity(connection)).encode()).hexdigest()[:16]

    def _markers(self) -> set[str]:
        paths = (file.path for file in self._backend.files(_MARKERS))
        return {path for path in paths if path.startswith(f"{_MARKERS}/workspace_") and not path.endswith(PARTIAL)}
