import datetime
import hashlib
import time

import pytest

from planloom import FunctionModel
from planloom.errors import NotFoundError, UsageError
from planloom.primitives import row_key
from planloom.primitives.classify import classify

TEAMS = '"Which team?", {}, ["bug", "billing"]'
PLAN = f"print(primitives_classify({TEAMS.format(['crash', 'charge'])}))"
SCHEMA = {"type": "object", "properties": {"due": {"type": "string", "format": "date"}}, "required": ["due"]}


@pytest.fixture
def engine(make_engine):
    return make_engine(model=FunctionModel(lambda request: "bug"))


def test_later_runs_use_a_correction_and_old_runs_stay_as_they_were(engine):
    old = engine.run(PLAN)
    correction = engine.correct(old.calls[0].id, "Billing", row=1, by="reviewer")
    new = engine.run(PLAN)
    assert (correction.input, correction.value, correction.by) == ("charge", "billing", "reviewer")
    assert (new.output, new.calls[0].corrected) == ("['bug', 'billing']\n", [1])
    rows = [tuple(vars(row).values()) for row in engine.corrections.rows(new.calls[0].id)]
    assert rows == [(0, "crash", "bug", False), (1, "charge", "billing", True)]
    assert list(engine.runs.diff(old.id, new.id).causes) == ["model"]
    assert engine.replay(old.id).output == "['bug', 'bug']\n"
    engine.corrections.delete(correction.id)
    assert engine.run(PLAN).output == old.output
    assert engine.replay(new.id).output == new.output
    with pytest.raises(NotFoundError):
        engine.corrections.delete(correction.id)


def test_a_correction_outlives_its_run_the_model_and_the_cache(engine, make_engine):
    run = engine.run(PLAN)
    engine.correct(run.calls[0].id, "billing", row=1)
    engine.runs.delete(run.id)
    engine.gc(cache=True)
    other = make_engine(model=FunctionModel(lambda request: 1 / 0))
    later = other.run(f"print(primitives_classify({TEAMS.format(['charge'])}, on_error='none'))", cache=False)
    assert (later.output, later.usage.model_calls) == ("['billing']\n", 0)


def test_a_correction_follows_its_row_but_not_to_another_question_or_owner(engine):
    call = engine.run(PLAN).calls[0]
    correction = engine.correct(call.id, "billing", row=1)
    run = engine.run(
        f"executor.classify({TEAMS.format(['charge', 'x', 'charge'])})\n"
        f"primitives_classify({TEAMS.format(['x'] * 600 + ['charge'])})\n"
        'primitives_classify("Whose?", ["charge"], ["bug", "billing"])\n'
        'primitives_classify("Which team?", ["charge"], ["bug", "billing", "sales"])\n'
    )
    assert [call.corrected for call in run.calls] == [[0, 2], [600], [], []]
    other = engine.as_user("other")
    assert (other.run(PLAN).calls[0].corrected, other.corrections.list()) == ([], [])
    with pytest.raises(NotFoundError):
        other.correct(call.id, "bug", row=1)
    with pytest.raises(NotFoundError):
        other.corrections.delete(correction.id)


def test_a_loop_that_is_run_ahead_marks_its_corrected_call(make_engine):
    engine = make_engine(model=FunctionModel(lambda request: time.sleep(0.02) or "bug"))
    plan = f"for n in range(30):\n    print(primitives_classify({TEAMS.format('[n]')})[0])"
    engine.correct(engine.run(plan).calls[25].id, "billing")
    run = engine.run(plan, cache=False)
    assert run.output.split().index("billing") == 25
    assert [number for number, call in enumerate(run.calls) if call.corrected] == [25]
    assert run.usage.model_calls == 29


def test_a_row_that_failed_can_be_corrected_and_a_second_correction_replaces_the_first(engine):
    plan = f"print(primitives_extract({SCHEMA}, 'When?', {{'note': 'soon'}}))"
    call = engine.run(plan).calls[0]
    assert (call.status, engine.corrections.rows(call.id)[0].answer) == ("failed", None)
    with pytest.raises(UsageError, match=r"doesn't fit the schema at \$.due"):
        engine.correct(call.id, {"due": "soon"})
    engine.correct(call.id, {"due": "2030-01-01"})
    second = engine.correct(call.id, {"due": datetime.date(2030, 1, 2)})
    assert engine.corrections.list() == [second]
    assert engine.run(plan).output == "{'due': '2030-01-02'}\n"


@pytest.mark.parametrize(
    ("call", "row", "value", "output"),
    [
        ("primitives_summarize('Gist?', ['a', 'b'])", None, "Short.", "Short."),
        ("executor.summarize('Gist?', ['a', 'b'])", 1, "Short.", "['bug', 'Short.']"),
        ("executor.extract({'type': ['integer', 'null']}, 'Count?', ['a'])", 0, None, "[None]"),
        (f"primitives_classify({TEAMS.format(['a'])}, True)", 0, ["billing", "bug"], "[['billing', 'bug']]"),
        (f"primitives_classify({TEAMS.format([None])})", 0, "billing", "['billing']"),
        (f"executor.classify({TEAMS.format('run_sql(query)')})", 0, "billing", "['billing']"),
        (f"primitives_classify({TEAMS.format('run_sql(query, frame=True)')})", 0, "billing", "['billing']"),
    ],
)
def test_every_form_of_call_can_be_corrected(engine, call, row, value, output):
    plan = f"query = \"SELECT DATE '2030-01-01' AS day, 1.5 AS amount\"\nprint({call})"
    engine.correct(engine.run(plan).calls[-1].id, value, row=row)
    run = engine.run(plan)
    assert (run.output.strip(), run.warnings) == (output, [])


@pytest.mark.parametrize(
    ("plan", "value", "row", "message"),
    [
        (PLAN, "biling", 0, "not one of the call's labels"),
        (PLAN, ["bug"], 0, "not one of the call's labels"),
        (PLAN, "bug", None, "Say which row"),
        (PLAN, "bug", -1, "no row -1"),
        (PLAN, "bug", True, "no row True"),
        ("primitives_summarize('Gist?', 'a')", 3, None, "A summary is text"),
        ("primitives_classify('Which?', ['a'], [])", "a", 0, "the call itself is wrong"),
        ("primitives_classify('Which?', 'a', ['a'])", "a", 0, "no list of inputs"),
        ("run_sql('SELECT 1')", "a", 0, "Only a primitive"),
    ],
)
def test_a_bad_correction_is_refused(engine, plan, value, row, message):
    with pytest.raises(UsageError, match=message):
        engine.correct(engine.run(plan).calls[0].id, value, row=row)
    assert engine.corrections.list() == []


@pytest.mark.parametrize("call_id", ["", "call_a_b_0", "\ud800", None])
def test_an_unknown_call_is_not_found(engine, call_id):
    with pytest.raises(NotFoundError, match="No call"):
        engine.corrections.rows(call_id)


def test_the_keys_that_workspaces_keep_never_change():
    def sha256(text):
        return hashlib.sha256(text.encode()).hexdigest()

    question = classify("Which?", [], ["b", "a"])
    assert question.digest == sha256('["classify", "Which?", [{"a": null, "b": null}, {}, false]]')
    assert row_key({"id": 1, "tags": ["é"]}) == sha256('{"id": 1, "tags": ["é"]}')
