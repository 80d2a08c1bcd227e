"""The loop that takes a stored question to its answer: route, then plan, run, look at the outcome, and again.

Whenever the loop stops, by a pause, an error or the death of its process, the record holds enough to resume it. One
process holds a question at a time. A run's id is stored before the run does anything, so no plan is started twice.
"""

import hashlib
import json
from contextlib import AbstractContextManager
from dataclasses import replace

from planloom import cancellation, interrupts
from planloom.cancellation import Cancelled, Token
from planloom.engine import holding
from planloom.engine.execution import decisions, runner
from planloom.engine.execution.history import RunHistory
from planloom.engine.options import OnEvent, emit
from planloom.engine.planning import amending, notices
from planloom.engine.planning.answers import CANCELLED, answer_of, cancel_answer, cancel_pending, runs_of
from planloom.engine.planning.evidence import evidence_warnings
from planloom.engine.planning.planner import Planner
from planloom.engine.planning.progress import Attempt, Progress
from planloom.engine.planning.reply import Move
from planloom.engine.planning.review import with_edit
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Event, Run
from planloom.engine.session import Session
from planloom.engine.telemetry import Telemetry
from planloom.errors import ConflictError, LimitError
from planloom.storage import Repositories
from planloom.storage.database import new_id
from planloom.storage.threads import WAITING, AnswerRow

_ENDINGS = {"clarify": "needs_clarification", "give_up": "failed"}


def ask(
    session: Session,
    answer_id: str,
    question: str,
    progress: Progress,
    thread: str | None,
    key: str | None,
    on_event: OnEvent | None,
) -> Answer:
    """Stores a new question, in a new thread if it has none, and answers it."""
    repos, fingerprint = session.repos, question_fingerprint(question, thread, progress)
    state = replace(progress, access=session.access()).to_state()
    with _hold(repos, answer_id):
        with repos.transaction():
            if not (first := first_answer(repos, thread, key, fingerprint)):
                thread = thread or repos.threads.add(question)
                repos.answers.add(row := AnswerRow(answer_id, thread, question, "running", state, fingerprint), key)
        if not first:
            cancel_pending(session, row.thread)
            return _Loop(session, row, on_event).run()
    return take_over(session, first.id, on_event)


def amend(session: Session, answer_id: str, amended: AnswerRow, progress: Progress, on_event: OnEvent | None) -> Answer:
    """Stores an amendment as a new turn, in the transaction that withdraws what its intent waited for, and runs it."""
    session = session.resuming(progress.access, amended.id) if progress.access else session
    state = replace(progress, access=session.access()).to_state()
    with _hold(session.repos, answer_id):
        with session.repos.transaction():
            amending.withdraw(session, amended.thread, str(progress.intent), answer_id)
            session.repos.answers.add(row := AnswerRow(answer_id, amended.thread, amended.question, "running", state))
        return _Loop(session, row, on_event).run()


def first_answer(repos: Repositories, thread: str | None, key: str | None, fingerprint: str) -> AnswerRow | None:
    """The question that this key has already started. It refuses a key with other arguments, and an unknown thread."""
    repos.threads.require(thread)
    if first := repos.answers.with_key(key) if key else None:
        holding.require_same_request(f'The key "{key}"', first.id, first.fingerprint, fingerprint)
    return first


def question_fingerprint(question: str, thread: str | None, progress: Progress) -> str:
    asked = [question, thread, progress.review, progress.actions, progress.timezone, progress.cache, progress.now]
    return hashlib.sha256(json.dumps(asked, default=str).encode()).hexdigest()


def continue_answer(session: Session, answer_id: str, plan: Plan | None, on_event: OnEvent | None) -> Answer:
    """Resumes after a review, a decision on a run's actions, or an interruption. An ended answer is given back."""
    with _hold(session.repos, answer_id):
        require_continuable(row := session.repos.answers.get(answer_id), plan)
        if row.status not in ("running", *WAITING):
            return answer_of(session, row)
        loop = _Loop.resuming(session, row, on_event)
        if row.status == "needs_review":
            loop.accept(plan)
        return loop.run()


