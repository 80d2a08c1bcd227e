"""What passes between a body of text, its index and the caller."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Passage:
    text: str
    page: int | None = None
    heading: str | None = None


@dataclass(frozen=True)
class Reading:
    """A document's passages, and what kept any of it from being read."""

    passages: Sequence[Passage] = ()
    problem: str | None = None
    is_final: bool = True
    """False where another try might go better, though the document is the same."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A passage in the index, without its text."""

    id: int
    document: str
    page: int | None
    heading: str | None
    digest: bytes


@dataclass(frozen=True)
class Hit:
    entry: Entry
    text: str
    score: float


@dataclass(frozen=True)
class SearchResult:
    rows: list[dict[str, Any]]
    warnings: tuple[str, ...]
    label: str
    """What was read: a folder's name, or a table as a query reports it."""


class Corpus(Protocol):
    """The documents of one search, as they are now, under that search's filter."""

    label: str
    identity: str
    """Corpora that share it share an index."""
    versions: dict[str, str]
    """For each document, something that changes when it does."""
    warnings: list[str]

    def read(self, document: str) -> Reading: ...

    def admits(self, entry: Entry) -> bool: ...

    def rows(self, hits: Iterable[Hit], limit: int) -> list[dict[str, Any]]:
        """The results, from hits that come best first."""
