"""summarize: a text for each row. An input too long for the model is summarized in parts, and those are merged."""

import dataclasses
import functools
from itertools import islice
from typing import Any

from planloom.errors import UsageError
from planloom.primitives.inputs import attachments_of, quoted
from planloom.primitives.primitive import Primitive, Question
from planloom.primitives.solvers.base import PrimitiveContext, Solver
from planloom.primitives.task import INPUT_TOO_LONG, RowFailure, Task, render

_GUIDE = (
    'primitives_summarize(instructions, *, inputs, on_error="raise") -> list[str]\n'
    "    A text for each input. A list given as `input` is summarized as a whole."
)
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_BYTES_IN_A_TOKEN = 3
_SHORTEST_PART = 500
_MOST_LEFT_BY_A_ROUND = 0.8
_PART_FAILED = "a part of it failed: "


def summarize(instructions: str, input: Any = ..., *, inputs: Any = ..., on_error: str = "raise") -> Question:
    return _question("whole", instructions)


def _promptql(instructions: str, inputs: Any) -> Question:
    return summarize(instructions)


# An earlier summary is no stand-in for another row's: text made from it would look like a real input.
PRIMITIVE = Primitive(
    "summarize", summarize, _GUIDE, stand_ins=lambda arguments, earlier: [], promptql=_promptql, sees=True
)


class _Summary(Question):
    """Parts and merges are rows like any other, so they too are paid for once."""

    def answer(self, solver: Solver, context: PrimitiveContext, texts: list[str]) -> list[Any]:
        outcomes = solver.solve(context, self.task, texts)
        # Where the text is the lesser part of the request, splitting it can't help.
        prefix = len(self.task.system)
        long = [at for at, outcome in enumerate(outcomes) if outcome is INPUT_TOO_LONG and len(texts[at]) > prefix]
        # Nor can files be split.
        if long := [at for at in long if not attachments_of(texts[at])]:
            merged = self._in_parts(solver, context, [texts[at] for at in long])
            for at, outcome in zip(long, merged, strict=True):
                outcomes[at] = outcome
            solver.store(self.task, {texts[at]: outcomes[at] for at in long if isinstance(outcomes[at], str)})
        return outcomes

    def _in_parts(self, solver: Solver, context: PrimitiveContext, texts: list[str]) -> list[Any]:
        # Progress counts the plan's rows, which parts are not.
        quiet = dataclasses.replace(context, progress=lambda done, total: None)
        of_parts, merge = _question("part", self.instructions), _question("merge", self.instructions)
        room = solver.max_input_tokens(self.task)
        parts = [_split(text, _part_length(text, room)) for text in texts]
        summaries = iter(of_parts.answer(solver, quiet, [part for each in parts for part in each]))
        drafts = [_joined(text, [*islice(summaries, len(each))]) for text, each in zip(texts, parts, strict=True)]
        merged = iter(merge.answer(solver, quiet, [draft for draft in drafts if isinstance(draft, str)]))
        return [next(merged) if isinstance(draft, str) else draft for draft in drafts]


@functools.lru_cache(maxsize=64)
def _question(stage: str, instructions: str) -> _Summary:
    system = render("summarize", instructions=instructions, stage=stage)
    task = Task("summarize", system, schema=None, parse=str, reply_tokens=100)
    return _Summary(task, instructions, options=None, validate=_validate, blank="")


def _validate(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"A summary is text that isn't blank, not {quoted(value)}.")
    return value


def _split(text: str, length: int) -> list[str]:
    """Parts of at most `length` characters, ending at the strongest break in reach. Only blank parts are left out."""
    parts, start = [], 0
    while len(text) - start > length:
        breaks = ((text.rfind(mark, start + length // 2, start + length), len(mark)) for mark in _BREAKS)
        end = next((at + size for at, size in breaks if at >= 0), start + length)
        parts.append(text[start:end])
        start = end
    return [part for part in [*parts, text[start:]] if part.strip()]


def _part_length(text: str, room: int | None) -> int:
    """With no known window, a little over half: the model will say if that is still too long."""
    half = len(text) * 6 // 10
    if room is None:
        return half
    bytes_in_a_character = len(text.encode(errors="replace")) / len(text)
    return min(half, max(int(room * _BYTES_IN_A_TOKEN / bytes_in_a_character), _SHORTEST_PART))


def _joined(text: str, summaries: list[Any]) -> str | RowFailure:
    for summary in summaries:
        if isinstance(summary, RowFailure):
            return RowFailure(_PART_FAILED + summary.reason.removeprefix(_PART_FAILED))
    draft = "\n\n".join(summaries)
    if len(draft) > _MOST_LEFT_BY_A_ROUND * len(text):
        return RowFailure("it is too long for the model's window, and the summaries of its parts were hardly shorter")
    return draft
