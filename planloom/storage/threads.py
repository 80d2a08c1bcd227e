"""Threads and their questions.

A question's status is `running` until the planner's loop stops. Once a question is cancelled its status is final:
a loop that has yet to notice can still save what it spent, and nothing else.
"""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from planloom.errors import NotFoundError
from planloom.storage.database import Repository, new_id, timestamp
from planloom.storage.schema import answers, threads

WAITING = ("needs_review", "needs_approval")
_TITLE_CHARACTERS = 80


@dataclass(frozen=True)
class ThreadRow:
    id: str
    title: str
    created: str
    updated: str


@dataclass(frozen=True)
class AnswerRow:
    id: str
    thread: str
    question: str
    status: str
    state: dict[str, Any]
    fingerprint: str | None = None
    cancel_requested: bool = False


_HAS_A_QUESTION = sa.exists().where(answers.c.thread == threads.c.id)
_IS_UNFINISHED = answers.c.status.in_(("running", *WAITING))
_LATEST_FIRST = (threads.c.updated.desc(), threads.c.number.desc())
_THREADS = sa.select(*(threads.c[name] for name in ThreadRow.__dataclass_fields__))
_ANSWERS = sa.select(*(answers.c[name] for name in AnswerRow.__dataclass_fields__))


class ThreadRepository(Repository):
    def add(self, title: str, **columns: str) -> str:
        """A new thread's id. It is not listed until it has a question. `columns` may set `id` or `experiment`."""
        now, title = timestamp(), " ".join(title.split())[:_TITLE_CHARACTERS]
        row = {"id": new_id("thread"), "title": title, "created": now, "updated": now, **columns, "owner": self.owner}
        self.database.change(threads.insert(), row)
        return row["id"]

    def get(self, thread: str) -> ThreadRow:
        for row in self.database.rows(_THREADS.where(threads.c.id == str(thread), threads.c.owner == self.owner)):
            return ThreadRow(*row)
        raise NotFoundError(f'No thread "{thread}". A question asked with no thread starts one.')

    def require(self, thread: str | None) -> None:
        """Raises NotFoundError for a thread that isn't the owner's. None means no thread, which is always allowed."""
        if thread is not None:
            self.get(thread)

    def latest(self, limit: int | None, offset: int = 0) -> list[ThreadRow]:
        query = self._asked().order_by(*_LATEST_FIRST).offset(offset).limit(limit)
        return [ThreadRow(*row) for row in self.database.rows(query)]

    def latest_id(self, *, or_titled: str) -> str | None:
        """The most recently used of those that have a question, or this title."""
        query = sa.select(threads.c.id, threads.c.title, _HAS_A_QUESTION).where(*self._own())
        rows = self.database.rows(query.order_by(*_LATEST_FIRST))
        # Titles are JSON, so they are compared here.
        return next((thread for thread, title, has_a_question in rows if has_a_question or title == or_titled), None)

    def of_experiment(self, experiment: str) -> list[str]:
        query = sa.select(threads.c.id).where(threads.c.owner == self.owner, threads.c.experiment == experiment)
        return [thread for (thread,) in self.database.rows(query)]

    def count(self) -> int:
        return int(self.database.scalar(sa.select(sa.func.count()).select_from(self._asked().subquery())))

    def delete(self, thread: str) -> None:
        self.database.change(threads.delete().where(threads.c.id == thread, threads.c.owner == self.owner))

    def _asked(self) -> sa.Select[*tuple[Any, ...]]:
        """Without those that only hold runs, which nobody means to continue."""
        return _THREADS.where(*self._own(), _HAS_A_QUESTION)

    def _own(self) -> list[sa.ColumnElement[bool]]:
        """Without those of evals."""
        return [threads.c.owner == self.owner, threads.c.experiment.is_(None)]


