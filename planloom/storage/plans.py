"""Rows of the saved plans. A version never changes, and its number is never given again."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from planloom.storage.database import timestamp
from planloom.storage.schema import counters, plans
from planloom.storage.store import Store


@dataclass(frozen=True)
class PlanRow:
    name: str
    version: int
    source: str
    needs: dict[str, Any]


_ROWS = sa.select(plans.c.name, plans.c.version, plans.c.source, plans.c.needs)


def save(store: Store, owner: str, name: str, source: str, needs: dict[str, Any]) -> PlanRow:
    """A new version, unless the latest is the same."""
    with store.database.write() as connection:
        latest = find(connection, owner, name, None)
        if latest and (latest.source, latest.needs) == (source, needs):
            return latest
        row = PlanRow(name, store.database.next_version(connection, owner, "plans", name), source, needs)
        connection.execute(plans.insert(), {**vars(row), "owner": owner, "created": timestamp()})
        return row


def find(connection: sa.Connection, owner: str, name: str, version: int | None) -> PlanRow | None:
    """That version, or the latest for None."""
    query = _versions(owner, name)
    row = connection.execute(query.limit(1) if version is None else query.where(plans.c.version == version)).first()
    return PlanRow(**row._asdict()) if row else None


def history(connection: sa.Connection, owner: str, name: str) -> list[PlanRow]:
    return [PlanRow(**row._asdict()) for row in connection.execute(_versions(owner, name))]


def current(connection: sa.Connection, owner: str) -> list[PlanRow]:
    """The latest version of each plan, by name."""
    latest = sa.select(plans.c.name, sa.func.max(plans.c.version)).where(plans.c.owner == owner).group_by(plans.c.name)
    query = _ROWS.where(plans.c.owner == owner, sa.tuple_(plans.c.name, plans.c.version).in_(latest.correlate(None)))
    return [PlanRow(**row._asdict()) for row in connection.execute(query.order_by(plans.c.name))]


def was_ever_saved(connection: sa.Connection, owner: str, name: str) -> bool:
    """Even if it has since been deleted."""
    counter = (counters.c.owner == owner, counters.c.scope == "plans", counters.c.name == name)
    return connection.scalar(sa.select(counters.c.last).where(*counter)) is not None


def remove(connection: sa.Connection, owner: str, name: str) -> None:
    connection.execute(plans.delete().where(plans.c.owner == owner, plans.c.name == name))


def _versions(owner: str, name: str) -> sa.Select[Any]:
    return _ROWS.where(plans.c.owner == owner, plans.c.name == name).order_by(plans.c.version.desc())
