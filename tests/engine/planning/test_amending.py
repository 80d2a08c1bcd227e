import asyncio
import itertools
import threading
from datetime import date

import pytest

from planloom import Answer, ConflictError, FunctionModel, ModelError, NotFoundError, Run, UsageError, action
from tests.support.server import serving

TOTALS = '''"""Total the orders."""
least = param("least", 0, choices=[0, 50], description="The smallest order that counts")
sql = "SELECT customer, SUM(total) AS total FROM shop.orders WHERE total >= :n GROUP BY 1 ORDER BY 1"
rows = run_sql(sql, {"n": least})
store_table_artifact("totals", "Totals", rows)
print(sum(row["total"] for row in rows))
'''
MAILS = 'for to in "abcde":\n    send(to, {"subject": "Hello"})\n'


def plan(source):
    return f"<plan>\n{source}</plan>"


@pytest.fixture
def shop(make_shop, mailbox):
    return make_shop(tools=mailbox.tools)


@pytest.fixture
def answer(shop, script):
    script(plan(TOTALS), "<answer>240 in all.</answer>")
    return shop.ask("What did we sell?")


def test_a_switch_is_a_turn_of_the_thread_and_costs_one_model_call(shop, script, answer):
    [assumption] = answer.assumptions
    assert (assumption.name, assumption.value, assumption.choices) == ("least", 0, [0, 50])
    script("<answer>200 in all.</answer>")
    amended = shop.amend(answer.id, params={"least": "50"})
    assert isinstance(amended, Answer)
    assert (amended.text, amended.amends, amended.usage.model_calls) == ("200 in all.", answer.id, 1)
    assert (amended.assumptions[0].value, amended.warnings) == (50, [])
    assert amended.changes == [
        "least is now 50, and was 0.",
        'The output now says "200", in place of "240".',
        '"totals" has 1 row changed. Where customer is acme, total is now 120, and was 160.',
    ]
    assert "240 in all." in script.prompt
    assert shop.threads.get(answer.thread).answers[1].to_dict() == amended.to_dict()
    assert (amended.runs[0].seed, amended.runs[0].now) == (answer.runs[0].seed, answer.runs[0].now)
    shop.replay(amended.runs[0].id)


def test_a_result_of_one_row_has_its_old_and_new_values_named(engine):
    run = engine.run('store_table_artifact("t", "T", [{"n": param("n", 1), "twice": 2 * param("n")}])')
    assert engine.amend(run.id, params={"n": 4}).changes[1:] == [
        '"t" has 1 row changed: n is now 4, and was 1; twice is now 8, and was 2.'
    ]


def test_what_follows_uses_the_amended_plan(shop, script, answer):
    script("<answer>200.</answer>", "<answer>Yes.</answer>")
    amended = shop.amend(answer.id, params={"least": 50})
    assert shop.plan_from(amended).source == TOTALS.replace('"least", 0', '"least", 50')
    note = shop.notes.add(amended.assumptions[0].note)
    shop.ask("Sure?", thread=answer.thread)
    assert '{"least": 50}' in script.prompt
    assert note.text in script.prompt


@pytest.mark.parametrize("reply", [ModelError("down"), plan("print(1)"), "no tag"])
def test_the_result_stands_when_the_model_cannot_reword_it(shop, script, answer, reply):
    script(reply)
    amended = shop.amend(answer.id, params={"least": 50})
    assert (amended.status, script.replies) == ("answered", [])
    assert amended.text == '```\n200\n```\n\n<artifact identifier="totals" />'
    assert "did not reword" in amended.warnings[0]


def test_an_engine_with_no_model_amends(answer, make_shop):
    assert "200" in make_shop(model=None).amend(answer.id, params={"least": 50}).text


def test_a_switch_reaches_the_earlier_plan_that_the_answer_rests_on(shop, script):
    script(plan("print('looking')"), plan(TOTALS), plan('print(get_table_artifact("totals")[0]["total"])\n'))
    script("<answer>160.</answer>", "<answer>120.</answer>", "<answer>160.</answer>")
    answer = shop.ask("What did acme buy?")
    amended = shop.amend(answer.id, params={"least": 50})
    assert [run.output for run in amended.runs] == ["200\n", "120\n"]
    assert [run.output for run in shop.amend(amended.id, params={"least": 0}).runs] == ["240\n", "160\n"]


