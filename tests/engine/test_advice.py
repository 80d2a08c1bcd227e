"""An error about a limit names its setting only to someone who can change it."""

import pytest

from tests.support.scripted import Script

LIMITS = [
    ({"max_model_calls": 2}, 'primitives_summarize("?", inputs=["a", "b", "c"])'),
    ({"max_calls": 2}, 'for n in range(3):\n    run_sql(f"SELECT {n} AS n")'),
    ({"max_output_mb": 0.01}, 'print("x" * 20_000)'),
]


@pytest.mark.parametrize(("settings", "plan"), LIMITS, ids=lambda value: next(iter(value)))
def test_the_operator_is_told_the_setting_and_a_user_is_not(make_engine, settings, plan):
    (setting,), engine = settings, make_engine(model=Script(summarize="short").model, **settings)
    own, theirs = engine.run(plan).error, engine.as_user("ana").run(plan).error
    assert own.type == theirs.type == "LimitError"
    assert own.message.startswith(f"{theirs.message} Advice: ") and setting in own.message
    assert setting not in theirs.message


def test_the_planner_is_told_the_limit_and_not_its_setting(make_engine):
    script = Script('<plan>print("x" * 20_000)</plan>', '<answer status="failed">Too long.</answer>')
    make_engine(model=script.model, router=False, max_output_mb=0.01).ask("Print?")
    assert "printed more than 0.01 MB" in script.requests[-1].prompt
    assert "max_output_mb" not in script.requests[-1].prompt


def test_a_users_spent_question_names_no_setting(make_engine):
    engine = make_engine(model=Script("<plan>print(1)</plan>").model, router=False, max_model_calls=1)
    text = engine.as_user("ana").ask("One?").text
    assert "the limit is 1" in text and "max_model_calls" not in text and "What was tried" in text
