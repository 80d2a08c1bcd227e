"""Writes a running run to its workspace, and hears from the workspace that it has been cancelled.

An action's intent is on disk before it is called, and its result straight after. Reads are saved in groups.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from planloom.artifacts import Draft
from planloom.engine.execution.gate import Stop
from planloom.engine.execution.journal import Journal
from planloom.errors import StorageError
from planloom.models import Meter
from planloom.storage import Store, artifacts, runs
from planloom.storage.artifacts import WORKSPACE, ArtifactRow
from planloom.storage.fence import Fence, LeaseLost
from planloom.storage.packing import pack
from planloom.storage.runs import Entry, RunRow

_LISTEN_SECONDS = 0.1
_SAVE_SECONDS = 0.25
# An interrupted run is among them, because a server would carry it on unasked.
_CANCELLABLE = ("succeeded", "needs_approval", "interrupted")

# The runs that this process has cancelled. A holder that is here need not wait to hear it from the database.
cancelled_here: set[str] = set()


class Cancelled(Stop):
    pass


class Recorder:
    def __init__(self, store: Store, row: RunRow, journal: Journal, meter: Meter) -> None:
        self._store, self._row, self._journal, self._meter = store, row, journal, meter
        self._fence = Fence.here()
        self._saved_calls = meter.usage.model_calls
        self._listened = self._saved = time.monotonic()

    def pack(self, value: object) -> bytes:
        return pack(value, self._store.blobs, self._row.id)

    def require_hold(self) -> None:
        """Raises `LeaseLost` once the run may have passed to another process."""
        self._fence.check()

    def poll(self) -> None:
        """Saves what is due, and raises `Cancelled` if the run has been."""
        self.require_hold()
        if self._row.id in cancelled_here:
            raise Cancelled
        now = time.monotonic()
        if now - self._listened < _LISTEN_SECONDS:
            return
        self._listened = now
        if now - self._saved >= _SAVE_SECONDS:
            self.save()
        with self._store.database.read() as connection:
            self._listen(connection)

    def save(self) -> None:
        # Spending is saved within a long call too, or a run that is resumed could spend it again.
        if (calls := self._meter.usage.model_calls) != self._saved_calls or self._journal.unsaved:
            with self._store.database.write(self._fence) as connection:
                self._write(connection)
            self._journal.mark_saved()
            self._saved_calls = calls
        self._saved = time.monotonic()

    def record_intent(self, entry: Entry) -> None:
        """Returns only once the intent is on disk, in a transaction that saw no cancellation."""
        with self._store.database.write(self._fence) as connection:
            self._listen(connection)
            self._write(connection)
            runs.put_entries(self._store.database, connection, self._row.id, [entry])
        self._journal.put(entry)
        self._journal.mark_saved()

    def finish(self, ending: dict[str, Any], drafts: Iterable[Draft], *, publish: bool) -> None:
        """One transaction ends the run. Its artifacts become current in it, together, or not at all."""
        if not (drafts := list(drafts)):
            self._conclude(ending, [], publish)
            return
        row = self._row
        with self._store.writing() as holder:
            place = (row.owner, row.thread or WORKSPACE, row.id)
            self._conclude(ending, [draft.write(self._store.blobs, holder, *place) for draft in drafts], publish)

    def abandon(self, ending: dict[str, Any]) -> None:
        """Ends a run whose journal or artifacts can't be written, with as small a write as can be."""
        run_id = self._row.id
        try:
            with self._store.database.write(self._fence) as connection:
                # A commit may have gone through although its acknowledgement was lost.
                if runs.get_run(connection, self._row.owner, run_id).status != "running":
                    return
                is_in_doubt = runs.get_entries(connection, run_id, status="started")
                runs.update_run(connection, run_id, **ending, status="in_doubt" if is_in_doubt else "failed")
        except LeaseLost:
            raise
        except StorageError as error:
            # The caller gets no record, and starting afresh would repeat the actions that this run has made.
            raise StorageError(
                f"{run_id} has stopped, and its ending could not be saved. {error} Don't start a new run, which "
                "would repeat its actions: resume this one, or resolve it if it is in doubt."
            ) from error

    def _conclude(self, ending: dict[str, Any], made: list[ArtifactRow], publish: bool) -> None:
        store, run_id = self._store, self._row.id
        with store.database.write(self._fence) as connection:
            self._write(connection)
            # An interrupt can land between an intent's commit and the journal's knowing of it.
            if ending["status"] == "interrupted" and runs.get_entries(connection, run_id, status="started"):
                ending = {**ending, "status": "in_doubt"}
            if ending["status"] in _CANCELLABLE and runs.is_cancel_requested(connection, run_id):
                ending = {**ending, "status": "cancelled"}
            if ending["status"] == "cancelled":
                for entry in runs.reject_unmade(connection, run_id):
                    self._journal.put(entry)
            replaced = artifacts.remove(store, connection, artifacts.made_by(connection, [run_id]))
            for artifact in made:
                keep = artifacts.publish if publish and ending["status"] == "succeeded" else artifacts.add
                keep(store, connection, artifact)
            runs.update_run(connection, run_id, **ending)
        self._journal.mark_saved()
        with suppress(StorageError):  # The run has ended well. What is left goes at the next `gc`.
            store.blobs.erase(replaced)

    def _write(self, connection: sa.Connection) -> None:
        run_id = self._row.id
        runs.delete_entries(connection, run_id, self._journal.dropped)
        runs.put_entries(self._store.database, connection, run_id, self._journal.unsaved.values())
        runs.update_run(connection, run_id, usage=asdict(self._meter.usage))

    def _listen(self, connection: sa.Connection) -> None:
        if runs.is_cancel_requested(connection, self._row.id):
            raise Cancelled
