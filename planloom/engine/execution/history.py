"""One owner's runs, as records. A run whose holder has died is marked so by whoever looks at it first."""

from __future__ import annotations

import builtins
import contextvars
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from planloom.artifacts import Artifact
from planloom.artifacts.artifact import stored
from planloom.engine.execution.ending import in_doubt_advice
from planloom.engine.execution.journal import call_id
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.plans.plan import Plan, step_title
from planloom.engine.records import Call, Decision, PlanError, Run, RunStatus
from planloom.engine.session import Scope
from planloom.errors import StorageError, UsageError
from planloom.models import Usage
from planloom.storage import artifacts, runs
from planloom.storage.fence import LeaseLost
from planloom.storage.files import as_path
from planloom.storage.packing import BlobReader, unpack
from planloom.storage.runs import Entry, RunRow
from planloom.storage.threads import require_thread
from planloom.values import Table, decode

if TYPE_CHECKING:
    from planloom.engine.execution.replay.diff import RunDiff

_NO_USAGE = Usage()


class Runs:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._store = scope, scope.store

    def get(self, run_id: str) -> Run:
        current_row(self._scope, run_id)
        with self._store.database.read() as connection:
            row = runs.get_run(connection, self._scope.owner, run_id)
            entries = runs.get_entries(connection, run_id)
            return self._records(connection, [row], lambda run_id: entries)[0]

    def list(
        self, *, thread: str | None = None, status: str | None = None, limit: int | None = 50
    ) -> builtins.list[Run]:
        """The newest first. A `limit` of None gives them all."""
        if status is not None and status not in get_args(RunStatus):
            raise UsageError(f'There is no status "{status}". They are {", ".join(get_args(RunStatus))}.')
        if limit is not None and (type(limit) is not int or not 0 <= limit < 2**63):
            raise UsageError(f"limit is a whole number or None, not {limit!r}.")
        owner, database = self._scope.owner, self._store.database
        notice_the_dead(self._scope)
        with database.read() as connection:
            if thread is not None:
                require_thread(connection, owner, thread)
            rows = runs.find_runs(connection, owner, thread=thread, status=status, limit=limit)
            return self._records(connection, rows, self._entries)

    def diff(self, a: str, b: str) -> RunDiff:
        """What changed from run `a` to run `b`, and what caused it."""
        from planloom.engine.execution.replay.diff import diff

        return diff(self._scope, a, b)

    def export(self, run_id: str, path: str | os.PathLike[str]) -> Path:
        """Writes one file that replays anywhere. It holds the data that the run read."""
        from planloom.engine.execution.replay.recordings import export

        return export(self._scope, run_id, as_path(path, "path"))

    def delete(self, run_id: str) -> None:
        """Erases the run, its journal and its unpublished artifacts. Those that it published stay."""
        store = self._store
        current_row(self._scope, run_id)
        with store.locks.hold(run_id), store.database.write() as connection:
            unpublished = [row for row in artifacts.made_by(connection, [run_id]) if row.version is None]
            blobs = artifacts.remove(store, connection, unpublished) + store.blobs.release(connection, run_id)
            runs.delete_run(connection, run_id)
        store.blobs.erase(blobs)
        store.database.scrub()

    def _entries(self, run_id: str) -> builtins.list[Entry]:
        with self._store.database.read() as connection:
            return runs.get_entries(connection, run_id)

    def _records(
        self, connection: sa.Connection, rows: builtins.list[RunRow], entries: Callable[[str], builtins.list[Entry]]
    ) -> builtins.list[Run]:
        made: dict[str | None, dict[str, Artifact]] = defaultdict(dict)
        for artifact in artifacts.made_by(connection, [row.id for row in rows]):
            made[artifact.run_id][artifact.identifier] = stored(artifact, self._store.blobs)
        return [record_of(row, partial(entries, row.id), made[row.id], self._store.blobs) for row in rows]


def run_with(scope: Scope, run_id: str, journal: Iterable[Entry]) -> Run:
    """The record of a run whose journal is already in memory."""
    with scope.store.database.read() as connection:
        row = runs.get_run(connection, scope.owner, run_id)
        return Runs(scope)._records(connection, [row], lambda _: sorted(journal, key=lambda entry: entry.position))[0]


def run_after_loss(scope: Scope, run_id: str, loss: LeaseLost) -> Run:
    """For the caller of a run whose lease was lost: its record as it now stands, with a warning that isn't stored."""
    if loss.name != run_id:  # The question or the job that it is a part of can't go on either.
        raise loss
    # Outside the lost lease, as any onlooker, who may have to mark the run as interrupted.
    run = contextvars.Context().run(Runs(scope).get, run_id)
    return replace(run, warnings=[*run.warnings, str(loss)])


