"""The Engine's long calls, each as a command. A direct call runs one at once; a job stores it and runs it later.

`validate` holds a command's preconditions, and changes nothing. A job calls it when it is accepted, so that a bad
request is refused at once, and again when its turn comes. A job may be begun again at any point, so `complete` first
looks at what has been done. A command's fields are stored with the job, so a new one needs a default.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

from planloom import cancellation
from planloom.cancellation import Cancelled
from planloom.engine.execution import decisions, runner
from planloom.engine.execution.decisions import Precondition
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.replay.recordings import replay_run
from planloom.engine.options import OnEvent, Options
from planloom.engine.planning import loop, revise
from planloom.engine.planning.answers import cancel_answer, is_being_answered
from planloom.engine.planning.brief import MAX_INSTRUCTIONS, MAX_SOURCE
from planloom.engine.planning.planner import require_question, write_plan
from planloom.engine.planning.progress import Progress
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Run
from planloom.engine.session import Session
from planloom.errors import ConflictError, UsageError
from planloom.storage.database import new_id
from planloom.storage.runs import RunRow
from planloom.storage.threads import WAITING, AnswerRow
from planloom.text_budget import clip, relevant_rules
from planloom.values import plain

Result = TypeVar("Result", bound=Run | Answer | Plan, covariant=True)


@dataclass(frozen=True)
class Command(ABC, Generic[Result]):
    """These fields are columns of its job, which goes when its run, question or thread does.

    `turn` names the state that the command is to change, so that no second job is accepted for it.
    """

    kind: ClassVar[str]
    _: KW_ONLY
    run_id: str = ""
    answer_id: str = ""
    thread: str | None = None
    turn: str | None = None

    @abstractmethod
    def validate(self, session: Session) -> Self:
        """Raises if it can't be done now. Otherwise gives the command, tied to the state that was checked."""

    def admit(self, session: Session) -> Self:
        """As `validate`, for a command that is to be stored as a job."""
        return self.validate(session)

    @abstractmethod
    def apply(self, session: Session, on_event: OnEvent | None) -> Result: ...

    def run(self, session: Session, on_event: OnEvent | None = None) -> Result:
        cancellation.check()
        return self.validate(session).apply(session, on_event)

    def complete(self, session: Session, on_event: OnEvent, *, is_repeat: bool) -> Result:
        """As a job runs it. `is_repeat` says that an earlier attempt may have done some of it."""
        return self.run(session, on_event)


@dataclass(frozen=True)
class _RunCommand(Command[Run]):
    """Its job lasts until the run has ended or needs a person, whoever has to resume it."""

    @abstractmethod
    def begun(self, session: Session) -> RunRow | None:
        """The run, if this command has been applied to it."""

    def complete(self, session: Session, on_event: OnEvent, *, is_repeat: bool) -> Run:
        run = (is_repeat and self.begun(session)) or self.run(session, on_event)
        if isinstance(run, Run) and run.status not in ("running", "interrupted"):
            return run
        try:
            return decisions.take_over(session, run.id, on_event)
        except Cancelled:
            return decisions.cancel(session, run.id)


@dataclass(frozen=True)
class StartRun(_RunCommand):
    """`id` is the one that the run will have, unless its key has started another."""

    kind = "run"
    plan: Plan
    params: Mapping[str, Any] | None
    seed: int | None
    options: Options
    id: str = field(default_factory=partial(new_id, "run"))

    def validate(self, session: Session) -> Self:
        if self.seed is not None and (type(self.seed) is not int or not 0 <= self.seed < 2**63):
            raise UsageError(f"seed is a whole number from 0 up to 2**63, not {self.seed!r}.")
        params = self.params
        if isinstance(params, Mapping) and params and self.plan.params:
            # They are read again when it is applied, and a generator can be read only once.
            params = {name: plain(value) for name, value in params.items()}
        runner.checked_params(self.plan, params)
        return replace(self, params=params)

    def admit(self, session: Session) -> Self:
        # A run checks its key and its thread as it is stored, which for a job would be too late to refuse it.
        command, key = self.validate(session), self.options.key
        values = runner.checked_params(self.plan, command.params)
        fingerprint = key and runner.run_fingerprint(self.plan, values, self.thread, self.seed, self.options)
        runner.first_run(session.repos, self.thread, key, fingerprint)
        return command

    def apply(self, session: Session, on_event: OnEvent | None) -> Run:
        options = replace(self.options, on_event=on_event)
        return runner.start(
            session, self.plan, options, run_id=self.id, params=self.params, thread=self.thread, seed=self.seed
        )

    def begun(self, session: Session) -> RunRow | None:
        return session.repos.runs.with_key(str(self.options.key))


