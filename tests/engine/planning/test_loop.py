import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from planloom import action
from planloom.errors import ClarificationNeeded, ConflictError, ModelError, NotFoundError, SettingsError, UsageError
from planloom.models import Reply

TOTALS = '''<plan>
"""Total the orders by customer."""
# %% Add them up
rows = run_sql("SELECT customer, SUM(total) AS total FROM orders GROUP BY 1 ORDER BY 2 DESC", source="shop")
store_table_artifact("totals", "Totals", rows)
print("customers:", len(rows))
</plan>'''
DONE = "<answer>Done.</answer>"
CITING = '<answer>acme.\n<artifact identifier="totals" /></answer>'


@pytest.fixture
def sent():
    return []


@pytest.fixture
def make_mailer(make_shop, sent):
    @action
    def send(to: str) -> None:
        """Send a note."""
        sent.append(to)

    return lambda **arguments: make_shop(tools=[send], **arguments)


def test_a_question_becomes_a_plan_a_run_and_an_answer(shop, script):
    script(TOTALS, CITING)
    events = []
    answer = shop.ask("Who spent most?", on_event=events.append)

    assert (answer.status, answer.warnings, answer.usage.model_calls) == ("answered", [], 2)
    assert answer.artifacts["totals"].rows()[0] == {"customer": "acme", "total": 160}
    assert answer.plan.steps == ["Add them up"]
    assert "customers: 2" in script.prompt and '["acme", 160]' in script.prompt
    assert script.requests[0].system == script.requests[1].system
    own = [event.type for event in events if event.run_id == answer.id]
    assert own == ["answer_started", "model_started", "plan_written", "model_started", "answer_finished"]
    assert events[0].data == {"question": "Who spent most?", "thread": answer.thread}
    assert {event.run_id for event in events} == {answer.id, answer.runs[0].id}
    assert json.loads(json.dumps(answer.to_dict()))["status"] == "answered"


def test_a_plan_is_repaired_from_the_check_and_then_from_its_error(shop, script):
    script(TOTALS.replace("SUM(total)", "SUM(totl)"), "<plan>\n# %% Divide\nprint(1 / 0)\n</plan>", TOTALS, CITING)
    answer = shop.ask("Who spent most?")

    assert [run.status for run in answer.runs] == ["failed", "succeeded"]
    assert 'Did you mean "total"' in script.requests[1].prompt
    assert 'ZeroDivisionError at line 2 in step "Divide"' in script.requests[2].prompt


def test_a_parameter_with_no_default_is_sent_back(shop, script):
    script('<plan>print(param("year"))</plan>', TOTALS, DONE)
    assert len(shop.ask("Totals?").runs) == 1
    assert '"year" needs a default' in script.requests[1].prompt


def test_repairs_are_limited_and_the_failure_says_what_was_tried(shop, script):
    script(*['<plan>"""Divide."""\n1 / 0</plan>'] * 7)
    answer = shop.ask("Divide")
    assert (answer.status, len(answer.runs)) == ("failed", 6)
    assert "No plans are left" in script.prompt and "6. Divide: failed, ZeroDivisionError" in answer.text


def test_the_planner_can_say_that_it_cannot_answer(shop, script):
    script('<answer status="failed">There is no weather data.</answer>')
    answer = shop.ask("Will it rain?")
    assert (answer.status, answer.text, answer.plan) == ("failed", "There is no weather data.", None)


def test_an_answer_after_a_failed_plan_carries_a_warning(shop, script):
    script("<plan>1 / 0</plan>", DONE)
    assert "did not succeed" in shop.ask("Divide").warnings[0]


def test_an_unusable_reply_is_asked_for_again_three_times(shop, script):
    script("No tag.", Reply("<plan>print(1)</plan>", "max_tokens"), "Still none.")
    answer = shop.ask("Totals?")
    assert (answer.status, answer.runs) == ("failed", [])
    assert "no usable reply" in answer.text and "was cut off" in script.prompt


def test_a_refusal_fails_the_question_at_once(shop, script):
    script(Reply("", "refusal"))
    assert "declined" in shop.ask("Totals?").text


def test_an_answer_that_points_at_no_artifact_is_sent_back_once(shop, script):
    script(CITING, CITING)
    answer = shop.ask("Totals?")
    assert "don't exist: totals" in script.prompt
    assert answer.status == "answered" and '"totals"' in answer.warnings[0]


def test_one_budget_covers_planning_and_runs_across_a_pause(make_shop, script):
    engine = make_shop(max_model_calls=2)
    script('<plan>primitives_summarize("Shorten", input="text")</plan>', "short")
    answer = engine.continue_answer(engine.ask("Shorten it", review=True).id)
    assert (answer.status, answer.usage.model_calls) == ("failed", 2)
    assert "max_model_calls" in answer.text


def test_with_no_model_asking_raises_and_starts_no_thread(engine):
    with pytest.raises(SettingsError, match="needs a language model"):
        engine.ask("Totals?")
    assert engine.threads.list() == []