def test_an_edit_withdraws_the_approval_that_waited(shop, script, mailbox):
    script(plan(MAILS), "<answer>Sent.</answer>")
    answer = shop.ask("Mail them")
    amended = shop.amend(answer.id, plan=MAILS.replace("Hello", "Hi"))
    assert [call.arguments["extra"] for call in amended.pending] == [{"subject": "Hi"}] * 5
    with pytest.raises(ConflictError):
        shop.approve(answer.runs[0].id)
    first = shop.threads.get(answer.thread).answers[0]
    assert (first.status, first.runs[0].decisions[0].verdict) == ("failed", "withdrawn")
    assert "An amendment took its place" in first.text
    shop.approve(amended.runs[0].id)
    assert (shop.continue_answer(amended.id).text, mailbox.sent) == ("Sent.", list("abcde"))


def test_amending_the_original_again_withdraws_the_first_amendment(shop, mailbox):
    run = shop.run(MAILS)
    first, second = (shop.amend(run.id, plan=MAILS.replace("Hello", word)) for word in ("Hi", "Hey"))
    assert [shop.runs.get(each.id).status for each in (run, first, second)] == ["cancelled"] * 2 + ["needs_approval"]


def test_a_failed_amendment_is_not_repaired_and_says_what_it_did(shop, script, mailbox, answer):
    amended = shop.amend(answer.id, plan=MAILS + "1 / 0\n")
    shop.approve(amended.runs[0].id)
    failed = shop.continue_answer(amended.id)
    assert failed.status == "failed"
    assert "ZeroDivisionError" in failed.text
    assert "send 5 times" in failed.text
    script("<answer>Sent.</answer>")
    assert (shop.amend(failed.id, plan=MAILS).status, mailbox.sent) == ("answered", list("abcde"))


def test_a_review_after_a_failure_says_what_was_done(shop, script):
    script(plan(MAILS), plan("print(1)\n"))
    answer = shop.ask("Mail them", review=True, actions="allow")
    text = shop.continue_answer(answer.id, plan=MAILS + "1 / 0\n").text
    assert "ZeroDivisionError" in text
    assert "send 5 times" in text


def test_a_plan_under_review_can_be_amended(shop, script):
    script(plan(TOTALS), "<answer>200.</answer>")
    answer = shop.ask("What did we sell?", review=True)
    assert shop.amend(answer.id, params={"least": 50}).runs[0].output == "200\n"
    assert shop.continue_answer(answer.id).status == "failed"


def test_a_questions_run_gives_a_run_and_a_turn(shop, script, answer):
    script("<answer>200.</answer>")
    run = asyncio.run(shop.amend_async(answer.runs[0].id, params={"least": 50}))
    assert isinstance(run, Run)
    assert shop.threads.get(answer.thread).answers[-1].runs[0].id == run.id


def test_completed_actions_are_inherited_and_new_ones_wait_even_under_allow(shop, mailbox):
    run = shop.run(MAILS, actions="allow")
    amended = shop.amend(run.id, plan=MAILS.replace("abcde", "abcdef"))
    assert (amended.amends, [call.arguments["to"] for call in amended.pending]) == (run.id, ["f"])
    assert len(amended.done) == 5
    shop.runs.delete(run.id)
    assert (shop.approve(amended.id).status, mailbox.sent) == ("succeeded", list("abcdef"))
    assert shop.amend(amended.id, plan=MAILS).changes == ["The result is the same."]
    assert len(mailbox.sent) == 6


