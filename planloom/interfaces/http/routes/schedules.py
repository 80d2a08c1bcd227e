"""Schedules, with their runs and messages. Like any record, they are only their owner's, even to the server's key."""

from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter
from pydantic import Field

from planloom.engine import internal
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.bodies import require_no_looser
from planloom.interfaces.http.json_values import whole
from planloom.interfaces.http.routes.parameters import LARGEST, NAME, Id, Limit, Offset, page_of
from planloom.interfaces.http.shapes import Body, Page, Shape

router = APIRouter(tags=["schedules"])


class ScheduleBody(Body):
    plan: Annotated[str, Field(**NAME, description="A saved plan's name.")]
    cron: str = Field(description="Five fields, such as `0 7 * * MON`.")
    timezone: str | None = Field(None, description="By default the server's setting.")
    params: dict[str, Any] | None = None
    to: list[Annotated[str, Field(**NAME)]] = Field([], max_length=100, description="Names of destinations.")
    only_alerts: bool = Field(False, description="Send a run that succeeds only if it raised an alert.")
    version: int | None = Field(None, ge=1, le=LARGEST, description="By default the latest at each due time.")
    actions: internal.Actions | None = Field(
        None, description="It may be stricter than the server's setting, never looser."
    )


class Delivery(Shape):
    """One message to one destination. `error` is why its last attempt failed."""

    id: str
    destination: str
    event: str = Field(description="`report`, `alert`, `approval`, `drift` or `failure`.")
    status: str = Field(description="`pending`, `sent`, `failed` for good, or `superseded` by later news of its run.")
    attempts: int
    error: str | None
    next_attempt: datetime | None
    sent: datetime | None


class Occurrence(Shape):
    """One due time that was run. `error` is what went wrong outside the run, such as why there is none."""

    due: datetime
    missed: int = Field(description="How many due times just before it were not run, up to 1,000.")
    status: str = Field(description="Its run's, or `queued`.")
    run_id: str | None
    error: str | None
    deliveries: list[Delivery]


class Schedule(Shape):
    """`history` has its latest due times, the newest first: 10 in a list, and otherwise 100."""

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
    history: list[Occurrence]

    @classmethod
    def of(cls, schedule: internal.Schedule) -> Self:
        return cls(**whole(schedule.to_dict()))


class SchedulePage(Page[Schedule]):
    """Some of the caller's schedules, which are `total` in all."""

    destinations: list[str] = Field(description="The names that a schedule may send to.")


@router.get("/schedules")
def list_schedules(caller: FullKey, offset: Offset = 0, limit: Limit = 200) -> SchedulePage:
    """The newest first."""
    schedules = caller.internals.schedules
    return SchedulePage(**page_of(schedules.list(), Schedule.of, offset, limit), destinations=schedules.destinations())


@router.post("/schedules")
def add_schedule(caller: FullKey, body: ScheduleBody) -> Schedule:
    """Each due time is a job of the kind `schedule`, under the rights that the owner has then."""
    require_no_looser(caller, body.actions)
    return Schedule.of(caller.internals.schedules.add(**vars(body)))


@router.get("/schedules/{id}")
def get_schedule(caller: FullKey, id: Id) -> Schedule:
    return Schedule.of(caller.internals.schedules.get(id))


@router.delete("/schedules/{id}", status_code=204)
def delete_schedule(caller: FullKey, id: Id) -> None:
    """Nothing more is started or sent. Its runs stay."""
    caller.internals.schedules.delete(id)