def last_plan_run(scope: Scope, thread: str) -> Run | None:
    """The thread's latest run that was not an exploration."""
    with scope.store.database.read() as connection:
        rows = runs.find_runs(connection, scope.owner, thread=thread, limit=50)
    return next((Runs(scope).get(row.id) for row in rows if not row.terms["probe"]), None)


def current_row(scope: Scope, run_id: str) -> RunRow:
    with scope.store.database.read() as connection:
        row = runs.get_run(connection, scope.owner, run_id)
    return _noticed(scope, row)


def notice_the_dead(scope: Scope) -> None:
    with scope.store.database.read() as connection:
        running = runs.find_runs(connection, scope.owner, status="running")
    for row in running:
        _noticed(scope, row)


def _noticed(scope: Scope, row: RunRow) -> RunRow:
    locks = scope.store.locks
    if row.status != "running" or locks.is_held(row.id):
        return row
    # On a full disk the run must still be readable. It is marked by the first look after there is room.
    with suppress(StorageError), scope.store.database.write() as connection:
        # A holder takes the lock before it writes "running", and writes its ending before it lets go.
        row = runs.get_run(connection, row.owner, row.id)
        row = row if locks.is_held(row.id) else mark_dead(connection, row)
    return row


def mark_dead(connection: sa.Connection, row: RunRow) -> RunRow:
    """Corrects the record of a run that is known to have no holder."""
    if row.status != "running":
        return row
    # A server would carry an interrupted run on, so a cancellation that its holder never heard of is honoured here.
    ending: dict[str, Any] = {"status": "cancelled" if row.cancel_requested else "interrupted"}
    for entry in runs.get_entries(connection, row.id, status="started"):
        message = f"The run's process died.{in_doubt_advice(entry.name)}"
        error = {"type": "Interrupted", "message": message, "line": entry.line, "step": entry.step}
        ending = {"status": "in_doubt", "error": error}
    if ending["status"] == "cancelled":
        runs.reject_unmade(connection, row.id)
    runs.update_run(connection, row.id, **ending)
    return replace(row, **ending)


def record_of(row: RunRow, entries: Callable[[], list[Entry]], made: dict[str, Artifact], blobs: BlobReader) -> Run:
    terms = RunConfig(**row.terms)
    plan = Plan(row.source, name=terms.plan_name, version=terms.plan_version)
    error = None
    if fault := row.error:
        where = (fault.get("line"), step_title(plan, fault.get("step")))
        error = PlanError(fault["type"], fault["message"], *where, fault.get("traceback", ""))
    return Run(
        id=row.id,
        status=cast(RunStatus, row.status),
        plan=plan,
        params=decode(row.params),
        output=row.output,
        error=error,
        artifacts=made,
        warnings=row.warnings,
        usage=Usage(**row.usage),
        seed=terms.seed,
        now=datetime.fromisoformat(terms.now).astimezone(ZoneInfo(terms.timezone)),
        thread=row.thread,
        isolation=row.isolation,
        created=datetime.fromisoformat(row.created),
        seconds=row.seconds,
        decisions=[Decision(**{**each, "at": datetime.fromisoformat(each["at"])}) for each in row.decisions],
        _answer_id=row.answer_id,
        _is_probe=terms.probe,
        _load_calls=lambda: [call_of(row.id, plan, entry, blobs) for entry in entries()],
        _load_pending=lambda: [call_of(row.id, plan, entry, blobs) for entry in entries() if entry.status == "pending"],
        _count_calls=lambda: len(entries()),
    )


def _shown(table: Table) -> Any:
    try:
        return table.shaped("rows").open()
    except UsageError:  # A cell that Python can't hold, such as a date past the year 9999.
        return repr(table)


def call_of(run_id: str, plan: Plan, entry: Entry, blobs: BlobReader) -> Call:
    usage = entry.note("usage")
    return Call(
        id=call_id(run_id, entry.slot),
        name=entry.name,
        kind=entry.kind,
        arguments=unpack(entry.arguments, blobs, _shown),
        status=entry.status,
        step=step_title(plan, entry.step),
        line=entry.line,
        cached=entry.cached,
        seconds=entry.seconds,
        usage=Usage(**usage) if usage else _NO_USAGE,
        error=entry.note("error"),
        corrected=entry.note("corrected", []),
    )
