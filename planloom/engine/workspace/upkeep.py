"""Cleaning, backing up and restoring a workspace, as far as the caller may."""

import os
from datetime import timedelta

from planloom.engine.caller import DEFAULT_OWNER
from planloom.engine.session import Session
from planloom.errors import UsageError
from planloom.paths import as_path
from planloom.storage import Store, backup, garbage


def clean(session: Session, cache: bool, older_than: float | timedelta | None) -> dict[str, int]:
    store, owner = session.services.store, session.caller.owner
    cache_of = owner if cache else None
    if older_than is None:
        return garbage.collect(store, cache_of=cache_of)
    runs_of = None if owner == DEFAULT_OWNER else owner
    return garbage.collect_older(store, older_than, runs_of=runs_of, cache_of=cache_of)


def back_up(session: Session, path: str | os.PathLike[str]) -> dict[str, int]:
    return backup.back_up(_whole(session), as_path(path, "path"))


def restore(session: Session, path: str | os.PathLike[str]) -> dict[str, int]:
    return backup.restore(_whole(session), as_path(path, "path"))


def _whole(session: Session) -> Store:
    if session.caller.owner != DEFAULT_OWNER:
        raise UsageError("A backup holds every owner's records. Use the Engine itself, with no as_user or --owner.")
    return session.services.store
