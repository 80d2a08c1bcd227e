"""Logistic regression on the encoder's vectors. It draws nothing at random, so equal data gives equal labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planloom import cancellation
from planloom.models.encoder import Vectors

Floats = NDArray[np.float64]

_PENALTY = 0.03
_STEPS = 50
# The constant feature, about as large as the others' spread, so that one penalty suits all.
_INTERCEPT = 0.3
_ROWS_AT_ONCE = 4096
# Coarser than the rounding of any linear algebra library, which would otherwise break ties.
_DECIMALS = 6


@dataclass(frozen=True)
class Classifier:
    """With `allow_multiple` each label is a question of its own, and an answer is a list."""

    labels: Sequence[str]
    allow_multiple: bool

    def predict(
        self, examples: Vectors, answers: Sequence[Any], weights: Sequence[float], vectors: Vectors
    ) -> tuple[list[Any], Floats]:
        """Learns the examples' answers. Gives each vector's answer, and its margin over the next best, from 0 to 1."""
        centre = examples.mean(axis=0, dtype=np.float64)
        coefficients = self._fit(_features(examples, centre), self._targets(answers), np.array(weights)[:, None])
        found: list[Any] = []
        margins = []
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            cancellation.check()
            scores = _features(vectors[start : start + _ROWS_AT_ONCE], centre) @ coefficients
            chances = self._chances(scores).round(_DECIMALS)
            if self.allow_multiple:
                found += [[self.labels[index] for index in np.flatnonzero(row).tolist()] for row in chances > 0.5]
                margins.append(np.abs(2 * chances - 1).min(axis=1))
            else:
                found += [self.labels[index] for index in chances.argmax(axis=1)]
                best = np.sort(chances, axis=1)[:, -2:]
                margins.append(best[:, -1] - best[:, :-1].sum(axis=1))
        return found, np.concatenate(margins)

    def agree(self, one: Any, other: Any) -> bool:
        """The order of several labels means nothing."""
        return set(one) == set(other) if self.allow_multiple else bool(one == other)

    def _targets(self, answers: Sequence[Any]) -> Floats:
        column = {label: index for index, label in enumerate(self.labels)}
        targets = np.zeros((len(answers), len(column)))
        for row, answer in zip(targets, answers, strict=True):
            row[[column[label] for label in (answer if self.allow_multiple else [answer])]] = 1
        return targets

    def _fit(self, features: Floats, targets: Floats, weights: Floats) -> Floats:
        """Newton's steps with momentum. A fixed bound on the curvature stands for the Hessian, so none overshoots."""
        curvature = (0.25 if self.allow_multiple else 0.5) * (features.T @ (weights * features))
        inverse = np.linalg.inv(curvature + _PENALTY * np.eye(len(curvature)))
        current = ahead = np.zeros((features.shape[1], targets.shape[1]))
        for step in range(_STEPS):
            cancellation.check()
            gradient = features.T @ (weights * (self._chances(features @ ahead) - targets)) + _PENALTY * ahead
            previous, current = current, ahead - inverse @ gradient
            ahead = current + step / (step + 3) * (current - previous)
        return current

    def _chances(self, scores: Floats) -> Floats:
        if self.allow_multiple:
            return np.asarray((1 + np.tanh(scores / 2)) / 2)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _features(vectors: Vectors, centre: Floats) -> Floats:
    return np.column_stack([vectors - centre, np.full(len(vectors), _INTERCEPT)])
