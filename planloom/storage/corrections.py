"""Rows of the corrections. An owner has at most one for a question and an input."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from planloom.storage.database import Database
from planloom.storage.schema import corrections
from planloom.values import decode


@dataclass(frozen=True)
class CorrectionRow:
    """`value` and `details` are encoded values."""

    id: str
    owner: str
    question: str
    key: str
    value: bytes
    details: bytes
    created: str


_KEYS_IN_A_QUERY = 500
_OF_QUESTION = sa.select(corrections.c.key, corrections.c.value).where(
    corrections.c.owner == sa.bindparam("owner"), corrections.c.question == sa.bindparam("question")
)
_OF_KEYS = _OF_QUESTION.where(corrections.c.key.in_(sa.bindparam("keys", expanding=True)))


def values(database: Database, owner: str, question: str, keys: Sequence[str]) -> dict[str, Any]:
    """The question's corrections by key, in one query. For many keys, it gives all that the question has."""
    query = _OF_KEYS if len(keys) <= _KEYS_IN_A_QUERY else _OF_QUESTION
    with database.read() as connection:
        found = connection.execute(query, {"owner": owner, "question": question, "keys": keys}).all()
    return {key: decode(value) for key, value in found}


def put(connection: sa.Connection, row: CorrectionRow) -> None:
    same = (corrections.c[name] == getattr(row, name) for name in ("owner", "question", "key"))
    connection.execute(corrections.delete().where(*same))
    connection.execute(corrections.insert(), vars(row))


def owned_by(connection: sa.Connection, owner: str) -> list[CorrectionRow]:
    """The newest first."""
    query = sa.select(*(corrections.c[column.name] for column in fields(CorrectionRow)))
    query = query.where(corrections.c.owner == owner).order_by(corrections.c.number.desc())
    return [CorrectionRow(*row) for row in connection.execute(query)]


def remove(connection: sa.Connection, owner: str, correction_id: str) -> bool:
    """Whether there was one."""
    named = corrections.c.id == str(correction_id)
    return connection.execute(corrections.delete().where(corrections.c.owner == owner, named)).rowcount > 0
