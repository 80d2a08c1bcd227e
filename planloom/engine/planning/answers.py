"""Stored questions as `Answer`s, and their cancellation."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import cast

from planloom.engine import holding
from planloom.engine.execution import decisions
from planloom.engine.execution.changes import SAME
from planloom.engine.execution.history import RunHistory
from planloom.engine.planning.assumptions import assumptions_of
from planloom.engine.planning.descriptions import merged_warnings
from planloom.engine.planning.progress import Attempt, Progress
from planloom.engine.records import Answer, AnswerStatus, Run
from planloom.engine.session import Session
from planloom.errors import ConflictError, NotFoundError
from planloom.storage.threads import WAITING, AnswerRow

CANCELLED = "The question was cancelled before it was answered."
_INTERRUPTED = "The question was interrupted before it was answered. continue_answer resumes it."


def is_being_answered(session: Session, row: AnswerRow) -> bool:
    return row.status == "running" and session.repos.store.locks.is_held(row.id)


def runs_of(attempts: Iterable[Attempt], read: Callable[[str], Run]) -> dict[str, Run]:
    """The attempts' runs by id, in order, without any that have been deleted since."""
    runs = {}
    for run_id in (attempt.run for attempt in attempts if attempt.run):
        with suppress(NotFoundError):
            runs[run_id] = read(run_id)
    return runs


def text_of(row: AnswerRow) -> str:
    if row.cancel_requested:
        return f"{CANCELLED} {row.state.get('withdrawn', '')}".strip()
    return _INTERRUPTED if row.status == "running" else str(row.state["text"])


def answer_of(session: Session, row: AnswerRow, known: Mapping[str, Run] | None = None) -> Answer:
    """`known` is its runs, for a caller that has them already."""
    progress = Progress.from_state(row.state)
    known = runs_of(progress.attempts, RunHistory.of(session).get) if known is None else known
    runs = list(known.values())
    succeeded = [run for run in runs if run.status == "succeeded"]
    artifacts = {identifier: artifact for run in succeeded for identifier, artifact in run.artifacts.items()}
    for cited in progress.citations:
        with suppress(NotFoundError):
            found = session.artifacts.get(cited.identifier, version=cited.version, thread=cited.thread)
            artifacts[cited.identifier] = found
    checked = [attempt for attempt in progress.attempts if not attempt.problems] or progress.attempts
    # What a person is to decide on, or an amendment that failed, comes with its run's warnings.
    unfinished = [run for run in runs[-1:] if run.status != "succeeded" and (row.status in WAITING or progress.amends)]
    warnings = [session.shared_notice, *merged_warnings([*succeeded, *unfinished]), *progress.warnings]
    return Answer(
        id=row.id,
        status=cast(AnswerStatus, "failed" if row.status == "running" else row.status),
        question=row.question,
        text=text_of(row),
        artifacts=artifacts,
        plan=checked[-1].plan if checked else None,
        runs=runs,
        pending=runs[-1].pending if runs and row.status == "needs_approval" else [],
        warnings=list(dict.fromkeys(filter(None, warnings))),
        usage=sum((run.usage for run in runs), progress.spent),
        thread=row.thread,
        views=_views_used(session, runs),
        assumptions=assumptions_of(progress, known),
        amends=progress.amends,
        changes=_changes(runs),
        _is_interrupted=row.status == "running",
    )


def _changes(runs: list[Run]) -> list[str]:
    changes = list(dict.fromkeys(change for run in runs for change in run.changes))
    differs = any(SAME not in run.changes for run in runs)
    return [change for change in changes if change != SAME or not differs]


def _views_used(session: Session, runs: list[Run]) -> list[str]:
    """A failed attempt doesn't count, and an exploration only if the answer rests on nothing else."""
    counted = [run for run in runs if run.status in ("succeeded", "needs_approval", "in_doubt")]
    counted = [run for run in counted if not run._is_probe] or counted
    return sorted({name for run in counted for name in session.repos.runs.views_read(run.id)})


def cancel_answer(session: Session, answer_id: str) -> Answer:
    """Ends a question that is being answered or is waiting, from any thread or process. One that has ended stays."""
    session.repos.answers.cancel(answer_id)
    if (row := session.repos.answers.get(answer_id)).cancel_requested:
        holding.notify_cancelled(row.id)
        if run_id := row.state["latest_run"]:
            _cancel_run(session, run_id)
    return answer_of(session, row)


def cancel_pending(session: Session, thread: str) -> None:
    """A new question supersedes whatever its thread was waiting for, so that a stale approval can't act."""
    with session.repos.transaction():
        for row in session.repos.answers.unfinished(thread):
            if row.status in WAITING:
                session.repos.answers.withdraw(row, "A later question was asked while it waited.")
    for run_id, status in session.repos.runs.statuses(thread).items():
        if status == "needs_approval":
            _cancel_run(session, run_id)


def _cancel_run(session: Session, run_id: str) -> None:
    """Unless it has ended or gone."""
    with suppress(ConflictError, NotFoundError):
        if RunHistory(session.repos).row(run_id).status in ("running", "needs_approval", "interrupted"):
            decisions.cancel(session, run_id)
