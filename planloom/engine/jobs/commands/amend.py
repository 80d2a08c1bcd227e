"""The command that amends a run or an answer."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from planloom.engine.execution.amending import amend_run, amended_run
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.intent import Intent
from planloom.engine.jobs.commands.base import Command
from planloom.engine.jobs.commands.questions import take_over_answer
from planloom.engine.jobs.commands.runs import take_over_run
from planloom.engine.options import OnEvent
from planloom.engine.planning import loop
from planloom.engine.planning.amending import amendment
from planloom.engine.records import Answer, Run
from planloom.engine.session import Session
from planloom.errors import ConflictError, NotFoundError, UsageError
from planloom.storage.database import new_id
from planloom.storage.threads import AnswerRow
from planloom.values import plain


@dataclass(frozen=True)
class Amend(Command[Run | Answer]):
    """`id` is the one that the amendment will have. That of a question's run is an answer, whose run is the result."""

    kind = "amend"
    amended: str
    source: str | None
    params: Mapping[str, Any] | None
    id: str = ""

    def validate(self, session: Session) -> Self:
        if self.source is None and self.params is None:
            raise UsageError("Give what is to change: a plan, params or both.")
        if not isinstance(self.params, Mapping | None):
            raise UsageError(f"params is a dict from names to values, not {type(self.params).__name__}.")
        params = {name: plain(value) for name, value in (self.params or {}).items()}
        if answer := self._answer(session):
            intent = amendment(session, answer, self.amended, self.source, params).intent
            thread: str | None = answer.thread
        else:
            amended_run(run := session.repos.runs.get(self.amended), self.source, params)
            intent, thread = run.intent, run.thread
        with session.repos.transaction():
            Intent(session.repos, str(intent)).waiting()
        return replace(self, params=params, thread=thread, id=self.id or new_id("answer" if answer else "run"))

    def apply(self, session: Session, on_event: OnEvent | None) -> Run | Answer:
        params = self.params or {}
        if answer := self._answer(session):
            progress = amendment(session, answer, self.amended, self.source, params)
            return self._result(loop.amend(session, self.id, answer, progress, on_event))
        return amend_run(session, session.repos.runs.get(self.amended), self.id, self.source, params, on_event)

    def complete(self, session: Session, on_event: OnEvent, *, is_repeat: bool) -> Run | Answer:
        is_answer = self.id.startswith("answer_")
        try:
            (session.repos.answers if is_answer else session.repos.runs).get(self.id)
        except NotFoundError:
            result = self.run(session, on_event)
            if result.status not in ("running", "interrupted"):
                return result
        if is_answer:
            return self._result(take_over_answer(session, self.id, on_event))
        return take_over_run(session, self.id, on_event)

    def _answer(self, session: Session) -> AnswerRow | None:
        if self.amended.startswith("answer_"):
            return session.repos.answers.get(self.amended)
        with suppress(NotFoundError):
            if answer_id := RunHistory(session.repos).row(self.amended).answer_id:
                return session.repos.answers.get(answer_id)
        return None

    def _result(self, answer: Answer) -> Run | Answer:
        if self.amended.startswith("answer_"):
            return answer
        if not answer.runs:
            raise ConflictError(f"The amendment of {self.amended} did not run. {answer.text}")
        return answer.runs[-1]
