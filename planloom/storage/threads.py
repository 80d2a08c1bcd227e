"""Threads and their questions.

A question's status is `running` until the planner's loop stops. Once a question is cancelled its status is final:
a loop that has yet to notice can still save what it spent, and nothing else.
"""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from planloom.errors import NotFoundError
from planloom.storage.database import Database, new_id, timestamp
from planloom.storage.schema import answers, runs, threads

WAITING = ("needs_review", "needs_approval")
_TITLE_CHARACTERS = 80


@dataclass(frozen=True)
class ThreadRecord:
    id: str
    title: str
    created: str
    updated: str


@dataclass(frozen=True)
class AnswerRecord:
    id: str
    thread: str
    question: str
    status: str
    state: dict[str, Any]
    fingerprint: str | None
    cancel_requested: bool


_HAS_A_QUESTION = sa.exists().where(answers.c.thread == threads.c.id)
_LATEST_FIRST = (threads.c.updated.desc(), threads.c.number.desc())
_THREADS = sa.select(*(threads.c[name] for name in ThreadRecord.__dataclass_fields__))
_ANSWERS = sa.select(*(answers.c[name] for name in AnswerRecord.__dataclass_fields__))


def require_thread(connection: sa.Connection, owner: str, thread: str) -> None:
    found = sa.select(threads.c.id).where(threads.c.id == str(thread), threads.c.owner == owner)
    if connection.scalar(found) is None:
        raise NotFoundError(f'No thread "{thread}". A question asked with no thread starts one.')


def add_thread(connection: sa.Connection, owner: str, title: str, **columns: str) -> str:
    """The id of a new thread, which is not listed until it has a question. `columns` may set `id` or `experiment`."""
    now, title = timestamp(), " ".join(title.split())[:_TITLE_CHARACTERS]
    row = {"id": new_id("thread"), "owner": owner, "title": title, "created": now, "updated": now, **columns}
    connection.execute(threads.insert().values(row))
    return row["id"]


def add_past_answer(
    connection: sa.Connection, owner: str, thread: str, question: str, status: str, state: dict[str, Any]
) -> None:
    """A question that was dealt with somewhere else."""
    row = {"thread": thread, "question": question, "status": status, "state": state, "created": timestamp()}
    connection.execute(answers.insert().values(id=new_id("answer"), owner=owner, **row))


