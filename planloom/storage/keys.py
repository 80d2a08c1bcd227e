"""Rows of the server's keys, and of the browser sessions that stand for them. No secret is ever stored.

Secrets are 256 random bits, so a fast hash protects them, and the timing of a look-up by digest gives nothing away.
A person from single sign-on has a row too, which holds their role as it last was, and which no secret matches.
"""

import hashlib
import secrets
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from planloom.errors import NotFoundError, UsageError
from planloom.storage.database import Database, matching, new_id, timestamp
from planloom.storage.schema import keys, sessions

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
    role: str | None = None
    expires: str | None = None
    single_sign_on: bool = False

    @property
    def is_valid(self) -> bool:
        return self.revoked is None and (self.expires is None or timestamp() < self.expires)


_ROWS = sa.select(*(keys.c[field.name] for field in fields(Key)))


def key_digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def _person_digest(owner: str) -> str:
    """A secret's digest is all hexadecimal, so it is never this."""
    return f"person:{key_digest(owner)}"


@dataclass(frozen=True)
class Keys:
    """Every owner's, because a key is what says who the owner is."""

    database: Database

    def create(
        self,
        owner: str,
        name: str,
        *,
        saved_plans_only: bool = False,
        role: str | None = None,
        expires: datetime | None = None,
    ) -> tuple[Key, str]:
        """The new key and its secret, which can't be found again."""
        if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
            raise UsageError(
                f"A key's name is printable text of up to {_LONGEST_NAME} characters that says who holds it."
            )
        end = expires.astimezone(UTC).isoformat(timespec="microseconds") if expires else None
        key = Key(new_id("key"), owner, name.strip(), saved_plans_only, timestamp(), None, role, end)
        secret = _PREFIX + secrets.token_urlsafe(32)
        self.database.change(keys.insert().values(**vars(key), digest=key_digest(secret)))
        return key, secret

    def find(self, owner: str | None, **equal: str) -> list[Key]:
        """One owner's keys, or everyone's for None. The newest is first, and revoked ones are included."""
        query = _ROWS.where(*matching(keys, {"owner": owner, **equal})).order_by(keys.c.number.desc())
        return [Key(*row) for row in self.database.rows(query)]

    def valid(self, digest: str) -> Key | None:
        return next((key for key in self.find(None, digest=digest) if key.is_valid), None)

    def revoke(self, owner: str | None, key_id: str) -> Key:
        """Ends its sessions too. The row stays, so that a job can still be traced to its key."""
        named = keys.c.id == key_id
        with self.database.write() as connection:
            if not self.find(owner, id=key_id):
                # What was given may be the secret itself, so it isn't repeated.
                raise NotFoundError("No key has that id. `planloom keys list` shows the ids, which start with key_.")
            connection.execute(keys.update().where(named, keys.c.revoked.is_(None)).values(revoked=timestamp()))
            connection.execute(
                sessions.delete().where(sessions.c.key_digest.in_(sa.select(keys.c.digest).where(named)))
            )
            return self.find(owner, id=key_id)[0]

    def of_person(self, owner: str) -> Key | None:
        return next(iter(self.find(owner, digest=_person_digest(owner))), None)

    def admit_person(self, owner: str, role: str | None) -> Key:
        """Their row, with this role unless it has been revoked. It is written only when it changes."""
        if (key := self.of_person(owner)) and (key.revoked or (key.role, key.expires) == (role, None)):
            return key
        with self.database.write() as connection:
            if key := self.of_person(owner):
                connection.execute(keys.update().where(keys.c.id == key.id).values(role=role, expires=None))
                return replace(key, role=role, expires=None)
            key = Key(new_id("key"), owner, owner, False, timestamp(), None, role, single_sign_on=True)
            connection.execute(keys.insert().values(**vars(key), digest=_person_digest(owner)))
            return key

    def expire_person(self, owner: str) -> None:
        """Until they are next admitted, no work goes on under their last role."""
        if (key := self.of_person(owner)) and key.expires is None:
            self.database.change(keys.update().where(keys.c.id == key.id).values(expires=timestamp()))

    def readmit_person(self, owner: str | None, key_id: str) -> Key:
        """Undoes a revocation. Their role may have changed meanwhile, so the row is expired until they sign in."""
        if not (key := next((key for key in self.find(owner, id=key_id) if key.single_sign_on), None)):
            raise NotFoundError(
                "No person from single sign-on has that id. `planloom keys list` shows them. "
                "A key that has been revoked stays so: make a new one."
            )
        revoked = keys.update().where(keys.c.id == key.id, keys.c.revoked.is_not(None))
        self.database.change(revoked.values(revoked=None, expires=timestamp()))
        return self.find(owner, id=key_id)[0]

    def open_session(self, token: str, owner: str, digest: str, lifetime: timedelta) -> None:
        expires = (datetime.now(UTC) + lifetime).isoformat(timespec="microseconds")
        row = {"digest": key_digest(token), "owner": owner, "key_digest": digest, "expires": expires}
        with self.database.write() as connection:
            connection.execute(sessions.delete().where(sessions.c.expires <= timestamp()))
            connection.execute(sessions.insert(), row)

    def behind_session(self, token: str) -> str | None:
        """The digest of the key that the session was opened with, unless it has ended."""
        live = (sessions.c.digest == key_digest(token), sessions.c.expires > timestamp())
        found: str | None = self.database.scalar(sa.select(sessions.c.key_digest).where(*live))
        return found

    def end_session(self, token: str) -> None:
        self.database.change(sessions.delete().where(sessions.c.digest == key_digest(token)))
