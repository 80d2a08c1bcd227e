"""The embedded model: it classifies with no key and no server, by the label whose meaning is nearest to the text.

It compares meanings and follows no instructions, so labels, descriptions and examples are all that steer it.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from planloom import forks
from planloom.errors import ModelError
from planloom.extras import needs_extra
from planloom.models.protocol import Model, Reply, Request

if TYPE_CHECKING:
    from planloom.models.encoder import Encoder, Vectors

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
HOW_TO_CONFIGURE = (
    'Set ANTHROPIC_API_KEY, or set model (--model, PLANLOOM_MODEL or planloom.toml) to "anthropic:ID", '
    '"openai:ID" or "ollama:ID".'
)

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_CODE = re.compile(r"[A-Za-z]?[\d_.-]*")
_WORD_BREAK = re.compile(r"_+|(?<=[a-z])(?=[A-Z])")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\n+")
# With several labels allowed: how near to the best a further label must be, and how like a sentence its own.
_NEAR_THE_BEST = 0.85
_SENTENCE_SIMILARITY = 0.3


class LocalModel:
    """`source` is a sentence encoder in ONNX format: a folder, or an id on the Hugging Face hub."""

    def __init__(self, source: str | Path | None = None) -> None:
        self.id = f"local:{source}" if source else "local"
        self._source = _locate(source or DEFAULT_ENCODER)
        self._encoder: Encoder | None = None
        self._lock = forks.lock()
        # A plan that classifies row by row sends the same labels every time.
        self._centroids = lru_cache(maxsize=32)(self._encode_centroids)

    @property
    def _cache_id(self) -> str:
        """For a folder, it changes when the weights do."""
        if isinstance(self._source, str):
            return f"local:{self._source}"
        files = sorted(self._source.glob("*.onnx")) + sorted(self._source.glob("onnx/*.onnx"))
        return f"local:{self._source} {[(file.stat().st_size, file.stat().st_mtime_ns) for file in files]}"

    def complete(self, request: Request) -> Reply:
        raise ModelError(
            f'The embedded model "{self.id}" only classifies, and this needs a language model to {request.purpose}. '
            f'{HOW_TO_CONFIGURE} If fast_model is set to "{self.id}", remove that.'
        )

    def classify(
        self,
        texts: list[str],
        categories: dict[str, str | None],
        *,
        instructions: str,
        examples: dict[str, list[str]] | None,
        allow_multiple: bool,
    ) -> list[str] | list[list[str]]:
        """A label for each text; with `allow_multiple`, one or more, in the order of `categories`."""
        if not texts:
            return []
        labels = list(categories)
        centroids = self._centroids(
            tuple(_samples(label, categories[label], (examples or {}).get(label, [])) for label in labels)
        )
        # Row by row, because a product of matrices may round differently with the size of the batch.
        scores = [centroids @ vector for vector in self.encoder().encode(texts)]
        if not allow_multiple:
            return [labels[row.argmax()] for row in scores]
        chosen = [self._all_that_fit(text, row, centroids) for text, row in zip(texts, scores, strict=True)]
        return [[labels[index] for index in sorted(indexes)] for indexes in chosen]

    def _all_that_fit(self, text: str, scores: "Vectors", centroids: "Vectors") -> set[int]:
        chosen = {int(scores.argmax()), *(scores >= _NEAR_THE_BEST * scores.max()).nonzero()[0].tolist()}
        sentences = [sentence for sentence in _SENTENCE_BREAK.split(text) if sentence.strip()]
        if len(sentences) > 1:
            rows = [centroids @ vector for vector in self.encoder().encode(sentences)]
            chosen |= {int(row.argmax()) for row in rows if row.max() >= _SENTENCE_SIMILARITY}
        return chosen

    def _encode_centroids(self, samples: tuple[tuple[str, ...], ...]) -> "Vectors":
        """For each label, the centre of its name and its examples."""
        import numpy as np

        from planloom.models.encoder import unit

        return np.array([unit(self.encoder().encode(texts).sum(axis=0)) for texts in samples])

    def encoder_problem(self, needed_for: str) -> str | None:
        """Why the encoder can't be used, with the fix. It is loaded if it can be."""
        from planloom.models import encoder

        if not encoder.is_installed():
            return needs_extra(needed_for, "local")
        try:
            self.encoder()
        except ModelError as error:
            return str(error)
        return None

    def encoder(self) -> "Encoder":
        """Loaded on first use."""
        from planloom.models.encoder import Encoder

        with self._lock:
            if self._encoder is None:
                self._encoder = Encoder(self._source)
            return self._encoder


def as_embedded(model: Model) -> LocalModel | None:
    """The model itself if it is the embedded one, which classifies in this process and answers no request."""
    return model if isinstance(model, LocalModel) else None


def _locate(source: str | Path) -> str | Path:
    """A hub id stays text, and a folder becomes a Path."""
    if isinstance(source, str) and _HUB_ID.fullmatch(source) and not Path(source).is_dir():
        return source
    return Path(source).expanduser().resolve()


def _samples(label: str, description: str | None, examples: list[str]) -> tuple[str, ...]:
    """The texts that say what a label means. A code such as "B" or "P2" would only add noise to the others."""
    name = "" if _CODE.fullmatch(label) else _WORD_BREAK.sub(" ", label)
    heading = ": ".join(filter(None, (name, description)))
    return tuple(filter(None, (heading, *examples))) or (label,)
