"""Chooses the rows that the model is asked about, round by round, until an audit passes or too few are left to spare.

The guarantee rests on the audit alone: its size and the labels under test are fixed before its rows are drawn, and
those labels are the ones given. The rest only decides what it costs.

Every choice follows from the rows and the model's answers, never from their order, the run or what is cached. So a
rerun or a resumed run asks about the same rows, and finds them in the cache.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from planloom.models.encoder import Vectors
from planloom.primitives.inputs import sha256
from planloom.primitives.learning.audit import AuditDesign
from planloom.primitives.learning.classifier import Classifier
from planloom.primitives.learning_report import AgreementAudit
from planloom.primitives.task import RowFailure

_Ask = Callable[[list[str]], Sequence[Any]]

_FEWEST_ROWS = 500
_FIRST_ROUND, _FIRST_ROUND_FOR_A_LABEL = 150, 4
_SMALLEST_ROUND, _GROWTH = 100, 0.25
# Of each round. These rows show how far the classifier's doubts can be trusted.
_RANDOM_SHARE = 0.2
# Past this, even guessing would pass some audits.
_MOST_ASKED = 0.75
_LARGEST_AUDIT = 5_000
_MOST_EXAMPLES = 20_000
_CORRECTION_WEIGHT = 5.0


class Learner:
    """One call's. Equal rows are asked about once, and each of them counts toward the agreement."""

    def __init__(self, rows: Sequence[str], classifier: Classifier, min_agreement: float, seed: str) -> None:
        self._copies, self._classifier, self._seed = Counter(rows), classifier, seed
        self._total = len(rows)
        self._allowed = math.floor(round((1 - min_agreement) * len(rows), 6))
        self._first_round = max(_FIRST_ROUND, _FIRST_ROUND_FOR_A_LABEL * len(classifier.labels))
        self._unasked = sorted(self._copies, key=sha256)
        # On random rows, the latest counting most: how many the classifier got wrong, and how many it expected to.
        self._wrong = self._doubted = 0.0
        self.answers: dict[str, Any] = {}
        self.audits: list[AgreementAudit] = []

    @property
    def is_worthwhile(self) -> bool:
        """Whether a perfect classifier would spare half of the rows."""
        room = len(self._copies) / 2 - self._first_round
        return len(self._copies) >= _FEWEST_ROWS and self._design().size(0, self._allowed, room) is not None

    def learn(
        self,
        ask: _Ask,
        encode: Callable[[list[str]], Vectors],
        corrections: Mapping[str, Any],
    ) -> dict[str, Any]:
        """The labels that passed an audit, by text, the least sure first. `answers` then has all that was asked."""
        self._ask(ask, self._random_texts(self._first_round))
        if all(isinstance(answer, RowFailure) for answer in self.answers.values()):
            return {}
        position = {text: index for index, text in enumerate(dict.fromkeys([*self._copies, *corrections]))}
        vectors = encode(list(position))
        while (room := _MOST_ASKED * len(self._copies) - len(self.answers)) > 0:
            taught = [each for each in self.answers.items() if not isinstance(each[1], RowFailure)][-_MOST_EXAMPLES:]
            examples = [*taught, *sorted(corrections.items())]
            found, margins = self._classifier.predict(
                vectors[[position[text] for text, _ in examples]],
                [answer for _, answer in examples],
                [1.0] * len(taught) + [_CORRECTION_WEIGHT] * len(corrections),
                vectors[[position[text] for text in self._unasked]],
            )
            labels = dict(zip(self._unasked, found, strict=True))
            doubts = dict(zip(self._unasked, (1 - margins).tolist(), strict=True))
            if size := self._audit_size(doubts, room):
                if self._audit(ask, size, labels, doubts):
                    return {text: labels[text] for text in sorted(self._unasked, key=lambda text: -doubts[text])}
            else:
                self._teach(ask, labels, doubts)
        return {}

    def _teach(self, ask: _Ask, labels: dict[str, Any], doubts: dict[str, float]) -> None:
        size = max(_SMALLEST_ROUND, round(_GROWTH * len(self.answers)))
        random = self._random_texts(round(_RANDOM_SHARE * size))
        least_sure = sorted(self._unasked, key=lambda text: -doubts[text] * self._copies[text])
        self._ask(ask, list(dict.fromkeys([*random, *least_sure]))[:size])
        self._calibrate(random, labels, doubts)

    def _audit_size(self, doubts: dict[str, float], room: float) -> int | None:
        """None while an audit would probably fail, or cost more than further teaching."""
        design = self._design()
        doubted = np.dot(list(doubts.values()), [self._copies[text] for text in doubts]) / design.population
        rate = min(1.0, float(doubted) * (self._wrong + 1) / (self._doubted + 1))
        least = design.size(0, self._allowed) or 0
        return design.size(rate, self._allowed, min(room, max(min(len(self.answers) / 2, _LARGEST_AUDIT), 3 * least)))

    def _audit(self, ask: _Ask, size: int, labels: dict[str, Any], doubts: dict[str, float]) -> bool:
        design, drawn = self._design(), self._shuffled()[:size]
        self._ask(ask, list(dict.fromkeys(drawn)))
        wrong = self._calibrate(drawn, labels, doubts)
        # The rows that it found wrong get the model's answer, and so do their copies.
        left = max(0, design.most_wrong(size, len(wrong)) - sum(self._copies[text] for text in set(wrong)))
        self.audits.append(AgreementAudit(size, len(wrong), (self._total - left) / self._total))
        return left <= self._allowed

    def _calibrate(self, drawn: list[str], labels: dict[str, Any], doubts: dict[str, float]) -> list[str]:
        """Gives the rows that the classifier got wrong. One that the model could not answer counts as such."""
        wrong = [
            text
            for text in drawn
            if isinstance(answer := self.answers[text], RowFailure) or not self._classifier.agree(labels[text], answer)
        ]
        self._wrong = self._wrong / 2 + len(wrong)
        self._doubted = self._doubted / 2 + sum(doubts[text] for text in drawn)
        return wrong

    def _design(self) -> AuditDesign:
        return AuditDesign(len(self.audits) + 1, sum(self._copies[text] for text in self._unasked))

    def _ask(self, ask: _Ask, texts: list[str]) -> None:
        self.answers.update(zip(texts, ask(texts), strict=True))
        self._unasked = [text for text in self._unasked if text not in self.answers]

    def _random_texts(self, count: int) -> list[str]:
        return list(dict.fromkeys(self._shuffled()))[:count]

    def _shuffled(self) -> list[str]:
        """The unasked rows, copies included, in an order that is new in each round.

        A row's place comes from its own text, so a job with a few more rows starts from nearly the same sample.
        """
        salt = f"{self._seed} {len(self.answers)}"
        rows = ((sha256(f"{salt} {copy} {text}"), text) for text in self._unasked for copy in range(self._copies[text]))
        return [text for _, text in sorted(rows)]
