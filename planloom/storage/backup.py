"""Copies a workspace as of one moment, while it is in use: to a backup, or from one.

A backup is itself a workspace, in SQLite and a folder, wherever the original keeps its state. A copy records when it
was made, because its original may since have gone on with any work that it holds.
"""

import secrets
import shutil
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from planloom.errors import ConflictError, StorageError, UsageError
from planloom.storage import schema
from planloom.storage.database import timestamp
from planloom.storage.jobs import ending
from planloom.storage.retention import blobs_of_journal
from planloom.storage.schedules import settle_copy
from planloom.storage.schema import artifacts, claims, jobs, runs, workspace
from planloom.storage.store import Store

_ROWS_AT_ONCE = 200
# The rest belong to one copy: where its files are, who holds its work, and who is signed in to it.
_RECORDS = [
    table
    for table in schema.metadata.sorted_tables
    if table not in (claims, workspace, schema.leases, schema.commits, schema.sessions)
]
_NOT_TAKEN_UP = {
    "type": "Restored",
    "message": "This workspace was restored from a backup that was made before the job ended. The original may have "
    "finished it, so it is not taken up again. Find out before you repeat it.",
}


def back_up(store: Store, path: Path) -> dict[str, int]:
    """The backup appears at `path` whole, or not at all."""
    path = path.resolve()
    partial = path.parent / f".planloom-{secrets.token_hex(8)}.partial"
    try:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise UsageError(f"{path} already exists, and a backup replaces nothing. Name a new or empty folder.")
        # Inside a folder that is there, which may be where a disk is mounted.
        partial = path / partial.name if path.exists() else partial
        partial.mkdir(parents=True)
        with closing(Store(partial)) as target:
            copied = _copy(store, target, restored="")
        path.mkdir(exist_ok=True)
        target.folder.rename(path / target.folder.name)
    except OSError as error:
        raise UsageError(
            f"{path} can't be written: {error.strerror or error}. Choose a folder that you can write to."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return copied


def restore(store: Store, path: Path) -> dict[str, int]:
    if not (path / ".planloom" / "planloom.sqlite").is_file():
        raise UsageError(f"{path} is not a backup. Name the folder that `planloom backup` wrote.")
    _require_empty(store)
    with closing(Store(path)) as source:
        return _copy(source, store, restored=timestamp())


def _require_empty(store: Store) -> None:
    for table in _RECORDS:
        if store.database.rows(sa.select(sa.literal(1)).select_from(table).limit(1)):
            raise ConflictError(
                f"The workspace in {store.database.place} already has {table.name}, and a restore replaces nothing. "
                "Restore into a new workspace."
            )


def _copy(source: Store, target: Store, restored: str) -> dict[str, int]:
    """`restored` is empty for a backup, since nobody knows when that will come into use."""
    sizes: dict[str, int] = {}
    with source.writing() as pin, target.writing() as holder:

        def copy_blobs(names: Iterable[str]) -> None:
            for name in names:
                if name not in sizes and (size := target.blobs.copy_from(source.blobs, name, holder)) is not None:
                    sizes[name] = size

        # Most of the data goes first, so that the snapshot need not be held for long.
        source.blobs.claim_all(pin)
        copy_blobs(source.blobs.claimed_by(pin))
        with source.database.read() as snapshot:
            # A snapshot begins at its first query. With no writer between the two, nothing that it names can be erased.
            with source.database.write():
                upgraded_from = snapshot.scalar(sa.select(workspace.c.upgraded_from))
                source.blobs.claim_all(pin)
            held = snapshot.execute(_of_records()).all()
            copy_blobs(name for name, _ in held)
            _require_none_lost(source, snapshot, [(name, owner) for name, owner in held if name not in sizes])
            with target.database.write() as connection:
                _require_empty(target)
                for table in _RECORDS:
                    _copy_rows(table, snapshot, connection)
                for name, record in held:
                    if name in sizes:
                        target.blobs.claim(name, record)
                unfinished = jobs.update().where(jobs.c.finished.is_(None))
                connection.execute(unfinished.values(ending("failed", {"error": _NOT_TAKEN_UP})))
                settle_copy(connection, restored)
                connection.execute(workspace.update().values(upgraded_from=upgraded_from, copied=timestamp()))
                count = connection.execute(sa.select(sa.func.count()).select_from(runs)).scalar_one()
    kept = {name for name, _ in held} & sizes.keys()
    return {"runs": count, "files": len(kept), "bytes": sum(sizes[name] for name in kept)}


def _of_records() -> sa.Select[str, str]:
    holder = claims.c.holder
    return sa.select(claims.c.blob, holder).where(
        holder.in_(sa.select(runs.c.id)) | holder.in_(sa.select(artifacts.c.id))
    )


def _require_none_lost(source: Store, snapshot: sa.Connection, absent: list[tuple[str, str]]) -> None:
    """A run claims a blob before it writes it, so an absent one is lost only if a record names it."""
    for name, record in absent:
        made = snapshot.execute(sa.select(artifacts).where(artifacts.c.id == record)).first()
        if made or name in blobs_of_journal(source, snapshot, record):
            what = f'version {made.version} of the artifact "{made.identifier}"' if made and made.version else None
            raise StorageError(
                f"The stored data of {what or (made.run_id if made else record)} is missing from "
                f"{source.blobs.place}, so nothing was copied. Put {name} back from a backup, or delete what needs it."
            )


def _copy_rows(table: sa.Table, snapshot: sa.Connection, connection: sa.Connection) -> None:
    # `number` only gives an order. Left to the database, it also moves PostgreSQL's sequence on.
    rows = sa.select(*(column for column in table.c if column.name != "number")).order_by(*table.primary_key)
    for batch in snapshot.execute(rows.execution_options(yield_per=_ROWS_AT_ONCE)).mappings().partitions():
        connection.execute(table.insert(), [dict(row) for row in batch])
