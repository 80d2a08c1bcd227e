"""Erases what nothing refers to. It is safe while runs are going, in this process or another."""

import shutil
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from planloom.errors import StorageError
from planloom.storage.retention import expire
from planloom.storage.schema import artifacts, cache, claims, runs
from planloom.storage.store import Store

# Most file systems note that a file was read only once a day.
_STALE_AFTER_SECONDS = 24 * 3600


def collect_older(
    store: Store, older_than: float | timedelta, *, runs_of: str | None, cache_of: str | None = None
) -> dict[str, int]:
    """As `collect`, once old runs have expired: those of one owner, or with None of all. It also counts the `runs`."""
    expired = expire(store, older_than, runs_of)
    store.database.compact()
    erased = collect(store, cache_of=cache_of)
    files, size = erased["files"] + len(expired.sizes), erased["bytes"] + sum(expired.sizes)
    return {"runs": expired.runs, "files": files, "bytes": size}


def collect(store: Store, *, cache_of: str | None = None) -> dict[str, int]:
    """Gives how many `files` and `bytes` of data were erased. `cache_of` is an owner whose paid answers go too."""
    try:
        with store.database.write() as connection:
            _drop_dead_claims(store, connection)
            if cache_of is not None:
                connection.execute(cache.delete().where(cache.c.owner == cache_of))
        sizes = store.blobs.sweep()
        store.locks.sweep()
        # No run can start during a write, so none is about to read a copy.
        with store.database.write():
            if not store.locks.any_held():
                sizes += _erase_stale_copies(store.folder / "cache")
    except OSError as error:
        raise StorageError(
            f"The workspace can't be cleaned: {error.strerror} ({error.filename}). Fix its permissions."
        ) from error
    store.database.scrub()
    return {"files": len(sizes), "bytes": sum(sizes)}


def _drop_dead_claims(store: Store, connection: sa.Connection) -> None:
    """A holder keeps its lock until its record is committed, and none can be committed during this write."""
    holder = claims.c.holder
    unrecorded = sa.select(holder).where(holder.not_in(sa.select(runs.c.id)), holder.not_in(sa.select(artifacts.c.id)))
    for name in connection.scalars(unrecorded.distinct()).all():
        if not store.locks.is_held(name):
            store.blobs.release(name)


def _erase_stale_copies(folder: Path) -> list[int]:
    """The sources convert a file again if its copy is gone. A folder here is a conversion that was cut short."""
    sizes = []
    for path in list(folder.glob("*")):
        with suppress(FileNotFoundError):
            if path.is_dir():
                files = [each for each in path.rglob("*") if each.is_file()]
                if all(map(_is_stale, files)) and time.time() - path.stat().st_mtime > _STALE_AFTER_SECONDS:
                    sizes += [file.stat().st_size for file in files]
                    shutil.rmtree(path)
            # A copy's notes are read less often than the copy, and stay for as long as it does.
            elif _is_stale(path) and _is_stale(path.with_suffix(".parquet")):
                size = path.stat().st_size
                path.unlink()
                sizes.append(size)
    return sizes


def _is_stale(path: Path) -> bool:
    try:
        facts = path.stat()
    except FileNotFoundError:
        return True
    return time.time() - max(facts.st_atime, facts.st_mtime) > _STALE_AFTER_SECONDS