@dataclass(frozen=True)
class ThreadStore:
    """One owner's threads and questions."""

    database: Database
    owner: str

    def thread(self, thread: str) -> ThreadRecord:
        with self.database.read() as connection:
            require_thread(connection, self.owner, thread)
            return ThreadRecord(*connection.execute(_THREADS.where(threads.c.id == str(thread))).one())

    def latest_threads(self, limit: int | None, offset: int = 0) -> list[ThreadRecord]:
        query = self._asked().order_by(*_LATEST_FIRST).offset(offset).limit(limit)
        with self.database.read() as connection:
            return [ThreadRecord(*row) for row in connection.execute(query)]

    def latest_thread(self, *, or_titled: str) -> str | None:
        """The most recently used of those that have a question, or this title."""
        query = sa.select(threads.c.id, threads.c.title, _HAS_A_QUESTION).where(*self._own())
        with self.database.read() as connection:
            rows = connection.execute(query.order_by(*_LATEST_FIRST)).all()
        # Titles are JSON, so they are compared here.
        return next((thread for thread, title, has_a_question in rows if has_a_question or title == or_titled), None)

    def count_threads(self) -> int:
        return self._count(self._asked())

    def delete_thread(self, thread: str) -> None:
        with self.database.write() as connection:
            connection.execute(threads.delete().where(threads.c.id == thread, threads.c.owner == self.owner))
        self.database.scrub()

    def run_statuses(self, thread: str) -> dict[str, str]:
        """The stored status of each of the thread's runs, probes included."""
        query = sa.select(runs.c.id, runs.c.status).where(runs.c.thread == thread, runs.c.owner == self.owner)
        with self.database.read() as connection:
            return {row.id: row.status for row in connection.execute(query.order_by(runs.c.number))}

    def add_answer(
        self,
        answer_id: str,
        question: str,
        state: dict[str, Any],
        *,
        thread: str | None,
        key: str | None,
        fingerprint: str,
    ) -> AnswerRecord:
        """The new question, in a new thread if it has none; or the question that already has this key."""
        mine, now = answers.c.owner == self.owner, timestamp()
        with self.database.write() as connection:
            if key is not None and (row := connection.execute(_ANSWERS.where(mine, answers.c.key == key)).first()):
                return AnswerRecord(*row)
            if thread is None:
                thread = add_thread(connection, self.owner, question)
            else:
                require_thread(connection, self.owner, thread)
                connection.execute(threads.update().where(threads.c.id == thread).values(updated=now))
            record = AnswerRecord(answer_id, thread, question, "running", state, fingerprint, False)
            connection.execute(answers.insert().values(**vars(record), owner=self.owner, key=key, created=now))
        return record

    def answer(self, answer_id: str) -> AnswerRecord:
        if found := self._answers(_ANSWERS.where(answers.c.id == str(answer_id))):
            return found[0]
        raise NotFoundError(f'No answer "{answer_id}". A thread lists the ids of its answers.')

    def keyed_answer(self, key: str) -> AnswerRecord | None:
        return next(iter(self._answers(_ANSWERS.where(answers.c.key == key))), None)

    def give_key(self, answer_id: str, key: str) -> None:
        with self.database.write() as connection:
            this = answers.update().where(answers.c.id == answer_id, answers.c.owner == self.owner)
            connection.execute(this.values(key=key))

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

    def latest_answers(self, thread: str, limit: int | None = None, offset: int = 0) -> list[AnswerRecord]:
        newest_first = _ANSWERS.where(answers.c.thread == thread).order_by(answers.c.number.desc())
        return self._answers(newest_first.offset(offset).limit(limit))

    def count_answers(self, thread: str) -> int:
        return self._count(_ANSWERS.where(answers.c.thread == thread, answers.c.owner == self.owner))

    def waiting_answers(self, thread: str) -> list[AnswerRecord]:
        return self._answers(_ANSWERS.where(answers.c.thread == thread, answers.c.status.in_(WAITING)))

    def save_answer(self, record: AnswerRecord, status: str, state: dict[str, Any]) -> None:
        unless_cancelled = sa.case((answers.c.cancel_requested, answers.c.status), else_=status)
        with self.database.write() as connection:
            saved = answers.update().where(answers.c.id == record.id).values(status=unless_cancelled, state=state)
            connection.execute(saved)
            connection.execute(threads.update().where(threads.c.id == record.thread).values(updated=timestamp()))

    def cancel_answer(self, answer_id: str) -> None:
        """Does nothing to a question that has ended."""
        unfinished = answers.update().where(
            answers.c.id == str(answer_id), answers.c.owner == self.owner, answers.c.status.in_(("running", *WAITING))
        )
        with self.database.write() as connection:
            connection.execute(unfinished.values(status="failed", cancel_requested=True))

    def _asked(self) -> sa.Select[*tuple[Any, ...]]:
        """Without those that only hold runs, which nobody means to continue."""
        return _THREADS.where(*self._own(), _HAS_A_QUESTION)

    def _own(self) -> list[sa.ColumnElement[bool]]:
        """Without those of evals."""
        return [threads.c.owner == self.owner, threads.c.experiment.is_(None)]

    def _count(self, query: sa.Select[*tuple[Any, ...]]) -> int:
        with self.database.read() as connection:
            return connection.execute(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one()

    def _answers(self, query: sa.Select[*tuple[Any, ...]]) -> list[AnswerRecord]:
        with self.database.read() as connection:
            return [AnswerRecord(*row) for row in connection.execute(query.where(answers.c.owner == self.owner))]
