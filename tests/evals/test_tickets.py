import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.evals.tickets import generate

RANKING = """
WITH facts AS (
    SELECT t.id, t.created_at,
        CASE truth.category WHEN 'downtime' THEN 1 WHEN 'instability' THEN 2 WHEN 'performance' THEN 3 END AS severity,
        (SELECT instr('enterprise business starter free', tier) FROM plan_changes
         WHERE project_id = p.id ORDER BY changed_on DESC LIMIT 1) AS tier,
        (SELECT coalesce(avg(dollars), 0) FROM invoices WHERE project_id = p.id) AS revenue
    FROM tickets t JOIN truth USING (id) JOIN projects p
        ON instr(t.body, p.id) OR EXISTS (SELECT 1 FROM comments WHERE ticket_id = t.id AND instr(body, p.id))
    WHERE status = 'open'
)
SELECT id FROM facts ORDER BY severity IS NULL, iif(severity IS NULL, -revenue, tier), severity, created_at
"""


def test_the_same_seed_gives_the_same_data_and_another_seed_does_not():
    assert generate(20, seed=1) == generate(20, seed=1) != generate(20, seed=2)


@given(size=st.integers(0, 40), seed=st.integers())
def test_every_ticket_names_its_own_project_and_no_other(size, seed):
    helpdesk = generate(size, seed=seed)
    projects = {project.id for project in helpdesk.projects}
    assert len(helpdesk.ranking()) == size
    for ticket in helpdesk.tickets:
        words = re.findall(r"\w+", " ".join([ticket.body, *(body for _, body in ticket.comments)]))
        assert projects.intersection(words) == {ticket.project.id}


def test_some_tickets_hold_a_decoy_and_some_name_their_project_only_in_a_comment():
    tickets = generate(40, seed=0).tickets
    assert any(len(re.findall(r"\b[0-9a-f]{8}\b", ticket.body)) == 2 for ticket in tickets)
    assert any(ticket.project.id not in ticket.body for ticket in tickets)


@pytest.mark.parametrize(("size", "seed"), [(5, 0), (40, 0), (150, 7)])
def test_the_ranking_is_what_sql_finds_in_the_two_databases(size, seed, tmp_path):
    helpdesk = generate(size, seed=seed)
    helpdesk.write_support(tmp_path / "support.sqlite")
    helpdesk.write_billing(tmp_path / "billing.sqlite")
    with closing(sqlite3.connect(tmp_path / "support.sqlite")) as database:
        database.execute("ATTACH ? AS billing", [str(tmp_path / "billing.sqlite")])
        database.execute("CREATE TEMP TABLE truth (id, category)")
        database.executemany("INSERT INTO truth VALUES (?, ?)", [(t.id, t.category) for t in helpdesk.tickets])
        assert [row[0] for row in database.execute(RANKING)] == [ticket.id for ticket in helpdesk.ranking()]
