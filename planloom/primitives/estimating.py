"""The primitives in a rehearsal: corrections and the cache answer what they can, and the rest is counted, not asked."""

import itertools
from collections.abc import Sequence
from typing import Any

from planloom.models import Dispatcher, Model, Usage
from planloom.models.prices import Price
from planloom.primitives.inputs import WithAttachments, attachments_of
from planloom.primitives.primitive import PrimitiveCall, Question
from planloom.primitives.runner import Primitives
from planloom.primitives.solvers.base import PrimitiveContext, Solver
from planloom.primitives.task import UNASKED, Task
from planloom.storage.cache import Cache
from planloom.values import Unknown
from planloom.values.stand_in import MARK


class EstimatingPrimitives(Primitives):
    """For one pass of a plan. A row that would be asked gets a stand-in, which differs with the variant."""

    def __init__(
        self, model: Model, dispatcher: Dispatcher, cache: Cache | None, price: Price | None, variant: int
    ) -> None:
        super().__init__(model, dispatcher, cache)
        self._price, self._variant = price, variant
        self._planned: set[str] | None = None if cache is None else set()
        self._usage, self._reasons, self._unknown_texts = Usage(), list[str](), itertools.count()
        self.has_guessed = False
        # The most answers that a guess was chosen from.
        self.most_options = 0

    def take(self) -> tuple[Usage, list[str]]:
        """What has been counted since it was last taken, and why more than that may be spent."""
        taken, (self._usage, self._reasons) = (self._usage, self._reasons), (Usage(), [])
        return taken

    def answer(self, context: PrimitiveContext, call: PrimitiveCall, question: Question) -> list[Any]:
        answers = super().answer(context, call, question)
        if all(answer is not UNASKED for answer in answers):
            return answers
        self.has_guessed = True
        options = call.primitive.stand_ins(call, [])
        self.most_options = max(self.most_options, len(options))
        guess = options[self._variant % len(options)] if len(options) > 1 else Unknown(self._variant % 2)
        return [guess if answer is UNASKED else answer for answer in answers]

    def count(self, solver: Solver, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> list[Any]:
        """As `solver.solve`, with UNASKED for each row that a model would have to answer."""
        # A text made from a stand-in would really differ from row to row.
        texts = [
            WithAttachments(f"{text} {next(self._unknown_texts)}", attachments_of(text)) if MARK in text else text
            for text in texts
        ]
        answers, needed = solver.look_up(context, task, texts)
        if self._planned is not None:
            needed = {key: text for key, text in needed.items() if task.digest + text not in self._planned}
            self._planned.update(task.digest + text for text in needed.values())
        calls, input_tokens, output_tokens = solver.needs(task, needed)
        cost = (self._price.of_calls(calls, input_tokens, output_tokens) if self._price else None) if calls else 0.0
        self._usage += Usage(calls, len(texts) - len(needed), input_tokens, output_tokens, cost)
        return answers

    def _ask(self, solver: Solver, context: PrimitiveContext, question: Question, texts: list[str]) -> list[Any]:
        if solver.is_embedded and question.task.embedded is None:
            self._reasons.append("needs a language model, so the run would fail there")
        if any(MARK in text for text in texts):
            self._reasons.append("has an input that is made from a result that isn't known yet")
        return question.estimate(_Counting(self, solver), context, texts, self._reasons.append)


class _Counting(Solver):
    def __init__(self, primitives: EstimatingPrimitives, solver: Solver) -> None:
        super().__init__(solver._model, None)
        self._primitives, self._solver = primitives, solver

    def solve(self, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> list[Any]:
        return self._primitives.count(self._solver, context, task, texts)