@pytest.mark.parametrize("question", ["", " \n", None, "x" * 12_001], ids=["empty", "blank", "none", "long"])
def test_a_bad_question_is_refused(shop, question):
    with pytest.raises(UsageError, match="question"):
        shop.ask(question)


def test_a_question_stopped_by_the_provider_is_taken_up_without_running_its_plan_again(shop, script):
    def refuse(request):
        raise ModelError("The key was refused.")

    script(TOTALS, refuse, CITING)
    with pytest.raises(ModelError, match="key was refused"):
        shop.ask("Totals?", key="k")
    assert "interrupted" in shop.threads.list()[0].answers[0].text
    answer = shop.ask("Totals?", key="k")
    assert (answer.status, len(answer.runs), answer.usage.model_calls) == ("answered", 1, 2)


def test_requests_with_one_key_share_one_answer(shop, script):
    script(TOTALS, DONE)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: shop.ask("Totals?", key="k"), range(4)))
    assert {(answer.id, answer.status) for answer in answers} == {(answers[0].id, "answered")}
    with pytest.raises(ConflictError, match="other arguments"):
        shop.ask("Something else?", key="k")


def test_a_reviewed_plan_runs_as_edited_in_another_engine_and_its_repair_is_reviewed_too(make_shop, script):
    script(TOTALS, TOTALS, DONE)
    paused = make_shop().ask("Totals?", review=True)
    assert (paused.status, paused.runs) == ("needs_review", [])

    engine = make_shop()
    again = engine.continue_answer(paused.id, plan="print('mine')\nmissing_name")
    assert (again.status, again.runs[0].output) == ("needs_review", "mine\n")
    assert "The user edited it" in script.prompt
    answer = engine.continue_answer(paused.id)
    assert answer.status == engine.continue_answer(paused.id).status == "answered"
    with pytest.raises(ConflictError, match="not waiting for a review"):
        engine.continue_answer(paused.id, plan="print(1)")


def test_an_answer_waits_for_approval_and_goes_on_in_another_engine(make_mailer, script, sent):
    script('<plan>send("a")\nsend("b")</plan>', DONE)
    paused = make_mailer().ask("Send")
    assert [call.arguments["to"] for call in paused.pending] == ["a", "b"]

    engine = make_mailer()
    assert (engine.continue_answer(paused.id).status, sent) == ("needs_approval", [])
    engine.approve(paused.runs[-1].id)
    answer = engine.continue_answer(paused.id)
    assert (answer.status, answer.pending, sent) == ("answered", [], ["a", "b"])
    assert "send: 2 in all" in script.prompt


def test_the_planner_is_told_why_actions_were_rejected(make_mailer, script, sent):
    script('<plan>send("a")</plan>', "<answer>Nothing was sent.</answer>")
    engine = make_mailer()
    paused = engine.ask("Send")
    engine.reject(paused.runs[-1].id, reason="Wrong address")
    assert (engine.continue_answer(paused.id).status, sent) == ("answered", [])
    assert "Wrong address" in script.prompt


def test_a_repair_does_not_repeat_an_action(make_mailer, script, sent):
    script('<plan>send("a")\n1 / 0</plan>', '<plan>send("a")</plan>', DONE)
    assert (make_mailer().ask("Send", actions="allow").status, sent) == ("answered", ["a"])
    assert "send: 1 in all" in script.prompt


DIES_IN_AN_ACTION = """
import os, sys
from planloom import Engine, FunctionModel, action

@action
def send(to: str) -> None:
    os._exit(9)

model = FunctionModel(lambda request: '<plan>send("a")</plan>')
Engine(sys.argv[1], sources={"shop": sys.argv[2]}, tools=[send], model=model, router=False).ask("Send", actions="allow")
"""


@pytest.mark.slow
def test_a_question_whose_process_died_in_an_action_waits_until_that_is_resolved(make_mailer, script, sent, tmp_path):
    command = [sys.executable, "-c", DIES_IN_AN_ACTION, tmp_path / "workspace", tmp_path / "shop.sqlite"]
    assert subprocess.run(command).returncode == 9

    engine = make_mailer()
    paused = engine.continue_answer(engine.threads.list()[0].answers[0].id)
    assert (paused.status, paused.runs[0].status) == ("needs_approval", "in_doubt")
    engine.resolve(paused.runs[0].id, happened=True)
    script(DONE)
    answer = engine.continue_answer(paused.id)
    assert (answer.status, len(answer.runs), sent) == ("answered", 1, [])


def test_the_next_question_cancels_what_the_thread_had_pending(make_mailer, script, sent):
    script('<plan>send("a")</plan>', DONE)
    engine = make_mailer()
    paused = engine.ask("Send")
    engine.ask("Never mind", thread=paused.thread)
    with pytest.raises(ConflictError):
        engine.approve(paused.runs[-1].id)
    answer = engine.continue_answer(paused.id)
    assert (answer.status, answer.runs[0].status, sent) == ("failed", "cancelled", [])


