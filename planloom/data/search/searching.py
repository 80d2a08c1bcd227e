"""One search: finds the corpus, brings its index up to date, and ranks what the filter admits."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from planloom.data import QueryContext, Sources
from planloom.data.search.column import ColumnCorpus
from planloom.data.search.corpus import Corpus, Hit, IndexEntry, SearchResult, document_doubt
from planloom.data.search.folder import FolderCorpus
from planloom.data.search.index import SearchIndex, index_path, open_index
from planloom.errors import StorageError, ToolError, suggest, with_advice
from planloom.models.local import LocalModel

_MODES = ("hybrid", "keyword", "vector")
# The constant of reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009).
_FUSION = 60


def search(
    sources: Sources,
    query: str,
    *,
    source: str,
    where: Mapping[Any, Any],
    mode: str,
    limit: int,
    model: LocalModel,
    context: QueryContext,
) -> SearchResult:
    """`model` encodes texts for the modes that search by meaning."""
    if mode not in _MODES:
        raise ToolError(
            f'The mode of a search is "hybrid", "keyword" or "vector", not "{mode}".{suggest(mode, _MODES)}'
        )
    if isinstance(limit, bool) or limit < 1:
        raise ToolError(f"The limit of a search is 1 or more, not {limit}.")
    corpus = _corpus(sources, source, where, context)
    notices: list[str] = []

    def attempt(path: Path) -> list[dict[str, Any]]:
        with open_index(path) as index:
            index.update(corpus)
            corpus.doubts += [document_doubt(corpus.label, name, problem) for name, problem in index.problems()]
            entries = list(filter(corpus.admits, index.entries())) if query.strip() else []
            scores = _scores(index, query, entries, mode, model, notices.append)
            hits = (Hit(entry, index.text(entry), scores[entry.id]) for entry in _ranked(entries, scores))
            return corpus.rows(hits, min(limit, 2**31))

    rows = _rebuilding(attempt, index_path(sources.cache_dir, corpus))
    warnings = dict.fromkeys([*notices, *corpus.warnings])
    return SearchResult(rows, tuple(warnings), corpus.label, tuple(dict.fromkeys(corpus.doubts)))


def _corpus(sources: Sources, source: str, where: Mapping[Any, Any], context: QueryContext) -> Corpus:
    if "." in source or (root := sources.folder(source)) is None:
        return ColumnCorpus(sources, source, where, context)
    backend = sources.backend(source)
    if backend.source.tables is not None:
        raise ToolError(
            f'Source "{backend.name}" is limited to its `tables`, so its documents can\'t be searched. '
            f'Write source="{backend.name}.TABLE.COLUMN", or declare the folder again without `tables`.'
        )
    return FolderCorpus(backend.name, root, where, backend.scope, backend.visible_pages(context))


def _rebuilding(attempt: Callable[[Path], list[dict[str, Any]]], path: Path) -> list[dict[str, Any]]:
    """A damaged index is only a lost cache."""
    try:
        try:
            return attempt(path)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        path.unlink(missing_ok=True)
        return attempt(path)
    except TimeoutError:
        raise  # A deadline, from a token, though Python counts it as an OSError.
    except (OSError, sqlite3.Error) as error:
        raise StorageError(
            f"The search index {path} can't be used: {error}. Check the disk's free space and permissions."
        ) from error


def _scores(
    index: SearchIndex,
    query: str,
    entries: Sequence[IndexEntry],
    mode: str,
    model: LocalModel,
    warn: Callable[[str], None],
) -> dict[int, float]:
    if mode == "keyword":
        return index.keyword_scores(query, entries)
    if problem := model.encoder_problem("Searching by meaning"):
        if mode == "vector":
            raise ToolError(f'{problem} Or search with mode="keyword".')
        warn(with_advice("The search was by keyword only.", problem))
        return index.keyword_scores(query, entries)
    fused: dict[int, float] = defaultdict(float)
    by_meaning = index.vector_scores(query, entries, model)
    if mode == "vector":
        return by_meaning
    for scores in (index.keyword_scores(query, entries), by_meaning):
        # Equal scores share a rank, or a document's name would count as evidence.
        ranks: dict[float, int] = {}
        for rank, entry in enumerate(_ranked(entries, scores), 1):
            fused[entry.id] += 1 / (_FUSION + ranks.setdefault(scores[entry.id], rank))
    return fused


def _ranked(entries: Sequence[IndexEntry], scores: Mapping[int, float]) -> list[IndexEntry]:
    """Ties keep the order of `entries`."""
    return sorted((entry for entry in entries if entry.id in scores), key=lambda entry: -scores[entry.id])
