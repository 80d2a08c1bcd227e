import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pytest

from planloom import FunctionModel, Plan, RunError, Source, UsageError, action, tool
from tests.support.files import sqlite_file
from tests.support.mailbox import MARK_SPAM


def test_a_run_records_its_output_calls_steps_and_artifacts(mail):
    run = mail.run(MARK_SPAM, actions="allow").raise_for_status()
    assert run.output == "5 emails\ndone\n"
    assert [(call.name, call.kind, call.step, call.line) for call in run.calls[:3]] == [
        ("fetch", "tool", "Fetch", 4),
        ("store_table_artifact", "artifact", "Fetch", 5),
        ("mark", "action", "Move", 11),
    ]
    assert run.calls[2].arguments == {"email_id": 1, "folder": "spam"}
    assert mail.runs.get(run.id) == run
    assert json.loads(json.dumps(run.to_dict()))["artifacts"]["emails"]["row_count"] == 5


def test_an_error_gives_its_line_its_step_and_only_the_plans_frames(engine):
    run = engine.run("# %% Set up\ndef f(x):\n    return 1 / x\n\n# %% Divide\nf(0)\n")
    assert (run.status, run.error.type, run.error.line, run.error.step) == ("failed", "ZeroDivisionError", 3, "Divide")
    assert "planloom" not in run.error.traceback
    with pytest.raises(RunError, match='ZeroDivisionError at line 3 in step "Divide"'):
        run.raise_for_status()


@pytest.mark.parametrize("source", ["x = (", "print('\0')", "x = '\ud800'\nif"])
def test_a_syntax_error_is_a_status(engine, source):
    run = engine.run(source, params={"limit": 1})
    assert (run.status, run.plan.source) == ("failed", source)


def test_a_caught_failure_is_a_warning_and_an_uncaught_one_is_the_error(mail, mailbox):
    mailbox.broken = True
    run = mail.run("for _ in range(3):\n    try:\n        flaky()\n    except ToolError:\n        pass\nflaky()")
    assert run.warnings == [
        "The plan caught a failure of flaky at line 3: flaky failed: ConnectionError: the server is down (3 calls)"
    ]
    assert (run.error.type, run.error.line) == ("ToolError", 6)


def test_a_bad_call_of_a_builtin_gives_the_signature(engine):
    assert "run_sql(sql, params=None, *, source=None, frame=False)" in engine.run("run_sql(1)").error.message
    assert "unexpected keyword argument 'verison'" in engine.run("get_text_artifact('a', verison=1)").error.message


def test_a_denial_cannot_be_caught(mail, mailbox):
    run = mail.run("try:\n    mark(1)\nexcept BaseException:\n    print('caught')", actions="deny")
    assert (run.status, run.error.type, run.error.line, run.output) == ("failed", "ActionDenied", 2, "")
    assert mailbox.marked == []


def test_two_identical_actions_both_happen(mail, mailbox):
    mail.run("mark(1)\nmark(email_id=1)", actions="allow")
    assert mailbox.marked == [1, 1]


def test_an_action_whose_result_cannot_cross_still_counts_as_done(make_engine):
    @action
    def open_ticket():
        return object()

    run = make_engine(tools=[open_ticket]).run("print(open_ticket())", actions="allow")
    assert (run.output, run.calls[0].status) == ("None\n", "succeeded")
    assert "open_ticket was done" in run.warnings[0]


def test_frames_cross_to_and_from_tools(make_engine):
    @tool
    def doubled(frame: pd.DataFrame) -> pd.DataFrame:
        return frame * 2

    plan = "import pandas as pd\nprint(doubled(pd.DataFrame({'n': [1, 2]}))['n'].tolist())"
    assert make_engine(tools=[doubled]).run(plan).output == "[2, 4]\n"


def test_an_error_never_holds_a_password_or_a_key(make_engine, monkeypatch):
    monkeypatch.setenv("CRM_API_KEY", "dummy-0123456789")

    @tool
    def connect():
        raise OSError("postgresql://app:hunter2@localhost/db refused dummy-0123456789")

    run = make_engine(tools=[connect]).run("connect()")
    assert "postgresql://app:***@localhost/db refused ***" in run.error.message


