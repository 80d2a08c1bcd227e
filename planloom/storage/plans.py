"""Rows of the saved plans. A version never changes, and its number is never given again."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from planloom.storage.database import Repository, matching, timestamp
from planloom.storage.schema import counters, plans


@dataclass(frozen=True)
class PlanRow:
    name: str
    version: int
    source: str
    needs: dict[str, Any]
    created: str = field(default_factory=timestamp)


_ROWS = sa.select(plans.c.name, plans.c.version, plans.c.source, plans.c.needs, plans.c.created)


class PlanRepository(Repository):
    def save(self, name: str, source: str, needs: dict[str, Any]) -> PlanRow:
        """A new version, unless the latest is the same."""
        with self.database.write() as connection:
            latest = self.find(name)
            if latest and (latest.source, latest.needs) == (source, needs):
                return latest
            row = PlanRow(name, self.database.next_version(self.owner, "plans", name), source, needs)
            connection.execute(plans.insert(), {**vars(row), "owner": self.owner})
        return row

    def find(self, name: str, version: int | None = None) -> PlanRow | None:
        """That version, or the latest for None."""
        return next(iter(self.history(name, version=version, limit=1)), None)

    def history(self, name: str, *, version: int | None = None, limit: int | None = None) -> list[PlanRow]:
        """The newest first."""
        query = _ROWS.where(plans.c.name == name, *matching(plans, {"version": version}))
        return self._rows(query.order_by(plans.c.version.desc()).limit(limit))

    def current(self) -> list[PlanRow]:
        """The latest version of each plan, by name."""
        latest = sa.select(plans.c.name, sa.func.max(plans.c.version)).where(plans.c.owner == self.owner)
        is_latest = sa.tuple_(plans.c.name, plans.c.version).in_(latest.group_by(plans.c.name).correlate(None))
        return self._rows(_ROWS.where(is_latest).order_by(plans.c.name))

    def was_ever_saved(self, name: str) -> bool:
        """Even if it has since been deleted."""
        counter = (counters.c.owner == self.owner, counters.c.scope == "plans", counters.c.name == name)
        return self.database.scalar(sa.select(counters.c.last).where(*counter)) is not None

    def remove(self, name: str) -> None:
        self.database.change(plans.delete().where(plans.c.owner == self.owner, plans.c.name == name))

    def _rows(self, query: sa.Select[*tuple[Any, ...]]) -> list[PlanRow]:
        return [PlanRow(*row) for row in self.database.rows(query.where(plans.c.owner == self.owner))]
