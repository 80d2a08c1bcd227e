"""The artifacts as one run sees them: its own first, then the version that it first read of any other."""

from collections.abc import Mapping
from typing import Any, TypedDict

from planloom.artifacts.artifact import draft_of, stored
from planloom.artifacts.draft import Draft
from planloom.artifacts.library import resolve
from planloom.errors import NotFoundError
from planloom.storage import Repositories
from planloom.storage.artifacts import WORKSPACE, ArtifactRow

# How the journal notes a read: `artifact` (its identifier) and `digest`; then, unless it was the run's own, its
# `id`, `version` and `thread`, and whether it was `pinned` rather than asked for by version. A read that found
# nothing is only `absent`, with the identifier.
Read = dict[str, Any]


class Replaced(TypedDict):
    """The ids of a version that an amendment replaces, and of the one that it was made from, if there was one."""

    current: str
    before: str | None


class Staging:
    def __init__(self, repos: Repositories, thread: str | None, replaced: Mapping[str, Replaced] | None = None) -> None:
        """An amendment reads what the amended run read, or one that extends an artifact would extend it twice."""
        self.drafts: dict[str, Draft] = {}
        self._repos, self._thread = repos, thread
        self._pins: dict[str, str] = {}
        self._absent: set[str] = set()
        self._replaced = replaced or {}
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
        elif "absent" in read:
            self._absent.add(read["absent"])

    def passed_over(self) -> list[str]:
        """A warning for each artifact that it read and stores, if someone else has stored a version in between."""
        warnings = []
        for identifier in self.drafts:
            if identifier not in self._pins and identifier not in self._absent:
                continue
            known = [self._pins.get(identifier), *self._replaced.get(identifier, {}).values()]
            for row in self._repos.artifacts.find(thread=self._thread or WORKSPACE, identifier=identifier, limit=1):
                if row.id not in known:
                    maker = f"by {row.run_id} " if row.run_id else ""
                    warnings.append(
                        f'Version {row.version} of "{identifier}" was stored {maker}after this run had read it, so '
                        f"this run's version lacks its changes. Version {row.version} is kept: merge the two."
                    )
        return warnings

    def _find(self, identifier: str, version: int | None) -> ArtifactRow:
        with self._repos.snapshot():
            if version is None and (identifier in self._pins or identifier in self._replaced):
                if not (pin := self._pins.get(identifier) or self._replaced[identifier]["before"]):
                    raise NotFoundError(f'No artifact "{identifier}" was there before the run that this one amends.')
                for row in self._repos.artifacts.find(id=pin):
                    return row
                raise NotFoundError(f'The version of "{identifier}" that this run first read has been deleted.')
            return resolve(self._repos, identifier, version, self._thread, self.drafts)
