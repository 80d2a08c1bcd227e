"""What keeps an outside assistant's work apart from the work that runs unattended."""

import sqlalchemy as sa

from planloom.storage.database import Database
from planloom.storage.schema import answers, counters, threads

TITLE = "An assistant's plans, over MCP"


def latest_thread(database: Database, owner: str) -> str | None:
    """The most recently used of those that an assistant can continue: its own, and any that has a question."""
    query = sa.select(threads.c.id, threads.c.title, sa.exists().where(answers.c.thread == threads.c.id))
    query = query.where(threads.c.owner == owner, threads.c.experiment.is_(None))
    with database.read() as connection:
        rows = connection.execute(query.order_by(threads.c.updated.desc(), threads.c.number.desc())).all()
    return next((thread for thread, title, has_a_question in rows if has_a_question or title == TITLE), None)


def has_named_a_plan(database: Database, owner: str, name: str) -> bool:
    """Whether a plan was ever saved under this name, even one that has since been deleted."""
    found = sa.select(counters.c.last).where(
        counters.c.owner == owner, counters.c.scope == "plans", counters.c.name == name
    )
    with database.read() as connection:
        return connection.scalar(found) is not None
