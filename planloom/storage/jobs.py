"""Rows of the jobs and of their events.

A job is `queued` until it is first claimed, and `running` from then until it ends, whether or not anyone still holds
its lock. An event gets its number in the transaction that stores it, so a number never means two events.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from planloom.storage.database import Database, Repository, matching, timestamp
from planloom.storage.fence import Fence
from planloom.storage.schema import answers, job_events, jobs, runs, threads

_PRUNED_AT_ONCE = 500
_BATCHES_AT_ONCE = 50

Numbered = tuple[int, dict[str, Any]]


@dataclass(frozen=True)
class JobRow:
    id: str
    owner: str
    kind: str
    request: dict[str, Any] | None
    run_id: str | None = None
    answer_id: str | None = None
    thread: str | None = None
    key_id: str | None = None
    key: str | None = None
    fingerprint: str | None = None
    turn: str | None = None
    status: str = "queued"
    outcome: dict[str, Any] | None = None
    attempts: int = 0
    last_event: int = 0
    cancel_requested: bool = False
    created: str = field(default_factory=timestamp)
    finished: str | None = None
    role: str | None = None

    @property
    def subject(self) -> str:
        """What its own events name in the place of a run."""
        return self.run_id or self.answer_id or self.id


class Unfinished(NamedTuple):
    id: str
    owner: str
    attempts: int
    last_event: int


_COLUMNS = [jobs.c[column.name] for column in fields(JobRow)]
_THIS = jobs.c.id == sa.bindparam("job")
_IS_UNFINISHED = jobs.c.finished.is_(None)
_INSERT, _INSERT_EVENTS = jobs.insert(), job_events.insert()
_GET = sa.select(*_COLUMNS).where(_THIS)
_IS_CANCEL_REQUESTED = sa.select(jobs.c.cancel_requested).where(_THIS)
_CHANGE = jobs.update().where(_THIS, _IS_UNFINISHED)
_CLAIM = _CHANGE.values(attempts=jobs.c.attempts + 1, status="running").returning(*_COLUMNS)
_ADVANCE = _CHANGE.values(last_event=jobs.c.last_event + sa.bindparam("count")).returning(*_COLUMNS)
_UNFINISHED = sa.select(*(jobs.c[name] for name in Unfinished._fields)).where(_IS_UNFINISHED).order_by(jobs.c.number)
_EXISTS = {
    column: sa.select(table.c.id).where(table.c.id == sa.bindparam("id"))
    for column, table in (("run_id", runs), ("answer_id", answers), ("thread", threads))
}


class JobRepository(Repository):
    def add(self, row: JobRow) -> JobRow | None:
        """This job; or instead the one that has its key or its turn; or None, if what it is for has been deleted."""
        with self.database.write() as connection:
            if row.key is not None and (same := self.find(key=row.key)):
                return same[0]
            if row.turn is not None and (same := self.find(turn=row.turn)):
                return same[0]
            if not _all_exist(connection, vars(row)):
                return None
            connection.execute(_INSERT, {**vars(row), "owner": self.owner})
        return row

    def get(self, job_id: str) -> JobRow | None:
        row = JobTable(self.database).get(job_id)
        return row if row and row.owner == self.owner else None

    def find(self, *, limit: int = 1, offset: int = 0, **equal: str | None) -> list[JobRow]:
        """The newest first, among those whose columns have the values given. None matches anything."""
        query = sa.select(*_COLUMNS).where(jobs.c.owner == self.owner, *matching(jobs, equal))
        return [
            JobRow(*row) for row in self.database.rows(query.order_by(jobs.c.number.desc()).limit(limit).offset(offset))
        ]

    def events_after(self, job_id: str, after: int) -> list[Numbered]:
        """The next events with their numbers: some of them, if there are many."""
        last = job_events.c.last
        own = sa.select(jobs.c.id).where(jobs.c.id == job_id, jobs.c.owner == self.owner).scalar_subquery()
        query = sa.select(last, job_events.c.events).where(job_events.c.job == own, last > after).order_by(last)
        batches = self.database.rows(query.limit(_BATCHES_AT_ONCE))
        numbered = (pair for end, batch in batches for pair in enumerate(batch, end - len(batch) + 1))
        return [(number, event) for number, event in numbered if number > after]


@dataclass(frozen=True)
class JobTable:
    """Every owner's jobs, for the workers that run them."""

    database: Database

    def get(self, job_id: str) -> JobRow | None:
        return self._row(_GET, {"job": job_id})

    def unfinished(self) -> list[Unfinished]:
        """The oldest first."""
        return list(map(Unfinished._make, self.database.rows(_UNFINISHED)))

    def is_cancel_requested(self, job_id: str) -> bool:
        return bool(self.database.scalar(_IS_CANCEL_REQUESTED, {"job": job_id}))

    def claim(self, job_id: str, fence: Fence) -> JobRow | None:
        """Counts an attempt, unless the job has ended or gone. `fence` is that of whoever holds its lock."""
        with self.database.write(fence):
            return self._row(_CLAIM, {"job": job_id})

    def advance(
        self, job_id: str, events: Sequence[dict[str, Any]], changes: Mapping[str, Any], fence: Fence | None = None
    ) -> tuple[JobRow | None, list[Numbered]]:
        """Adds events to an unfinished job, and changes its columns. Nothing is stored for what has been deleted."""
        with self.database.write(fence) as connection:
            if not _all_exist(connection, changes):
                connection.execute(jobs.delete().where(_THIS), {"job": job_id})
                return None, []
            batches = [(run_id, list(batch)) for run_id, batch in groupby(events, _run_of)]
            known = (None, changes.get("run_id"))
            batches = [each for each in batches if each[0] in known or _all_exist(connection, {"run_id": each[0]})]
            kept = [event for _, batch in batches for event in batch]
            if not (row := self._row(_ADVANCE, {"job": job_id, "count": len(kept), **changes})):
                return None, []
            last = before = row.last_event - len(kept)
            for run_id, batch in batches:
                last += len(batch)
                connection.execute(_INSERT_EVENTS, {"job": job_id, "last": last, "run_id": run_id, "events": batch})
        return row, list(enumerate(kept, before + 1))

    def prune(self, before: str) -> bool:
        """Deletes some of the jobs that ended before this time, and says whether there were any."""
        due = self.database.rows(sa.select(jobs.c.id).where(jobs.c.finished < before).limit(_PRUNED_AT_ONCE))
        return bool(due and self.database.change(jobs.delete().where(jobs.c.id.in_([row.id for row in due]))))

    def _row(self, statement: sa.Executable, values: Mapping[str, Any]) -> JobRow | None:
        return next((JobRow(*row) for row in self.database.rows(statement, values)), None)


def ending(status: str, outcome: dict[str, Any] | None) -> dict[str, Any]:
    """The changes that end a job."""
    return {"status": status, "outcome": outcome, "finished": timestamp(), "request": None, "turn": None}


def _all_exist(connection: sa.Connection, values: Mapping[str, Any]) -> bool:
    named = [(query, values[column]) for column, query in _EXISTS.items() if values.get(column) is not None]
    return all(connection.scalar(query, {"id": name}) for query, name in named)


def _run_of(event: Mapping[str, Any]) -> str | None:
    """A question's own events carry its id in the place of a run's."""
    run_id: str | None = event["run_id"]
    return run_id if run_id and run_id.startswith("run_") else None
