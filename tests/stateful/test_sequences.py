"""No effect happens twice or unapproved, none is lost, and every run replays, whatever is done in whatever order."""

from collections import Counter
from contextlib import closing

import pytest

from tests.stateful.search import Player

pytestmark = [pytest.mark.slow, pytest.mark.own_storage]
# Ctrl-C as the planner passes an event on.
ONCE_FAILED = [14419]


def counts_of(player, seeds):
    counts = Counter()
    with closing(player):
        for seed in seeds:
            report = player.play(seed)
            assert not report.fault, str(player.shortened(report))
            counts += report.counts
    return counts


def test_the_promises_hold_in_sqlite():
    counts = counts_of(Player(), [*range(50), *ONCE_FAILED])
    made = "run ask approve reject resume resolve cancel change_data change_mode fork ctrl-c kill effects"
    made += " change_rules approve_without_the_right"
    assert set(made.split()) <= counts.keys()


def test_the_promises_hold_in_postgresql(postgres):
    assert counts_of(Player(lambda: {"database": postgres.url(postgres.create())}), range(50, 65))["effects"]