@dataclass(frozen=True, kw_only=True)
class _Decision(_RunCommand):
    """`decisions` is its place in the run's log of decisions. If another has taken that place, it is refused."""

    precondition: ClassVar[Precondition]
    by: str | None = None
    decisions: int | None = None

    def validate(self, session: Session) -> Self:
        row = RunHistory(session.repos).row(self.run_id)
        if self.decisions not in (None, place := len(row.decisions)):
            raise ConflictError(f"Someone else decided on {row.id} while this waited its turn. Look at the run again.")
        self.precondition.require(row)
        return replace(self, thread=row.thread, decisions=place, turn=f"{row.id} {row.status} {place}")

    def _decided(self, session: Session, verdict: str) -> RunRow | None:
        row = session.repos.runs.get(self.run_id)
        in_its_place = [(each["verdict"], each["by"]) for each in row.decisions[self.decisions :]][:1]
        return row if in_its_place == [(verdict, self.by)] else None


@dataclass(frozen=True)
class Approve(_Decision):
    kind, precondition = "approve", decisions.APPROVABLE
    calls: Collection[str] | None

    def validate(self, session: Session) -> Self:
        if isinstance(self.calls, str) or not isinstance(self.calls, Iterable | None):
            raise UsageError("calls is a list of the ids that were reviewed: [call.id for call in run.pending].")
        command = replace(super().validate(session), calls=None if self.calls is None else list(self.calls))
        if command.calls is not None:
            pending = session.repos.runs.entries(self.run_id, status="pending")
            decisions.require_reviewed(self.run_id, command.calls, pending)
        return command

    def apply(self, session: Session, on_event: OnEvent | None) -> Run:
        return decisions.approve(session, self.run_id, self.calls, self.by, on_event)

    def begun(self, session: Session) -> RunRow | None:
        return self._decided(session, "approved")


@dataclass(frozen=True)
class Resolve(_Decision):
    kind, precondition = "resolve", decisions.RESOLVABLE
    happened: bool
    result: Any

    def validate(self, session: Session) -> Self:
        if not isinstance(self.happened, bool) or (self.result is not None and not self.happened):
            raise UsageError("Give happened=True, with the action's result if it has one, or else happened=False.")
        return super().validate(session)

    def apply(self, session: Session, on_event: OnEvent | None) -> Run:
        return decisions.resolve(session, self.run_id, self.happened, self.result, self.by, on_event)

    def begun(self, session: Session) -> RunRow | None:
        return self._decided(session, "happened" if self.happened else "did_not_happen")


@dataclass(frozen=True)
class Resume(_Decision):
    kind, precondition = "resume", decisions.RESUMABLE

    def apply(self, session: Session, on_event: OnEvent | None) -> Run:
        return decisions.resume(session, self.run_id, on_event)

    def begun(self, session: Session) -> RunRow | None:
        """A run that has failed again is resumed once more, which repeats no action."""
        row = session.repos.runs.get(self.run_id)
        return None if (row.status, len(row.decisions)) == ("failed", self.decisions) else row


@dataclass(frozen=True)
class Replay(Command[Run]):
    """Of a stored run. Only `Engine.replay` takes a path, which must never come from a client."""

    kind = "replay"

    def validate(self, session: Session) -> Self:
        return replace(self, thread=RunHistory(session.repos).ended_row(self.run_id, "Replay").thread)

    def apply(self, session: Session, on_event: OnEvent | None) -> Run:
        return replay_run(session, self.run_id)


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
            return _take_over_answer(session, begun.id, on_event)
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
            _take_over_answer(session, self.answer_id, on_event)
        row = session.repos.answers.get(self.answer_id)
        if self.review and self.review == _under_review(row):
            return self.apply(session, on_event)
        if row.status == "needs_approval":
            return replace(self, source=None).apply(session, on_event)
        if self.review and not is_repeat and not row.cancel_requested:
            raise ConflictError(f"Someone else continued {row.id} while this waited its turn. Look at it again.")
        return _take_over_answer(session, row.id, on_event)

    @property
    def _plan(self) -> Plan | None:
        return None if self.source is None else Plan(self.source)


def _under_review(row: AnswerRow) -> str | None:
    """The number of the attempt that waits for review."""
    return f"{row.id} {len(row.state['attempts'])}" if row.status == "needs_review" else None


def _take_over_answer(session: Session, answer_id: str, on_event: OnEvent) -> Answer:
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


AnyCommand = Command[Run | Answer | Plan]
KINDS: dict[str, type[AnyCommand]] = {
    each.kind: each for each in (StartRun, Approve, Resolve, Resume, Replay, Ask, Continue, WritePlan, Revise, PlanFrom)
}
