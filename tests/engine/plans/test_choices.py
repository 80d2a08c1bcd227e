from datetime import date
from decimal import Decimal

import pytest

from planloom import Plan, UsageError

BASIS = 'print(param("basis", "net", choices=["net", "gross"], description="Whether refunds are taken off"))'


def test_a_plan_lists_its_choices_and_runs_with_any_of_them(engine):
    assert Plan(BASIS).to_dict()["params"]["basis"]["choices"] == ["net", "gross"]
    assert Plan('param("top", 5)').params["top"].choices is None
    assert engine.check(BASIS) == []
    run = engine.run(BASIS, params={"basis": "gross"})
    assert (engine.run(BASIS).output, run.output, engine.replay(run.id).output) == ("net\n", "gross\n", "gross\n")


def test_another_value_is_refused_before_anything_runs(engine):
    with pytest.raises(UsageError, match=r'"basis" must be one of "net", "gross", not .gros.\. Did you mean "gross"'):
        engine.run(BASIS, params={"basis": "gros"})
    assert engine.runs.list() == []


@pytest.mark.parametrize(
    ("declared", "given", "value"),
    [
        ("True, choices=[True, False]", "no", False),
        ("30, choices=(30, 90)", "90", 90),
        ("1, choices=[0.5, 1]", "0.5", 0.5),
        ("1, choices=[0.5, 1]", 1, 1.0),
        ('5, choices=[5, "all"]', "5", 5),
        ('5, choices=[5, "all"]', "all", "all"),
        ('1, choices=[1, "1"]', "1", "1"),
        ('"EU", choices=["EU", None]', None, None),
        ('"EU", choices=["EU", None]', "None", None),
        ('None, choices=["EU", "US"]', "US", "US"),
        ("choices=[1, 2]", "2", 2),
        ('"0.1", type=Decimal, choices=["0.1", "0.25"]', 0.25, Decimal("0.25")),
        ("date(2024, 1, 1), choices=[date(2024, 1, 1), date(2024, 4, 1)]", "2024-04-01", date(2024, 4, 1)),
        ('["paid"], choices=[["paid"], ["paid", "open"]]', '["paid", "open"]', ["paid", "open"]),
    ],
)
def test_a_choice_may_be_given_as_text_and_keeps_its_type(engine, declared, given, value):
    plan = f'from datetime import date\nfrom decimal import Decimal\nprint(repr(param("x", {declared})))'
    assert engine.run(plan, params={"x": given}).output == f"{value!r}\n"


@pytest.mark.parametrize("given", [True, None, 1.5, "", [1], "sNaN"])
def test_what_only_resembles_a_choice_is_refused(engine, given):
    with pytest.raises(UsageError, match="must be one of 1, 2"):
        engine.run('param("x", 1, choices=[1, 2])', params={"x": given})


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ('"all", choices=["net", "gross"]', "must be one of its choices"),
        ('"net", choices=[]', "a list of literals"),
        ('"net", choices="net"', "a list of literals"),
        ('"net", choices=[str(n) for n in range(3)]', "a list of literals"),
        ('1, type=int, choices=[1, "many"]', "takes int"),
    ],
)
def test_a_faulty_declaration_fails_the_check_and_the_run(engine, declared, message):
    plan = f'print("started")\nparam("x", {declared})'
    [problem] = engine.check(plan)
    run = engine.run(plan)
    assert (problem.line, run.status, run.output) == (2, "failed", "")
    assert message in problem.message and message in run.error.message
