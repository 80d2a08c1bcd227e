"""Rows of the corrections. An owner has at most one for a question and an input."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from planloom.storage.database import Repository, matching
from planloom.storage.schema import corrections
from planloom.values import decode


@dataclass(frozen=True)
class CorrectionRow:
    """`value` and `details` are encoded values."""

    id: str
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


class CorrectionRepository(Repository):
    def values(self, question: str, keys: Sequence[str]) -> dict[str, Any]:
        """The question's corrections by key, in one query. For many keys, it gives all that the question has."""
        query = _OF_KEYS if len(keys) <= _KEYS_IN_A_QUERY else _OF_QUESTION
        found = self.database.rows(query, {"owner": self.owner, "question": question, "keys": keys})
        return {key: decode(value) for key, value in found}

    def has_any(self, question: str) -> bool:
        same = (corrections.c.owner == self.owner, corrections.c.question == question)
        return bool(self.database.rows(sa.select(corrections.c.key).where(*same).limit(1)))

    def inputs(self, question: str) -> list[tuple[Any, Any]]:
        """Each input that has been corrected for this question, with its value."""
        return [(decode(row.details)["input"], decode(row.value)) for row in self.all(question=question)]

    def put(self, row: CorrectionRow) -> None:
        same = (corrections.c.owner == self.owner, corrections.c.question == row.question, corrections.c.key == row.key)
        with self.database.write() as connection:
            connection.execute(corrections.delete().where(*same))
            connection.execute(corrections.insert(), {**vars(row), "owner": self.owner})

    def all(self, **equal: str) -> list[CorrectionRow]:
        """The newest first, among those whose columns have the values given."""
        query = sa.select(*(corrections.c[column.name] for column in fields(CorrectionRow)))
        query = query.where(*matching(corrections, {**equal, "owner": self.owner}))
        query = query.order_by(corrections.c.number.desc())
        return [CorrectionRow(*row) for row in self.database.rows(query)]

    def last_made(self) -> str:
        """When the newest was made, or nothing."""
        newest = sa.select(sa.func.max(corrections.c.created)).where(corrections.c.owner == self.owner)
        return str(self.database.scalar(newest) or "")

    def remove(self, correction_id: str) -> bool:
        """Whether there was one."""
        named = (corrections.c.owner == self.owner, corrections.c.id == str(correction_id))
        return self.database.change(corrections.delete().where(*named)) > 0
