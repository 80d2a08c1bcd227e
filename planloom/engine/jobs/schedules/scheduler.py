"""Makes a stored job of each due time, and a delivery of each thing that becomes of its run. Every server has one.

A schedule's `next_due` only moves forward, in the transaction that stores the job. So no due time is run twice,
whatever the number of servers and whatever their clocks do.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import UTC, datetime
from typing import TypeVar

from planloom import background, forks
from planloom.engine.execution.history import RunHistory
from planloom.engine.jobs import serialization
from planloom.engine.jobs.commands import RunSchedule
from planloom.engine.jobs.schedules.cron import Cron, stamp
from planloom.engine.jobs.schedules.sender import Sender
from planloom.engine.session import Session
from planloom.errors import StorageError
from planloom.storage import Repositories
from planloom.storage.database import new_id
from planloom.storage.jobs import JobRow
from planloom.storage.runs import RunRow
from planloom.storage.schedules import WAITING, DeliveryRow, Followed, OccurrenceRow, ScheduleRow, ScheduleTable

log = logging.getLogger("planloom")
T = TypeVar("T")

TICK_SECONDS = 1.0
# With so many runs waiting for a person, a schedule starts no more.
MOST_WAITING = 10
_REST_SECONDS = 5
# A person can still take such a run further.
_RESUMABLE = (*WAITING, "failed", "interrupted")


class Scheduler:
    """It serves the owners that `session` may act for. Any server's `JobService` takes up the jobs that it stores."""

    def __init__(self, session: Session) -> None:
        self._session, self._store = session, session.services.store
        self._table, self._sender = ScheduleTable(self._store.database), Sender(session)
        self._stopped = threading.Event()
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        self._ticker: list[Future[None]] = []

    def start(self) -> None:
        self._ticker.append(background.start_service(self._keep_ticking, "scheduler"))

    def stop(self) -> None:
        """It doesn't block."""
        self._stopped.set()
        self._sender.stop()

    def join(self, deadline: float) -> bool:
        """After `stop`, whether it has ended in time."""
        return not wait(self._ticker, max(0, deadline - time.monotonic())).not_done and self._sender.join(deadline)

    def _keep_ticking(self) -> None:
        self._sender.warn_of_unusable()
        rest = 0.0
        while not self._stopped.wait(rest):
            try:
                is_well = self._each(self._table.occurrences(is_open=True), self._follow)
                is_well &= self._each(self._table.due(stamp(datetime.now(UTC))), self._start)
                self._sender.send_due()
            except StorageError as error:
                log.warning("The schedules have to wait. %s", error)
                is_well = False
            except Exception:
                log.exception("The workspace's schedules could not be read")
                is_well = False
            rest = TICK_SECONDS if is_well else _REST_SECONDS

    def _each(self, items: list[T], handle: Callable[[T], None]) -> bool:
        """One that can't be handled doesn't hold up the rest."""
        is_well = True
        for item in items:
            try:
                if not self._stopped.is_set():
                    handle(item)
            except StorageError:
                raise
            except Exception:
                log.exception("A schedule could not be run")
                is_well = False
        return is_well

    def _start(self, row: ScheduleRow) -> None:
        if not self._session.may_act_for(row.owner):
            return
        cron, now = Cron(row.cron, row.timezone), datetime.now(UTC)
        if row.restored is not None:
            # The original may have run whatever was due before the copy came into use.
            following = cron.after(datetime.fromisoformat(row.restored) if row.restored else now)
            self._table.advance(row, max(row.next_due, stamp(following)) if following and row.next_due else None)
            return
        first = datetime.fromisoformat(str(row.next_due))
        if first > now or self._is_busy(row):
            return
        due, missed = cron.latest(first, now)
        command, following = RunSchedule(row.id, stamp(due), new_id("run")), cron.after(due)
        whose = {name: row.access.get(name) for name in ("role", "key_id")}
        job = JobRow(new_id("job"), row.owner, **serialization.to_columns(command), **whose)
        repos = Repositories(self._store, row.owner)
        with repos.transaction():
            if self._table.advance(row, stamp(following) if following else None):
                repos.jobs.add(job)
                occurrence = OccurrenceRow(new_id("occurrence"), row.id, command.due, missed, job.id, command.id)
                self._table.add_occurrence(occurrence)

    def _is_busy(self, row: ScheduleRow) -> bool:
        earlier = self._table.occurrences(schedule=row.id, is_open=True)
        is_going = any(each.has_job or each.run_status == "running" for each in earlier)
        return is_going or sum(each.run_status in WAITING for each in earlier) >= MOST_WAITING

    def _follow(self, seen: Followed) -> None:
        occurrence = seen.occurrence
        is_known = (seen.run_status, len(seen.decisions or ())) == (occurrence.status, occurrence.decisions)
        if is_known or seen.has_job or not self._session.may_act_for(seen.owner):
            return
        repos = Repositories(self._store, seen.owner)
        if seen.run_status == "running":
            # Someone has resumed it in a process of their own. This marks it if that has died.
            RunHistory(repos).row(occurrence.run_id)
            return
        with repos.transaction():
            if self._table.occurrences(id=occurrence.id) != [seen]:  # Another server was quicker, or the run moved on.
                return
            [schedule], job = self._table.find(seen.owner, id=occurrence.schedule), repos.jobs.get(occurrence.job_id)
            error = (job.outcome or {}).get("error") if job and occurrence.status == "queued" else None
            run = repos.runs.get(occurrence.run_id) if seen.run_status else None
            event = _event(run, schedule.only_alerts) if run else "failure" if error else None
            self._table.record(
                occurrence.id,
                [DeliveryRow(new_id("delivery"), occurrence.id, to, event) for to in schedule.destinations if event],
                status=run.status if run else "failed" if error else "deleted",
                decisions=len(run.decisions) if run else 0,
                error=error,
                is_open=bool(run and run.status in _RESUMABLE),
            )


def _event(run: RunRow, only_alerts: bool) -> str | None:
    """What the destinations are told. Trouble is always told, or a broken watch would look like a quiet one."""
    if run.status == "succeeded":
        return "alert" if (run.details or {}).get("alerts") else None if only_alerts else "report"
    if run.status == "needs_approval":
        return "approval"
    return "drift" if run.error and run.error["type"] == "Drift" else "failure"