@pytest.mark.parametrize(("cache", "model_id"), [(True, "m"), (False, "m"), (True, None)])
def test_unchanged_model_calls_are_not_paid_again(make_engine, cache, model_id):
    count = itertools.count()
    engine = make_engine(model=FunctionModel(lambda request: f"wording {next(count)}", id=model_id))
    source = 'for i in range(param("n", 2)):\n    print(primitives_summarize("Write", f"customer {i}"))'
    run = engine.run(source, cache=cache)
    amended = engine.amend(run.id, params={"n": 3})
    assert (amended.usage.model_calls, amended.output) == (1, run.output + "wording 2\n")
    engine.correct(amended.calls[0].id, "Dear customer")
    assert engine.amend(amended.id, params={}).output.startswith("Dear customer\n")


@pytest.mark.parametrize("start", [[], [{"n": 0}]])
def test_an_amendment_does_not_extend_an_artifact_twice(engine, start):
    if start:
        engine.artifacts.put("log", start)
    source = 'try:\n    log = get_table_artifact("log")\nexcept ToolError:\n    log = []\n'
    run = engine.run(source + 'store_table_artifact("log", "Log", log + [{"n": param("n", 1)}])')
    for number in (2, 3):
        amended = engine.amend(run.id, params={"n": number})
        assert engine.artifacts.get("log").rows() == [*start, {"n": number}]
        assert not any("Version" in warning for warning in amended.warnings)


def test_a_parameter_keeps_its_value_until_the_edit_declares_it_differently(engine):
    source = 'from datetime import date\nprint(param("day", date(2025, 1, 1)), param("n", 1))\n'
    run = engine.run(source, params={"day": "2025-03-04", "n": 5})
    assert engine.amend(run.id, plan=source.replace('"n", 1', '"n", 2')).params == {"day": date(2025, 3, 4), "n": 2}


def test_a_refused_amendment_withdraws_nothing(shop, script):
    script(plan(TOTALS + MAILS))
    answer = shop.ask("Mail them")
    for change in ({}, {"params": {"least": 7}}, {"params": {"nope": 1}}, {"params": [1]}):
        for amended in (answer.id, answer.runs[0].id):
            with pytest.raises(UsageError):
                shop.amend(amended, **change)
    for amended in (answer.id, answer.runs[0].id):
        with pytest.raises(NotFoundError):
            shop.as_user("other").amend(amended, plan="print(1)")
    assert [each.status for each in shop.threads.get(answer.thread).answers] == ["needs_approval"]


def test_a_run_that_is_acting_cannot_be_amended(make_engine):
    begun, go = threading.Event(), threading.Event()

    @action
    def pay() -> None:
        begun.set()
        assert go.wait(30)

    engine = make_engine(tools=[pay])
    run = engine.run("pay()")
    approver = threading.Thread(target=engine.approve, args=[run.id])
    approver.start()
    assert begun.wait(30)
    with pytest.raises(ConflictError, match="still running"):
        engine.amend(run.id, plan="pay()")
    go.set()
    approver.join()


def test_an_amendment_keeps_the_access_of_its_original(shop):
    run = shop.as_user("a", sources=[], tools=[]).run("print(1)")
    assert shop.as_user("a").amend(run.id, plan='run_sql("FROM shop.orders")').status == "failed"


def test_over_http(shop, script, answer, mailbox):
    script("<answer>200.</answer>")
    with serving(shop) as client:
        request = {"json": {"params": {"least": 50}}, "headers": {"Idempotency-Key": "once"}}
        jobs = [client.post(f"/v1/answers/{answer.id}/amend?wait=true", **request).json() for _ in range(2)]
        assert jobs[0]["id"] == jobs[1]["id"]
        assert (jobs[1]["result"]["text"], jobs[1]["result"]["assumptions"][0]["value"]) == ("200.", 50)
        run = client.post(f"/v1/runs/{answer.runs[0].id}/amend?wait=true", json={"source": MAILS}).json()
        run = client.get(f"/v1/jobs/{run['id']}").json()["result"]
        assert (run["amends"], len(run["pending"])) == (answer.runs[0].id, 5)
        assert client.post(f"/v1/runs/{run['id']}/reject", json={"calls": []}).status_code == 409
        assert client.post(f"/v1/runs/{answer.id}/amend", json={"source": ""}).status_code == 404
