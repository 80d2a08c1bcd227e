"""What decisions need across owners: the runs that wait for a second person, and the log that outlives its runs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import sqlalchemy as sa

from planloom.storage.database import Database
from planloom.storage.schema import calls, decisions, runs


class RunHead(NamedTuple):
    id: str
    owner: str
    created: str


_HEADS = sa.select(*(runs.c[name] for name in RunHead._fields))


@dataclass(frozen=True)
class DecisionTable:
    database: Database

    def owner_of(self, run_id: str) -> str | None:
        return cast(str | None, self.database.scalar(sa.select(runs.c.owner).where(runs.c.id == run_id)))

    def waiting(self, actions: Collection[str], *, but_owner: str) -> list[RunHead]:
        """The runs in which one of these actions is pending, the newest first."""
        has_one = sa.exists().where(calls.c.run_id == runs.c.id, calls.c.status == "pending", calls.c.name.in_(actions))
        query = _HEADS.where(runs.c.status == "needs_approval", runs.c.owner != but_owner, has_one)
        return list(map(RunHead._make, self.database.rows(query.order_by(runs.c.number.desc()))))

    def requesters(self) -> list[str]:
        return [owner for (owner,) in self.database.rows(sa.select(runs.c.owner).distinct())]

    def log(self, run_id: str, place: int, record: dict[str, Any]) -> None:
        self.database.change(decisions.insert().values(run_id=run_id, place=place, record=record))

    def logged(self) -> dict[tuple[str, int], dict[str, Any]]:
        """By the run's id, and the decision's place among that run's."""
        rows = self.database.rows(sa.select(decisions.c.run_id, decisions.c.place, decisions.c.record))
        return {(run_id, place): record for run_id, place, record in rows}
