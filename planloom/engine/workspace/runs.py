"""One owner's runs, as `engine.runs` gives them."""

import builtins
import os
from pathlib import Path
from typing import get_args

from planloom.engine.execution.diff import RunDiff, diff
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.replay.recordings import export
from planloom.engine.records import Run, RunStatus
from planloom.engine.session import Session
from planloom.engine.workspace.inbox import Inbox
from planloom.errors import UsageError
from planloom.paths import as_path


class Runs:
    def __init__(self, session: Session) -> None:
        self._repos, self._history, self._inbox = session.repos, RunHistory(session.repos), Inbox(session)

    def get(self, run_id: str) -> Run:
        """The run as it stands now. Of another's run that waits for your role, it has only what the decision needs."""
        return self._inbox.get(run_id)

    def list(
        self, *, thread: str | None = None, status: str | None = None, limit: int | None = 50
    ) -> builtins.list[Run]:
        """The newest first. A `limit` of None gives them all.

        Those with the status `needs_approval` include other owners' runs that wait for your role.
        """
        if status is not None and status not in get_args(RunStatus):
            raise UsageError(f'There is no status "{status}". They are {", ".join(get_args(RunStatus))}.')
        if limit is not None and (type(limit) is not int or not 0 <= limit < 2**63):
            raise UsageError(f"limit is a whole number or None, not {limit!r}.")
        return self._inbox.find(thread, status, limit)

    def diff(self, a: str, b: str) -> RunDiff:
        """What changed from run `a` to run `b`, and what caused it."""
        return diff(self._repos, a, b)

    def export(self, run_id: str, path: str | os.PathLike[str]) -> Path:
        """Writes one file that replays anywhere. It holds the data that the run read."""
        return export(self._repos, run_id, as_path(path, "path"))

    def delete(self, run_id: str) -> None:
        """Erases the run, its journal and its unpublished artifacts. Those that it published stay."""
        repos = self._repos
        self._history.row(run_id)
        with repos.store.locks.hold(run_id), repos.transaction():
            unpublished = [row for row in repos.artifacts.made_by(run_id) if row.version is None]
            files = repos.artifacts.remove(unpublished) + repos.blobs.release(run_id)
            repos.runs.delete(run_id)
        repos.blobs.erase(files)
        repos.scrub()