def continue_after_decision(session: Session, answer_id: str) -> None:
    """In its owner's absence, so it lets no plan past a review."""
    with _hold(session.repos, answer_id):
        if (row := session.repos.answers.get(answer_id)).status in ("running", "needs_approval"):
            _Loop.resuming(session, row, None).run()


def require_continuable(row: AnswerRow, plan: Plan | None) -> None:
    if row.status == "needs_clarification":
        raise ConflictError(f'{row.id} asked a question. Reply to it with ask(..., thread="{row.thread}").')
    if plan is not None and row.status != "needs_review":
        raise ConflictError(f"{row.id} is not waiting for a review, so it can't take a plan. Ask again.")


def take_over(session: Session, answer_id: str, on_event: OnEvent | None) -> Answer:
    """The answer once it has ended or needs a person, whoever has to resume it. It passes no review or approval."""
    repos = session.repos

    def resume() -> None:
        with _hold(repos, answer_id):
            if (row := repos.answers.get(answer_id)).status == "running":
                _Loop.resuming(session, row, on_event).run()

    row = holding.take_over(
        repos.store, answer_id, lambda: repos.answers.get(answer_id), lambda row: row.status == "running", resume
    )
    return answer_of(session, row)


def _hold(repos: Repositories, answer_id: str) -> AbstractContextManager[Token]:
    return holding.hold(repos.store, answer_id, repos.answers.is_cancel_requested)


