import json

from benchmarks.ticket_suite import varied, write_suite
from planloom.evals.tickets import generate


def test_rewording_keeps_the_ground_truth_and_spreads_the_keywords():
    helpdesk = varied(1000, seed=1)
    assert [ticket.id for ticket in helpdesk.ranking()] == [ticket.id for ticket in generate(1000, seed=1).ranking()]
    for keyword in ("outage", "crash", "slow", "invoice", "feature", "how-to"):
        assert len({ticket.category for ticket in helpdesk.tickets if keyword in ticket.body}) >= 5


def test_a_suite_is_the_same_for_one_seed_and_expects_five_tickets_at_any_size(tmp_path):
    text = write_suite(tmp_path, [5, 200], seed=1).read_text()
    assert write_suite(tmp_path, [5, 200], seed=1).read_text() == text != write_suite(tmp_path, [5], seed=2).read_text()
    assert [len(json.loads(line)["expect"]["rows"]) for line in text.splitlines()] == [5, 5]
