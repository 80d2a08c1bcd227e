"""Views with plans and questions: what is recorded of them, and what happens when one is changed."""

from datetime import UTC, datetime

import pandas as pd
import pytest

from planloom import action
from tests.support.server import serving

PAID = "SELECT * FROM orders WHERE status = 'paid'"
VIEWS = {"paid": PAID, "revenue": "SELECT sum(total) AS revenue FROM views.paid", "other": "SELECT 1 AS n"}
REPORT = 'rows = run_sql("SELECT revenue FROM views.revenue")\nstore_table_artifact("r", "R", rows)\nprint(rows)'


@pytest.fixture
def sent():
    return []


@pytest.fixture
def opened(make_engine, script, sent):
    @action
    def send(amount: int) -> None:
        """Send a figure."""
        sent.append(amount)

    orders = pd.DataFrame({"total": [100, 50, 70], "status": ["paid", "paid", "open"], "memo": ["red", "blue", "red"]})
    sources = {"orders": orders, "people": pd.DataFrame({"name": ["Ada"]})}
    common = {"sources": sources, "tools": [send], "model": script.model, "router": False}
    return lambda **views: make_engine(views={**VIEWS, **views}, **common)


def test_an_answer_names_the_views_of_its_plan_and_not_of_a_failed_attempt(opened, script):
    engine = opened()
    script('<plan>\nrun_sql("FROM views.other")\n1 / 0\n</plan>', f"<plan>\n{REPORT}\n</plan>", "<answer>150</answer>")
    answer = engine.ask("What is our revenue?")
    assert "views.revenue" in script.requests[0].system + script.prompts[0]
    assert (answer.status, answer.views, answer.to_dict()["views"]) == ("answered", *[["paid", "revenue"]] * 2)
    assert opened().threads.get(answer.thread).answers[0].views == ["paid", "revenue"]
    with serving(engine) as client:
        assert client.get(f"/v1/answers/{answer.id}").json()["views"] == ["paid", "revenue"]
        [*_, source] = client.get("/v1/catalog").json()["sources"]
        assert (source["name"], source["tables"][0]["sql"]) == ("views", PAID)
    script('<plan>\nprint(run_sql("SELECT count(*) FROM orders"))\n</plan>', "<answer>3</answer>")
    assert engine.ask("How many orders?", thread=answer.thread).views == []


def test_lineage_reaches_the_views_and_their_tables(opened):
    engine = opened()
    engine.run(REPORT).raise_for_status()
    assert engine.artifacts.lineage("r").tables == ["orders", "views.paid", "views.revenue"]


def test_a_saved_plan_follows_a_new_definition_and_says_so_until_it_is_saved_again(opened):
    before = opened().run(opened().plans.save("report", REPORT))
    tidied = opened(paid=f"{PAID.replace(' ', '  ')}; -- Only these.", other="broken")
    assert (tidied.check(tidied.plans.get("report")), tidied.run(tidied.plans.get("report")).warnings) == ([], [])

    engine = opened(paid="FROM orders")
    [problem] = engine.check(plan := engine.plans.get("report"))
    after = engine.run(plan)
    assert (before.output, after.output) == ("[{'revenue': 150}]\n", "[{'revenue': 220}]\n")
    assert after.warnings == [problem.message] and "definition of views.paid has changed" in problem.message
    assert "The definition of views.paid changed" in str(engine.runs.diff(before.id, after.id))
    again = engine.plans.save("report", REPORT)
    assert (again.version, engine.check(again), engine.run(again).warnings) == (2, [], [])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"revenue": "SELECT 1 AS sales"}, 'no longer has the column "revenue"'),
        ({"paid": "SELECT totl FROM orders"}, "views.paid"),
    ],
)
def test_a_saved_plan_drifts_when_its_view_no_longer_fits(opened, change, said):
    plan = opened().plans.save("report", REPORT)
    run = opened(**change).run(plan)
    assert (run.error.type, run.calls) == ("Drift", [])
    assert said in run.error.message


def test_an_approval_is_asked_again_when_a_view_has_changed_and_the_run_replays_without_it(opened, sent, make_engine):
    waiting = opened().run(f'{REPORT}\nsend(rows[0]["revenue"])')
    engine = opened(paid="FROM orders")
    again = engine.approve(waiting.id)
    assert ([call.arguments for call in again.pending], sent) == ([{"amount": 220}], [])
    done = engine.approve(waiting.id)
    assert (done.status, sent) == ("succeeded", [220])
    assert make_engine().replay(done.id).output == "[{'revenue': 220}]\n"


def test_resuming_gives_no_view_that_the_runs_caller_lacked(opened):
    engine = opened()
    waiting = engine.as_user("ada", sources=["people"]).run(f"send(1)\n{REPORT}")
    run = engine.as_user("ada").approve(waiting.id)
    assert run.status == "failed" and 'No table "views.revenue"' in run.error.message


def test_a_run_that_failed_on_a_broken_view_resumes_once_it_is_fixed(opened, sent):
    failed = opened(paid="FROM views.revenue").run(f"send(1)\n{REPORT}", actions="allow")
    assert "circular" in failed.error.message
    assert (opened().resume(failed.id).output, sent) == ("[{'revenue': 150}]\n", [1])


def test_a_view_follows_the_runs_clock_zone_and_seed(opened):
    engine = opened(today="SELECT current_date::TEXT AS day, random() AS r")
    options = {"now": datetime(2024, 1, 31, 23, tzinfo=UTC), "timezone": "Asia/Tokyo"}
    first, same, other = (engine.run('print(run_sql("FROM views.today"))', seed=n, **options).output for n in (1, 1, 2))
    assert "2024-02-01" in first and first == same != other


def test_a_views_text_can_be_searched(opened):
    run = opened().run('print([hit["total"] for hit in search("red", source="views.paid.memo", mode="keyword")])')
    assert run.output == "[100]\n"


def test_switching_an_assumption_gives_an_answer_that_names_the_other_view(opened, script):
    engine = opened(every="FROM orders")
    plan = 'view = param("orders", "paid", choices=["paid", "every"])\nprint(len(run_sql(f"FROM views.{view}")))'
    script(f"<plan>\n{plan}\n</plan>", "<answer>There are 2.</answer>", "<answer>There are 3.</answer>")
    first = engine.ask("How many orders?")
    second = engine.amend(first.id, params={"orders": "every"})
    assert (first.views, second.views, second.runs[-1].output) == (["paid"], ["every"], "3\n")
