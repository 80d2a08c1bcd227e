"""The artifacts as one run sees them: its own first, then the version that it first read of any other."""

from typing import Any

from planloom.artifacts.artifact import draft_of, stored
from planloom.artifacts.draft import Draft
from planloom.artifacts.library import resolve
from planloom.errors import NotFoundError
from planloom.storage import Store, artifacts

# How the journal notes a read: `artifact` (its identifier) and `digest`; then, unless it was the run's own, its
# `id`, `version` and `thread`, and whether it was `pinned` rather than asked for by version.
Read = dict[str, Any]


class Staging:
    def __init__(self, store: Store, owner: str, thread: str | None) -> None:
        self.drafts: dict[str, Draft] = {}
        self._store, self._owner, self._thread = store, owner, thread
        self._pins: dict[str, str] = {}
        # The last one read, because a per-row loop asks for it again and again.
        self._last: tuple[str, Draft] | None = None

    def put(self, draft: Draft) -> None:
        self.drafts[draft.identifier] = draft

    def get(self, identifier: str, version: int | None = None) -> tuple[Draft, Read]:
        if version is None and identifier in self.drafts:
            return self.drafts[identifier], {"artifact": identifier, "digest": self.drafts[identifier].digest}
        row = self._find(identifier, version)
        if self._last is None or self._last[0] != row.id:
            self._last = row.id, draft_of(stored(row, self._store.blobs))
        read: Read = {"artifact": identifier, "digest": row.digest, "id": row.id, "version": row.version}
        read |= {"thread": row.thread or None, "pinned": version is None}
        self.remember(read)
        return self._last[1], read

    def remember(self, read: Read) -> None:
        """Takes note of a read, which an earlier start of the same run may have made."""
        if read.get("pinned"):
            self._pins.setdefault(read["artifact"], read["id"])

    def _find(self, identifier: str, version: int | None) -> artifacts.ArtifactRow:
        with self._store.database.read() as connection:
            if version is None and identifier in self._pins:
                for row in artifacts.find(connection, self._owner, id=self._pins[identifier]):
                    return row
                raise NotFoundError(f'The version of "{identifier}" that this run first read has been deleted.')
            return resolve(connection, self._owner, identifier, version, self._thread, self.drafts)
