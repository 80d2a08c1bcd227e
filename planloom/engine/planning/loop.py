"""The loop that takes a stored question to its answer: route, then plan, run, look at the outcome, and again.

Whenever the loop stops, by a pause, an error or the death of its process, the record holds enough to carry on. One
process holds a question at a time. A run's id is stored before the run does anything, so no plan is started twice.
"""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import replace

from planloom.engine.caller import access_of, restored
from planloom.engine.execution import decisions, runner
from planloom.engine.options import OnEvent, Options, emit
from planloom.engine.planning.answers import CANCELLED, answer_of, cancel_pending, runs_of, stop_run, thread_store
from planloom.engine.planning.brief import MAX_INSTRUCTIONS, MAX_SOURCE
from planloom.engine.planning.evidence import evidence_warnings
from planloom.engine.planning.planner import Planner, require_question
from planloom.engine.planning.progress import Attempt, Progress
from planloom.engine.planning.reply import Move
from planloom.engine.plans.params import resolve_params
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Event, Run
from planloom.engine.session import Scope
from planloom.engine.telemetry import Telemetry
from planloom.errors import ConflictError, LimitError, PlanloomError
from planloom.storage.database import new_id
from planloom.storage.threads import WAITING, AnswerRecord
from planloom.text_budget import clip, relevant_rules
from planloom.values import to_json

_WAIT_SECONDS = 0.05
_ENDINGS = {"answer": "answered", "clarify": "needs_clarification", "give_up": "failed"}


def ask(
    scope: Scope,
    question: str,
    options: Options,
    *,
    thread: str | None,
    review: bool,
    instructions: str = "",
    earlier_plan: str = "",
) -> Answer:
    """`earlier_plan` stands for the thread's last plan until one has run in it."""
    require_question(question)
    scope.models.planner()  # With no model, fail before a thread is made.
    progress = Progress.new(options, review=bool(review))
    progress.access = access_of(scope)
    # The record is written at each step, so it keeps no more than a brief can show.
    progress.instructions = relevant_rules(instructions, question, MAX_INSTRUCTIONS, "instructions")
    progress.earlier_plan = clip(earlier_plan, MAX_SOURCE)
    fingerprint = question_fingerprint(question, thread, progress)
    answer_id = new_id("answer")
    with scope.store.locks.hold(answer_id):
        record = thread_store(scope).add_answer(
            answer_id, question, progress.to_state(), thread=thread, key=options.key, fingerprint=fingerprint
        )
        if record.id == answer_id:
            cancel_pending(scope, record.thread)
            return _Loop(scope, record, options.on_event).carry_on()
    require_same_question(record, options.key, fingerprint)
    return repeated(scope, record.id, options.on_event)


def question_fingerprint(question: str, thread: str | None, progress: Progress) -> str:
    terms = [question, thread, progress.review, progress.actions, progress.timezone, progress.cache, progress.now]
    return hashlib.sha256(json.dumps(terms, default=str).encode()).hexdigest()


def require_same_question(record: AnswerRecord, key: str | None, fingerprint: str) -> None:
    if record.fingerprint != fingerprint:
        raise ConflictError(f'The key "{key}" was used for {record.id}, with other arguments. Use a new key.')


def continue_answer(scope: Scope, answer_id: str, *, plan: Plan | None, on_event: OnEvent | None) -> Answer:
    """Carries on after a review, a decision on a run's actions, or an interruption. An ended answer is given back."""
    store = thread_store(scope)
    with scope.store.locks.hold(store.answer(answer_id).id):
        record = store.answer(answer_id)
        require_continuable(record, plan)
        if record.status not in ("running", *WAITING):
            return answer_of(scope, record)
        loop = _Loop(scope, record, on_event)
        if record.status == "needs_review":
            loop.accept(plan)
        return loop.carry_on()


def require_continuable(record: AnswerRecord, plan: Plan | None) -> None:
    if record.status == "needs_clarification":
        raise ConflictError(f'{record.id} asked a question. Reply to it with ask(..., thread="{record.thread}").')
    if plan is not None and record.status != "needs_review":
        raise ConflictError(f"{record.id} is not waiting for a review, so it can't take a plan. Ask again.")


