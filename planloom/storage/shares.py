"""Rows that let others read an owner's saved plan or thread. An audience is a role's name, or "everyone"."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Literal

import sqlalchemy as sa

from planloom.storage.database import Repository, matching, timestamp
from planloom.storage.schema import answers, runs, shares

Kind = Literal["plan", "thread"]


@dataclass(frozen=True)
class ShareRow:
    """`name` is the plan's, or the thread's id."""

    owner: str
    kind: Kind
    name: str
    audience: str
    created: str


_ROWS = sa.select(*(shares.c[field.name] for field in fields(ShareRow))).order_by(shares.c.number.desc())


class ShareRepository(Repository):
    def add(self, kind: Kind, name: str, audience: str) -> ShareRow:
        with self.database.write() as connection:
            for row in self.given(kind=kind, name=name, audience=audience):
                return row
            connection.execute(shares.insert(), vars(row := ShareRow(self.owner, kind, name, audience, timestamp())))
        return row

    def remove(self, kind: Kind, name: str, audience: str | None = None) -> int:
        """From one audience, or from all for None. Gives how many there were."""
        which = matching(shares, {"kind": kind, "name": name, "audience": audience})
        return self.database.change(shares.delete().where(shares.c.owner == self.owner, *which))

    def given(self, **equal: str | None) -> list[ShareRow]:
        return self._rows(shares.c.owner == self.owner, *matching(shares, equal))

    def received(self, audiences: Collection[str], **equal: str | None) -> list[ShareRow]:
        """What other owners share with any of these audiences. The newest comes first."""
        return self._rows(shares.c.owner != self.owner, shares.c.audience.in_(audiences), *matching(shares, equal))

    def received_around(self, audiences: Collection[str], record_id: str) -> ShareRow | None:
        """Of the thread that has this id, or that holds the run or the answer that has it."""
        holders = [
            sa.exists().where(table.c.id == record_id, table.c.thread == shares.c.name, table.c.owner == shares.c.owner)
            for table in (runs, answers)
        ]
        theirs = (shares.c.owner != self.owner, shares.c.audience.in_(audiences), shares.c.kind == "thread")
        return next(iter(self._rows(*theirs, sa.or_(shares.c.name == record_id, *holders))), None)

    def _rows(self, *conditions: sa.ColumnElement[bool]) -> list[ShareRow]:
        return [ShareRow(*row) for row in self.database.rows(_ROWS.where(*conditions))]
