"""Threads: series of questions that build on each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from planloom.engine.execution.history import RunHistory
from planloom.engine.planning.answers import answer_of, is_being_answered
from planloom.engine.planning.progress import Progress
from planloom.engine.records import Answer
from planloom.engine.session import Session
from planloom.engine.workspace import sharing
from planloom.engine.workspace.runs import Runs
from planloom.engine.workspace.sharing import Share
from planloom.errors import ConflictError, NotFoundError, UsageError
from planloom.storage.database import new_id
from planloom.storage.threads import AnswerRow, ThreadRow

_UNSETTLED = ("needs_approval", "in_doubt", "running")


@dataclass(frozen=True)
class Thread:
    """`title` is the start of the first question. `answers` are oldest first, without any still being worked on.

    `shared_by` is the owner of one that is someone else's. Its answers show that owner's rows, and each warns of that.
    """

    id: str
    title: str
    created: datetime
    updated: datetime
    answers: list[Answer] = field(repr=False)
    shared_by: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        times = {"created": self.created.isoformat(), "updated": self.updated.isoformat()}
        answers = [answer.to_dict() for answer in self.answers]
        return {"id": self.id, "title": self.title, **times, "answers": answers, "shared_by": self.shared_by}


@dataclass(frozen=True)
class ThreadPage:
    """Some of a thread's questions, oldest first. `answering` are those that are still being worked on."""

    thread: ThreadRow
    answers: Iterator[Answer]
    answering: list[AnswerRow]


@dataclass(frozen=True)
class PastTurn:
    """A question that was dealt with somewhere else."""

    question: str
    status: str
    text: str
    warning: str


class ThreadHistory:
    """The one way to read an owner's threads and answers, and to start a thread without asking in it."""

    def __init__(self, session: Session) -> None:
        self._session, self._threads, self._answers = session, session.repos.threads, session.repos.answers
        self.row, self.latest, self.latest_id = self._threads.get, self._threads.latest, self._threads.latest_id
        self.count, self.count_answers = self._threads.count, self._answers.count
        self.of_experiment = self._threads.of_experiment
        self.give_key, self.take_key = self._answers.give_key, self._answers.take_key

    def page(self, thread_id: str, limit: int | None = None, offset: int = 0) -> ThreadPage:
        """`offset` counts back from the latest question."""
        thread = self.row(thread_id)
        rows = self._answers.latest(thread.id, limit, offset)[::-1]
        answering = [row for row in rows if is_being_answered(self._session, row)]
        return ThreadPage(thread, (self._unheld(row) for row in rows if row not in answering), answering)

    def status(self, thread_id: str) -> str | None:
        """That of a run that needs a person or is running, and otherwise that of the latest question."""
        runs = RunHistory(self._session.repos)
        for run_id, stored in self._session.repos.runs.statuses(thread_id).items():
            if stored in _UNSETTLED and (status := runs.row(run_id).status) in _UNSETTLED:
                return status
        for row in self._answers.latest(thread_id, 1):
            if row.status == "running" and not is_being_answered(self._session, row):
                return "interrupted"
            return "cancelled" if row.cancel_requested else row.status
        return None

    def runs_by_turn(self, thread_id: str) -> dict[str | None, list[str]]:
        """The ids of the thread's runs, oldest first, under the question that each was for or else came after."""
        asked, turns = self._answers.times(thread_id), defaultdict(list)
        for row in reversed(self._session.repos.runs.find(thread=thread_id, with_output=False)):
            before = (answer_id for answer_id in reversed(asked) if asked[answer_id] <= row.created)
            turns[row.answer_id if row.answer_id in asked else next(before, None)].append(row.id)
        return turns

    def answer(self, answer_id: str) -> Answer:
        """As it stands, even while it is being answered."""
        return answer_of(self._session, self._answers.get(answer_id))

    def ended_answer(self, answer_id: str) -> Answer:
        if is_being_answered(self._session, row := self._answers.get(answer_id)):
            raise ConflictError(f"{answer_id} is still being answered. Ask again when its job has ended.")
        return self._unheld(row)

    def add(self, title: str, turns: Sequence[PastTurn] = (), **columns: str) -> str:
        """A new thread's id. `columns` may set that `id`, or the `experiment` that it is a part of."""
        with self._session.repos.transaction():
            thread = self._threads.add(title, **columns)
            for turn in turns:
                progress = Progress("deny", self._session.settings.timezone, text=turn.text, warnings=[turn.warning])
                self._answers.add(AnswerRow(new_id("answer"), thread, turn.question, turn.status, progress.to_state()))
        return thread

    def _unheld(self, row: AnswerRow) -> Answer:
        """Nobody was found to hold it. It may have ended since it was read, and would pass for interrupted."""
        return self.answer(row.id) if row.status == "running" else answer_of(self._session, row)


class Threads:
    """One owner's threads."""

    def __init__(self, session: Session) -> None:
        self._session, self._history = session, ThreadHistory(session)

    def get(self, thread_id: str) -> Thread:
        """The thread with all its answers. It may be one that is shared with you."""
        session = sharing.reading(self._session, thread_id)
        page, sharer = ThreadHistory(session).page(thread_id), session.caller.owner if session.is_shared else None
        created, updated = datetime.fromisoformat(page.thread.created), datetime.fromisoformat(page.thread.updated)
        return Thread(page.thread.id, page.thread.title, created, updated, list(page.answers), sharer)

    def list(self, *, limit: int | None = 50) -> list[Thread]:
        """Your own that have a question, the most recently used first."""
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise UsageError(f"limit is a whole number, 0 or more, not {limit!r}.")
        threads = []
        for row in self._history.latest(limit):
            with suppress(NotFoundError):  # It has been deleted since.
                threads.append(self.get(row.id))
        return threads

    def delete(self, thread_id: str) -> None:
        """Deletes the thread with its answers, runs and artifacts. What was kept for the workspace stays."""
        repos, artifacts, thread = self._session.repos, self._session.artifacts, self._history.row(thread_id).id
        runs = repos.runs.statuses(thread)
        for busy in (*(row.id for row in repos.answers.latest(thread)), *runs):
            if repos.store.locks.is_held(busy):
                raise ConflictError(f'The thread "{thread}" is in use by {busy}. Wait for that to end, or cancel it.')
        # The thread itself goes last, so that a deletion that is cut short can be repeated.
        for artifact in artifacts.list(thread=thread):
            artifacts.delete(artifact.identifier, thread=thread)
        for run_id in runs:
            Runs(self._session).delete(run_id)
        with repos.transaction():
            repos.threads.delete(thread)
            repos.shares.remove("thread", thread)
        repos.scrub()

    def share(self, thread_id: str, to: str) -> Share:
        """Lets a role, or `"everyone"`, read the thread. It shows them your rows, whatever their own role hides."""
        with self._session.repos.transaction():
            return sharing.share(self._session, "thread", self._history.row(thread_id).id, to)

    def unshare(self, thread_id: str, to: str | None = None) -> None:
        """Takes it back from a role or `"everyone"`, or by default from all who have it."""
        sharing.unshare(self._session, "thread", self._history.row(thread_id).id, to)
