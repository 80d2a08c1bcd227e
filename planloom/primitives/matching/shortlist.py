"""The few candidates that the model chooses among. They depend on the input and on the set of candidates alone:
never on the candidates' order, nor on the other inputs. So a request is the same whenever it can be, and is paid once.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planloom.models import LocalModel
from planloom.primitives.matching.fields import fields_of
from planloom.primitives.matching.spelling import SpellingIndex
from planloom.text import shorten

SIZE = 15
_BY_MEANING = 5
# Encoding takes milliseconds for each row, in every run.
_MOST_BY_MEANING = 20_000
_ENCODED_AT_ONCE = 64
_ENCODED_OF_A_FIELD, _ENCODED_OF_A_ROW = 200, 400
_INDEXES_KEPT = 4
_BLOCKS = 256

Check = Callable[[], object]


class Shortlister:
    """One run's. It keeps its indexes and vectors, since a loop gives the same candidates again and again."""

    def __init__(self, model: LocalModel | None) -> None:
        self._model = model
        self._indexes: list[tuple[list[str], SpellingIndex]] = []
        self._vectors: dict[str, NDArray[np.float32]] = {}
        self._encoder_fault: str | None = None

    def shortlists(
        self, inputs: Sequence[str], candidates: list[str], excludes_itself: Callable[[str], bool], check: Check
    ) -> tuple[list[list[str]], str | None]:
        """Each input's, led by its closest; and why meaning had no part. `candidates` are sorted and distinct."""
        index, places = self._index(candidates, check), {text: at for at, text in enumerate(candidates)}
        is_choosing = len(candidates) > SIZE
        fault = self._why_not_by_meaning(len(candidates)) if is_choosing else None
        vectors = None
        if self._model and is_choosing and not fault:
            self._encode(self._model, [*candidates, *inputs], check)
            vectors = np.array([self._vectors[text] for text in candidates])
        found = []
        for text in inputs:
            check()
            scores, itself = index.scores(text), places.get(text)
            barred = [itself] if itself is not None and excludes_itself(text) else []
            if itself is not None:
                scores[itself] = np.inf
            chosen = _best(scores, SIZE if vectors is None else SIZE - _BY_MEANING, barred)
            if vectors is not None:
                # Row by row, because a product of matrices may round differently with the size of the batch.
                chosen += _best(vectors @ self._vectors[text], _BY_MEANING, barred + chosen)
            # Not by score, which shifts a little with every candidate that is added.
            found.append([candidates[at] for at in [*chosen[:1], *sorted(chosen[1:])]])
        return found, fault

    def _index(self, candidates: list[str], check: Check) -> SpellingIndex:
        index = next((index for known, index in self._indexes if known == candidates), None)
        if index is None:
            index = SpellingIndex(candidates, check)
            self._indexes = [(candidates, index), *self._indexes][:_INDEXES_KEPT]
        return index

    def _why_not_by_meaning(self, candidates: int) -> str | None:
        if candidates > _MOST_BY_MEANING:
            return f"To shortlist by meaning too, narrow the candidates to {_MOST_BY_MEANING:,} for each call."
        if self._model and not self._encoder_fault:
            self._encoder_fault = self._model.encoder_problem("Shortlisting by meaning")
        return self._encoder_fault

    def _encode(self, model: LocalModel, texts: Sequence[str], check: Check) -> None:
        new = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        for start in range(0, len(new), _ENCODED_AT_ONCE):
            check()
            some = new[start : start + _ENCODED_AT_ONCE]
            self._vectors.update(zip(some, model.encoder().encode(list(map(_gist, some))), strict=True))


def closest_by_spelling(text: str, candidates: list[str], check: Check) -> list[str]:
    """The closest first, for a person to choose among."""
    return [candidates[at] for at in _best(SpellingIndex(candidates, check).scores(text), SIZE, [])]


def _gist(text: str) -> str:
    return ", ".join(shorten(field, _ENCODED_OF_A_FIELD) for field in fields_of(text))[:_ENCODED_OF_A_ROW]


def _best(scores: NDArray[np.floating[Any]], count: int, barred: list[int]) -> list[int]:
    """The places of the highest scores, in order. Of equal ones the first wins."""
    scores[barred] = -np.inf
    if (count := min(count, len(scores) - len(barred))) < 1:
        return []
    # Enough scores reach this, and few pass it. `np.partition` is slow where most are equal.
    least = np.sort(np.maximum.reduceat(scores, np.arange(0, len(scores), len(scores) // _BLOCKS or 1)))[-count]
    higher = np.flatnonzero(scores > least)
    ranked = higher[np.argsort(-scores[higher], kind="stable")][:count]
    return [*ranked.tolist(), *np.flatnonzero(scores == least)[: count - len(ranked)].tolist()]
