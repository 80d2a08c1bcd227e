"""Stored questions as `Answer`s, and their cancellation."""

from contextlib import suppress
from typing import cast

from planloom.engine.execution import decisions
from planloom.engine.execution.history import Runs
from planloom.engine.planning.progress import Attempt, Progress
from planloom.engine.records import Answer, AnswerStatus, Run
from planloom.engine.session import Scope
from planloom.errors import ConflictError, NotFoundError
from planloom.storage.threads import AnswerRecord, ThreadStore

CANCELLED = "The question was cancelled before it was answered."
_INTERRUPTED = "The question was interrupted before it was answered. continue_answer carries it on."


def thread_store(scope: Scope) -> ThreadStore:
    return ThreadStore(scope.store.database, scope.owner)


def is_being_answered(scope: Scope, record: AnswerRecord) -> bool:
    return record.status == "running" and scope.store.locks.is_held(record.id)


def runs_of(scope: Scope, attempts: list[Attempt]) -> dict[str, Run]:
    """The attempts' runs by id, in order, without any that have been deleted since."""
    runs = {}
    for run_id in (attempt.run for attempt in attempts if attempt.run):
        with suppress(NotFoundError):
            runs[run_id] = Runs(scope).get(run_id)
    return runs


def text_of(record: AnswerRecord) -> str:
    if record.cancel_requested:
        return CANCELLED
    return _INTERRUPTED if record.status == "running" else str(record.state["text"])


def answer_of(scope: Scope, record: AnswerRecord) -> Answer:
    progress = Progress.from_state(record.state)
    runs = list(runs_of(scope, progress.attempts).values())
    succeeded = [run for run in runs if run.status == "succeeded"]
    artifacts = {identifier: artifact for run in succeeded for identifier, artifact in run.artifacts.items()}
    for cited in progress.citations:
        with suppress(NotFoundError):
            found = scope.artifacts.get(cited.identifier, version=cited.version, thread=cited.thread)
            artifacts[cited.identifier] = found
    checked = [attempt for attempt in progress.attempts if not attempt.problems] or progress.attempts
    return Answer(
        id=record.id,
        status=cast(AnswerStatus, "failed" if record.status == "running" else record.status),
        question=record.question,
        text=text_of(record),
        artifacts=artifacts,
        plan=checked[-1].plan if checked else None,
        runs=runs,
        pending=runs[-1].pending if runs and record.status == "needs_approval" else [],
        warnings=list(dict.fromkeys([*(warning for run in succeeded for warning in run.warnings), *progress.warnings])),
        usage=sum((run.usage for run in runs), progress.spent),
        thread=record.thread,
        _is_interrupted=record.status == "running",
    )


def unheld_answer(scope: Scope, record: AnswerRecord) -> Answer:
    """For one that nobody was found to hold. It may have ended since it was read, and would pass for interrupted."""
    return answer_of(scope, thread_store(scope).answer(record.id) if record.status == "running" else record)


def cancel_answer(scope: Scope, answer_id: str) -> Answer:
    """Ends a question that is being answered or is waiting, from any thread or process. One that has ended stays."""
    store = thread_store(scope)
    store.cancel_answer(answer_id)
    record = store.answer(answer_id)
    if record.cancel_requested and (run_id := record.state["latest_run"]):
        stop_run(scope, run_id)
    return answer_of(scope, record)


def cancel_pending(scope: Scope, thread: str) -> None:
    """A new question supersedes whatever its thread was waiting for, so that a stale approval can't act."""
    store = thread_store(scope)
    for record in store.waiting_answers(thread):
        store.cancel_answer(record.id)
    for run_id, status in store.run_statuses(thread).items():
        if status == "needs_approval":
            stop_run(scope, run_id)


def stop_run(scope: Scope, run_id: str) -> None:
    """Cancels a run, unless it has ended or gone."""
    with suppress(ConflictError, NotFoundError):
        if Runs(scope).get(run_id).status in ("running", "needs_approval", "interrupted"):
            decisions.cancel(scope, run_id)
