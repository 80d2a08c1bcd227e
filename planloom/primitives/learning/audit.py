"""The statistics of an audit, which draws rows at random, without replacement, from those that a classifier labelled.

Its bound is exact, by the hypergeometric distribution, and assumes nothing of the rows or the classifier. Each audit
may be wrong half as often as the one before it, so that all of a call's together are wrong at most 5% of the time.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass

_RISK = 0.05


@dataclass(frozen=True)
class AuditDesign:
    """The call's audit with this `number`, from 1, of a `population` of rows."""

    number: int
    population: int

    def most_wrong(self, drawn: int, wrong: int) -> int:
        """An upper confidence bound on the wrong rows in the population, those that were drawn included."""
        possible = range(wrong, self.population - (drawn - wrong) + 1)
        return possible[bisect_left(possible, True, key=lambda total: self._rules_out(total, drawn, wrong)) - 1]

    def size(self, error_rate: float, allowed: int, most: float = math.inf) -> int | None:
        """How many rows to draw, to show that at most `allowed` others are wrong. None if it takes more than `most`.

        It leaves room for a standard deviation of bad luck.
        """
        drawn = 20
        while (drawn := min(drawn, self.population)) <= most:
            expected = drawn * error_rate
            wrong = min(drawn, round(expected + math.sqrt(expected)))
            if self.most_wrong(drawn, wrong) - wrong <= allowed:
                return drawn
            drawn += drawn // 10
        return None

    def _rules_out(self, total: int, drawn: int, wrong: int) -> bool:
        """Whether so few wrong rows would be drawn too rarely, if `total` were wrong."""
        right, ways = self.population - total, _log_choose(self.population, drawn)
        counts = range(max(0, drawn - right), wrong + 1)
        chance = sum(math.exp(_log_choose(total, k) + _log_choose(right, drawn - k) - ways) for k in counts)
        return chance <= _RISK * 0.5**self.number


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
