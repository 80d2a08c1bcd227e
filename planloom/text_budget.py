"""Fits text into a number of characters. No result is longer than its budget, and each says what it left out."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from planloom.text import shorten, words

# Kept free for the remark on what was left out.
_REMARK = 60


def clip(text: str, budget: int) -> str:
    """The start and the end, which is where a program prints its totals and a traceback its cause."""
    if len(text) <= budget:
        return text
    kept = budget - _REMARK
    if kept <= 0:
        return shorten(text, budget)
    head = kept * 2 // 3
    return f"{text[:head]}\n[{len(text) - kept:,} characters not shown]\n{text[len(text) - (kept - head) :]}"


def excerpt(text: str, length: int) -> str:
    """The first `length` characters, then how many more there are. Only that remark passes the budget."""
    return text if len(text) <= length else f"{text[:length]}…[{len(text) - length:,} more characters]"


def leading(items: Sequence[str], budget: int, noun: str) -> str:
    """As many of the first items as fit, one to a line."""
    if len(whole := "\n".join(items)) <= budget:
        return whole
    kept: list[str] = []
    room = budget - _REMARK
    for item in items:
        if len(item) >= room:
            break
        kept.append(item)
        room -= len(item) + 1
    return "\n".join([*kept, f"[{len(items) - len(kept):,} more {noun} not shown]"])[: max(budget, 0)]


def by_relevance(items: Sequence[str], topic: str) -> list[int]:
    """The items' positions, led by those that share the rarest words with `topic`. Ties keep their order."""
    wanted = words(topic)
    shared = [words(item) & wanted for item in items]
    counts = Counter(word for found in shared for word in found)
    scores = [math.fsum(math.log(1 + len(items) / counts[word]) for word in found) for found in shared]
    return sorted(range(len(items)), key=lambda position: -scores[position])


def most_relevant(items: Sequence[str], topic: str, budget: int, noun: str) -> str:
    """All the items in their own order if they fit, else those that bear most on `topic`."""
    if len(whole := "\n".join(items)) <= budget:
        return whole
    return leading([clip(items[position], budget // 3) for position in by_relevance(items, topic)], budget, noun)


def relevant_rules(text: str, topic: str, budget: int, noun: str) -> str:
    """As `most_relevant`, of a text in which each unindented line starts a rule."""
    return most_relevant(re.split(r"\n(?=\S)", text.strip()), topic, budget, noun)
