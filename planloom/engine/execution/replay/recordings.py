"""Finds what a replay needs, in the workspace or in a bundle, and gives back the run that it verified."""

import os
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from planloom.artifacts.artifact import unsaved
from planloom.engine.execution.ending import alerts
from planloom.engine.execution.history import RunHistory, record_of
from planloom.engine.execution.replay import bundle
from planloom.engine.execution.replay.policy import Recording, replay
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import ReplayError
from planloom.paths import as_path, replacing
from planloom.storage import Repositories


def replay_run(session: Session, run_id_or_path: str | os.PathLike[str]) -> Run:
    if isinstance(run_id_or_path, str) and _is_an_id(run_id_or_path):
        recording = recording_of(session.repos, run_id_or_path)
        recording.row.require_recorded("replayed", ReplayError)
        # It reaches nothing, so the role that the run had need not exist any more.
        replay(session.held_to({**RunConfig(**recording.row.terms).access, "role": None}), recording)
        return RunHistory.of(session).get(recording.row.id)
    # A stranger's plan runs under this Engine's limits, not under its own.
    recording = bundle.read(
        as_path(run_id_or_path, "What is not a run's id"), session.caller.owner, session.settings.memory_mb
    )
    row = recording.row
    drafts = replay(session, recording)
    made = {name: unsaved(draft, row.id, datetime.fromisoformat(row.created)) for name, draft in drafts.items()}
    run = record_of(row, lambda: recording.entries, made, recording.blobs)
    return replace(run, requester=None, alerts=alerts(entry for entry in recording.entries if entry.position >= 0))


def export(repos: Repositories, run_id: str, path: Path) -> Path:
    RunHistory(repos).ended_row(run_id, "Export")
    with repos.snapshot():
        recording, blobs = recording_of(repos, run_id), repos.blobs.claimed_by(run_id)
    recording.row.require_recorded("exported")
    with replacing(path) as file:
        bundle.write(recording, blobs, file)
    return path


def recording_of(repos: Repositories, run_id: str) -> Recording:
    RunHistory(repos).row(run_id)
    with repos.snapshot():
        digests = {made.identifier: made.digest for made in repos.artifacts.made_by(run_id)}
        return Recording(repos.runs.get(run_id), repos.runs.entries(run_id), digests, repos.blobs)


def _is_an_id(text: str) -> bool:
    """A bare word is an id, unless it is plainly not one and a file has that name."""
    return bool(re.fullmatch(r"run_[0-9a-f]{16}", text) or (re.fullmatch(r"[\w-]*", text) and not os.path.isfile(text)))  # noqa: PTH113
