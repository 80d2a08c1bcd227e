"""One owner's records a page at a time, for a reader that must stay small however large they are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from planloom.artifacts import Artifact
from planloom.artifacts.artifact import stored
from planloom.engine.execution.history import Runs, call_of, current_row, notice_the_dead
from planloom.engine.planning.answers import is_being_answered, thread_store, unheld_answer
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Call, Run
from planloom.engine.workspace.corrections import CallRow, asked_in
from planloom.errors import ConflictError, NotFoundError, suggest
from planloom.storage import artifacts, runs
from planloom.storage.blobs import Blobs
from planloom.storage.threads import AnswerRecord, ThreadRecord, require_thread
from planloom.values import Table

if TYPE_CHECKING:
    from planloom.engine.engine import Engine


@dataclass(frozen=True)
class ThreadPart:
    """Some of a thread's `total` questions, oldest first. Those `in_hand` are still being answered."""

    thread: ThreadRecord
    answers: Iterator[Answer]
    in_hand: list[AnswerRecord]
    total: int


class Browser:
    """A call that gives a page also gives the length of the whole list."""

    def __init__(self, engine: "Engine") -> None:
        self._scope = scope = engine._scope
        self._owner, self._database, self._blobs = scope.owner, scope.store.database, scope.store.blobs
        self._runs, self._threads = Runs(scope), thread_store(scope)

    def run(self, run_id: str) -> Run:
        """As `Runs.get`, but the journal is read only if its `calls` are asked for."""
        current_row(self._scope, run_id)
        with self._database.read() as connection:
            row = runs.get_run(connection, self._owner, run_id)
            run = self._runs._records(connection, [row], self._runs._entries)[0]
            count = runs.count_entries(connection, run_id)
            waiting = runs.get_entries(connection, run_id, status="pending") if row.status == "needs_approval" else []
        return replace(
            run,
            _count_calls=lambda: count,
            _load_pending=lambda: [call_of(run_id, run.plan, entry, self._blobs) for entry in waiting],
        )

    def runs(self, thread: str | None, status: str | None, offset: int, limit: int) -> tuple[list[Run], int]:
        """The newest first, each with an empty `output`."""
        notice_the_dead(self._scope)
        with self._database.read() as connection:
            if thread is not None:
                require_thread(connection, self._owner, thread)
            rows = runs.find_outlines(connection, self._owner, offset, limit, thread=thread, status=status)
            total = runs.count_runs(connection, self._owner, thread=thread, status=status)
            return self._runs._records(connection, rows, self._runs._entries), total

    def calls(self, run_id: str, offset: int, limit: int, table_rows: int) -> tuple[Iterator[Call], int]:
        """Each is decoded when it is reached. A large table has only its first rows, unless its action is pending."""
        plan = Plan(current_row(self._scope, run_id).source)
        with self._database.read() as connection:
            page = runs.page_of_entries(connection, run_id, offset, limit)
            total = runs.count_entries(connection, run_id)
        heads = _Heads(self._blobs, table_rows)
        return (call_of(run_id, plan, each, self._blobs if each.status == "pending" else heads) for each in page), total

    def asked_in(self, call_id: str) -> tuple[dict[str, Any], list[CallRow]]:
        return asked_in(self._scope, call_id)

    def artifact_of(self, run_id: str, identifier: str) -> Artifact:
        """What a run stored under this name, whether or not it was published."""
        with self._database.read() as connection:
            if not runs.count_runs(connection, self._owner, id=run_id):
                raise NotFoundError(f'No run "{run_id}".')
            made = {row.identifier: row for row in artifacts.made_by(connection, [run_id])}
        if identifier not in made:
            raise NotFoundError(f'The run {run_id} has no artifact "{identifier}".{suggest(identifier, made)}')
        return stored(made[identifier], self._blobs)

    def threads(self, offset: int, limit: int) -> tuple[list[ThreadRecord], int]:
        """The most recently used first."""
        return self._threads.latest_threads(limit, offset), self._threads.count_threads()

    def thread(self, thread_id: str, offset: int, limit: int) -> ThreadPart:
        """`offset` counts back from the latest question."""
        thread = self._threads.thread(thread_id)
        records = self._threads.latest_answers(thread.id, limit, offset)[::-1]
        in_hand = [record for record in records if is_being_answered(self._scope, record)]
        answers = (unheld_answer(self._scope, record) for record in records if record not in in_hand)
        return ThreadPart(thread, answers, in_hand, self._threads.count_answers(thread.id))

    def answer(self, answer_id: str) -> Answer:
        record = self._threads.answer(answer_id)
        if is_being_answered(self._scope, record):
            raise ConflictError(f"{answer_id} is still being answered. Ask again when its job has ended.")
        return unheld_answer(self._scope, record)


@dataclass(frozen=True)
class _Heads:
    blobs: Blobs
    rows: int

    def table(self, name: str) -> Table:
        return self.blobs.table(name, rows=self.rows)

    def content(self, name: str) -> bytes:
        return self.blobs.content(name)