class _Loop:
    """One stretch of work on a question. Its maker holds the question."""

    def __init__(self, session: Session, row: AnswerRow, on_event: OnEvent | None) -> None:
        self._progress = progress = Progress.from_state(row.state)
        self._session, self._row, self._on_event = session, row, on_event
        # Each is read once, here. Those that this stretch makes are added as they end.
        self._runs = runs_of(progress.attempts, RunHistory.of(session).get)
        self._accepted = False
        self._make_planner()

    @classmethod
    def resuming(cls, session: Session, row: AnswerRow, on_event: OnEvent | None) -> "_Loop":
        """Whoever goes on with a question can only tighten its access and its mode."""
        if access := row.state.get("access"):
            session = session.resuming(access, row.id)
        return cls(
            session, replace(row, state={**row.state, "actions": session.tightened(row.state["actions"])}), on_event
        )

    def _make_planner(self) -> None:
        """With a budget that counts all that the question has spent so far."""
        row, progress = self._row, self._progress
        self._spent_before = progress.spent
        charged = sum((runner.charged(run.usage, run._model) for run in self._runs.values()), progress.spent)
        self._meter = self._session.meter(charged).child(
            sum((run.usage for run in self._runs.values()), progress.spent)
        )
        self._planning = self._meter.child()
        self._planner = Planner(
            self._session,
            row.question,
            progress,
            self._planning,
            self._runs,
            thread=row.thread,
            answer_id=row.id,
            on_event=self._on_event,
        )

    @property
    def _last_run(self) -> Run | None:
        return self._runs.get(self._progress.attempts[-1].run or "") if self._progress.attempts else None

    def accept(self, edited: Plan | None) -> None:
        """Lets the plan under review run. A person's edit runs exactly as it is, with no check in its way."""
        self._progress.attempts[-1] = with_edit(self._progress.attempts[-1], edited)
        self._accepted = True

    def run(self) -> Answer:
        return Telemetry("question", self._row.id).follow(self._run, self._meter.usage)

    def _run(self) -> Answer:
        row, session = self._row, self._session
        emit(self._on_event, Event("answer_started", row.id, data={"question": row.question, "thread": row.thread}))
        status = "running"
        try:
            self._save(status)
            status, self._progress.text = self._work()
        except LimitError as error:
            spent = f"The question's budget is spent. {session.caller.shown(str(error))}"
            status, self._progress.text = "failed", f"{spent}{self._planner.tried()}"
        except Cancelled:
            status, self._progress.text = "failed", CANCELLED
        finally:
            if cancellation.is_cancelled():
                cancel_answer(session, row.id)
            self._save(status)
        saved = session.repos.answers.get(row.id)
        # A cancellation may have ended a run that was waiting.
        answer = answer_of(session, saved, None if saved.cancel_requested else self._runs)
        emit(self._on_event, Event("answer_finished", row.id, data={"status": answer.status}))
        return answer

    def _work(self) -> tuple[str, str]:
        """Goes on until the question ends or must wait for a person. Gives its status and its text."""
        progress = self._progress
        cancellation.check()
        # Nothing is wrong with an interrupted run's plan, so the planner has nothing to repair.
        if (run := self._last_run) and run.status == "interrupted":
            self._runs[run.id] = decisions.resume(self._session, run.id, self._on_event)
            self._make_planner()
        if progress.amends:
            return self._run_amendment()
        if conclusion := self._planner.route():
            return self._conclude(conclusion)
        while True:
            if progress.attempts and progress.attempts[-1].is_ready:
                if progress.review and not self._accepted:
                    return "needs_review", notices.review_notice(progress.attempts[-1], list(self._runs.values()))
                self._run_plan()
            if (run := self._last_run) and (stop := notices.stop_for(run)):
                return stop
            if run and run.status == "rejected" and progress.actions == "allow":
                progress.actions = "ask"  # Someone has said no, so nothing more is done without asking.
            move = self._planner.next_move()
            if move.kind != "plan":
                return self._conclude(move)

    def _run_amendment(self) -> tuple[str, str]:
        """A person's edit is never repaired: it gives its answer, or its failure."""
        progress = self._progress
        while True:
            if progress.attempts[-1].is_ready:
                self._run_plan()
            if (run := self._last_run) is None or run.status != "succeeded":
                return (run and notices.stop_for(run)) or ("failed", notices.amendment_failure(run))
            if not progress.queued:
                break
            progress.attempts.append(progress.queued.pop(0))
        emit(self._on_event, Event("model_started", self._row.id, data={"purpose": "plan"}))
        text = amending.reworded(self._session, self._row, progress, list(self._runs.values()), self._planning)
        return self._conclude(Move("answer", text))

    def _run_plan(self) -> None:
        cancellation.check()
        self._accepted = False
        progress, attempt, run_id = self._progress, self._progress.attempts[-1], new_id("run")
        if attempt.edited:
            self._planner.announce(attempt)
        progress.latest_run = run_id
        self._save("running")

        @interrupts.deferred()  # It is called as a user's callback is, where Ctrl-C arrives at once.
        def observe(event: Event) -> None:
            # Only a run that exists counts as the attempt's. From then on its plan never starts again, even if the
            # run is deleted.
            if event.type == "run_started":
                progress.attempts[-1] = replace(attempt, run=run_id)
                self._save("running")
            emit(self._on_event, event)

        self._runs[run_id] = runner.start(
            self._session,
            attempt.plan,
            progress.run_options(observe),
            run_id=run_id,
            params=attempt.values,
            thread=self._row.thread,
            answer_id=self._row.id,
            meter=self._meter,
            intent=progress.intent or self._row.id,
            amends=attempt.amends,
        )
        progress.attempts[-1] = replace(attempt, run=run_id)

    def _conclude(self, move: Move) -> tuple[str, str]:
        progress = self._progress
        progress.citations, missing = self._planner.citations(move.text)
        progress.warnings += [f'The answer points at an artifact "{name}", and there is none.' for name in missing]
        if move.kind != "answer":
            return _ENDINGS[move.kind], move.text
        if progress.attempts and not (self._last_run and self._last_run.status == "succeeded"):
            progress.warnings.append("The last plan did not succeed, so the answer may not cover the whole question.")
        progress.warnings += evidence_warnings(self._session, self._row, progress, self._runs, move.text)
        reused = [each for each in progress.attempts if each.name and each.run]
        sources = [f"This ran the {notices.saved_plan(each)}.{self._unless_succeeded(each)}" for each in reused]
        return "answered", "\n\n".join([move.text, *sources])

    def _unless_succeeded(self, attempt: Attempt) -> str:
        run = self._runs.get(attempt.run or "")
        return " That run did not succeed." if run and run.status != "succeeded" else ""

    def _save(self, status: str) -> None:
        self._progress.spent = self._spent_before + self._planning.usage
        self._session.repos.answers.save(self._row, status, self._progress.to_state())