def repeated(scope: Scope, answer_id: str, on_event: OnEvent | None) -> Answer:
    """A retried request gets what the first gets: it waits for that one, or takes over if that one has died."""
    store = thread_store(scope)
    while (record := store.answer(answer_id)).status == "running":
        if not scope.store.locks.is_held(answer_id):
            with suppress(ConflictError), scope.store.locks.hold(answer_id):
                if (record := store.answer(answer_id)).status == "running":
                    return _Loop(scope, record, on_event).carry_on()
        scope.poll()
        time.sleep(_WAIT_SECONDS)
    return answer_of(scope, record)


class _Cancelled(PlanloomError):
    """Unwinds the planner from a wait for its model."""


class _Loop:
    """One stretch of work on a question. Its maker holds the question's lock."""

    def __init__(self, scope: Scope, record: AnswerRecord, on_event: OnEvent | None) -> None:
        self._progress = progress = Progress.from_state(record.state)
        scope = restored(scope, progress.access) if progress.access else scope
        self._scope, self._record, self._on_event = scope, record, on_event
        self._store = thread_store(scope)
        self._accepted = False
        self._equip()

    def _equip(self) -> None:
        """Gives the question a planner, and a budget that counts all that it has spent so far."""
        scope, record, progress = self._scope, self._record, self._progress
        self._spent_before = progress.spent
        self._meter = scope.meter(
            sum((run.usage for run in runs_of(scope, progress.attempts).values()), progress.spent)
        )
        self._planning = self._meter.child()
        self._planner = Planner(
            scope,
            record.question,
            progress,
            self._planning,
            thread=record.thread,
            answer_id=record.id,
            on_event=self._observe,
            poll=self._stop_if_cancelled,
        )

    def accept(self, edited: Plan | None) -> None:
        """Lets the plan under review run. A person's edit runs exactly as it is, with no check in its way."""
        shown = self._progress.attempts[-1]
        if edited is not None and edited.source != shown.source:
            # The router's value for a parameter holds until the person changes how that parameter is declared.
            before, after = shown.plan.params, edited.params
            params = {name: value for name, value in shown.params.items() if after.get(name) == before[name]}
            resolve_params(after, params)
            self._progress.attempts[-1] = Attempt(edited.source, edited=True, params=params)
        self._accepted = True

    def carry_on(self) -> Answer:
        return Telemetry("question", self._record.id).follow(self._carry_on, self._meter.usage)

    def _carry_on(self) -> Answer:
        record = self._record
        self._observe(Event("answer_started", record.id, data={"question": record.question, "thread": record.thread}))
        status = "running"
        try:
            self._save(status)
            status, self._progress.text = self._work()
        except LimitError as error:
            status, self._progress.text = "failed", f"The question's budget is spent. {error}{self._planner.tried()}"
        except _Cancelled:
            status, self._progress.text = "failed", CANCELLED
        finally:
            self._save(status)
        answer = answer_of(self._scope, self._store.answer(record.id))
        self._observe(Event("answer_finished", record.id, data={"status": answer.status}))
        return answer

    def _work(self) -> tuple[str, str]:
        """Goes on until the question ends or must wait for a person. Gives its status and its text."""
        progress = self._progress
        for last in runs_of(self._scope, progress.attempts[-1:]).values():
            if last.status == "interrupted":  # Nothing is wrong with its plan, so the planner has nothing to repair.
                decisions.resume(self._scope, last.id, self._observe)
                self._equip()
        if last_word := self._planner.route():
            return self._conclude(last_word)
        while True:
            if progress.attempts and progress.attempts[-1].is_ready:
                if progress.review and not self._accepted:
                    return "needs_review", _review_notice(progress.attempts[-1])
                self._run_plan()
            run = next(iter(runs_of(self._scope, progress.attempts[-1:]).values()), None)
            if run and (stop := _stop_for(run)):
                return stop
            if run and run.status == "rejected" and progress.actions == "allow":
                progress.actions = "ask"  # Someone has said no, so nothing more is done without asking.
            move = self._planner.next_move()
            if move.kind != "plan":
                return self._conclude(move)

    def _run_plan(self) -> None:
        self._stop_if_cancelled()
        self._accepted = False
        attempt, record = self._progress.attempts[-1], self._record
        if attempt.edited:
            self._planner.announce(attempt)
        options = self._progress.run_options(self._observe)
        run = runner.start(
            self._scope,
            attempt.plan,
            options,
            params=attempt.params,
            thread=record.thread,
            answer_id=record.id,
            meter=self._meter,
        )
        self._progress.attempts[-1] = replace(attempt, run=run.id)

    def _conclude(self, move: Move) -> tuple[str, str]:
        progress = self._progress
        progress.citations, missing = self._planner.citations(move.text)
        progress.warnings += [f'The answer points at an artifact "{name}", and there is none.' for name in missing]
        if move.kind == "answer" and progress.attempts:
            last = runs_of(self._scope, progress.attempts[-1:]).values()
            if not any(run.status == "succeeded" for run in last):
                progress.warnings.append(
                    "The last plan did not succeed, so the answer may not cover the whole question."
                )
        if move.kind == "answer":
            progress.warnings += evidence_warnings(self._scope, self._record, progress, move.text)
        reused = [each for each in progress.attempts if each.name and each.run and move.kind == "answer"]
        notices = [f"This ran the {_saved_plan(each)}.{self._unless_succeeded(each)}" for each in reused]
        return _ENDINGS[move.kind], "\n\n".join([move.text, *notices])

    def _unless_succeeded(self, attempt: Attempt) -> str:
        runs = runs_of(self._scope, [attempt]).values()
        return " That run did not succeed." if any(run.status != "succeeded" for run in runs) else ""

    def _observe(self, event: Event) -> None:
        """Passes events on. A run's first is the earliest moment at which its id can be stored."""
        progress = self._progress
        if event.run_id not in (self._record.id, progress.latest_run):
            progress.latest_run = event.run_id
            # No plan is ready while the planner explores, so a probe is never taken for an attempt's run.
            if progress.attempts and progress.attempts[-1].is_ready:
                progress.attempts[-1] = replace(progress.attempts[-1], run=event.run_id)
            self._save("running")
            if self._is_cancelled():
                stop_run(self._scope, event.run_id)
        emit(self._on_event, event)

    def _is_cancelled(self) -> bool:
        return self._store.answer(self._record.id).cancel_requested

    def _stop_if_cancelled(self) -> None:
        self._scope.poll()
        if self._is_cancelled():
            raise _Cancelled(CANCELLED)

    def _save(self, status: str) -> None:
        self._progress.spent = self._spent_before + self._planning.usage
        self._store.save_answer(self._record, status, self._progress.to_state())


def _review_notice(attempt: Attempt) -> str:
    return f"The {_saved_plan(attempt) if attempt.name else 'plan'} is ready for review. Nothing in it has run."


def _saved_plan(attempt: Attempt) -> str:
    values = "".join(f", {name} = {to_json(value)}" for name, value in attempt.params.items())
    return f'saved plan "{attempt.name}" (version {attempt.version}{values})'


def _stop_for(run: Run) -> tuple[str, str] | None:
    """The question's status and text, where a run's state is not for the planner to deal with."""
    match run.status:
        case "needs_approval":
            count = len(run.pending)
            waiting = "1 action waits" if count == 1 else f"{count:,} actions wait"
            return "needs_approval", f"{waiting} for approval. Approve or reject {run.id}, then continue the answer."
        case "in_doubt":
            return "needs_approval", (
                f"An action of {run.id} may or may not have happened. Resolve the run, then continue the answer."
            )
        case "running":
            return "needs_approval", f"{run.id} is still running elsewhere. Continue the answer when it has ended."
        case "cancelled":
            return "failed", CANCELLED
    return None
