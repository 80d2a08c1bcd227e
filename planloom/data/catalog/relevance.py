"""Which tables bear on a question, judged by shared words and by links, with no model."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from planloom import text
from planloom.data.catalog.graph import Graph, JoinPath
from planloom.data.records import SourceInfo, TableInfo

_NAME, _VALUE, _COLUMN, _COMMENT, _SOURCE, _FOOTNOTE = 4.0, 1.5, 1.0, 0.75, 0.5, 0.25
# A question rarely names all that it must join, so a table shares in the scores of its neighbours and its source.
_NEIGHBOUR, _HOPS, _SAME_SOURCE = 0.4, 3, 0.5
_MAX_SUBJECTS = 4
_LARGE_FOLDER = 15
_YEARS = range(1900, 2101)

# The same names and values are looked at for every question.
words = lru_cache(maxsize=50_000)(text.words)


def asked_words(question: str) -> frozenset[str]:
    """Also each two neighbours run together, as in a table named `highschooler`."""
    return words(question).union(text.stem(first + second) for first, second in pairwise(text.tokenize(question)))


@dataclass(frozen=True)
class Ranking:
    tables: tuple[str, ...]
    """Those that bear on the question at all, the most relevant first."""
    path: JoinPath | None
    """Between the few tables that together account for the question's words."""


def is_large_folder(source: SourceInfo) -> bool:
    """Whether it is a collection of files about different things, rather than the tables of one schema."""
    return source.kind == "folder" and sum(not table.family for table in source.tables) > _LARGE_FOLDER


class RelevanceIndex:
    """From words to the tables that hold them. It is built once, so a question costs only what it touches."""

    def __init__(self, sources: Sequence[SourceInfo], graph: Graph) -> None:
        self._graph = graph
        self._source_of = {table.sql_name: source.name for source in sources for table in source.tables}
        self._phrases: dict[str, list[tuple[frozenset[str], float, str]]] = defaultdict(list)
        self._loose = {table.sql_name for source in filter(is_large_folder, sources) for table in source.tables}
        held: dict[str, set[tuple[frozenset[str], float]]] = defaultdict(set)
        for source in sources:
            if is_large_folder(source):
                for name, phrase, weight in _file_phrases(source):
                    held[name].add((phrase, weight))
            for table in source.tables:
                # What a file holds leads to its family, so that a hundred alike count as one.
                if table.family in self._source_of:
                    held[table.family].add((words(table.name.rpartition("/")[2]), _NAME))
                    held[table.family].update(each for each in _phrases(source, table) if each[1] <= _VALUE)
                if table.family not in self._source_of or graph.neighbours(table.sql_name):
                    held[table.sql_name].update(_phrases(source, table))
        for name, phrases in held.items():
            for phrase, weight in phrases:
                if phrase:
                    self._phrases[min(phrase)].append((phrase, weight, name))
        self._source_of = {name: source for name, source in self._source_of.items() if name in held}

    def rank(self, question: str) -> Ranking:
        matches = self._matches(asked_words(question))
        scores = self._spread(matches)
        order = [name for name in self._source_of if scores.get(name)]
        order.sort(key=lambda name: -scores[name])
        if not order:
            return Ranking((), None)
        path = self._graph.path(_subjects(order, matches))
        return Ranking(tuple(dict.fromkeys([*path.tables, *path.unreachable, *order])), path)

    def _matches(self, asked: frozenset[str]) -> dict[str, dict[str, float]]:
        """For each table, what each asked word is worth there: more in a better place, and more if it is rare."""
        holders: dict[str, dict[str, float]] = defaultdict(dict)
        for first in asked:
            for phrase, weight, table in self._phrases.get(first, ()):
                if phrase <= asked:
                    for word in phrase:
                        holders[word][table] = max(weight, holders[word].get(table, 0.0))
        matches: dict[str, dict[str, float]] = defaultdict(dict)
        for word, tables in sorted(holders.items()):
            rarity = math.log(1 + len(self._source_of) / len(tables))
            for table, weight in tables.items():
                matches[table][word] = weight * rarity
        return dict(matches)

    def _spread(self, matches: dict[str, dict[str, float]]) -> dict[str, float]:
        own = {name: sum(found.values()) for name, found in matches.items()}
        scores = own
        for _ in range(_HOPS):
            nearby: dict[str, float] = {}
            for name, score in scores.items():
                for other in () if name in self._loose else self._graph.neighbours(name):
                    nearby[other] = max(score, nearby.get(other, 0.0))
            scores = own | {name: own.get(name, 0.0) + _NEIGHBOUR * score for name, score in nearby.items()}
        best: dict[str, dict[str, float]] = defaultdict(dict)
        for name, found in matches.items():
            held = best[self._source_of[name]]
            held |= {word: max(worth, held.get(word, 0.0)) for word, worth in found.items()}
        shared = {source: _SAME_SOURCE * sum(sorted(held.values())) for source, held in best.items()}
        return {name: scores.get(name, 0.0) + shared.get(source, 0.0) for name, source in self._source_of.items()}


def _subjects(order: Sequence[str], matches: dict[str, dict[str, float]]) -> list[str]:
    """The leading tables that each account for some word far better than those before them do."""
    subjects: list[str] = []
    covered: dict[str, float] = {}
    for name in order[: 2 * _MAX_SUBJECTS]:
        found = matches.get(name, {})
        if any(worth > 1.9 * covered.get(word, 0.0) for word, worth in found.items()):
            subjects.append(name)
            covered |= {word: max(worth, covered.get(word, 0.0)) for word, worth in found.items()}
    return subjects[:_MAX_SUBJECTS] or [order[0]]


def _phrases(source: SourceInfo, table: TableInfo) -> Iterator[tuple[frozenset[str], float]]:
    """Sets of words, each of which counts where a question has all of it."""
    comments = " ".join(filter(None, [table.comment, *table.notes[:1], *(column.comment for column in table.columns)]))
    places = [
        (_SOURCE, words(source.name) | words(source.description or "")),
        (_COMMENT, words(comments)),
        (_FOOTNOTE, words(" ".join(table.notes[1:]))),
        (_NAME / 2, words(table.name)),
    ]
    yield words(table.name), _NAME
    for column in table.columns:
        places.append((_COLUMN, words(column.name)))
        places += [(_COLUMN, words(value)) for value in column.values if isinstance(value, str)]
        yield from ((words(value), _VALUE) for value in column._vocabulary)
    for weight, held in places:
        yield from ((frozenset([word]), weight) for word in held)


def _file_phrases(folder: SourceInfo) -> Iterator[tuple[str, frozenset[str], float]]:
    """More to tell apart a large folder's files, which have no links to go by and are often named alike."""
    tables = [table for table in folder.tables if not table.family]
    counts = Counter(word for table in tables for word in words(table.name))
    usual = {word for word, count in counts.items() if count > len(tables) * 3 / 4}
    for table in tables:
        yield table.sql_name, words(table.name) - usual, _NAME
        for column in table.columns:
            yield table.sql_name, words(column.name), _NAME / 2
            held = {word for value in column._vocabulary for word in words(value)}
            yield from ((table.sql_name, frozenset([word]), _COMMENT) for word in held)
            match column.range:
                case (int(first), int(last)) if first in _YEARS and last in _YEARS:
                    yield from ((table.sql_name, words(str(year)), _VALUE) for year in range(first, last + 1))
