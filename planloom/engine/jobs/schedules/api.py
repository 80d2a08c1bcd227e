"""`engine.schedules`. A user reaches only their own, and the Engine itself reaches everyone's."""

import builtins
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from planloom.engine.execution.runner import checked_params
from planloom.engine.jobs.schedules.cron import Cron, stamp
from planloom.engine.options import Options
from planloom.engine.plans.saved import full_name
from planloom.engine.session import Session
from planloom.engine.settings import FILE_NAME, Actions
from planloom.engine.workspace.saved_plans import Plans
from planloom.errors import NotFoundError, UsageError, suggest
from planloom.storage.database import new_id
from planloom.storage.schedules import KEPT_OCCURRENCES, DeliveryRow, Followed, ScheduleRow, ScheduleTable
from planloom.text import short_repr
from planloom.values import decode, encode, jsonable, plain

MOST_SCHEDULES = 100
_LARGEST_PARAMS = 100_000
_LISTED_OCCURRENCES = 10


@dataclass(frozen=True)
class Delivery:
    """One message to one destination.

    `event` is `report`, `alert`, `approval`, `drift` or `failure`. `status` is `pending`, `sent`, `failed` for good, or
    `superseded` by later news of the same run. `error` is why its last attempt failed.
    """

    id: str
    destination: str
    event: str
    status: str
    attempts: int
    error: str | None
    next_attempt: datetime | None
    sent: datetime | None


@dataclass(frozen=True)
class Occurrence:
    """One due time that was run. `missed` counts the due times just before it that were not, up to 1,000.

    `status` is its run's, or `queued`. `error` is what went wrong outside the run, such as why there is none.
    """

    due: datetime
    missed: int
    status: str
    run_id: str | None
    error: str | None
    deliveries: list[Delivery]


@dataclass(frozen=True)
class Schedule:
    """A saved plan on a cron expression. `history` has its latest due times, the newest first."""

    id: str
    owner: str
    role: str | None
    plan: str
    version: int | None
    cron: str
    timezone: str
    params: dict[str, Any]
    to: list[str]
    only_alerts: bool
    actions: str | None
    next_due: datetime | None
    created: datetime
    history: list[Occurrence] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        return {name: jsonable(value) for name, value in vars(self).items()}


