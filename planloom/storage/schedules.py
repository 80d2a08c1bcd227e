"""Rows of the schedules, of the times at which each was due, and of the messages about those."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import sqlalchemy as sa

from planloom.storage.database import Database, matching, timestamp
from planloom.storage.schema import deliveries, jobs, occurrences, runs, schedules

KEPT_OCCURRENCES = 100
WAITING = ("needs_approval", "in_doubt")
_NOT_SENT_BY_A_COPY = "This workspace was restored from a backup. The original may have sent it, so it is not sent."


@dataclass(frozen=True)
class ScheduleRow:
    id: str
    owner: str
    plan: str
    version: int | None
    cron: str
    timezone: str
    params: bytes
    actions: str | None
    access: Any
    destinations: list[str]
    only_alerts: bool
    next_due: str | None
    restored: str | None = None
    created: str = field(default_factory=timestamp)

    @property
    def shown_plan(self) -> str:
        """The workspace's own plan has no owner to name."""
        return self.plan.removeprefix(":")


@dataclass(frozen=True)
class OccurrenceRow:
    id: str
    schedule: str
    due: str
    missed: int
    job_id: str
    run_id: str
    status: str = "queued"
    decisions: int = 0
    error: dict[str, str] | None = None
    is_open: bool = True


@dataclass(frozen=True)
class DeliveryRow:
    id: str
    occurrence: str
    destination: str
    event: str
    status: str = "pending"
    attempts: int = 0
    next_attempt: str | None = None
    error: str | None = None
    sent: str | None = None


class Followed(NamedTuple):
    """An occurrence, and how its run stands now. `run_status` is None if there is no such run."""

    occurrence: OccurrenceRow
    owner: str
    run_status: str | None
    decisions: list[Any] | None
    has_job: bool


def _columns(table: sa.Table, row: type) -> list[sa.Column[Any]]:
    return [table.c[each.name] for each in fields(row)]


_SCHEDULES = sa.select(*_columns(schedules, ScheduleRow))
_DELIVERIES = sa.select(*_columns(deliveries, DeliveryRow)).order_by(deliveries.c.number)
_UNFINISHED_JOB = sa.exists().where(jobs.c.finished.is_(None)).correlate(occurrences)
_HAS_JOB = _UNFINISHED_JOB.where(jobs.c.id == occurrences.c.job_id) | _UNFINISHED_JOB.where(
    jobs.c.run_id == occurrences.c.run_id
)
_FOLLOWED = (
    sa.select(*_columns(occurrences, OccurrenceRow), schedules.c.owner, runs.c.status, runs.c.decisions, _HAS_JOB)
    .select_from(occurrences.join(schedules).outerjoin(runs, runs.c.id == occurrences.c.run_id))
    .order_by(occurrences.c.number.desc())
)
_IS_PENDING = deliveries.c.status == "pending"


