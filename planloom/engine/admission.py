"""For those who accept work now and do it later: what to refuse at once, and how to break work off and find it again.

Each check raises what the Engine's own call would raise, and changes nothing. The call checks again when it is made.
"""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from planloom.engine.engine import Engine
from planloom.engine.execution import decisions, runner
from planloom.engine.execution.gate import Halted
from planloom.engine.execution.history import current_row
from planloom.engine.execution.journal import call_id
from planloom.engine.execution.recorder import Cancelled
from planloom.engine.options import OnEvent, Options
from planloom.engine.planning import loop, revise
from planloom.engine.planning.answers import answer_of, is_being_answered, thread_store
from planloom.engine.planning.planner import require_question
from planloom.engine.planning.progress import Progress
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer
from planloom.errors import ConflictError
from planloom.storage import runs
from planloom.storage.runs import RunRow
from planloom.storage.threads import WAITING, AnswerRecord

__all__ = ["Admission", "Cancelled", "Halted", "polled"]


def polled(engine: Engine, poll: Callable[[], None]) -> Engine:
    """A view whose work calls `poll` as it goes, which may raise `Halted` or `Cancelled`. An action is let finish."""
    view = copy.copy(engine)
    view._scope = replace(engine._scope, poll=poll)
    return view


class Admission:
    def __init__(self, engine: Engine) -> None:
        self._scope = engine._scope
        self._threads = thread_store(self._scope)

    def run(
        self, plan: Plan, params: Mapping[str, Any], thread: str | None, seed: int | None, options: Mapping[str, Any]
    ) -> None:
        chosen, values = Options.of(options, self._scope.settings), runner.checked_params(plan, params)
        self._require_thread(thread)
        if chosen.key is not None and (first := self.keyed_run(chosen.key)):
            runner.require_same_run(first, runner.run_fingerprint(plan, values, thread, seed, chosen))

    def ask(self, question: str, thread: str | None, review: bool, options: Mapping[str, Any]) -> None:
        chosen = Options.of(options, self._scope.settings)
        self.plan(question, thread)
        if chosen.key is not None and (first := self.keyed_answer(chosen.key)):
            asked = loop.question_fingerprint(question, thread, Progress.new(chosen, review=review))
            loop.require_same_question(first, chosen.key, asked)

    def plan(self, question: str, thread: str | None) -> None:
        require_question(question)
        self._require_thread(thread)
        self._scope.models.planner()

    def revise(self, plan: Plan, feedback: str | None, thread: str | None) -> None:
        revise.wish_of(plan, feedback)
        self._require_thread(thread)
        self._scope.models.planner()

    def plan_from(self, answer_id: str) -> AnswerRecord:
        revise.runs_to_plan_from(self._scope, record := self.answer(answer_id))
        return record

    def replay(self, run_id: str) -> RunRow:
        if (row := self.run_row(run_id)).status == "running":
            raise ConflictError(f"{row.id} is still running. Replay it when it has ended.")
        return row

    def continue_answer(self, answer_id: str, plan: Plan | None) -> AnswerRecord:
        record = self.answer(answer_id)
        if is_being_answered(self._scope, record):
            raise ConflictError(f"{record.id} is still being answered. Wait for it, or cancel it.")
        loop.require_continuable(record, plan)
        if record.status in ("running", *WAITING):
            self._scope.models.planner()
        return record

    def approve(self, run_id: str, calls: Collection[str]) -> RunRow:
        row = self.decide(run_id, "approved", ["needs_approval"])
        with self._scope.store.database.read() as connection:
            pending = runs.get_entries(connection, run_id, status="pending")
        decisions.require_reviewed(run_id, calls, [call_id(run_id, entry.slot) for entry in pending])
        return row

    def decide(self, run_id: str, verb: str, statuses: Collection[str]) -> RunRow:
        row = self.run_row(run_id)
        decisions.require_status(run_id, row.status, verb, statuses)
        return row

    def run_row(self, run_id: str) -> RunRow:
        return current_row(self._scope, run_id)

    def answer(self, answer_id: str) -> AnswerRecord:
        return self._threads.answer(answer_id)

    def answer_as_it_stands(self, answer_id: str) -> Answer:
        return answer_of(self._scope, self.answer(answer_id))

    def take_over(self, answer_id: str, on_event: OnEvent) -> Answer:
        """Carries on a question that was interrupted, but never past a review or an approval."""
        return loop.repeated(self._scope, answer_id, on_event)

    def keyed_run(self, key: str) -> RunRow | None:
        with self._scope.store.database.read() as connection:
            return runs.keyed_run(connection, self._scope.owner, key)

    def keyed_answer(self, key: str) -> AnswerRecord | None:
        return self._threads.keyed_answer(key)

    def _require_thread(self, thread: str | None) -> None:
        if thread is not None:
            self._threads.thread(thread)
