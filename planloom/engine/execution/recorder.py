"""Writes a running run to its workspace.

An action's intent is on disk before it is called, and its result straight after. Reads are saved in groups.
"""

import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from planloom import cancellation
from planloom.artifacts import Staging
from planloom.cancellation import Cancelled
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.restored import require_not_made_by_original
from planloom.errors import StorageError
from planloom.models import Meter
from planloom.storage import Repositories
from planloom.storage.artifacts import WORKSPACE, ArtifactRow
from planloom.storage.fence import Fence, LeaseLost
from planloom.storage.packing import pack
from planloom.storage.runs import Entry, RunRow

_SAVE_SECONDS = 0.25
# An interrupted run is among them, because a server would resume it unasked.
_CANCELLABLE = ("succeeded", "needs_approval", "interrupted")


class Recorder:
    def __init__(self, repos: Repositories, row: RunRow, journal: Journal, meter: Meter) -> None:
        self._repos, self._row, self._journal, self._meter = repos, row, journal, meter
        self._fence = Fence.here()
        self._saved_calls = meter.usage.model_calls
        self._saved = time.monotonic()

    def pack(self, value: object) -> bytes:
        return pack(value, self._repos.blobs, self._row.id)

    def require_hold(self) -> None:
        """Raises `LeaseLost` once the run may have passed to another process."""
        self._fence.check()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved >= _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        # Spending is saved within a long call too, or a run that is resumed could spend it again.
        if (calls := self._meter.usage.model_calls) != self._saved_calls or self._journal.unsaved:
            with self._repos.transaction(self._fence):
                self._write()
            self._journal.mark_saved()
            self._saved_calls = calls
        self._saved = time.monotonic()

    def start_over(self) -> None:
        """Saves a journal whose results were replaced. What the plan had printed came of the old ones."""
        with self._repos.transaction(self._fence):
            self._write()
            self._repos.runs.update(self._row.id, output="")
        self._journal.mark_saved()

    def record_intent(self, entry: Entry) -> None:
        """Returns only once the intent is on disk, in a transaction that saw no cancellation."""
        with self._repos.transaction(self._fence):
            if self._is_cancelled():
                raise Cancelled
            self._write(entry)
        self._journal.put(entry)
        self._journal.mark_saved()
        require_not_made_by_original(self._repos, self._row, entry)

    def finish(self, ending: dict[str, Any], staging: Staging, *, publish: bool) -> None:
        """One transaction ends the run. Its artifacts become current in it, together, or not at all."""
        if not (drafts := list(staging.drafts.values())):
            self._conclude(ending, [], None)
            return
        row = self._row
        with self._repos.store.writing() as holder:
            place = (row.owner, row.thread or WORKSPACE, row.id)
            made = [draft.write(self._repos.blobs, holder, *place) for draft in drafts]
            self._conclude(ending, made, staging if publish else None)

    def abandon(self, ending: dict[str, Any]) -> None:
        """Ends a run whose journal or artifacts can't be written, with as small a write as can be."""
        runs, run_id = self._repos.runs, self._row.id
        try:
            with self._repos.transaction(self._fence):
                # A commit may have gone through although its acknowledgement was lost.
                if runs.get(run_id).status == "running":
                    status = "in_doubt" if runs.entries(run_id, status="started") else "failed"
                    runs.update(run_id, **ending, status=status)
        except LeaseLost:
            raise
        except StorageError as error:
            # The caller gets no record, and starting afresh would repeat the actions that this run has made.
            raise StorageError(
                f"{run_id} has stopped, and its ending could not be saved. {error} Don't start a new run, which "
                "would repeat its actions: resume this one, or resolve it if it is in doubt."
            ) from error

    def _conclude(self, ending: dict[str, Any], made: list[ArtifactRow], to_publish: Staging | None) -> None:
        runs, artifacts, run_id = self._repos.runs, self._repos.artifacts, self._row.id
        with self._repos.transaction(self._fence):
            self._write()
            # An interrupt can land between an intent's commit and the journal's knowing of it.
            if ending["status"] == "interrupted" and runs.entries(run_id, status="started"):
                ending = {**ending, "status": "in_doubt"}
            if ending["status"] in _CANCELLABLE and self._is_cancelled():
                ending = {**ending, "status": "cancelled"}
            if ending["status"] == "cancelled":
                for entry in runs.reject_unmade(run_id):
                    self._journal.put(entry)
            replaced = artifacts.remove(artifacts.made_by(run_id))
            keep = artifacts.add
            if to_publish and ending["status"] == "succeeded":
                keep, ending = artifacts.publish, {**ending, "warnings": ending["warnings"] + to_publish.passed_over()}
            for artifact in made:
                keep(artifact)
            runs.update(run_id, **ending)
        self._journal.mark_saved()
        with suppress(StorageError):  # The run has ended well. What is left goes at the next `gc`.
            self._repos.blobs.erase(replaced)

    def _write(self, *more: Entry) -> None:
        put, drop = [*self._journal.unsaved.values(), *more], self._journal.dropped
        self._repos.runs.update(self._row.id, put, drop, usage=asdict(self._meter.usage))

    def _is_cancelled(self) -> bool:
        return cancellation.is_cancelled() or self._repos.runs.is_cancel_requested(self._row.id)
