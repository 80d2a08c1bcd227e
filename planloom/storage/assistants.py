"""What keeps an outside assistant's work apart from the work that runs unattended."""

import sqlalchemy as sa

from planloom.storage.database import Database
from planloom.storage.schema import counters


def has_named_a_plan(database: Database, owner: str, name: str) -> bool:
    """Whether a plan was ever saved under this name, even one that has since been deleted."""
    found = sa.select(counters.c.last).where(
        counters.c.owner == owner, counters.c.scope == "plans", counters.c.name == name
    )
    with database.read() as connection:
        return connection.scalar(found) is not None
