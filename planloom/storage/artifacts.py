"""Rows of the artifacts. A version is given once, inside the transaction that publishes it, and never changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import sqlalchemy as sa

from planloom.storage.blobs import Blobs
from planloom.storage.database import Repository, matching, timestamp
from planloom.storage.schema import artifacts

WORKSPACE = ""


@dataclass(frozen=True)
class ArtifactRow:
    id: str
    owner: str
    thread: str
    identifier: str
    title: str
    kind: str
    digest: str
    blob: str
    details: dict[str, Any]
    run_id: str | None = None
    version: int | None = None
    created: str = field(default_factory=timestamp)


_ROWS = sa.select(*(artifacts.c[column.name] for column in fields(ArtifactRow)))
_PUBLISHED = artifacts.c.version.is_not(None)
_MADE_BY = _ROWS.where(artifacts.c.run_id.in_(sa.bindparam("runs", expanding=True))).order_by(artifacts.c.number)


@dataclass(frozen=True)
class ArtifactRepository(Repository):
    blobs: Blobs

    def add(self, row: ArtifactRow) -> ArtifactRow:
        """Stores it as it is: with no version, it stays unpublished."""
        with self.database.write() as connection:
            connection.execute(artifacts.insert(), {**vars(row), "owner": self.owner})
            self.blobs.claim(row.blob, row.id)
        return row

    def publish(self, row: ArtifactRow) -> ArtifactRow:
        with self.database.write():
            version = self.database.next_version(self.owner, f"artifacts/{row.thread}", row.identifier)
            return self.add(replace(row, version=version))

    def find(self, *, limit: int | None = None, **equal: object) -> list[ArtifactRow]:
        """Published versions, the newest first, whose columns have the values given. None matches anything."""
        order = artifacts.c.number if equal.get("thread") is None else artifacts.c.version
        return self._rows(
            _ROWS.where(_PUBLISHED, *matching(artifacts, {**equal, "owner": self.owner}))
            .order_by(order.desc())
            .limit(limit)
        )

    def current(self, thread: str) -> list[ArtifactRow]:
        """The latest version of each name, the newest first."""
        here = (artifacts.c.owner == self.owner, artifacts.c.thread == thread, _PUBLISHED)
        latest = sa.select(sa.func.max(artifacts.c.number)).where(*here).group_by(artifacts.c.identifier)
        return self._rows(_ROWS.where(artifacts.c.number.in_(latest)).order_by(artifacts.c.number.desc()))

    def imported_to_threads(self) -> list[ArtifactRow]:
        """The latest version that no run made of each name in each thread, the newest first."""
        imported = (artifacts.c.owner == self.owner, artifacts.c.thread != WORKSPACE, artifacts.c.run_id.is_(None))
        latest = sa.select(sa.func.max(artifacts.c.number)).where(*imported, _PUBLISHED)
        latest = latest.group_by(artifacts.c.thread, artifacts.c.identifier)
        return self._rows(_ROWS.where(artifacts.c.number.in_(latest)).order_by(artifacts.c.number.desc()))

    def made_by(self, *run_ids: str) -> list[ArtifactRow]:
        """What these runs stored, published or not, in the order stored. Copies that were kept are left out."""
        rows = []
        for start in range(0, len(run_ids), 500):
            rows += [ArtifactRow(*row) for row in self.database.rows(_MADE_BY, {"runs": run_ids[start : start + 500]})]
        return [row for row in rows if row.owner == self.owner and "copy_of" not in row.details]

    def remove(self, rows: Sequence[ArtifactRow]) -> list[str]:
        """Gives the files to erase once that is committed."""
        files = []
        with self.database.write():
            for row in rows:
                if self.database.change(
                    artifacts.delete().where(artifacts.c.id == row.id, artifacts.c.owner == self.owner)
                ):
                    files += self.blobs.release(row.id)
        return files

    def _rows(self, query: sa.Select[*tuple[Any, ...]]) -> list[ArtifactRow]:
        return [ArtifactRow(*row) for row in self.database.rows(query)]