def test_a_question_can_be_cancelled_while_it_waits_for_the_model(shop, script):
    events, release = [], threading.Event()

    def hang(request):
        shop.cancel(events[0].run_id)
        release.wait()
        return TOTALS

    script(hang)
    answer = shop.ask("Totals?", on_event=events.append)
    release.set()
    assert (answer.status, answer.runs) == ("failed", []) and "cancelled" in answer.text


def test_cancelling_a_question_stops_its_run(shop, script):
    events = []

    def cancel_at_the_run(event):
        events.append(event)
        if event.run_id != events[0].run_id:
            shop.cancel(events[0].run_id)

    script("<plan>while True: pass</plan>")
    answer = shop.ask("Spin", on_event=cancel_at_the_run)
    assert (answer.status, answer.runs[0].status) == ("failed", "cancelled")


def test_a_clarification_is_answered_by_the_next_question(shop, script):
    script("<clarify>By count or by value?</clarify>", DONE)
    asked = shop.ask("Who is the best customer?")
    assert (asked.status, asked.text) == ("needs_clarification", "By count or by value?")
    with pytest.raises(ConflictError, match=asked.thread):
        shop.continue_answer(asked.id)
    shop.ask("By value", thread=asked.thread)
    assert "Who is the best customer?" in script.prompt and "By count or by value?" in script.prompt


def test_exploring_gives_the_planner_artifacts_and_a_report_but_not_the_probing(shop, script):
    probe = """<plan>
print("probe " + "chatter")
store_table_artifact("found_names", "Names", run_sql("SELECT DISTINCT customer FROM shop.orders ORDER BY 1"))
</plan>"""
    script("<explore>How are names spelled?</explore>", probe, "<answer>In lower case.</answer>")
    script('<plan>print(len(get_table_artifact("found_names")))</plan>', DONE)
    answer = shop.ask("What did ACME spend?")

    assert [request.purpose for request in script.requests] == ["plan", "explore", "explore", "plan", "plan"]
    assert "probe chatter" in script.requests[2].prompt
    brief = script.requests[3].prompt
    assert "In lower case." in brief and '["globex"]' in brief and "chatter" not in brief
    assert [run.output for run in answer.runs] == ["2\n"] and answer.usage.model_calls == 5


def test_exploring_never_acts_and_its_probes_are_limited(make_mailer, script, sent):
    script("<explore>Try it</explore>", *['<plan>send("a")</plan>'] * 5, DONE)
    assert (make_mailer().ask("Look", actions="allow").status, sent) == ("answered", [])
    assert "wrote no report" in script.prompt


def test_plan_writes_a_checked_plan_and_leaves_no_trace(shop, script):
    script(DONE, "<plan>run_sqll('SELECT 1')</plan>", TOTALS)
    assert shop.plan("Totals?").goal == "Total the orders by customer."
    assert shop.runs.list() == shop.threads.list() == []


def test_plan_may_explore_without_a_thread_and_may_ask_back(shop, script):
    script("<explore>Look</explore>", TOTALS, "<answer>See totals.</answer>", "<clarify>Which year?</clarify>")
    with pytest.raises(ClarificationNeeded, match="Which year"):
        shop.plan("Totals?")
    assert '["acme", 160]' in script.prompt and shop.artifacts.list() == []


def test_a_follow_up_builds_on_its_own_thread_only(make_shop, script):
    script(TOTALS, DONE, CITING, DONE)
    first = make_shop().ask("Who spent most?")
    follow_up = make_shop().ask("Show that again", thread=first.thread)
    assert "Total the orders by customer." in script.prompt and '["acme", 160]' in script.prompt
    assert follow_up.artifacts["totals"].digest == first.artifacts["totals"].digest
    make_shop().ask("Hello")
    assert "totals" not in script.prompt


def test_threads_are_listed_by_last_use_and_deleted_with_all_that_they_hold(shop, script):
    script(TOTALS, DONE, DONE, DONE)
    first, second = shop.ask("One\n  question"), shop.ask("Two")
    shop.ask("Three", thread=first.thread)
    threads = shop.threads.list()
    assert [(thread.title, len(thread.answers)) for thread in threads] == [("One question", 2), ("Two", 1)]
    assert json.loads(json.dumps(threads[0].to_dict()))["answers"][1]["question"] == "Three"

    shop.threads.delete(first.thread)
    assert [thread.id for thread in shop.threads.list()] == [second.thread] and shop.runs.list() == []
    with pytest.raises(NotFoundError):
        shop.continue_answer(first.id)
    with pytest.raises(NotFoundError, match=r'No artifact "totals"\.$'):
        shop.artifacts.get("totals")


def test_another_owner_finds_neither_the_thread_nor_the_answer(shop, script):
    script(TOTALS)
    paused, other = shop.ask("Totals?", review=True), shop.as_user("other")
    for reach in (
        lambda: other.ask("And?", thread=paused.thread),
        lambda: other.plan("And?", thread=paused.thread),
        lambda: other.continue_answer(paused.id),
        lambda: other.cancel(paused.id),
        lambda: other.threads.delete(paused.thread),
    ):
        with pytest.raises(NotFoundError):
            reach()
    assert shop.threads.get(paused.thread).answers[0].status == "needs_review"
