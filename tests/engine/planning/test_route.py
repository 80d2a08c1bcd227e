import json

import pytest

from planloom import action
from planloom.engine.planning.route import SCHEMA
from planloom.errors import ModelError
from planloom.models import Reply
from tests.support.files import sqlite_file
from tests.support.messages_server import instance, schema_fault

DONE = "<answer>Done.</answer>"
BIG = '''"""List the big orders."""
least = param("least", type=int, description="The smallest total that counts.")
rows = run_sql("SELECT id, total FROM orders ORDER BY id", source="shop")
store_table_artifact("big", "Big orders", [row for row in rows if row["total"] >= least])
'''


def route(kind, **fields):
    return json.dumps({"route": kind, "confirm": "certain", **fields})


def saved(plan="big", **params):
    return route("saved_plan", saved_plan=plan, params=[{"name": k, "value": v} for k, v in params.items()])


def fail(error):
    def reply(request):
        raise error

    return reply


def purposes(script):
    return [request.purpose for request in script.requests]


@pytest.fixture
def shop(make_shop):
    engine = make_shop(router=True)
    engine.plans.save("big", BIG)
    return engine


@pytest.mark.parametrize(("kind", "status"), [("reply", "answered"), ("clarify", "needs_clarification")])
def test_a_reply_or_a_clarification_takes_one_call(shop, script, kind, status):
    script(route(kind, text="Hello?"))
    answer = shop.ask("Hi")
    assert (answer.status, answer.text, answer.usage.model_calls, answer.plan) == (status, "Hello?", 1, None)


def test_a_saved_plan_runs_with_its_parameters_and_is_named(shop, script):
    script(saved(least="80"), DONE)
    answer = shop.ask("Orders of 80 or more?")
    assert answer.text == 'Done.\n\nThis ran the saved plan "big" (version 1, least = "80").'
    assert (answer.plan.name, answer.runs[0].params, answer.artifacts["big"].row_count) == ("big", {"least": 80}, 2)
    assert "least (int, no default) The smallest total" in script.requests[0].prompt
    assert 'saved plan "big"' in script.prompt and "A result is empty" not in script.prompt


def test_a_saved_plan_waits_for_review_and_approval_across_engines(make_shop, script):
    sent = []

    @action
    def send(to: str) -> None:
        """Send a note."""
        sent.append(to)

    first, second = (make_shop(router=True, tools=[send]) for _ in range(2))
    first.plans.save("thank", 'send(param("to", type=str))')
    script(saved("thank", to="acme"), DONE)
    paused = first.ask("Thank acme", review=True)
    assert (paused.status, paused.plan.name, paused.runs) == ("needs_review", "thank", [])
    assert 'to = "acme"' in paused.text
    paused = second.continue_answer(paused.id)
    assert (paused.status, sent) == ("needs_approval", [])
    second.approve(paused.runs[-1].id)
    assert 'saved plan "thank"' in first.continue_answer(paused.id).text
    assert (sent, purposes(script)) == (["acme"], ["route", "plan"])


@pytest.mark.parametrize(("old", "new", "rows"), [(">=", ">", 1), ("type=int", "10", 3)])
def test_an_edit_keeps_the_routers_values_unless_it_declares_them_anew(shop, script, old, new, rows):
    script(saved(least="80"), DONE)
    answer = shop.continue_answer(shop.ask("Big orders?", review=True).id, plan=BIG.replace(old, new))
    assert (answer.artifacts["big"].row_count, answer.plan.name, answer.text) == (rows, None, "Done.")


def test_any_doubt_goes_to_the_planner(shop, script):
    doubts = [
        route("plan"),
        route("reply", text=" "),
        route("clarify"),
        route("reply", text="Three.", tables=["shop.orders"]),
        route("reply", text="Hello.", confirm=""),
        saved("absent"),
        saved(),
        saved(least="7.5"),
        saved(least="7", most="9"),
        Reply(route("reply", text="Hello."), "max_tokens"),
        *("", "[]", "null", "{\ud800}", DONE, None),
        *(fail(error) for error in (KeyError("route"), AssertionError(), ModelError("No such model."))),
        *(json.dumps(instance(SCHEMA, pick)) for pick in range(8)),
    ]
    assert schema_fault(SCHEMA) is None
    for doubt in doubts:
        script(doubt, DONE)
        answer = shop.ask("Big orders?")
        assert (answer.text, answer.runs, purposes(script)[-2:]) == ("Done.", [], ["route", "plan"]), doubt


def test_a_saved_plan_that_has_drifted_is_not_reused(shop, make_shop, script, tmp_path):
    sqlite_file(tmp_path / "shop.sqlite", "ALTER TABLE orders RENAME total TO amount")
    script(saved(least="80"), DONE)
    assert make_shop(router=True).ask("Big orders?").plan is None


def test_routing_counts_in_the_budget(make_shop, script):
    script(route("plan"))
    assert "budget is spent" in make_shop(router=True, max_model_calls=1).ask("Totals?").text


def test_a_question_can_be_cancelled_while_it_is_routed(shop, script):
    events = []
    script(lambda request: shop.cancel(events[0].run_id) and route("reply", text="Hello."))
    assert "cancelled" in shop.ask("Hi", on_event=events.append).text
    assert purposes(script) == ["route"]


def test_the_embedded_model_does_not_route(make_shop, script):
    script(DONE)
    assert make_shop(router=True, fast_model="local").ask("Totals?").usage.model_calls == 1


def test_the_planner_is_told_of_an_empty_result(shop, script):
    script(saved(least="1000"), DONE)
    shop.ask("Orders of 1000 or more?")
    assert "A result is empty" in script.prompt


def test_the_planner_sees_similar_saved_plans_and_no_others(shop, script):
    shop.plans.save("weather", '"""Print the forecast."""\nprint("rain")')
    script(route("plan"), DONE)
    shop.ask("Count the big orders")
    assert BIG.rstrip() in script.prompt and "forecast" not in script.prompt