@dataclass(frozen=True)
class ScheduleTable:
    """Every owner's, because a server runs them all and an operator lists them all. An `owner` of None is any."""

    database: Database

    def add(self, row: ScheduleRow) -> None:
        self.database.change(schedules.insert(), vars(row))

    def find(self, owner: str | None, **equal: str) -> list[ScheduleRow]:
        """The newest first."""
        query = _SCHEDULES.where(*matching(schedules, {"owner": owner, **equal})).order_by(schedules.c.number.desc())
        return [ScheduleRow(*row) for row in self.database.rows(query)]

    def get(self, schedule_id: str) -> ScheduleRow | None:
        return next(iter(self.find(None, id=schedule_id)), None)

    def due(self, now: str) -> list[ScheduleRow]:
        """With those of a copy that no server has yet taken up."""
        query = _SCHEDULES.where((schedules.c.next_due <= now) | schedules.c.restored.is_not(None))
        return [ScheduleRow(*row) for row in self.database.rows(query.order_by(schedules.c.next_due))]

    def advance(self, row: ScheduleRow, next_due: str | None) -> bool:
        """False if another server has done so since the row was read, or it has been deleted."""
        unchanged = (schedules.c[name].is_not_distinct_from(getattr(row, name)) for name in ("next_due", "restored"))
        this = schedules.update().where(schedules.c.id == row.id, *unchanged)
        return bool(self.database.change(this.values(next_due=next_due, restored=None)))

    def delete(self, schedule_id: str) -> None:
        self.database.change(schedules.delete().where(schedules.c.id == schedule_id))

    def add_occurrence(self, row: OccurrenceRow) -> None:
        """The oldest ones go, unless they wait for a person or have something to send."""
        own = occurrences.c.schedule == row.schedule
        kept = sa.select(occurrences.c.number).where(own).order_by(occurrences.c.number.desc()).limit(KEPT_OCCURRENCES)
        has_pending = sa.exists().where(deliveries.c.occurrence == occurrences.c.id, _IS_PENDING)
        is_over = (~occurrences.c.is_open | (occurrences.c.status == "failed")) & ~has_pending
        with self.database.write() as connection:
            connection.execute(occurrences.insert(), vars(row))
            is_old = occurrences.c.number.not_in(kept.correlate(None))
            connection.execute(occurrences.delete().where(own, is_old, is_over))

    def occurrences(self, *, limit: int | None = None, **equal: str | bool) -> list[Followed]:
        """The newest first."""
        rows = self.database.rows(_FOLLOWED.where(*matching(occurrences, equal)).limit(limit))
        return [Followed(OccurrenceRow(*row[:-4]), *row[-4:]) for row in rows]

    def record(self, occurrence_id: str, messages: Sequence[DeliveryRow], **changes: Any) -> None:
        """Notes what became of a run. The messages take the place of any about it that are still unsent."""
        with self.database.write() as connection:
            connection.execute(occurrences.update().where(occurrences.c.id == occurrence_id).values(changes))
            unsent = deliveries.update().where(deliveries.c.occurrence == occurrence_id, _IS_PENDING)
            connection.execute(unsent.values(status="superseded", next_attempt=None))
            for message in messages:
                connection.execute(deliveries.insert(), vars(message))

    def deliveries(self, occurrence_ids: Sequence[str]) -> list[DeliveryRow]:
        rows = self.database.rows(_DELIVERIES.where(deliveries.c.occurrence.in_(occurrence_ids)))
        return [DeliveryRow(*row) for row in rows]

    def deliveries_due(self, now: str, horizon: str, owner: str | None, **equal: str) -> list[DeliveryRow]:
        """The oldest first. One that is put off past the `horizon` was put off by a clock that has since gone back."""
        when = deliveries.c.next_attempt
        query = _DELIVERIES.join_from(deliveries, occurrences).join(schedules)
        is_due = when.is_(None) | (when <= now) | (when > horizon)
        query = query.where(_IS_PENDING, is_due, *matching(schedules, {"owner": owner}), *matching(deliveries, equal))
        return [DeliveryRow(*row) for row in self.database.rows(query)]

    def update_delivery(self, delivery_id: str, **changes: Any) -> None:
        """One that was superseded meanwhile stays so, unless it has been sent after all."""
        is_open = sa.true() if changes.get("status") == "sent" else _IS_PENDING
        self.database.change(deliveries.update().where(deliveries.c.id == delivery_id, is_open).values(changes))


def settle_copy(connection: sa.Connection, restored: str) -> None:
    """Keeps a copy from running or sending what its original may have. It still follows a run that needs a person."""
    connection.execute(schedules.update().values(restored=restored))
    unsent = deliveries.update().where(_IS_PENDING)
    connection.execute(unsent.values(status="failed", next_attempt=None, error=_NOT_SENT_BY_A_COPY))
    is_known = sa.exists().where(runs.c.id == occurrences.c.run_id, runs.c.status == occurrences.c.status)
    unknown = occurrences.update().where(occurrences.c.is_open, ~is_known)
    error = {"type": "Restored", "message": _NOT_SENT_BY_A_COPY}
    connection.execute(unknown.values(is_open=False, status="interrupted", error=error))
