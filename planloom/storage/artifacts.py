"""Rows of the artifacts. A version is given once, inside the transaction that publishes it, and never changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import sqlalchemy as sa

from planloom.storage.database import timestamp
from planloom.storage.schema import artifacts
from planloom.storage.store import Store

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


def add(store: Store, connection: sa.Connection, row: ArtifactRow) -> None:
    connection.execute(artifacts.insert(), vars(row))
    store.blobs.claim(connection, row.blob, row.id)


def publish(store: Store, connection: sa.Connection, row: ArtifactRow) -> ArtifactRow:
    version = store.database.next_version(connection, row.owner, f"artifacts/{row.thread}", row.identifier)
    published = replace(row, version=version)
    add(store, connection, published)
    return published


def find(connection: sa.Connection, owner: str, *, limit: int | None = None, **equal: object) -> list[ArtifactRow]:
    """Published versions, the newest first, whose columns have the values given. None matches anything."""
    conditions = [artifacts.c[name] == value for name, value in equal.items() if value is not None]
    order = artifacts.c.number if equal.get("thread") is None else artifacts.c.version
    query = _ROWS.where(artifacts.c.owner == owner, _PUBLISHED, *conditions).order_by(order.desc()).limit(limit)
    return [ArtifactRow(*row) for row in connection.execute(query)]


def current(connection: sa.Connection, owner: str, thread: str) -> list[ArtifactRow]:
    """The latest version of each name, the newest first."""
    here = (artifacts.c.owner == owner, artifacts.c.thread == thread, _PUBLISHED)
    latest = sa.select(sa.func.max(artifacts.c.number)).where(*here).group_by(artifacts.c.identifier)
    query = _ROWS.where(artifacts.c.number.in_(latest)).order_by(artifacts.c.number.desc())
    return [ArtifactRow(*row) for row in connection.execute(query)]


def made_by(connection: sa.Connection, run_ids: Sequence[str]) -> list[ArtifactRow]:
    """What these runs stored, published or not, in the order stored. Copies that were kept are left out."""
    rows = []
    for start in range(0, len(run_ids), 500):
        query = _ROWS.where(artifacts.c.run_id.in_(run_ids[start : start + 500])).order_by(artifacts.c.number)
        rows += [ArtifactRow(*row) for row in connection.execute(query)]
    return [row for row in rows if "copy_of" not in row.details]


def remove(store: Store, connection: sa.Connection, rows: Sequence[ArtifactRow]) -> list[str]:
    """Gives the files to erase once that is committed."""
    for row in rows:
        connection.execute(artifacts.delete().where(artifacts.c.id == row.id))
    return [blob for row in rows for blob in store.blobs.release(connection, row.id)]
