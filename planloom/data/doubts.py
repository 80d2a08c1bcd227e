"""Doubts as warnings: one line for each kind, however many tables and columns share it."""

from collections.abc import Iterable, Sequence

from planloom.data.records import Doubt
from planloom.errors import with_advice
from planloom.text import shorten

_MAX_NAMED, _MAX_DETAIL, _MAX_DETAILS, _MAX_ADVICE = 3, 600, 400, 3


def detail(doubt: Doubt) -> str:
    return f"{doubt.table}: {doubt.text}" if doubt.table else doubt.text


def warning_lines(doubts: Iterable[Doubt]) -> list[str]:
    """In the order in which the kinds were first met."""
    kinds: dict[str, list[Doubt]] = {}
    for doubt in doubts:
        kinds.setdefault(doubt.kind, []).append(doubt)
    return [_line(kind, found) for kind, found in kinds.items()]


def _line(kind: str, doubts: Sequence[Doubt]) -> str:
    details = list(dict.fromkeys(map(detail, doubts)))
    if len(details) == 1:
        text = details[0]
    elif sum(map(len, details)) <= _MAX_DETAILS:
        text = f"{kind}. {' '.join(details)}"
    else:
        text = f"{kind} ({len(details):,} cases{_places(doubts)}). The first: {shorten(details[0], _MAX_DETAIL)}"
    advice = list(dict.fromkeys(doubt.advice for doubt in doubts if doubt.advice))
    return " ".join(with_advice(text, " ".join(advice[:_MAX_ADVICE])).splitlines())


def _places(doubts: Sequence[Doubt]) -> str:
    tables = list(dict.fromkeys(doubt.table for doubt in doubts if doubt.table))
    if not tables:
        return ""
    more = len(tables) - _MAX_NAMED
    return f", in {', '.join(tables[:_MAX_NAMED])}" + (f" and {more:,} more" if more > 0 else "")
