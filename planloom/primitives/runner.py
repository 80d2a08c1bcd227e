"""Answers a run's primitive calls. A row goes unanswered only with an error or a warning that says why."""

from typing import Any

from planloom.errors import PrimitiveError
from planloom.models import Dispatcher, Model
from planloom.primitives.inputs import quoted, sha256, text_of
from planloom.primitives.primitive import PrimitiveCall, Question
from planloom.primitives.solvers import solvers_for
from planloom.primitives.solvers.base import PrimitiveContext, Solver
from planloom.primitives.task import RowFailure
from planloom.storage.cache import Cache

_MOST_REASONS = 5
_MOST_ROWS = 10


class Primitives:
    """One run's primitives. With no cache, no answer is reused."""

    def __init__(self, model: Model, dispatcher: Dispatcher, cache: Cache | None) -> None:
        self._solvers = solvers_for(model, dispatcher, cache)

    def answer(self, context: PrimitiveContext, call: PrimitiveCall, question: Question) -> list[Any]:
        """An answer for each row: a person's correction, the answer for a blank row, or else a model's."""
        name, on_error = f"primitives_{call.primitive.name}", call.get("on_error", "raise")
        if on_error not in ("raise", "none"):
            raise PrimitiveError(f'on_error must be "raise" or "none", not {quoted(on_error)}.')
        texts = [text_of(row) for row in call.rows()]
        known = _corrected(context, question, texts)
        blanks = [index for index, text in enumerate(texts) if not text and index not in known]
        known |= dict.fromkeys(blanks, question.blank)
        asked = [text for index, text in enumerate(texts) if index not in known]
        solver = next(solver for solver in self._solvers if solver.can_solve(question.task))
        answers = iter(self._ask(solver, context, question, asked) if asked else ())
        outcomes = [known[index] if index in known else next(answers) for index in range(len(texts))]
        if blanks:
            context.warn(
                f"{name} gave {question.blank!r} for {_share(len(blanks), len(texts))} with blank input, "
                f"without asking the model: {_numbered(blanks)}."
            )
        failed: dict[str, list[int]] = {}
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, RowFailure):
                failed.setdefault(outcome.reason, []).append(index)
                outcomes[index] = None
        if failed:
            share, reasons = _share(sum(map(len, failed.values())), len(texts)), _reasons(failed, texts)
            if on_error == "raise":
                raise PrimitiveError(
                    f'{name} could not answer {share}. {reasons} Pass on_error="none" to get None for such rows.'
                )
            context.warn(f"{name} gave None for {share} that it could not answer. {reasons}")
        return outcomes

    def _ask(self, solver: Solver, context: PrimitiveContext, question: Question, texts: list[str]) -> list[Any]:
        return question.answer(solver, context, texts)


def _corrected(context: PrimitiveContext, question: Question, texts: list[str]) -> dict[int, Any]:
    keys = [sha256(text) for text in texts]  # Each is its row's `row_key`.
    values = context.corrections(question.digest, keys)
    corrected = {index: values[key] for index, key in enumerate(keys) if key in values}
    context.mark_corrected(list(corrected))
    return corrected


def _reasons(failed: dict[str, list[int]], texts: list[str]) -> str:
    groups = list(failed.items())
    sentences = [
        f"{_numbered(indexes).capitalize()} ({quoted(texts[indexes[0]], 40)}): {reason}."
        for reason, indexes in groups[:_MOST_REASONS]
    ]
    if others := sorted(index for _, indexes in groups[_MOST_REASONS:] for index in indexes):
        sentences.append(f"For other reasons: {_numbered(others)}.")
    return " ".join(sentences)


def _share(count: int, total: int) -> str:
    return f"{count:,} of {total:,} row{'s' * (total != 1)}"


def _numbered(indexes: list[int]) -> str:
    """Rows are counted from 0, as the plan's list is."""
    more = len(indexes) - _MOST_ROWS
    listed = ", ".join(map(str, indexes[:_MOST_ROWS]))
    return f"row{'s' * (len(indexes) > 1)} {listed}" + (f" and {more:,} more" if more > 0 else "")