def test_the_clock_and_the_seed_are_recorded_and_can_be_given(engine):
    plan = "import random, datetime\nprint(random.random(), datetime.datetime.now())"
    first = engine.run(plan, timezone="Asia/Tokyo")
    again = engine.run(plan, seed=first.seed, now=first.now, timezone="Asia/Tokyo")
    assert again.output == first.output != engine.run(plan).output
    assert "2026-01-01 09:00" in engine.run(plan, now=datetime(2026, 1, 1, tzinfo=UTC), timezone="Asia/Tokyo").output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action": "allow"}, 'Did you mean "actions"'),
        ({"actions": "yes"}, '"ask", "allow" or "deny"'),
        ({"now": datetime(2026, 1, 1)}, "with a zone"),
        ({"timezone": "Europe/Pariss"}, 'Did you mean "Europe/Paris"'),
        ({"seed": "1"}, "whole number"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_recorded(engine, options, message):
    with pytest.raises(UsageError, match=message):
        engine.run("pass", **options)
    assert engine.runs.list() == []


PARAMS = """from datetime import date
from decimal import Decimal
print(repr([param("n", 1), param("x", 0.5), param("on", False), param("day", date(2024, 1, 31)),
            param("price", Decimal("1.5")), param("tags", []), param("who", None, type=str)]))
"""


def test_parameters_are_converted_where_nothing_is_lost(engine):
    given = {"n": "7", "x": 2, "on": "yes", "day": "2024-02-29", "price": 0.1, "tags": '["a"]', "who": "007"}
    run = engine.run(PARAMS, params=given)
    expected = [7, 2.0, True, date(2024, 2, 29), Decimal("0.1"), ["a"], "007"]
    assert run.output == f"{expected!r}\n"
    assert list(run.params.values()) == expected
    assert engine.run(PARAMS).params["day"] == date(2024, 1, 31)


@pytest.mark.parametrize(
    "given",
    [{"n": 7.5}, {"n": "7.5"}, {"n": True}, {"n": None}, {"x": 2**53 + 1}, {"on": 2}, {"on": "maybe"}, {"who": 7},
     {"day": datetime(2024, 1, 1, 12)}, {"day": "01/02/2024"}, {"tags": "a"}, {"nn": 1}],
)  # fmt: skip
def test_a_lossy_or_unknown_parameter_is_refused_before_anything_runs(engine, given):
    with pytest.raises(UsageError, match=f'"{next(iter(given))}"'):
        engine.run(PARAMS, params=given)
    assert engine.runs.list() == []


def test_a_parameter_needs_a_value_and_a_literal_name(engine):
    with pytest.raises(UsageError, match='"who" has no default'):
        engine.run("param('who', type=str)")
    assert "literal" in engine.run("name = 'a'\nparam(name, 1)").error.message


def test_a_plan_reads_its_goal_steps_and_needs_from_its_source():
    plan = Plan(
        '"""Sum up."""\n# %% First\ntext = """\n# %% not a step\n"""\nget_table_artifact("a")\n# %%\n'
        'store_table_artifact("b", "B", run_sql("SELECT \'artifacts.no\' FROM artifacts.b, artifacts.c"))\n'
        'store_text_artifact("d", "D", "")\nget_text_artifact("d")\n'
    )
    assert (plan.goal, plan.steps, plan.reads) == ("Sum up.", ["First", "Step 2"], ["a", "b", "c"])


def test_the_executor_spelling_gives_json_values(make_engine):
    def model(request):
        return {"classify": "late", "summarize": "short", "extract": '{"n": 1}'}[request.purpose]

    engine = make_engine(model=FunctionModel(model))
    run = engine.run("""
rows = executor.run_sql("SELECT DATE '2024-01-31' AS day")
executor.store_artifact("days", "Days", "table", rows)
executor.store_artifact("note", "Note", "text", "hello")
executor.print(executor.get_artifact("days"), executor.get_artifact("note"))
executor.print(executor.classify(instructions="?", categories=["late", "early"], allow_multiple=False, inputs=["a"]))
executor.print(executor.classify(instructions="?", categories=["late", "early"], inputs_to_classify=["a"]))
executor.print(executor.summarize(instructions="?", inputs=["a"]))
schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
executor.print(executor.extract(json_schema=schema, instructions="?", inputs=["a"]))
""").raise_for_status()
    assert run.output == "[{'day': '2024-01-31'}] hello\n['late']\n['late']\n['short']\n[{'n': 1}]\n"


def test_write_sql_exists_only_beside_a_writable_source_and_is_an_action(make_engine, tmp_path):
    path = tmp_path / "shop.sqlite"
    sqlite_file(path, "CREATE TABLE notes (text)")
    plan = "print(write_sql('INSERT INTO notes VALUES (:text)', {'text': 'a'}, source='shop'))"
    assert make_engine(sources={"shop": path}).run(plan).error.type == "NameError"
    engine = make_engine(sources={"shop": Source(path, writable=True)})
    assert engine.approve(engine.run(plan).id).output == "1\n"
    assert engine.sql("SELECT * FROM notes") == [{"text": "a"}]


def test_events_follow_the_run_and_a_callback_that_fails_does_no_harm(mail):
    events = []

    def watch(event):
        events.append(event)
        raise RuntimeError

    run = mail.run("# %% Fetch\nprint(len(fetch()))", on_event=watch)
    assert run.status == "succeeded"
    assert [(event.type, event.step) for event in events] == [
        ("run_started", None),
        *((kind, "Fetch") for kind in ("step_started", "call_started", "call_finished", "output")),
        ("run_finished", None),
    ]
    assert {event.run_id for event in events} == {run.id}


def test_many_runs_come_back_in_order_and_fail_alone(engine):
    runs = engine.run_many("print(12 // param('n', 1))", [{"n": n} for n in (1, 0, 3, 4, 6)])
    assert [run.output for run in runs] == ["12\n", "", "4\n", "3\n", "2\n"]
    with pytest.raises(UsageError, match=r"params_list\[1\]"):
        engine.run_many("param('n', 1)", [{"n": 1}, {"n": "x"}])
    assert len(engine.runs.list()) == 5


def test_records_stay_usable_after_the_engine_closes(mail, mailbox):
    run = mail.run(MARK_SPAM, actions="allow")
    [listed] = mail.runs.list()
    mail.close()
    assert listed.artifacts["emails"].rows() == mailbox.inbox
    assert listed.calls == run.calls


def test_a_parameter_that_can_be_read_only_once_arrives_whole(engine):
    plan = 'print(param("numbers", type=list))'
    assert engine.run(plan, params={"numbers": iter([1, 2])}).output == "[1, 2]\n"
    assert engine.run_many(plan, [{"numbers": iter([1, 2])}])[0].output == "[1, 2]\n"
