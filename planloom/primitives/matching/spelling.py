"""How alike rows are spelled: TF-IDF over character trigrams, in an inverted index.

Memory grows with the candidates' text, and never with the number of pairs.
"""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from planloom.primitives.matching.fields import fields_of
from planloom.text import tokenize

# Of all the candidates together. Each has an equal share, so only a long row in a long list is compared in part.
_MOST_CHARACTERS = 40_000_000
_LEAST_SHARE = 100
# For one input. Past this its commonest trigrams, which say least, are left out.
_MOST_POSTINGS = 150_000
# In trigrams. A longer field's count for less each, or a description would drown a name.
_SHORT_FIELD = 40


class SpellingIndex:
    def __init__(self, texts: Sequence[str], check: Callable[[], object]) -> None:
        self._count = len(texts)
        self._share = max(_MOST_CHARACTERS // max(len(texts), 1), _LEAST_SHARE)
        numbering: dict[str, int] = defaultdict(itertools.count().__next__)
        found, weighed, sizes = array("i"), array("f"), []
        for text in texts:
            check()
            trigrams = self._trigrams(text)
            found.extend(map(numbering.__getitem__, trigrams))
            weighed.extend(trigrams.values())
            sizes.append(len(trigrams))
        self._numbers = dict(numbering)
        numbers, rows = np.asarray(found), np.repeat(np.arange(len(texts), dtype=np.int32), sizes)
        self._frequencies = np.bincount(numbers)
        self._starts = np.cumsum(self._frequencies) - self._frequencies
        self._idf = (np.log((1 + len(texts)) / (1 + self._frequencies)) + 1).astype(np.float32)
        weights = np.asarray(weighed) * self._idf[numbers]
        weights /= np.sqrt(np.bincount(rows, weights * weights)).astype(np.float32)[rows]
        order = np.argsort(numbers, kind="stable")
        self._rows, self._weights = rows[order], weights[order]

    def scores(self, text: str) -> NDArray[np.float64]:
        """For each candidate, in proportion to its cosine with this text."""
        known = {self._numbers[each]: weight for each, weight in self._trigrams(text).items() if each in self._numbers}
        if not known:
            return np.zeros(self._count)
        numbers = np.fromiter(known, np.intp)
        weights = np.fromiter(known.values(), np.float32) * self._idf[numbers]
        rarest = np.argsort(self._frequencies[numbers], kind="stable")
        used = rarest[: 1 + np.searchsorted(np.cumsum(self._frequencies[numbers[rarest]]), _MOST_POSTINGS)]
        starts, sizes = self._starts[numbers[used]], self._frequencies[numbers[used]]
        postings = list(map(slice, starts.tolist(), (starts + sizes).tolist()))
        rows = np.concatenate([self._rows[each] for each in postings], dtype=np.intp)
        products = np.concatenate([self._weights[each] for each in postings]) * np.repeat(weights[used], sizes)
        return np.bincount(rows, products, self._count).astype(np.float64, copy=False)

    def _trigrams(self, text: str) -> dict[str, float]:
        """Each with the weight of the shortest field that has it."""
        weights: dict[str, float] = {}
        left = self._share
        for field in sorted(fields_of(text), key=len):
            part, left = field[:left], max(left - len(field), 0)
            words = f" {' '.join(tokenize(part)) or part} "
            trigrams = dict.fromkeys([words[at : at + 3] for at in range(len(words) - 2)])
            weight = max(len(trigrams), _SHORT_FIELD) ** -0.5
            weights.update({each: weight for each in trigrams if each not in weights})
        return weights
