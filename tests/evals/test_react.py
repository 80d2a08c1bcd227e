import json

import pytest

from planloom import FunctionModel, Reply
from planloom.engine.internal import Internals
from planloom.evals import react as baseline
from planloom.models.protocol import TOO_LONG
from tests.support.files import sqlite_file
from tests.support.mailbox import Mailbox

DONE = '<answer>Ada.<rows>[{"name": "Ada"}]</rows></answer>'


def call(tool, **arguments):
    return f"<call>{json.dumps({'tool': tool, 'arguments': arguments})}</call>"


@pytest.fixture
def converse(make_engine, tmp_path):
    """Gives the transcript, the model's requests and the Engine. The last reply is repeated."""
    sqlite_file(
        tmp_path / "shop.sqlite", "CREATE TABLE people (id, name); INSERT INTO people VALUES (1, 'Ada'), (2, 'Bo');"
    )
    (tmp_path / "orders.csv").write_text("person,total\n1,30\n1,12\n2,5\n")
    sources = {"shop": tmp_path / "shop.sqlite", "orders": tmp_path / "orders.csv"}

    def run(*replies, **arguments):
        requests = []

        def reply(request):
            requests.append(request)
            return replies[min(len(requests), len(replies)) - 1]

        engine = make_engine(model=FunctionModel(reply), sources=sources, **arguments)
        return baseline.react(engine, "Who spent most?", Internals(engine).meter()), requests, engine

    return run


def test_several_calls_a_turn_are_journaled_and_their_results_stay_in_context(converse):
    join = "SELECT name, SUM(total) AS spent FROM shop.people JOIN orders ON id = person GROUP BY 1 ORDER BY 1"
    first = "I need totals." + call("run_sql", sql=join) + call("fetch", limit=1)
    second = call("search", query="Bo", source="shop.people.name", mode="keyword")
    transcript, requests, engine = converse(first, second, DONE, tools=Mailbox().tools, notes="Totals are in euros.")

    assert transcript.is_answered
    assert (transcript.outcome.text, transcript.outcome.tables) == ("Ada.", {"answer": [{"name": "Ada"}]})
    assert [engine.runs.get(each).calls[0].name for each in transcript.run_ids] == ["run_sql", "fetch", "search"]
    assert all(text in requests[0].system for text in ("people", "Totals are in euros.", "The newest emails."))
    assert all(text in requests[2].prompt for text in ("I need totals.", '["Ada", 42]\n["Bo", 5]', "[1, true]"))
    assert "Error" not in requests[2].prompt


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (call("run_sql", sql="SELECT nmae FROM people", source="shop"), "nmae"),
        (call("run_sql", query="SELECT 1"), "Bad call of run_sql"),
        (call("fetch", limit="many"), "limit"),
        (call("fecth"), 'Did you mean "fetch"?'),
        (call("mark", email_id=1), 'no tool "mark"'),
        (call("primitives_classify"), 'no tool "primitives_classify"'),
        (call("print(1);fetch"), "no tool"),
        ("<call>fetch()</call>", "not valid JSON"),
        ('<call>{"tool": "fetch", "limit": 1}</call>', "no other keys"),
        ('<call>{"tool": "fetch", "arguments": [1]}</call>', "is an object"),
        ("Let me think.", "no <call> and no <answer>"),
        ("<answer>Ada<rows>[1]</rows></answer>", "an object for each row"),
        ("<answer>Ada<rows>[]</answer>", "not closed"),
        (Reply("<answer>Ad", "max_tokens"), "cut off"),
    ],
)
def test_a_mistake_is_fed_back_and_no_action_is_offered_or_made(converse, reply, error):
    mailbox = Mailbox()
    transcript, requests, _ = converse(reply, DONE, tools=mailbox.tools, actions="allow")

    assert error in requests[1].prompt.replace(getattr(reply, "text", reply), "")
    assert transcript.is_answered
    assert not mailbox.marked
    assert "email_id" not in requests[0].system


def test_an_observation_and_an_answer_that_the_model_made_up_are_dropped(converse):
    made_up = call("run_sql", sql="SELECT 1") + "\nObservation: Zed\n<answer>Zed</answer>"
    transcript, requests, _ = converse(made_up, DONE)

    assert transcript.outcome.text == "Ada."
    assert "Zed" not in requests[1].prompt


def test_a_long_result_is_whole_until_the_window_refuses_it_and_then_says_that_it_is_cut(converse):
    numbers = call("run_sql", sql="SELECT * FROM range(20000)")
    transcript, requests, _ = converse(numbers, Reply("", TOO_LONG), DONE)

    assert "[19999]" in requests[1].prompt
    assert "[19999]" not in requests[2].prompt
    assert "20,000 rows" in requests[2].prompt
    assert "]\n[Cut: " in requests[2].prompt
    assert transcript.is_answered


@pytest.mark.parametrize(
    ("reply", "reason", "calls"),
    [
        ("Hmm.", "No usable reply", baseline.MAX_UNUSABLE),
        (call("nothing"), "No answer was reached", baseline.MAX_TURNS),
        (Reply("", "refusal"), "declined", 1),
        (Reply("", TOO_LONG), "too long", 1),
    ],
)
def test_a_model_that_never_answers_is_stopped_with_the_reason(converse, reply, reason, calls):
    transcript, requests, _ = converse(reply)

    assert not transcript.is_answered
    assert reason in transcript.outcome.text
    assert len(requests) == calls
