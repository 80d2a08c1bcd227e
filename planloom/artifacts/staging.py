"""The artifacts as one run sees them: its own first, then the version that it first read of any other."""

from typing import Any

from planloom.artifacts.artifact import draft_of, stored
from planloom.artifacts.draft import Draft
from planloom.artifacts.library import resolve
from planloom.errors import NotFoundError
from planloom.storage import Repositories
from planloom.storage.artifacts import ArtifactRow

# How the journal notes a read: `artifact` (its identifier) and `digest`; then, unless it was the run's own, its
# `id`, `version` and `thread`, and whether it was `pinned` rather than asked for by version.
Read = dict[str, Any]


class Staging:
    def __init__(self, repos: Repositories, thread: str | None) -> None:
        self.drafts: dict[str, Draft] = {}
        self._repos, self._thread = repos, thread
        self._pins: dict[str, str] = {}
        # One that is read a second time stays in memory, because a per-row loop will ask for it again.
        self._read_before: set[str] = set()
        self._kept: dict[str, Draft] = {}

    def put(self, draft: Draft) -> None:
        self.drafts[draft.identifier] = draft

    def get(self, identifier: str, version: int | None = None) -> tuple[Draft, Read]:
        if version is None and identifier in self.drafts:
            return self.drafts[identifier], {"artifact": identifier, "digest": self.drafts[identifier].digest}
        row = self._find(identifier, version)
        draft = self._kept.get(row.id) or draft_of(stored(row, self._repos.blobs))
        if row.id in self._read_before:
            self._kept[row.id] = draft
        self._read_before.add(row.id)
        read: Read = {"artifact": identifier, "digest": row.digest, "id": row.id, "version": row.version}
        read |= {"thread": row.thread or None, "pinned": version is None}
        self.remember(read)
        return draft, read

    def remember(self, read: Read) -> None:
        """Takes note of a read, which an earlier start of the same run may have made."""
        if read.get("pinned"):
            self._pins.setdefault(read["artifact"], read["id"])

    def _find(self, identifier: str, version: int | None) -> ArtifactRow:
        with self._repos.snapshot():
            if version is None and identifier in self._pins:
                for row in self._repos.artifacts.find(id=self._pins[identifier]):
                    return row
                raise NotFoundError(f'The version of "{identifier}" that this run first read has been deleted.')
            return resolve(self._repos, identifier, version, self._thread, self.drafts)
