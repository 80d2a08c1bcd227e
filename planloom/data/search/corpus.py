"""What a search reads: a corpus of documents, cut into passages, under a `where` filter."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Protocol

from planloom.data.files.documents import storable
from planloom.data.names import find, listing
from planloom.data.records import Doubt
from planloom.errors import ToolError, suggest

# About what the encoder takes in at once.
_MOST_CHARACTERS = 1000
_BREAKS = [re.compile(pattern) for pattern in (r"\n[ \t]*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")]


@dataclass(frozen=True)
class Passage:
    text: str
    page: int | None = None
    heading: str | None = None


@dataclass(frozen=True)
class Document:
    """A document's passages, and what kept any of it from being read, or may have garbled it."""

    passages: Sequence[Passage] = ()
    problem: str | None = None
    is_final: bool = True
    """False where another try might go better, though the document is the same."""


@dataclass(frozen=True, slots=True)
class IndexEntry:
    """A passage in the index, without its text."""

    id: int
    document: str
    page: int | None
    heading: str | None
    digest: bytes


@dataclass(frozen=True)
class Hit:
    entry: IndexEntry
    text: str
    score: float


@dataclass(frozen=True)
class SearchResult:
    rows: list[dict[str, Any]]
    warnings: tuple[str, ...]
    label: str
    """What was read: a folder's name, or a table as a query reports it."""
    doubts: tuple[Doubt, ...] = ()


class Corpus(Protocol):
    """The documents of one search, as they are now, under that search's filter."""

    label: str
    identity: str
    """Corpora that share it share an index."""
    versions: dict[str, str]
    """For each document, something that changes when it does."""
    warnings: list[str]
    doubts: list[Doubt]

    def read(self, document: str) -> Document: ...

    def admits(self, entry: IndexEntry) -> bool: ...

    def rows(self, hits: Iterable[Hit], limit: int) -> list[dict[str, Any]]:
        """The results, from hits that come best first."""


def cut(text: str, *, page: int | None = None, heading: str | None = None) -> list[Passage]:
    """Cuts text into passages, at the most natural break that keeps each one short."""
    pieces = (piece.strip() for piece in _pieces(storable(text).strip()))
    return [Passage(piece, page, heading and storable(heading)) for piece in pieces if piece]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _MOST_CHARACTERS:
        earliest, latest = start + _MOST_CHARACTERS // 3, start + _MOST_CHARACTERS
        ends = ([match.end() for match in pattern.finditer(text, earliest, latest)] for pattern in _BREAKS)
        end = next((found[-1] for found in ends if found), latest)
        yield text[start:end]
        start = end
    yield text[start:]


class WhereFilter:
    """`where`: each attribute must equal a value, or one of a list."""

    def __init__(self, where: Mapping[Any, Any], known: Sequence[str], label: str) -> None:
        self._wanted: list[tuple[str, list[Any]]] = []
        for given, value in where.items():
            name = find(str(given), known)
            if name is None:
                raise ToolError(
                    f'{label} has no attribute "{given}" for `where`.{suggest(str(given), known)} '
                    f"It has: {listing(known)}."
                )
            values = value if isinstance(value, list) else [value]
            if any(isinstance(each, dict | list) for each in values):
                raise ToolError(
                    f'`where` takes a value or a list of values for "{given}", and tests only equality. '
                    "For anything else, raise `limit` and filter the results."
                )
            self._wanted.append((name, values))

    @property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self._wanted))

    def passes(self, attributes: Mapping[str, Any]) -> bool:
        return all(
            any(spelling in values for spelling in _spellings(attributes[name])) for name, values in self._wanted
        )


def _spellings(value: Any) -> tuple[Any, ...]:
    """As in SQL, a date may be written as text, and a decimal as a float."""
    if isinstance(value, date):
        return value, value.isoformat(), *([str(value)] if isinstance(value, datetime) else [])
    return (value, float(value)) if isinstance(value, Decimal) else (value,)


def document_doubt(label: str, document: str, problem: str) -> Doubt:
    return Doubt("Documents were skipped or may be misread", f"{document}: {problem}", table=label)
