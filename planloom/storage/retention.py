"""Drops the recorded data of old runs, which are then *expired*.

An expired run keeps its row, and so its idempotency key, and every action of its journal with its arguments and
result. So nothing that it did can be done again by a retry, a repair or an amendment. Work that waits or is going is
never touched, nor is the current version of an artifact.
"""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from planloom.errors import UsageError
from planloom.storage.database import timestamp
from planloom.storage.packing import blobs_in
from planloom.storage.repositories import Repositories
from planloom.storage.runs import expiry_notice
from planloom.storage.schema import answers, artifacts, calls, claims, jobs, runs
from planloom.storage.store import Store
from planloom.storage.threads import WAITING
from planloom.text import short_repr
from planloom.values import encode

_ENDED = ("succeeded", "failed", "rejected", "cancelled")
_other = runs.alias()
_later = artifacts.alias()

_IS_OVER = sa.and_(
    runs.c.status.in_(_ENDED),
    ~sa.exists().where(_other.c.intent == runs.c.intent, _other.c.status.not_in(_ENDED)),
    ~sa.exists().where(answers.c.id == runs.c.answer_id, answers.c.status.in_(("running", *WAITING))),
    ~sa.exists().where(jobs.c.run_id == runs.c.id, jobs.c.finished.is_(None)),
)
_REPLACED = (
    sa.select(sa.func.min(_later.c.created))
    .where(*(_later.c[name] == artifacts.c[name] for name in ("owner", "thread", "identifier")))
    .where(_later.c.version > artifacts.c.version)
    .scalar_subquery()
)
_HAS_ARTIFACTS = sa.exists().where(artifacts.c.run_id == runs.c.id)
_NOT_AN_ACTION = calls.c.kind != "action"
_NOTES = sa.func.coalesce(sa.type_coerce(calls.c.notes, sa.Text), "")
# A thread goes on needing to know which artifacts and views its answers rest on.
_IS_SPARE = sa.and_(_NOT_AN_ACTION, runs.c.thread.is_(None) | ~_NOTES.contains('"reads":'))


@dataclass
class Expired:
    """How many `runs` expired, and the sizes of the files that were erased."""

    runs: int
    sizes: list[int]


def expire(store: Store, older_than: float | timedelta, owner: str | None) -> Expired:
    """An `owner` of None means every owner. Each run is a transaction of its own, so that other writers get turns."""
    before, done = _cutoff(older_than), Expired(0, [])
    owned = sa.true() if owner is None else runs.c.owner == owner
    for (run_id,) in store.database.rows(sa.select(runs.c.id).where(owned, *_is_due(before))):
        done.runs += _expire_run(store, run_id, before)
    old = (owned, runs.c.expired.is_not(None), runs.c.created < before)
    done.sizes += _drop_old_versions(store, old)
    is_spare = sa.exists().where(runs.c.id == calls.c.run_id, _IS_SPARE).correlate(calls)
    has_spare = sa.exists().where(calls.c.run_id == runs.c.id, _IS_SPARE)
    for (run_id,) in store.database.rows(sa.select(runs.c.id).where(*old, has_spare, ~_HAS_ARTIFACTS)):
        with store.database.write() as connection:
            connection.execute(calls.delete().where(calls.c.run_id == run_id, is_spare))
            _release_unused(store, connection, run_id)
    return done


def _cutoff(older_than: object) -> str:
    days = older_than / timedelta(days=1) if isinstance(older_than, timedelta) else older_than
    if isinstance(days, bool) or not isinstance(days, int | float) or not 0 <= days < math.inf:
        raise UsageError(f"older_than is a number of days, 0 or more, not {short_repr(older_than)}.")
    return (datetime.now(UTC) - timedelta(days=min(days, 365_000))).isoformat(timespec="microseconds")


def _is_due(before: str) -> tuple[sa.ColumnElement[bool], ...]:
    return runs.c.expired.is_(None), runs.c.created < before, _IS_OVER


def _expire_run(store: Store, run_id: str, before: str) -> bool:
    """Of its reads, it leaves what lineage shows: each one's name, line and notes, and the text of a query."""
    with store.database.write() as connection:
        due = sa.select(runs.c.decisions, runs.c.warnings).where(runs.c.id == run_id, *_is_due(before))
        row = connection.execute(due).first()
        # Whoever takes the lock after this reads the run in a transaction of their own, and finds it expired.
        if row is None or store.locks.is_held(run_id) or any(each["at"] >= before for each in row.decisions):
            return False
        now, reads = timestamp(), calls.update().where(calls.c.run_id == run_id, _NOT_AN_ACTION)
        # With no key, it can't be taken for the answer to any call.
        connection.execute(reads.values(key="expired", spelling="expired", occurrence=calls.c.serial, result=None))
        connection.execute(reads.where(calls.c.kind != "sql").values(arguments=encode({})))
        warnings = [*row.warnings, f"{expiry_notice(now)} Its output and its actions are kept."]
        connection.execute(runs.update().where(runs.c.id == run_id).values(expired=now, warnings=warnings))
        _release_unused(store, connection, run_id)
    return True


def _release_unused(store: Store, connection: sa.Connection, run_id: str) -> None:
    """The files that nothing else claims are erased by the sweep that follows."""
    if claimed := store.blobs.claimed_by(run_id):
        for name in set(claimed) - blobs_of_journal(store, connection, run_id):
            connection.execute(claims.delete().where(claims.c.holder == run_id, claims.c.blob == name))


def blobs_of_journal(store: Store, connection: sa.Connection, run_id: str) -> set[str]:
    values = connection.execute(sa.select(calls.c.arguments, calls.c.result).where(calls.c.run_id == run_id)).all()
    return {name for pair in values for value in pair if value for name in blobs_in(value, store.blobs)}


def _drop_old_versions(store: Store, old: tuple[sa.ColumnElement[bool], ...]) -> list[int]:
    """What expired runs stored and never published, or has been replaced since. Copies that a person kept stay."""
    made = sa.select(artifacts.c.id, artifacts.c.owner, artifacts.c.run_id, _REPLACED.label("replaced"))
    made = made.join(runs, runs.c.id == artifacts.c.run_id).where(*old)
    with store.database.read() as connection:
        versions = connection.execute(made.where(artifacts.c.version.is_(None) | _REPLACED.is_not(None))).all()
        # A run that is going may have read a version, and not yet saved that it has.
        since = connection.scalar(sa.select(sa.func.min(runs.c.created)).where(runs.c.status == "running"))
        pinned = _pinned(connection) if versions else set()
    files = []
    for version in versions:
        if version.id not in pinned and not (since and version.replaced and version.replaced >= since):
            files += _drop_version(store, version)
    return store.blobs.erase(files)


def _drop_version(store: Store, version: Any) -> list[str]:
    repos = Repositories(store, version.owner)
    same = sa.select(artifacts.c.id).where(artifacts.c.id == version.id)
    with repos.transaction():
        # The version that replaced it may have been deleted since.
        if store.database.scalar(same.where(artifacts.c.version.is_(None) | _REPLACED.is_not(None))) is None:
            return []
        return repos.artifacts.remove([row for row in repos.artifacts.made_by(version.run_id) if row.id == version.id])


def _pinned(connection: sa.Connection) -> set[str]:
    """The versions that unexpired runs have read. One that is resumed or amended may read them again."""
    noted = sa.select(calls.c.notes).join(runs).where(runs.c.expired.is_(None), _NOTES.contains('"pinned":'))
    return {read["id"] for notes in connection.scalars(noted) for read in notes.get("reads", ()) if "id" in read}
