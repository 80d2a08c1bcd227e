"""The commands that need the planner."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from planloom.cancellation import Cancelled
from planloom.engine.jobs.commands.base import Command
from planloom.engine.options import OnEvent, Options
from planloom.engine.planning import loop, revise
from planloom.engine.planning.answers import cancel_answer, is_being_answered
from planloom.engine.planning.brief import MAX_INSTRUCTIONS, MAX_SOURCE
from planloom.engine.planning.planner import require_question, write_plan
from planloom.engine.planning.progress import Progress
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer
from planloom.engine.session import Session
from planloom.errors import ConflictError
from planloom.storage.database import new_id
from planloom.storage.threads import WAITING, AnswerRow
from planloom.text_budget import clip, relevant_rules


@dataclass(frozen=True)
class Ask(Command[Answer]):
    """`instructions` and `earlier_plan` come from a client that keeps the conversation itself."""

    kind = "ask"
    question: str
    review: bool
    options: Options
    instructions: str = ""
    earlier_plan: str = ""
    id: str = field(default_factory=partial(new_id, "answer"))

    def validate(self, session: Session) -> Self:
        require_question(self.question)
        session.services.models.planner()
        fingerprint = loop.question_fingerprint(self.question, self.thread, self._progress())
        loop.first_answer(session.repos, self.thread, self.options.key, fingerprint)
        return self

    def apply(self, session: Session, on_event: OnEvent | None) -> Answer:
        return loop.ask(session, self.id, self.question, self._progress(), self.thread, self.options.key, on_event)

    def complete(self, session: Session, on_event: OnEvent, *, is_repeat: bool) -> Answer:
        if begun := is_repeat and session.repos.answers.with_key(str(self.options.key)):
            return take_over_answer(session, begun.id, on_event)
        return self.run(session, on_event)

    def _progress(self) -> Progress:
        # The record is written at each step, so it keeps no more than a brief can show.
        return replace(
            Progress.new(self.options, review=bool(self.review)),
            instructions=relevant_rules(self.instructions, self.question, MAX_INSTRUCTIONS, "instructions"),
            earlier_plan=clip(self.earlier_plan, MAX_SOURCE),
        )


@dataclass(frozen=True)
class Continue(Command[Answer]):
    """`source` is an edit of the plan under review. `review` names that plan, so that no later one is let through."""

    kind = "continue"
    source: str | None
    review: str | None = None

    def validate(self, session: Session) -> Self:
        row = session.repos.answers.get(self.answer_id)
        if is_being_answered(session, row):
            raise ConflictError(f"{row.id} is still being answered. Wait for it, or cancel it.")
        loop.require_continuable(row, self._plan)
        return replace(self, thread=row.thread, review=_under_review(row), turn=_under_review(row))

    def admit(self, session: Session) -> Self:
        command = self.validate(session)
        if session.repos.answers.get(self.answer_id).status in ("running", *WAITING):
            session.services.models.planner()  # It may not be needed, but a job can't be given one later.
        return command

    def apply(self, session: Session, on_event: OnEvent | None) -> Answer:
        return loop.continue_answer(session, self.answer_id, self._plan, on_event)

    def complete(self, session: Session, on_event: OnEvent, *, is_repeat: bool) -> Answer:
        if is_repeat:
            take_over_answer(session, self.answer_id, on_event)
        row = session.repos.answers.get(self.answer_id)
        if self.review and self.review == _under_review(row):
            return self.apply(session, on_event)
        if row.status == "needs_approval":
            return replace(self, source=None).apply(session, on_event)
        if self.review and not is_repeat and not row.cancel_requested:
            raise ConflictError(f"Someone else continued {row.id} while this waited its turn. Look at it again.")
        return take_over_answer(session, row.id, on_event)

    @property
    def _plan(self) -> Plan | None:
        return None if self.source is None else Plan(self.source)


def _under_review(row: AnswerRow) -> str | None:
    """The number of the attempt that waits for review."""
    return f"{row.id} {len(row.state['attempts'])}" if row.status == "needs_review" else None


def take_over_answer(session: Session, answer_id: str, on_event: OnEvent) -> Answer:
    try:
        return loop.take_over(session, answer_id, on_event)
    except Cancelled:
        return cancel_answer(session, answer_id)


@dataclass(frozen=True)
class WritePlan(Command[Plan]):
    kind = "plan"
    question: str

    def validate(self, session: Session) -> Self:
        require_question(self.question)
        session.repos.threads.require(self.thread)
        session.services.models.planner()
        return self

    def apply(self, session: Session, on_event: OnEvent | None) -> Plan:
        return write_plan(session, self.question, thread=self.thread)


@dataclass(frozen=True)
class Revise(Command[Plan]):
    kind = "revise"
    source: str
    feedback: str | None

    def validate(self, session: Session) -> Self:
        revise.feedback_of(Plan(self.source), self.feedback)
        session.repos.threads.require(self.thread)
        session.services.models.planner()
        return self

    def apply(self, session: Session, on_event: OnEvent | None) -> Plan:
        return revise.revise(session, Plan(self.source), self.feedback, thread=self.thread)


@dataclass(frozen=True)
class PlanFrom(Command[Plan]):
    kind = "plan_from"

    def validate(self, session: Session) -> Self:
        revise.runs_to_plan_from(session, row := session.repos.answers.get(self.answer_id))
        return replace(self, thread=row.thread)

    def apply(self, session: Session, on_event: OnEvent | None) -> Plan:
        return revise.plan_from(session, self.answer_id)
