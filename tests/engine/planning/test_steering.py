import json

import pytest

from planloom.engine.planning.route import CONFIRMATION
from planloom.errors import ClarificationNeeded, ModelError, NotFoundError, UsageError

TOTALS = '''"""Total the orders by customer."""
# %% Add them up
rows = run_sql("SELECT customer, SUM(total) AS total FROM orders GROUP BY 1 ORDER BY 2 DESC", source="shop")
store_table_artifact("totals", "Totals", rows)
'''
REVISED = TOTALS.replace("SUM", "MAX")
BIG = 'store_table_artifact("big", "Big", run_sql("SELECT * FROM artifacts.totals WHERE total > 100"))\n'
COUNT = 'print(len(get_table_artifact("".join(["b", "ig"]))))\n'
WHOLE = TOTALS + BIG + COUNT


def tagged(source):
    return f"<plan>\n{source}</plan>"


@pytest.fixture
def ask(shop, script):
    def answered(question, *sources, thread=None):
        script(*map(tagged, sources), "<answer>Done.</answer>")
        return shop.ask(question, thread=thread)

    return answered


def test_a_revision_is_written_from_the_plan_the_feedback_and_the_notes_and_is_not_run(shop, script):
    shop.notes.add("Amounts are in euros.")
    script(tagged(REVISED))

    assert shop.revise(TOTALS, "Use the largest order").source == REVISED
    assert [request.purpose for request in script.requests] == ["plan"]
    assert all(part in script.prompt for part in (TOTALS, "Use the largest order", "smallest change", "in euros"))
    assert shop.runs.list() == []


def test_a_revision_that_fails_the_check_is_repaired(shop, script):
    script(tagged(REVISED.replace("run_sql", "run_sq")), "<explore>Look.</explore>", "no tag", tagged(REVISED))

    assert shop.revise(TOTALS, "Use the largest order").source == REVISED
    assert 'Did you mean "run_sql"?' in script.requests[1].prompt and "run_sq(" in script.requests[1].prompt
    assert all(TOTALS in request.prompt for request in script.requests)
    assert shop.runs.list() == []


@pytest.mark.parametrize(
    ("words", "told"), [("Total the", "docstring was altered"), ("Add them", "lines were altered")]
)
def test_with_no_feedback_the_prose_may_not_change(shop, script, words, told):
    script(tagged(REVISED.replace(words, "Rank")), tagged(REVISED))

    assert shop.revise(TOTALS).source == REVISED
    assert told in script.prompt


def test_repair_ends_with_what_was_wrong(shop, script):
    script(*[tagged("print(nothing)\n")] * 4)
    with pytest.raises(ModelError, match=r'(?s)4 tries.*"nothing" is not defined'):
        shop.revise(TOTALS, "Change it")


def test_unclear_feedback_is_asked_back(shop, script):
    script("<clarify>Which year?</clarify>")
    with pytest.raises(ClarificationNeeded, match="Which year"):
        shop.revise(TOTALS, "Only that year")


def test_a_revision_may_read_its_threads_artifacts(shop, script, ask):
    thread = ask("Totals?", TOTALS).thread
    script(tagged(BIG))
    assert shop.revise(BIG.replace("100", "5"), "Over 100", thread=thread).source == BIG


@pytest.mark.slow
def test_a_long_plan_is_sent_whole_under_the_ceiling_or_refused(shop, script):
    sent = 0
    for lines in range(1_000, 3_200, 200):
        source = TOTALS + "".join(f"# remark number {number}\n" for number in range(lines))
        script.replies[:] = [tagged(source + "print(nothing)\n"), tagged(source)]
        script.requests.clear()
        try:
            shop.revise(source, "Tidy it")
        except UsageError as error:
            assert "split it" in str(error) and not script.requests
        else:
            sent += 1
            assert all(source in each.prompt and len(each.system + each.prompt) <= 60_000 for each in script.requests)
    assert 0 < sent < 11


