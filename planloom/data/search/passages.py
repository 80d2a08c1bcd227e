"""Cuts text into passages, at the most natural break that keeps each one short."""

import re
from collections.abc import Iterator

from planloom.data.search.records import Passage

# About what the encoder takes in at once.
_MOST_CHARACTERS = 1000
_BREAKS = [re.compile(pattern) for pattern in (r"\n[ \t]*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")]


def cut(text: str, *, page: int | None = None, heading: str | None = None) -> list[Passage]:
    pieces = (piece.strip() for piece in _pieces(storable(text).strip()))
    return [Passage(piece, page, heading and storable(heading)) for piece in pieces if piece]


def storable(text: str) -> str:
    """Without lone surrogates, which SQLite refuses."""
    return text.encode(errors="replace").decode()


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _MOST_CHARACTERS:
        earliest, latest = start + _MOST_CHARACTERS // 3, start + _MOST_CHARACTERS
        ends = ([match.end() for match in pattern.finditer(text, earliest, latest)] for pattern in _BREAKS)
        end = next((found[-1] for found in ends if found), latest)
        yield text[start:end]
        start = end
    yield text[start:]
