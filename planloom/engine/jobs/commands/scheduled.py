"""The command that runs a schedule at one due time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self, cast

from planloom.engine.jobs.commands.base import Command
from planloom.engine.jobs.commands.runs import StartRun, take_over_run
from planloom.engine.options import OnEvent, Options, stricter
from planloom.engine.plans.saved import full_name
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.engine.settings import Actions
from planloom.engine.workspace.saved_plans import Plans
from planloom.errors import NotFoundError
from planloom.storage.schedules import ScheduleTable
from planloom.values import decode


@dataclass(frozen=True)
class RunSchedule(Command[Run]):
    """The plan and the owner's rights are looked up when its turn comes. `id` is the one that the run will have."""

    kind = "schedule"
    schedule: str
    due: str
    id: str

    def validate(self, session: Session) -> Self:
        return self

    def apply(self, session: Session, on_event: OnEvent | None) -> Run:
        return self.complete(session, on_event or (lambda event: None), is_repeat=False)

    def complete(self, session: Session, on_event: OnEvent, *, is_repeat: bool) -> Run:
        key = f"{self.schedule} {self.due}"
        row = ScheduleTable(session.services.store.database).get(self.schedule)
        session = session.acting_for(row.owner, row.access, never_ends=True) if row else session
        if begun := session.repos.runs.with_key(key):
            return take_over_run(session, begun.id, on_event)
        if row is None:
            raise NotFoundError("The schedule was deleted while this waited its turn.")
        plan, ceiling = Plans(session).get(row.plan, version=row.version), session.settings.actions
        if full_name(plan) != row.plan:  # The owner's own is gone, and a colleague shares one of that name.
            raise NotFoundError(f'The saved plan "{row.plan}" has been deleted.')
        actions = stricter(cast(Actions, row.actions or ceiling), ceiling)
        options = Options(actions, row.timezone, now=datetime.fromisoformat(self.due), key=key)
        return StartRun(plan, decode(row.params), None, options, self.id).complete(session, on_event, is_repeat=False)
