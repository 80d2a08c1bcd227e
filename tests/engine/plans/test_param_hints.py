import pytest

from planloom import UsageError


@pytest.mark.parametrize("kind", ["date", "time", "datetime", "timedelta", "list", "dict"])
def test_a_refused_parameter_is_shown_a_spelling_that_works(engine, kind):
    plan = f'from datetime import date, datetime, time, timedelta\nparam("x", type={kind})'
    with pytest.raises(UsageError, match="Write it like") as refused:
        engine.run(plan, params={"x": "10/03/2025"})
    example = str(refused.value).partition("Write it like ")[2].removesuffix(".")
    assert engine.run(plan, params={"x": example}).status == "succeeded"
