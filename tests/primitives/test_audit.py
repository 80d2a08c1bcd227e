from fractions import Fraction
from math import comb

import numpy as np
import pytest

from planloom.primitives.learning.audit import AuditDesign
from planloom.primitives.learning.learner import Learner


@pytest.mark.parametrize(("population", "drawn"), [(30, 30), (40, 1), (97, 20), (200, 75)])
@pytest.mark.parametrize("number", [1, 2, 5])
def test_a_bound_is_the_tightest_that_is_wrong_no_more_often_than_its_share_of_the_risk(population, drawn, number):
    def chance(total, counts):
        ways = sum(comb(total, count) * comb(population - total, drawn - count) for count in counts)
        return Fraction(ways, comb(population, drawn))

    risk = Fraction(5, 100) / 2**number
    bounds = [AuditDesign(number, population).most_wrong(drawn, wrong) for wrong in range(drawn + 1)]
    for total in range(population + 1):
        assert chance(total, [wrong for wrong, bound in enumerate(bounds) if bound < total]) <= risk
    assert all(chance(bound, range(wrong + 1)) >= risk for wrong, bound in enumerate(bounds))


class Overconfident:
    """Sure of every row, whatever it is taught, so that only the audits stand between it and the result."""

    labels = ("right", "wrong")

    def predict(self, examples, answers, weights, vectors):
        return ["right"] * len(vectors), np.ones(len(vectors))

    def agree(self, one, other):
        return one == other


class Impatient(Learner):
    def _audit_size(self, doubts, room):
        return 40


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 30])
def test_audit_after_audit_of_labels_that_fall_just_short_rarely_passes(copies):
    wrong = [f"wrong {number}" for number in range(150 // copies)] * copies
    rows = [*wrong, *(f"right {number}" for number in range(850))]
    missed, audits = 0, 0
    for seed in range(60):
        learner = Impatient(rows, Overconfident(), 0.9, str(seed))
        learned = learner.learn(lambda texts: [each.split()[0] for each in texts], lambda t: np.zeros((len(t), 1)), {})
        missed += sum(row in learned for row in wrong) > 100
        audits += len(learner.audits)
    assert missed <= 3 and audits >= 60
