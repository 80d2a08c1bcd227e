"""One owner's published artifacts. A name resolves to the thread's, then the workspace's, never another thread's."""

import builtins
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from planloom.artifacts.artifact import Artifact, draft_of, stored
from planloom.artifacts.draft import Draft, checked_identifier
from planloom.artifacts.lineage import Lineage, trace
from planloom.errors import NotFoundError, UsageError, suggest
from planloom.storage import Repositories
from planloom.storage.artifacts import WORKSPACE, ArtifactRow


class Artifacts:
    def __init__(self, repos: Repositories, read_table: Callable[[Path], Any]) -> None:
        """`read_table` is the sources' reader of data files."""
        self._repos, self._read_table = repos, read_table

    def put(self, identifier: str, data: Any, *, title: str | None = None, thread: str | None = None) -> Artifact:
        """Stores a new version: rows, a DataFrame, an Arrow table, text, a data file's `Path`, or an `Artifact`."""
        return self._put(identifier, data, title, thread, {})

    def _put(
        self, identifier: str, data: Any, title: str | None, thread: str | None, units: dict[str, str]
    ) -> Artifact:
        """`units` are those that a file marked its columns with."""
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
        draft = replace(draft, details={**draft.details, "units": units}) if units else draft
        repos = self._repos
        with repos.store.writing() as holder:
            row = draft.write(repos.blobs, holder, repos.owner, thread or WORKSPACE, run_id)
            with repos.transaction():
                repos.threads.require(thread)
                return stored(repos.artifacts.publish(row), repos.blobs)

    def get(self, identifier: str, *, version: int | None = None, thread: str | None = None) -> Artifact:
        """The latest version, or the one asked for."""
        return stored(self._row(identifier, version, thread), self._repos.blobs)

    def list(self, *, thread: str | None = None) -> builtins.list[Artifact]:
        """The latest version of each of the workspace's artifacts, or of a thread's. The newest comes first."""
        self._repos.threads.require(thread)
        return [stored(row, self._repos.blobs) for row in self._repos.artifacts.current(thread or WORKSPACE)]

    def lineage(self, identifier: str, *, version: int | None = None, thread: str | None = None) -> Lineage:
        """Where a version came from: back through runs, queries and earlier artifacts to the sources."""
        return trace(self._repos, self._row(identifier, version, thread))

    def delete(self, identifier: str, *, version: int | None = None, thread: str | None = None) -> None:
        """Deletes every version, or one. The data is erased unless another artifact or a run's journal needs it."""
        repos = self._repos
        with repos.transaction():
            found = self._row(identifier, version, thread)
            if found.thread != (thread or WORKSPACE):
                raise NotFoundError(f'The artifact "{identifier}" is the workspace\'s. Delete it with no thread.')
            files = repos.artifacts.remove(
                repos.artifacts.find(thread=found.thread, identifier=identifier, version=version)
            )
        repos.blobs.erase(files)
        repos.scrub()

    def _history(self, artifact: Artifact) -> builtins.list[Artifact]:
        """Every published version of its name in its place, the newest first."""
        rows = self._repos.artifacts.find(thread=artifact.thread or WORKSPACE, identifier=artifact.identifier)
        return [stored(row, self._repos.blobs) for row in rows]

    def _lineage_of(self, artifact: Artifact) -> Lineage:
        """As `lineage`, which can't name one that its run never published."""
        if artifact.version is not None or artifact.run_id is None:
            return self.lineage(artifact.identifier, version=artifact.version, thread=artifact.thread)
        for row in self._repos.artifacts.made_by(artifact.run_id):
            if row.id == artifact._id:
                return trace(self._repos, row)
        raise NotFoundError(f'The artifact "{artifact.identifier}" went with its run, which has ended or been deleted.')

    def _row(self, identifier: str, version: int | None, thread: str | None) -> ArtifactRow:
        with self._repos.snapshot():
            self._repos.threads.require(thread)
            return resolve(self._repos, identifier, version, thread)


def resolve(
    repos: Repositories, identifier: str, version: int | None, thread: str | None, unsaved: Iterable[str] = ()
) -> ArtifactRow:
    """`unsaved` is the names of a run's own artifacts, which a mistyped name may have meant."""
    checked_identifier(identifier)
    if version is not None and (type(version) is not int or not 0 <= version < 2**31):
        raise UsageError(f"A version is a whole number from 1 up, not {version!r}.")
    places = [thread, WORKSPACE] if thread else [WORKSPACE]
    for place in places:
        for latest in repos.artifacts.find(thread=place, identifier=identifier, limit=1):
            for row in repos.artifacts.find(thread=place, identifier=identifier, version=version, limit=1):
                return row
            raise NotFoundError(
                f'The artifact "{identifier}" has no version {version}. The latest is {latest.version}.'
            )
    for elsewhere in repos.artifacts.find(identifier=identifier, limit=1):
        raise NotFoundError(
            f'No artifact "{identifier}" here: it belongs to the thread {elsewhere.thread}. To use it anywhere, '
            f"keep it for the workspace: planloom artifacts keep {identifier} --thread {elsewhere.thread}"
        )
    names = [row.identifier for place in places for row in repos.artifacts.current(place)]
    raise NotFoundError(f'No artifact "{identifier}".{suggest(identifier, [*names, *unsaved])}')
