"""The primitives as plans call them. A row goes unanswered only with an error or a warning that says why."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from planloom.errors import PrimitiveError
from planloom.models import Dispatcher, LocalModel, Model
from planloom.primitives.answering import Answerer
from planloom.primitives.classify import Classification
from planloom.primitives.context import Context
from planloom.primitives.inputs import quoted, text_of
from planloom.primitives.question import Question, text_key
from planloom.primitives.summarize import Summarizer
from planloom.primitives.task import Failure
from planloom.storage.cache import Cache

_MOST_REASONS = 5
_MOST_ROWS = 10


class Primitives:
    """One run's primitives. With no cache, no answer is reused."""

    def __init__(self, model: Model, dispatcher: Dispatcher, cache: Cache | None) -> None:
        self._model = model
        self._answerer = Answerer(model, dispatcher, cache)

    def classify(
        self,
        context: Context,
        instructions: str,
        inputs_to_classify: Any,
        categories: Any,
        allow_multiple: bool = False,
        *,
        examples: Any = None,
        on_error: str = "raise",
    ) -> list[Any]:
        call = _PrimitiveCall("primitives_classify", context, instructions, on_error)
        rows = _listed("inputs_to_classify", inputs_to_classify, "For one input, write [value].")
        asked = Classification.of(instructions, categories, examples, allow_multiple)
        if isinstance(self._model, LocalModel):
            nearest = functools.partial(self._model.classify, **vars(asked))
            answer = functools.partial(self._answerer.compute, context, asked.task(), function=nearest)
        else:
            answer = functools.partial(self._answerer.answer, context, asked.task())
        return call.results(Question.classify(asked), rows, answer, blank=[] if allow_multiple else None)

    def extract(
        self,
        context: Context,
        json_schema: Any,
        instructions: str,
        input: Any = ...,
        *,
        inputs: Any = ...,
        on_error: str = "raise",
    ) -> Any:
        # Imported here, because it brings in jsonschema.
        from planloom.primitives.extract import extraction

        call = _PrimitiveCall("primitives_extract", context, instructions, on_error)
        answer = functools.partial(self._answerer.answer, context, extraction(json_schema, instructions))
        results = call.results(Question.extract(json_schema, instructions), _rows(input, inputs), answer, blank=None)
        return results[0] if inputs is ... else results

    def summarize(
        self, context: Context, instructions: str, input: Any = ..., *, inputs: Any = ..., on_error: str = "raise"
    ) -> Any:
        call = _PrimitiveCall("primitives_summarize", context, instructions, on_error)
        answer = Summarizer(self._answerer, context, instructions).summarize
        results = call.results(Question.summarize(instructions), _rows(input, inputs), answer, blank="")
        return results[0] if inputs is ... else results


class _PrimitiveCall:
    """What the three have in common: corrected rows, blank rows, and the account of those that failed."""

    def __init__(self, name: str, context: Context, instructions: Any, on_error: Any) -> None:
        if not isinstance(instructions, str):
            raise PrimitiveError(f"The instructions of {name} must be text, not {quoted(instructions)}.")
        if on_error not in ("raise", "none"):
            raise PrimitiveError(f'on_error must be "raise" or "none", not {quoted(on_error)}.')
        self._name, self._context, self._on_error = name, context, on_error

    def results(
        self, question: Question, rows: Sequence[Any], answer: Callable[[list[str]], list[Any]], blank: Any
    ) -> list[Any]:
        texts = [text_of(row) for row in rows]
        known = self._corrected(question, texts)
        blanks = [index for index, text in enumerate(texts) if not text and index not in known]
        known |= dict.fromkeys(blanks, blank)
        asked = [text for index, text in enumerate(texts) if index not in known]
        answers = iter(answer(asked) if asked else ())
        outcomes = [known[index] if index in known else next(answers) for index in range(len(texts))]
        if blanks:
            self._context.warn(
                f"{self._name} gave {blank!r} for {_share(len(blanks), len(rows))} with blank input, "
                f"without asking the model: {_numbered(blanks)}."
            )
        failed: dict[str, list[int]] = {}
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Failure):
                failed.setdefault(outcome.reason, []).append(index)
                outcomes[index] = None
        if failed:
            self._report(failed, texts)
        return outcomes

    def _corrected(self, question: Question, texts: list[str]) -> dict[int, Any]:
        keys = [text_key(text) for text in texts]
        values = self._context.corrections(question.digest, keys)
        corrected = {index: values[key] for index, key in enumerate(keys) if key in values}
        self._context.mark_corrected(list(corrected))
        return corrected

    def _report(self, failed: dict[str, list[int]], texts: list[str]) -> None:
        groups = list(failed.items())
        sentences = [
            f"{_numbered(indexes).capitalize()} ({quoted(texts[indexes[0]], 40)}): {reason}."
            for reason, indexes in groups[:_MOST_REASONS]
        ]
        if others := sorted(index for _, indexes in groups[_MOST_REASONS:] for index in indexes):
            sentences.append(f"For other reasons: {_numbered(others)}.")
        share = _share(sum(map(len, failed.values())), len(texts))
        if self._on_error == "none":
            self._context.warn(f"{self._name} gave None for {share} that it could not answer. {' '.join(sentences)}")
            return
        raise PrimitiveError(
            f"{self._name} could not answer {share}. {' '.join(sentences)} "
            'Pass on_error="none" to get None for such rows.'
        )


def _rows(input: Any, inputs: Any) -> Sequence[Any]:
    if (input is ...) == (inputs is ...):
        raise PrimitiveError("Give either input, for one result, or inputs, for a list with a result for each.")
    return [input] if inputs is ... else _listed("inputs", inputs, "For one input, use input.")


def _listed(name: str, value: Any, cure: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise PrimitiveError(f"{name} must be a list, not {quoted(value, 40)}. {cure}")
    return value


def _share(count: int, total: int) -> str:
    return f"{count:,} of {total:,} row{'s' * (total != 1)}"


def _numbered(indexes: list[int]) -> str:
    """Rows are counted from 0, as the plan's list is."""
    more = len(indexes) - _MOST_ROWS
    listed = ", ".join(map(str, indexes[:_MOST_ROWS]))
    return f"row{'s' * (len(indexes) > 1)} {listed}" + (f" and {more:,} more" if more > 0 else "")