class Schedules:
    def __init__(self, session: Session, *, only_own: bool = False) -> None:
        self._session, self._table = session, ScheduleTable(session.services.store.database)
        caller = session.caller
        is_operator = caller.can_set_options and caller.role is None and not only_own
        self._owner = None if is_operator else caller.owner

    def add(
        self,
        plan: str,
        cron: str,
        *,
        timezone: str | None = None,
        params: Mapping[str, Any] | None = None,
        to: Iterable[str] | str = (),
        only_alerts: bool = False,
        version: int | None = None,
        actions: Actions | None = None,
    ) -> Schedule:
        """Has `planloom serve` run a saved plan, by default its latest version, and tell the destinations in `to`.

        With `only_alerts`, a run that succeeds is sent only if it raised an alert. `actions` can be stricter than the
        server's setting, and no looser.
        """
        session, owner = self._session, self._session.caller.owner
        zone = Options.of({"timezone": timezone, "actions": actions}, session.settings).timezone
        first = Cron(cron, zone).first_after(datetime.now(UTC))
        found, names = Plans(session).get(plan, version=version), self._chosen(to)
        if not isinstance(only_alerts, bool):
            raise UsageError(f"only_alerts is True or False, not {short_repr(only_alerts)}.")
        if only_alerts and not names:
            raise UsageError("A schedule that sends only alerts needs a destination to send them to.")
        values = checked_params(found, plain(params))
        # Only those given, so that the rest follow the defaults of the plan's later versions.
        given = encode({name: value for name, value in values.items() if name in (params or {})})
        if len(given) > _LARGEST_PARAMS:
            raise UsageError(f"A schedule's parameters are at most {_LARGEST_PARAMS:,} bytes. Use an artifact.")
        access = session.access()
        if withheld := access.get("withheld"):
            raise UsageError(
                f"A schedule runs in your absence, and the context's {', '.join(map(repr, withheld))} can't be stored: "
                "objects, and keys named like a secret, never are. Add it from a view without them."
            )
        access["limits"] = {}  # Those of the server that runs it apply.
        row = ScheduleRow(
            new_id("schedule"), owner, full_name(found), version, " ".join(cron.split()), zone, given,
            actions, access, names, only_alerts, stamp(first),
        )  # fmt: skip
        with session.repos.transaction():
            if len(self._table.find(owner)) >= MOST_SCHEDULES:
                raise UsageError(f"An owner can have {MOST_SCHEDULES} schedules. Delete one first.")
            self._table.add(row)
        return self._record(row, 0)

    def list(self) -> builtins.list[Schedule]:
        """The newest first, each with its last 10 due times."""
        with self._session.repos.snapshot():
            return [self._record(row, _LISTED_OCCURRENCES) for row in self._table.find(self._owner)]

    def get(self, schedule_id: str) -> Schedule:
        """With its last 100 due times."""
        with self._session.repos.snapshot():
            return self._record(self._row(schedule_id), KEPT_OCCURRENCES)

    def delete(self, schedule_id: str) -> None:
        """Nothing more is started or sent. Its runs stay, and one that has begun goes on."""
        self._table.delete(self._row(schedule_id).id)
        self._session.repos.scrub()

    def destinations(self) -> builtins.list[str]:
        """The names that `to` may have."""
        return sorted(self._session.settings.destinations)

    def _row(self, schedule_id: str) -> ScheduleRow:
        for row in self._table.find(self._owner, id=str(schedule_id)):
            return row
        raise NotFoundError(f'No schedule "{schedule_id}".')

    def _chosen(self, to: object) -> builtins.list[str]:
        names, known = [to] if isinstance(to, str) else to or (), self.destinations()
        if not isinstance(names, Iterable):
            raise UsageError(f"to is a list of the names of destinations, not {type(to).__name__}.")
        choices = f"They are {', '.join(known)}." if known else f"None is declared in {FILE_NAME}."
        for name in (names := builtins.list(names)):
            if not isinstance(name, str) or {":", "@", "/"} & set(name):  # It may hold a secret.
                raise UsageError(f"A destination is chosen by its name, never by its address. {choices}")
            if name not in known:
                raise UsageError(f"There is no destination {short_repr(name)}.{suggest(name, known)} {choices}")
        return [*dict.fromkeys(names)]

    def _record(self, row: ScheduleRow, most: int) -> Schedule:
        zone, past = ZoneInfo(row.timezone), self._table.occurrences(schedule=row.id, limit=most)
        messages = self._table.deliveries([each.occurrence.id for each in past])
        return Schedule(
            **{name: getattr(row, name) for name in ("id", "owner", "version", "cron", "timezone", "actions")},
            plan=row.shown_plan,
            role=row.access.get("role"),
            params=decode(row.params),
            to=row.destinations,
            only_alerts=row.only_alerts,
            next_due=_moment(row.next_due, zone),
            created=datetime.fromisoformat(row.created),
            history=[_occurrence(each, messages, zone) for each in past],
        )


def _occurrence(followed: Followed, messages: list[DeliveryRow], zone: ZoneInfo) -> Occurrence:
    row = followed.occurrence
    return Occurrence(
        due=datetime.fromisoformat(row.due).astimezone(zone),
        missed=row.missed,
        status=followed.run_status or row.status,
        run_id=row.run_id if followed.run_status else None,
        error=row.error["message"] if row.error else None,
        deliveries=[_delivery(each, zone) for each in messages if each.occurrence == row.id],
    )


def _delivery(row: DeliveryRow, zone: ZoneInfo) -> Delivery:
    times = _moment(row.next_attempt, zone), _moment(row.sent, zone)
    return Delivery(row.id, row.destination, row.event, row.status, row.attempts, row.error, *times)


def _moment(stored: str | None, zone: ZoneInfo) -> datetime | None:
    return datetime.fromisoformat(stored).astimezone(zone) if stored else None
