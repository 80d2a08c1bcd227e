"""The commands that start a run, decide on it or replay it."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

from planloom.cancellation import Cancelled
from planloom.engine.execution import decisions, runner
from planloom.engine.execution.decider import Decider
from planloom.engine.execution.held_run import APPROVABLE, RESOLVABLE, RESUMABLE, Precondition
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.journal import call_id
from planloom.engine.execution.replay.recordings import replay_run
from planloom.engine.execution.rules import Rules
from planloom.engine.jobs.commands.base import Command
from planloom.engine.options import OnEvent, Options
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.engine.workspace.inbox import Inbox
from planloom.errors import ConflictError, UsageError
from planloom.storage import Repositories
from planloom.storage.database import new_id
from planloom.storage.runs import RunRow
from planloom.values import plain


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
        return take_over_run(session, run.id, on_event)


def take_over_run(session: Session, run_id: str, on_event: OnEvent) -> Run:
    try:
        return decisions.take_over(session, run_id, on_event)
    except Cancelled:
        return decisions.cancel(session, run_id)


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
        row = RunHistory(self._repos(session)).row(self.run_id)
        if self.decisions not in (None, place := len(row.decisions)):
            raise ConflictError(f"Someone else decided on {row.id} while this waited its turn. Look at the run again.")
        self.precondition.require(row)
        return replace(self, thread=row.thread, decisions=place, turn=f"{row.id} {row.status} {place}")

    def _repos(self, session: Session) -> Repositories:
        return session.repos

    def _decided(self, session: Session, verdict: str) -> RunRow | None:
        row = self._repos(session).runs.get(self.run_id)
        in_its_place = [
            (each["verdict"], each.get("owner", row.owner), each.get("label", each["by"]))
            for each in row.decisions[self.decisions :]
        ]
        return row if in_its_place[:1] == [(verdict, session.caller.owner, self.by)] else None


@dataclass(frozen=True)
class Approve(_Decision):
    """By the requester, or by a second person, whose job is their own and shows only what the inbox does."""

    kind, precondition = "approve", APPROVABLE
    calls: Collection[str] | None
    further: int = 0

    def validate(self, session: Session) -> Self:
        calls = decisions.listed_calls(self.calls)
        if type(self.further) is not int or not 0 <= self.further < 2**31:
            raise UsageError(f"further is how many more calls to allow: a whole number, not {self.further!r}.")
        command = replace(super().validate(session), calls=calls)
        repos, rules = self._repos(session), Rules(session.settings.approvals)
        with repos.snapshot():
            row, pending = repos.runs.get(self.run_id), repos.runs.entries(self.run_id, status="pending")
        theirs = Decider.of(session, self.by).reviewed(rules, self.precondition.require(row), pending, calls)
        if repos is session.repos:
            return command
        # With a turn of their own, the requester's queued job can't keep them from deciding.
        turn, calls = f"{command.turn} {session.caller.owner}", [call_id(row.id, entry.slot) for entry in theirs]
        return replace(command, calls=calls, thread=None, turn=turn)

    def apply(self, session: Session, on_event: OnEvent | None) -> Run:
        if not (inbox := Inbox(session)).has(self.run_id):
            decider = Decider.of(session, self.by)
            return decisions.approve(session, self.run_id, self.calls, decider, self.further, on_event)
        inbox.approve(self.run_id, self.calls, self.by, self.further)
        outcome = inbox.outcome(self.run_id)
        inbox.finish_question(self.run_id)
        return outcome

    def complete(self, session: Session, on_event: OnEvent, *, is_repeat: bool) -> Run:
        if not (inbox := Inbox(session)).has(self.run_id):
            return super().complete(session, on_event, is_repeat=is_repeat)
        if not (is_repeat and self.begun(session)):
            inbox.approve(self.run_id, self.validate(session).calls, self.by, self.further)
        inbox.take_over(self.run_id)
        inbox.finish_question(self.run_id)
        return inbox.outcome(self.run_id)

    def _repos(self, session: Session) -> Repositories:
        return Inbox(session).repos_of(self.run_id)

    def begun(self, session: Session) -> RunRow | None:
        return self._decided(session, "approved")


@dataclass(frozen=True)
class Resolve(_Decision):
    kind, precondition = "resolve", RESOLVABLE
    happened: bool
    result: Any

    def validate(self, session: Session) -> Self:
        if not isinstance(self.happened, bool) or (self.result is not None and not self.happened):
            raise UsageError("Give happened=True, with the action's result if it has one, or else happened=False.")
        return super().validate(session)

    def apply(self, session: Session, on_event: OnEvent | None) -> Run:
        decider = Decider.of(session, self.by)
        return decisions.resolve(session, self.run_id, self.happened, self.result, decider, on_event)

    def begun(self, session: Session) -> RunRow | None:
        return self._decided(session, "happened" if self.happened else "did_not_happen")


@dataclass(frozen=True)
class Resume(_Decision):
    kind, precondition = "resume", RESUMABLE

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
