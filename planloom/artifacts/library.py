"""One owner's published artifacts. A name resolves to the thread's, then the workspace's, never another thread's."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from planloom.artifacts.artifact import Artifact, draft_of, stored
from planloom.artifacts.draft import Draft, checked_identifier
from planloom.errors import NotFoundError, UsageError, suggest
from planloom.storage import Store, artifacts
from planloom.storage.artifacts import WORKSPACE, ArtifactRow
from planloom.storage.threads import require_thread

if TYPE_CHECKING:
    from planloom.artifacts.lineage import Lineage


class Artifacts:
    def __init__(self, store: Store, owner: str, read_table: Callable[[Path], Any]) -> None:
        """`read_table` is the sources' reader of data files."""
        self._store, self._read_table = store, read_table
        self._owner = owner

    def put(self, identifier: str, data: Any, *, title: str | None = None, thread: str | None = None) -> Artifact:
        """Stores a new version: rows, a DataFrame, an Arrow table, text, a data file's `Path`, or an `Artifact`."""
        run_id = None
        if isinstance(data, Path):
            data = self._read_table(data)
        if isinstance(data, Artifact):
            draft = draft_of(data)
            draft = replace(draft, identifier=identifier, details={**draft.details, "copy_of": data._id})
            run_id = data.run_id
        else:
            draft = (Draft.text if isinstance(data, str) else Draft.table)(identifier, identifier, data)
        draft = draft if title is None else replace(draft, title=title)
        with self._store.writing() as holder:
            row = draft.write(self._store.blobs, holder, self._owner, thread or WORKSPACE, run_id)
            with self._store.database.write() as connection:
                self._check(connection, thread)
                return stored(artifacts.publish(self._store, connection, row), self._store.blobs)

    def get(self, identifier: str, *, version: int | None = None, thread: str | None = None) -> Artifact:
        """The latest version, or the one asked for."""
        with self._store.database.read() as connection:
            self._check(connection, thread)
            return stored(resolve(connection, self._owner, identifier, version, thread), self._store.blobs)

    def list(self, *, thread: str | None = None) -> builtins.list[Artifact]:
        """The latest version of each of the workspace's artifacts, or of a thread's. The newest comes first."""
        with self._store.database.read() as connection:
            self._check(connection, thread)
            rows = artifacts.current(connection, self._owner, thread or WORKSPACE)
        return [stored(row, self._store.blobs) for row in rows]

    def lineage(self, identifier: str, *, version: int | None = None, thread: str | None = None) -> Lineage:
        """Where a version came from: back through runs, queries and earlier artifacts to the sources."""
        from planloom.artifacts.lineage import trace

        with self._store.database.read() as connection:
            self._check(connection, thread)
            return trace(self._store, connection, resolve(connection, self._owner, identifier, version, thread))

    def delete(self, identifier: str, *, version: int | None = None, thread: str | None = None) -> None:
        """Deletes every version, or one. The data is erased unless another artifact or a run's journal needs it."""
        with self._store.database.write() as connection:
            self._check(connection, thread)
            found = resolve(connection, self._owner, identifier, version, thread)
            if found.thread != (thread or WORKSPACE):
                raise NotFoundError(f'The artifact "{identifier}" is the workspace\'s. Delete it with no thread.')
            rows = artifacts.find(connection, self._owner, thread=found.thread, identifier=identifier, version=version)
            blobs = artifacts.remove(self._store, connection, rows)
        self._store.blobs.erase(blobs)
        self._store.database.scrub()

    def _history(self, artifact: Artifact) -> builtins.list[Artifact]:
        """Every published version of its name in its place, the newest first."""
        place = artifact.thread or WORKSPACE
        with self._store.database.read() as connection:
            rows = artifacts.find(connection, self._owner, thread=place, identifier=artifact.identifier)
        return [stored(row, self._store.blobs) for row in rows]

    def _lineage_of(self, artifact: Artifact) -> Lineage:
        """As `lineage`, which can't name one that its run never published."""
        from planloom.artifacts.lineage import trace

        if artifact.version is not None or artifact.run_id is None:
            return self.lineage(artifact.identifier, version=artifact.version, thread=artifact.thread)
        with self._store.database.read() as connection:
            for row in artifacts.made_by(connection, [artifact.run_id]):
                if (row.id, row.owner) == (artifact._id, self._owner):
                    return trace(self._store, connection, row)
        raise NotFoundError(f'The artifact "{artifact.identifier}" went with its run, which has ended or been deleted.')

    def _check(self, connection: sa.Connection, thread: str | None) -> None:
        if thread is not None:
            require_thread(connection, self._owner, thread)


def resolve(
    connection: sa.Connection,
    owner: str,
    identifier: str,
    version: int | None,
    thread: str | None,
    unsaved: Iterable[str] = (),
) -> ArtifactRow:
    """`unsaved` is the names of a run's own artifacts, which a mistyped name may have meant."""
    checked_identifier(identifier)
    if version is not None and (type(version) is not int or not 0 <= version < 2**31):
        raise UsageError(f"A version is a whole number from 1 up, not {version!r}.")
    places = [thread, WORKSPACE] if thread else [WORKSPACE]
    for place in places:
        for latest in artifacts.find(connection, owner, thread=place, identifier=identifier, limit=1):
            for row in artifacts.find(connection, owner, thread=place, identifier=identifier, version=version, limit=1):
                return row
            raise NotFoundError(
                f'The artifact "{identifier}" has no version {version}. The latest is {latest.version}.'
            )
    for elsewhere in artifacts.find(connection, owner, identifier=identifier, limit=1):
        raise NotFoundError(
            f'No artifact "{identifier}" here: it belongs to the thread {elsewhere.thread}. To use it anywhere, '
            f"keep it for the workspace: planloom artifacts keep {identifier} --thread {elsewhere.thread}"
        )
    names = [row.identifier for place in places for row in artifacts.current(connection, owner, place)]
    raise NotFoundError(f'No artifact "{identifier}".{suggest(identifier, [*names, *unsaved])}')
