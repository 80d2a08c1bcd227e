"""Answers a call that has `min_agreement`. Only the solver writes the cache, so it never holds a learned label."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from planloom import cancellation
from planloom.errors import PrimitiveError, with_advice
from planloom.models import LocalModel
from planloom.primitives.inputs import BinaryInput, attachments_of, quoted, text_of
from planloom.primitives.learning_report import Learning
from planloom.primitives.primitive import Question
from planloom.primitives.solvers.base import PrimitiveContext, Solver
from planloom.primitives.task import UNASKED, Task
from planloom.values.stand_in import MARK

if TYPE_CHECKING:
    from planloom.models.encoder import Encoder, Vectors

_ENCODED_AT_ONCE = 256
_UNLEARNED = "primitives_classify could not learn its labels."


class _NotCached(Exception):
    """In an estimate, the next round depends on answers that the model has yet to give."""


def checked_min_agreement(share: float) -> float:
    if isinstance(share, bool) or not 0 < share <= 1:
        raise PrimitiveError(f"min_agreement is {quoted(share)}. Give a share above 0 and at most 1, such as 0.95.")
    return float(share)


@dataclass(frozen=True, kw_only=True)
class LearningQuestion(Question):
    """`min_agreement` is no part of the digest, so the call shares corrections and answers with one that has none."""

    labels: list[str]
    allow_multiple: bool
    min_agreement: float

    def answer(self, solver: Solver, context: PrimitiveContext, texts: list[str]) -> list[Any]:
        from planloom.primitives.learning.classifier import Classifier
        from planloom.primitives.learning.learner import Learner

        # The encoder can't see, so a row with an image or a PDF is left to the model.
        readable = [text for text in texts if not attachments_of(text)]
        learner = Learner(readable, Classifier(self.labels, self.allow_multiple), self.min_agreement, self.digest)
        embedded = context.encoder or LocalModel()
        rounds, learned = _Rounds(solver, context, self.task, len(texts)), dict[str, Any]()
        if solver.is_embedded:
            reason = "the embedded model costs nothing"
        elif self.min_agreement == 1:
            reason = "min_agreement is 1"
        elif not learner.is_worthwhile:
            reason = f"there are too few distinct rows of text to learn from and audit at {100 * self.min_agreement:g}%"
        elif problem := embedded.encoder_problem("min_agreement"):
            reason = "the embedded encoder is not available"
            context.warn(with_advice(f"{_UNLEARNED} The model answered every row, because {reason}.", problem))
        else:
            learned = learner.learn(rounds.ask, partial(_encode, embedded.encoder()), self._corrections(context))
            reason = f"no audit could show {100 * self.min_agreement:g}% agreement while it would still save much"
        known = learner.answers | learned
        rest = iter(rounds.ask_last([text for text in texts if text not in known]))
        answers = [known[text] if text in known else next(rest) for text in texts]

        rank = {text: place for place, text in enumerate(learned)}
        rows = sorted((rank[text], row) for row, text in zip(context.rows, texts, strict=True) if text in rank)
        report = Learning(
            self.min_agreement, len(texts) - len(rows), len(rows), learner.audits, None if rows else reason
        )
        context.mark_learned(report, [row for _, row in rows])
        if learner.answers and not learned:
            context.warn(f"{_UNLEARNED} {report}")
        context.progress(len(texts), len(texts))
        return answers

    def estimate(
        self, solver: Solver, context: PrimitiveContext, texts: list[str], may_ask_more: Callable[[str], object]
    ) -> list[Any]:
        """Follows the rounds for as long as their answers are cached, and counts the first that isn't."""
        # A text made from a stand-in would really differ from row to row.
        texts = [f"{text} {row}" if MARK in text else text for row, text in enumerate(texts)]
        try:
            return self.answer(solver, context, texts)
        except _NotCached:
            may_ask_more(f"learns its labels, and may ask about any of its {len(texts):,} rows in later rounds")
            return [UNASKED] * len(texts)

    def _corrections(self, context: PrimitiveContext) -> dict[str, Any]:
        """All of this question's, by text, whether or not their rows are in this call."""
        taught = {}
        for row, value in context.corrected_inputs(self.digest):
            with suppress(BinaryInput):
                taught[text_of(row)] = value
        return {text: value for text, value in taught.items() if text}


@dataclass
class _Rounds:
    """Asks the solver several times, and reports that as the progress of one call."""

    solver: Solver
    context: PrimitiveContext
    task: Task
    total: int
    done: int = 0

    def ask(self, texts: list[str]) -> Sequence[Any]:
        answers = self.ask_last(texts)
        if any(answer is UNASKED for answer in answers):
            raise _NotCached
        return answers

    def ask_last(self, texts: list[str]) -> Sequence[Any]:
        before, self.done = self.done, self.done + len(texts)
        context = dataclasses.replace(
            self.context, progress=lambda done, _: self.context.progress(before + done, self.total)
        )
        return self.solver.solve(context, self.task, texts) if texts else []


def _encode(encoder: "Encoder", texts: list[str]) -> "Vectors":
    import numpy as np

    parts = []
    for start in range(0, len(texts), _ENCODED_AT_ONCE):
        cancellation.check()
        parts.append(encoder.encode(texts[start : start + _ENCODED_AT_ONCE]))
    return np.concatenate(parts)
