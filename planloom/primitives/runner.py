"""Answers a run's primitive calls. A row goes unanswered only with an error or a warning that says why."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from planloom.errors import PrimitiveError
from planloom.models import Dispatcher, Model
from planloom.models.attachments import kind_of
from planloom.models.protocol import CannotSee
from planloom.primitives.inputs import BinaryInput, attachments_of, input_of, outline_of, quoted, row_key, text_of
from planloom.primitives.primitive import PrimitiveCall, Question
from planloom.primitives.seeing import unsendable
from planloom.primitives.solvers import solvers_for
from planloom.primitives.solvers.base import PrimitiveContext, Solver
from planloom.primitives.task import RowFailure
from planloom.storage.cache import Cache

_MOST_REASONS = 5
_MOST_ROWS = 10


class Primitives:
    """One run's primitives. With no cache, no answer is reused."""

    def __init__(self, model: Model, dispatcher: Dispatcher, cache: Cache | None) -> None:
        self._model = model
        self._solvers = solvers_for(model, dispatcher, cache)
        self._has_corrections: dict[str, bool] = {}
        self.shared: dict[str, Any] = {}

    def answer(self, context: PrimitiveContext, call: PrimitiveCall, question: Question) -> list[Any]:
        """An answer for each row: a person's correction, the answer for a blank row, or else a model's."""
        name, on_error = f"primitives_{call.primitive.name}", call.get("on_error", "raise")
        if on_error not in ("raise", "none"):
            raise PrimitiveError(f'on_error must be "raise" or "none", not {quoted(on_error)}.')
        rows = call.rows()
        texts, unusable = _texts(rows, input_of if call.primitive.sees else text_of)
        known: dict[int, Any] = unusable | self._corrected(context, question, rows)
        blanks = [index for index, text in enumerate(texts) if question.is_blank(text) and index not in known]
        known |= dict.fromkeys(blanks, question.blank)
        solver = next(solver for solver in self._solvers if solver.can_solve(question.task))
        open_rows = {index: text for index, text in enumerate(texts) if index not in known}
        try:
            known |= unsendable(self._model, open_rows)
            if on_error == "raise":
                _report(context, name, on_error, known, texts)  # Before anything is spent on the other rows.
            context = replace(context, rows=[index for index in open_rows if index not in known])
            asked = [texts[index] for index in context.rows]
            answers = iter(self._ask(solver, context, question, asked) if asked else ())
        except CannotSee as error:
            raise _unseen(name, open_rows, error) from None
        outcomes = [known[index] if index in known else next(answers) for index in range(len(texts))]
        outcomes = [question.delivered(index, outcome) for index, outcome in enumerate(outcomes)]
        if blanks:
            context.warn(
                f"{name} gave {question.blank!r} for {_share(len(blanks), len(texts))} with blank input, "
                f"without asking the model: {_numbered(blanks)}."
            )
        _report(context, name, on_error, dict(enumerate(outcomes)), texts)
        return [None if isinstance(outcome, RowFailure) else outcome for outcome in outcomes]

    def _corrected(self, context: PrimitiveContext, question: Question, rows: list[Any]) -> dict[int, Any]:
        """Most questions have no corrections, which a run finds out once, and not for each row of a loop."""
        if question.digest not in self._has_corrections:
            self._has_corrections[question.digest] = context.has_corrections(question.digest)
        return _corrected(context, question, rows) if self._has_corrections[question.digest] else {}

    def _ask(self, solver: Solver, context: PrimitiveContext, question: Question, texts: list[str]) -> list[Any]:
        return question.answer(solver, context, texts)


def _texts(rows: list[Any], read: Callable[[Any], str]) -> tuple[list[str], dict[int, RowFailure]]:
    """Each row's text, and the rows whose bytes no model can be given. Those have a text only for messages."""
    texts, unusable = [], {}
    for index, row in enumerate(rows):
        try:
            texts.append(read(row))
        except BinaryInput as error:
            texts.append(outline_of(row))
            unusable[index] = RowFailure(error.reason)
    return texts, unusable


def _report(context: PrimitiveContext, name: str, on_error: str, outcomes: Mapping[int, Any], texts: list[str]) -> None:
    """Raises or warns, if any of these rows failed."""
    failed: dict[str, list[int]] = {}
    for index in sorted(index for index, outcome in outcomes.items() if isinstance(outcome, RowFailure)):
        failed.setdefault(outcomes[index].reason, []).append(index)
    if not failed:
        return
    context.mark_failed(failed)
    share, reasons = _share(sum(map(len, failed.values())), len(texts)), _reasons(failed, texts)
    if on_error == "raise":
        raise PrimitiveError(
            f'{name} could not answer {share}. {reasons} Pass on_error="none" to get None for such rows.'
        )
    context.warn(f"{name} gave None for {share} that it could not answer. {reasons}")


def _unseen(name: str, texts: Mapping[int, str], error: CannotSee) -> PrimitiveError:
    kinds = {
        index: kind_of(each)
        for index, text in texts.items()
        for each in attachments_of(text)
        if each.media_type in error.media_types
    }
    held = " or ".join(sorted(set(kinds.values())))
    return PrimitiveError(f"{name} can't answer {_numbered(list(kinds))}, with {held}. {error}")


def _corrected(context: PrimitiveContext, question: Question, rows: list[Any]) -> dict[int, Any]:
    keys = [row_key(row) for row in rows]
    values = context.corrections(question.digest, keys)
    stored = {index: values[key] for index, key in enumerate(keys) if key in values}
    corrected = {index: value for index, value in stored.items() if question.is_settled_by(index, value)}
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
