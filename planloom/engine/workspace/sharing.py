"""Lets a role, or everyone, run an owner's saved plan or read their thread."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from planloom.engine.caller import Caller, name_of
from planloom.engine.roles import EVERYONE
from planloom.engine.session import Session
from planloom.errors import ForbiddenError, NotFoundError, UsageError, suggest
from planloom.storage import Repositories
from planloom.storage.shares import Kind, ShareRow
from planloom.values import jsonable


@dataclass(frozen=True)
class Share:
    """`kind` is `plan` or `thread`, and `name` is the plan's name or the thread's id. `to` is a role or `everyone`."""

    kind: str
    name: str
    title: str
    owner: str
    to: str
    created: datetime

    @property
    def notice(self) -> str:
        """What this lets others see, in plain words."""
        whom = "Everyone" if self.to == EVERYONE else f'Everyone in the role "{self.to}"'
        if self.kind == "plan":
            return f"{whom} can read every version of this plan, and run it with their own rights, on their own rows."
        return (
            f"{whom} can read this thread, and whatever is asked in it later. It shows the rows that "
            f"{name_of(self.owner)} can see, even those that the reader's own role hides."
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields and the notice as JSON values."""
        return {name: jsonable(value) for name, value in vars(self).items()} | {"notice": self.notice}


def share(session: Session, kind: Kind, name: str, to: str) -> Share:
    """Call it in the transaction that found the plan or the thread, so that a share never outlives it."""
    if not session.audiences:
        raise ForbiddenError("Sharing is turned off in this workspace.")
    if not isinstance(to, str) or to not in audiences_of(session):
        hint = suggest(str(to), audiences_of(session))
        raise UsageError(f'Share it with "{EVERYONE}" or with a role, and there is no role "{to}".{hint}')
    return _share(session, session.repos.shares.add(kind, name, to))


def unshare(session: Session, kind: Kind, name: str, to: str | None) -> None:
    if not session.repos.shares.remove(kind, name, None if to is None else str(to)):
        whom = "anyone" if to is None else f'"{to}"'
        raise NotFoundError(f'The {kind} "{name}" is not shared with {whom}.')


def audiences_of(session: Session) -> list[str]:
    """Those that can be shared with."""
    return [*session.settings.roles, EVERYONE] if session.audiences else []


def shares_of(session: Session) -> list[Share]:
    shares = []
    for row in [*session.repos.shares.given(), *session.repos.shares.received(session.audiences)]:
        with suppress(NotFoundError):  # It has been deleted since.
            shares.append(_share(session, row))
    return sorted(shares, key=lambda each: each.created, reverse=True)


def reading(session: Session, record_id: str) -> Session:
    """For a thread that is shared with the caller, or a run or an answer in it, a session of its owner. Else their own.

    That session reaches no source and no tool, but all of the owner's records. So use it only to read this one.
    """
    record_id = str(record_id)
    if not (record_id.isprintable() and (row := session.repos.shares.received_around(session.audiences, record_id))):
        return session
    return replace(session, caller=Caller(row.owner, tools=frozenset(), sources=frozenset()), is_shared=True)


def _share(session: Session, row: ShareRow) -> Share:
    title = row.name if row.kind == "plan" else Repositories(session.repos.store, row.owner).threads.get(row.name).title
    return Share(row.kind, row.name, title, row.owner, row.audience, datetime.fromisoformat(row.created))
