"""Rows of the server's keys, and of the browser sessions that stand for them. No secret is ever stored.

Secrets are 256 random bits, so a fast hash protects them, and the timing of a look-up by digest gives nothing away.
"""

import hashlib
import secrets
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from planloom.errors import NotFoundError, UsageError
from planloom.storage.database import new_id, timestamp
from planloom.storage.schema import keys, sessions
from planloom.storage.store import Store

_PREFIX = "plk_"
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Key:
    id: str
    owner: str
    name: str
    saved_plans_only: bool
    created: str
    revoked: str | None


_ROWS = sa.select(*(keys.c[field.name] for field in fields(Key)))


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def create(store: Store, owner: str, name: str, *, saved_plans_only: bool = False) -> tuple[Key, str]:
    """The new key and its secret, which can't be found again."""
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise UsageError(f"A key's name is printable text of up to {_LONGEST_NAME} characters that says who holds it.")
    key = Key(new_id("key"), owner, name.strip(), saved_plans_only, timestamp(), None)
    secret = _PREFIX + secrets.token_urlsafe(32)
    with store.database.write() as connection:
        connection.execute(keys.insert().values(**vars(key), digest=digest(secret)))
    return key, secret


def listed(store: Store, owner: str | None) -> list[Key]:
    """One owner's keys, or everyone's for None. The newest is first, and revoked ones are included."""
    with store.database.read() as connection:
        rows = connection.execute(_owned_by(owner).order_by(keys.c.number.desc()))
        return [Key(**row._asdict()) for row in rows]


def valid(store: Store, key_digest: str) -> Key | None:
    with store.database.read() as connection:
        row = connection.execute(_ROWS.where(keys.c.digest == key_digest, keys.c.revoked.is_(None))).first()
    return Key(**row._asdict()) if row else None


def revoke(store: Store, owner: str | None, key_id: str) -> Key:
    """Ends its sessions too. The row stays, so that a job can still be traced to its key."""
    named = keys.c.id == key_id
    with store.database.write() as connection:
        if not connection.execute(_owned_by(owner).where(named)).first():
            # What was given may be the secret itself, so it isn't repeated.
            raise NotFoundError("No key has that id. `planloom keys list` shows the ids, which start with key_.")
        connection.execute(keys.update().where(named, keys.c.revoked.is_(None)).values(revoked=timestamp()))
        connection.execute(sessions.delete().where(sessions.c.key_digest.in_(sa.select(keys.c.digest).where(named))))
        return Key(**connection.execute(_ROWS.where(named)).one()._asdict())


def open_session(store: Store, token: str, owner: str, key_digest: str, lifetime: timedelta) -> None:
    expires = (datetime.now(UTC) + lifetime).isoformat(timespec="microseconds")
    row = {"digest": digest(token), "owner": owner, "key_digest": key_digest, "expires": expires}
    with store.database.write() as connection:
        connection.execute(sessions.delete().where(sessions.c.expires <= timestamp()))
        connection.execute(sessions.insert(), row)


def behind_session(store: Store, token: str) -> str | None:
    """The `key_digest` that the session was opened with, unless it has ended."""
    live = (sessions.c.digest == digest(token), sessions.c.expires > timestamp())
    with store.database.read() as connection:
        found: str | None = connection.scalar(sa.select(sessions.c.key_digest).where(*live))
    return found


def end_session(store: Store, token: str) -> None:
    with store.database.write() as connection:
        connection.execute(sessions.delete().where(sessions.c.digest == digest(token)))


def _owned_by(owner: str | None) -> sa.Select[Any]:
    return _ROWS if owner is None else _ROWS.where(keys.c.owner == owner)