def test_bad_arguments_cost_no_model_call(shop, script):
    with pytest.raises(UsageError, match="give feedback"):
        shop.revise("print(1)")
    with pytest.raises(UsageError, match="Feedback is text"):
        shop.revise(TOTALS, 3)
    with pytest.raises(NotFoundError):
        shop.revise(TOTALS, "Change it", thread="thread_none")
    assert script.requests == []


def test_a_self_contained_plan_is_given_back_with_no_model_call(shop, script, ask):
    source = TOTALS + 'print(param("top", 5), param("names", ["acme"]), param("share", 1, type=float))\n'
    answer = ask("Totals?", "print(1 / 0)\n", source)
    script.requests.clear()

    assert shop.plan_from(answer).source == source
    assert script.requests == []


def test_a_conversation_becomes_one_plan_that_can_be_saved(shop, script, ask):
    script("<clarify>By customer or by day?</clarify>")
    thread = shop.ask("Totals?").thread
    ask("By customer", TOTALS, thread=thread)
    ask("An aside", 'print("unrelated")\n', thread=thread)
    ask("Only the big ones", BIG, thread=thread)
    answer = ask("How many?", COUNT, thread=thread)
    ask("Now the largest", REVISED, thread=thread)
    script(tagged(BIG + COUNT), tagged(WHOLE))
    plan = shop.plan_from(answer)

    prompt = script.requests[-2].prompt
    parts = ("Totals?", "or by day?", "By customer\n", TOTALS, "Only the big ones", BIG, "How many?", COUNT)
    assert [prompt.index(part) for part in parts] == sorted(prompt.index(part) for part in parts)
    assert "unrelated" not in prompt and "MAX(" not in prompt
    assert '"totals" is read and not stored first' in script.prompt
    assert shop.run(shop.plans.save("big", plan)).output == "1\n"


def test_a_workspaces_artifact_may_be_read_but_not_in_place_of_the_threads(shop, script, ask):
    shop.run(REVISED)
    assert shop.plan_from(ask("Big ones?", BIG)).source == BIG

    answer = ask("Big totals?", TOTALS, BIG)
    script(tagged(BIG), tagged(TOTALS + BIG))
    assert shop.plan_from(answer).source == TOTALS + BIG


def test_an_artifact_whose_run_is_gone_must_be_kept(shop, ask):
    first = ask("Totals?", TOTALS)
    answer = ask("Big ones?", BIG, thread=first.thread)
    shop.runs.delete(first.runs[0].id)

    with pytest.raises(UsageError, match="planloom artifacts keep totals"):
        shop.plan_from(answer)
    shop.artifacts.put("totals", shop.artifacts.get("totals", thread=first.thread))
    assert shop.plan_from(answer).source == BIG


def test_an_answer_needs_a_successful_plan_and_must_be_the_callers(shop, ask):
    answer = ask("Hello")
    with pytest.raises(UsageError, match="no plan that ran successfully"):
        shop.plan_from(answer)
    with pytest.raises(NotFoundError):
        shop.as_user("ann").plan_from(answer)


def test_the_values_that_an_earlier_plan_ran_with_reach_the_model(shop, script, ask):
    thread = ask("Hello").thread
    shop.run('least = param("least", 1)\n' + TOTALS, params={"least": 77}, thread=thread)
    answer = ask("Big ones?", BIG, thread=thread)
    script(tagged(TOTALS + BIG))
    shop.plan_from(answer)

    assert "77" in script.prompt.partition("It ran with these parameters")[2]


def test_a_saved_plan_that_answered_with_other_values_is_not_given_back_as_it_is(make_shop, script):
    shop = make_shop(router=True, fast_model=script.model)
    shop.plans.save("top", 'print(param("top", 5))\n')
    route = {"route": "saved_plan", "saved_plan": "top", "params": [{"name": "top", "value": "9"}]}
    script(json.dumps(route | {"confirm": CONFIRMATION}), "<answer>Done.</answer>", tagged('print(param("top", 9))\n'))

    assert shop.plan_from(shop.ask("The top nine?")).params["top"].default == 9
