"""A corpus's passages, words and vectors, in one SQLite file that can be deleted at any time between searches.

A search has the file to itself, so what it ranks is what it has just brought up to date. Work is committed as it
goes, and a search that is stopped leaves it for the next.
"""

import hashlib
import os
import re
import sqlite3
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from planloom import cancellation, forks
from planloom.data.search.corpus import Corpus, IndexEntry
from planloom.models.local import LocalModel
from planloom.text import UNSPACED, stem, tokenize

# Part of the file's name. Raise it with any change to the schema or to how documents are read or stemmed.
_FORMAT = 2
_SCHEMA = (
    "TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, version TEXT, problem TEXT)",
    """TABLE IF NOT EXISTS passages
        (id INTEGER PRIMARY KEY, document TEXT, page INTEGER, heading TEXT, digest BLOB, text TEXT)""",
    "INDEX IF NOT EXISTS passages_by_document ON passages (document)",
    "TABLE IF NOT EXISTS vectors (digest BLOB, model TEXT, vector BLOB, PRIMARY KEY (digest, model))",
    "VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, tokenize='ascii')",
)
_WAIT_SECONDS = 0.02
_COMMIT_SECONDS = 1.0
_ENCODED_AT_ONCE = 16


def index_path(cache_dir: Path, corpus: Corpus) -> Path:
    return cache_dir / f"search-{_FORMAT}-{_digest(corpus.identity).hex()}.sqlite"


@contextmanager
def open_index(path: Path) -> Iterator["SearchIndex"]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with forks.postponed(str(path)), closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
        cancellation.wait_until(lambda: _try_to_lock(connection), every=_WAIT_SECONDS)
        # Keeps the lock across commits. Set any sooner, it would let two waiters block each other.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.execute("PRAGMA secure_delete = ON")
        for statement in _SCHEMA:
            connection.execute(f"CREATE {statement}")
        os.utime(path)  # So that `gc` sees it in use.
        yield SearchIndex(connection)
        connection.execute("COMMIT")


def _try_to_lock(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


class SearchIndex:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._committed = time.monotonic()

    def update(self, corpus: Corpus) -> None:
        known = dict(self._execute("SELECT name, version FROM documents"))
        stale = [
            name for name, version in known.items() if name not in corpus.versions or corpus.versions[name] != version
        ]
        for name in stale:
            self._execute("DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE document = ?)", [name])
            self._execute("DELETE FROM passages WHERE document = ?", [name])
            self._execute("DELETE FROM documents WHERE name = ?", [name])
            self._checkpoint()
        for name, version in corpus.versions.items():
            if known.get(name) != version:
                self._add(corpus, name, version)
                self._checkpoint()
        if stale:
            # Last, so that the unchanged passages of a changed document keep their vectors.
            self._execute("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM passages)")

    def problems(self) -> list[tuple[str, str]]:
        return self._execute("SELECT name, problem FROM documents WHERE problem IS NOT NULL ORDER BY name").fetchall()

    def entries(self) -> Iterator[IndexEntry]:
        """In an order that doesn't depend on when each document was indexed."""
        for row in self._execute("SELECT id, document, page, heading, digest FROM passages ORDER BY document, id"):
            yield IndexEntry(*row)

    def text(self, entry: IndexEntry) -> str:
        return str(self._execute("SELECT text FROM passages WHERE id = ?", [entry.id]).fetchone()[0])

    def keyword_scores(self, query: str, entries: Sequence[IndexEntry]) -> dict[int, float]:
        """BM25, by id, of the entries that have any of the query's words."""
        if not (expression := _match_expression(query)):
            return {}
        cancellation.check()
        scores = dict(self._execute("SELECT rowid, -bm25(words) FROM words WHERE words MATCH ?", [expression]))
        return {entry.id: scores[entry.id] for entry in entries if entry.id in scores}

    def vector_scores(self, query: str, entries: Sequence[IndexEntry], model: LocalModel) -> dict[int, float]:
        """Cosine similarity, by id. Entries that have no vector yet are given one."""
        import numpy as np

        encoder, model_id = model.encoder(), model._cache_id
        target = encoder.encode([query])[0]
        missing = {entry.digest: entry for entry in entries}
        scores = {}
        for digest, vector in self._execute("SELECT digest, vector FROM vectors WHERE model = ?", [model_id]):
            if missing.pop(digest, None):
                scores[digest] = float((np.frombuffer(vector, np.float32) * target).sum())
        waiting = list(missing.values())
        for start in range(0, len(waiting), _ENCODED_AT_ONCE):
            batch = waiting[start : start + _ENCODED_AT_ONCE]
            vectors = encoder.encode([_headed(entry.heading, self.text(entry)) for entry in batch])
            for entry, vector in zip(batch, vectors, strict=True):
                self._execute("INSERT INTO vectors VALUES (?, ?, ?)", [entry.digest, model_id, vector.tobytes()])
                scores[entry.digest] = float((vector * target).sum())
            self._checkpoint()
        return {entry.id: scores[entry.digest] for entry in entries}

    def _add(self, corpus: Corpus, name: str, version: str) -> None:
        parsed = corpus.read(name)
        document = name, version if parsed.is_final else None, parsed.problem
        self._execute("INSERT INTO documents VALUES (?, ?, ?)", document)
        for passage in parsed.passages:
            cancellation.check()
            whole = _headed(passage.heading, passage.text)
            values = name, passage.page, passage.heading, _digest(whole), passage.text
            added = self._execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", values)
            self._execute("INSERT INTO words (rowid, text) VALUES (?, ?)", [added.lastrowid, _terms(whole)])

    def _checkpoint(self) -> None:
        if time.monotonic() - self._committed > _COMMIT_SECONDS:
            self._execute("COMMIT")
            self._execute("BEGIN")
            self._committed = time.monotonic()
        cancellation.check()


def _terms(text: str) -> str:
    """The text as the keyword index holds it. FTS5 only splits it at the spaces."""
    return " ".join(map(stem, tokenize(text)))


def _match_expression(query: str) -> str:
    """Matches any of the query's words, and Chinese or Japanese by pairs of characters. None is taken for syntax."""
    query = unicodedata.normalize("NFKC", query)
    terms = _terms(re.sub(f"[{UNSPACED}]", " ", query)).split()
    for run in re.findall(f"[{UNSPACED}]+", query):
        terms += [_terms(run[start : start + 2]) for start in range(max(len(run) - 1, 1))]
    return " OR ".join(f'"{term}"' for term in dict.fromkeys(terms))


def _headed(heading: str | None, text: str) -> str:
    return f"{heading}\n{text}" if heading else text


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=16).digest()
