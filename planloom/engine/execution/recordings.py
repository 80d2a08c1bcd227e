"""Finds what a replay needs, and gives back the run that it verified."""

import os

from planloom.engine.access import restored
from planloom.engine.execution.replay import Recording, replay
from planloom.engine.execution.terms import Terms
from planloom.engine.records import Run
from planloom.engine.runs import Runs, current_row
from planloom.engine.scope import Scope
from planloom.storage import artifacts, runs


def replay_run(scope: Scope, run_id: str | os.PathLike[str]) -> Run:
    recording = recording_of(scope, str(run_id))
    replay(restored(scope, Terms(**recording.row.terms).access), recording)
    return Runs(scope).get(recording.row.id)


def recording_of(scope: Scope, run_id: str) -> Recording:
    current_row(scope, run_id)
    with scope.store.database.read() as connection:
        row = runs.get_run(connection, scope.owner, run_id)
        digests = {made.identifier: made.digest for made in artifacts.made_by(connection, [run_id])}
        return Recording(row, runs.get_entries(connection, run_id), digests, scope.store.blobs)
