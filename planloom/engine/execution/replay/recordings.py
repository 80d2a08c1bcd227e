"""Finds what a replay needs, in the workspace or in a bundle, and gives back the run that it verified."""

import os
import re
from datetime import datetime
from pathlib import Path

from planloom.artifacts.artifact import unsaved
from planloom.engine.caller import restored
from planloom.engine.execution.history import Runs, current_row, record_of
from planloom.engine.execution.replay import bundle
from planloom.engine.execution.replay.policy import Recording, replay
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.records import Run
from planloom.engine.session import Scope
from planloom.errors import ConflictError
from planloom.storage import artifacts, runs
from planloom.storage.files import as_path, replacing


def replay_run(scope: Scope, run_id_or_path: str | os.PathLike[str]) -> Run:
    if isinstance(run_id_or_path, str) and _is_an_id(run_id_or_path):
        recording = recording_of(scope, run_id_or_path)
        replay(restored(scope, RunConfig(**recording.row.terms).access), recording)
        return Runs(scope).get(recording.row.id)
    # A stranger's plan runs under this Engine's limits, not under its own.
    recording = bundle.read(as_path(run_id_or_path, "What is not a run's id"), scope.owner, scope.settings.memory_mb)
    row = recording.row
    drafts = replay(scope, recording)
    made = {name: unsaved(draft, row.id, datetime.fromisoformat(row.created)) for name, draft in drafts.items()}
    return record_of(row, lambda: recording.entries, made, recording.blobs)


def export(scope: Scope, run_id: str, path: Path) -> Path:
    recording = recording_of(scope, run_id)
    if recording.row.status == "running":
        raise ConflictError(f"{run_id} is still running. Export it when it has ended.")
    with scope.store.database.read() as connection:
        blobs = scope.store.blobs.claimed_by(connection, run_id)
    with replacing(path) as file:
        bundle.write(recording, blobs, file)
    return path


def recording_of(scope: Scope, run_id: str) -> Recording:
    current_row(scope, run_id)
    with scope.store.database.read() as connection:
        row = runs.get_run(connection, scope.owner, run_id)
        digests = {made.identifier: made.digest for made in artifacts.made_by(connection, [run_id])}
        return Recording(row, runs.get_entries(connection, run_id), digests, scope.store.blobs)


def _is_an_id(text: str) -> bool:
    """A bare word is an id, unless it is plainly not one and a file has that name."""
    return bool(re.fullmatch(r"run_[0-9a-f]{16}", text) or (re.fullmatch(r"[\w-]*", text) and not os.path.isfile(text)))  # noqa: PTH113