class AnswerRepository(Repository):
    def add(self, row: AnswerRow, key: str | None = None) -> None:
        with self.database.write() as connection:
            self._touch(row.thread)
            connection.execute(answers.insert().values(**vars(row), owner=self.owner, key=key, created=timestamp()))

    def get(self, answer_id: str) -> AnswerRow:
        for row in self._rows(_ANSWERS.where(answers.c.id == str(answer_id))):
            return row
        raise NotFoundError(f'No answer "{answer_id}". A thread lists the ids of its answers.')

    def with_key(self, key: str) -> AnswerRow | None:
        return next(iter(self._rows(_ANSWERS.where(answers.c.key == key))), None)

    def latest(self, thread: str, limit: int | None = None, offset: int = 0) -> list[AnswerRow]:
        newest_first = _ANSWERS.where(answers.c.thread == thread).order_by(answers.c.number.desc())
        return self._rows(newest_first.offset(offset).limit(limit))

    def unfinished(self, thread: str) -> list[AnswerRow]:
        return self._rows(_ANSWERS.where(answers.c.thread == thread, _IS_UNFINISHED))

    def times(self, thread: str) -> dict[str, str]:
        """When each of the thread's questions was asked, by id, the oldest first."""
        own = (answers.c.thread == thread, answers.c.owner == self.owner)
        query = sa.select(answers.c.id, answers.c.created).where(*own).order_by(answers.c.number)
        return dict(self.database.rows(query))

    def count(self, thread: str) -> int:
        counted = sa.select(sa.func.count()).where(answers.c.thread == thread, answers.c.owner == self.owner)
        return int(self.database.scalar(counted))

    def is_cancel_requested(self, answer_id: str) -> bool:
        return bool(self.database.scalar(sa.select(answers.c.cancel_requested).where(*self._this(answer_id))))

    def save(self, row: AnswerRow, status: str, state: dict[str, Any]) -> None:
        unless_cancelled = sa.case((answers.c.cancel_requested, answers.c.status), else_=status)
        with self.database.write() as connection:
            connection.execute(answers.update().where(*self._this(row.id)).values(status=unless_cancelled, state=state))
            self._touch(row.thread)

    def cancel(self, answer_id: str, **values: Any) -> None:
        """Does nothing to a question that has ended."""
        unfinished = answers.update().where(*self._this(answer_id), _IS_UNFINISHED)
        self.database.change(unfinished.values(status="failed", cancel_requested=True, **values))

    def withdraw(self, row: AnswerRow, reason: str) -> None:
        """Cancels a question that something newer supersedes. Call it in the transaction that read the row."""
        self.cancel(row.id, state={**row.state, "withdrawn": reason})

    def give_key(self, answer_id: str, key: str) -> None:
        self.database.change(answers.update().where(*self._this(answer_id)).values(key=key))

    def take_key(self, prefix: str) -> tuple[str, str] | None:
        """Clears the one key that is `prefix` and then a time. Gives its thread and it, if no question came later."""
        # A range, unlike LIKE, uses the index.
        marked = (answers.c.owner == self.owner, answers.c.key > prefix, answers.c.key < f"{prefix}z")
        query = sa.select(answers.c.number, answers.c.thread, answers.c.key).where(*marked).limit(2)
        with self.database.write() as connection:
            if len(rows := connection.execute(query).all()) != 1:
                return None
            number, thread, key = rows[0]
            connection.execute(answers.update().where(answers.c.number == number).values(key=None))
            latest = connection.scalar(sa.select(sa.func.max(answers.c.number)).where(answers.c.thread == thread))
        return (thread, key) if latest == number else None

    def _touch(self, thread: str) -> None:
        used = threads.update().where(threads.c.id == thread, threads.c.owner == self.owner)
        self.database.change(used.values(updated=timestamp()))

    def _this(self, answer_id: str) -> tuple[sa.ColumnElement[bool], ...]:
        return answers.c.id == str(answer_id), answers.c.owner == self.owner

    def _rows(self, query: sa.Select[*tuple[Any, ...]]) -> list[AnswerRow]:
        return [AnswerRow(*row) for row in self.database.rows(query.where(answers.c.owner == self.owner))]
