"""Threads: series of questions that build on each other."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from planloom.engine.execution.history import Runs
from planloom.engine.planning.answers import is_being_answered, thread_store, unheld_answer
from planloom.engine.records import Answer
from planloom.engine.session import Scope
from planloom.errors import ConflictError, UsageError
from planloom.storage.threads import ThreadRecord


@dataclass(frozen=True)
class Thread:
    """`title` is the start of the first question. `answers` are oldest first, without any still being worked on."""

    id: str
    title: str
    created: datetime
    updated: datetime
    answers: list[Answer] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        times = {"created": self.created.isoformat(), "updated": self.updated.isoformat()}
        return {"id": self.id, "title": self.title, **times, "answers": [answer.to_dict() for answer in self.answers]}


class Threads:
    """One owner's threads."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._store = thread_store(scope)

    def get(self, thread_id: str) -> Thread:
        return self._thread(self._store.thread(thread_id))

    def list(self, *, limit: int | None = 50) -> list[Thread]:
        """Those that have a question, the most recently used first."""
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise UsageError(f"limit is a whole number, 0 or more, not {limit!r}.")
        return [self._thread(record) for record in self._store.latest_threads(limit)]

    def delete(self, thread_id: str) -> None:
        """Deletes the thread with its answers, runs and artifacts. What was kept for the workspace stays."""
        scope, thread = self._scope, self._store.thread(thread_id).id
        runs = self._store.run_statuses(thread)
        for busy in (*(record.id for record in self._store.latest_answers(thread)), *runs):
            if scope.store.locks.is_held(busy):
                raise ConflictError(f'The thread "{thread}" is in use by {busy}. Wait for that to end, or cancel it.')
        # The thread itself goes last, so that a deletion that is cut short can be repeated.
        for artifact in scope.artifacts.list(thread=thread):
            scope.artifacts.delete(artifact.identifier, thread=thread)
        for run_id in runs:
            Runs(scope).delete(run_id)
        self._store.delete_thread(thread)

    def _thread(self, record: ThreadRecord) -> Thread:
        records = reversed(self._store.latest_answers(record.id))
        answers = [unheld_answer(self._scope, each) for each in records if not is_being_answered(self._scope, each)]
        created, updated = datetime.fromisoformat(record.created), datetime.fromisoformat(record.updated)
        return Thread(record.id, record.title, created, updated, answers)
