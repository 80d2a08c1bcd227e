"""The task of summarizing. An input that is too long for the model is summarized in parts, and those are merged."""

import dataclasses
from collections.abc import Sequence
from itertools import islice
from typing import Any

from planloom.primitives.answering import Answerer
from planloom.primitives.context import Context
from planloom.primitives.task import OVERLONG, Failure, Task, render

_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_BYTES_IN_A_TOKEN = 3
_SHORTEST_PART = 500
_MOST_LEFT_BY_A_ROUND = 0.8
_PART_FAILED = "a part of it failed: "


class Summarizer:
    """Summarizes for one call. Parts and merges are rows like any other, so they too are paid for once."""

    def __init__(self, answerer: Answerer, context: Context, instructions: str) -> None:
        self._answerer, self._context, self._instructions = answerer, context, instructions

    def summarize(self, texts: Sequence[str]) -> list[Any]:
        return self._answer("whole", texts, self._context)

    def _answer(self, stage: str, texts: Sequence[str], context: Context) -> list[Any]:
        system = render("summarize", instructions=self._instructions, stage=stage)
        task = Task("summarize", system, schema=None, parse=str, reply_tokens=100)
        outcomes = self._answerer.answer(context, task, texts)
        # Where the text is the lesser part of the request, splitting it can't help.
        long = [at for at, outcome in enumerate(outcomes) if outcome is OVERLONG and len(texts[at]) > len(system)]
        if long:
            merged = self._in_parts(task, [texts[at] for at in long])
            for at, outcome in zip(long, merged, strict=True):
                outcomes[at] = outcome
            self._answerer.keep(task, {texts[at]: outcomes[at] for at in long if isinstance(outcomes[at], str)})
        return outcomes

    def _in_parts(self, task: Task, texts: list[str]) -> list[Any]:
        # Progress counts the plan's rows, which parts are not.
        quiet = dataclasses.replace(self._context, progress=lambda done, total: None)
        room = self._answerer.room(task)
        parts = [_split(text, _part_length(text, room)) for text in texts]
        summaries = iter(self._answer("part", [part for each in parts for part in each], quiet))
        drafts = [_joined(text, [*islice(summaries, len(each))]) for text, each in zip(texts, parts, strict=True)]
        merged = iter(self._answer("merge", [draft for draft in drafts if isinstance(draft, str)], quiet))
        return [next(merged) if isinstance(draft, str) else draft for draft in drafts]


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


def _joined(text: str, summaries: list[Any]) -> str | Failure:
    for summary in summaries:
        if isinstance(summary, Failure):
            return Failure(_PART_FAILED + summary.reason.removeprefix(_PART_FAILED))
    draft = "\n\n".join(summaries)
    if len(draft) > _MOST_LEFT_BY_A_ROUND * len(text):
        return Failure("it is too long for the model's window, and the summaries of its parts were hardly shorter")
    return draft
