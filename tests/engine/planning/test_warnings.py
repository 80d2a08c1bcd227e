"""Doubts about data become one warning for each kind, and advice about options reaches no model."""

import pytest

from planloom.data import Doubt
from planloom.data.doubts import warning_lines

DONE = "<answer>Done.</answer>"
NAN = "[{%s: float('nan')}, {%s: 1.0}]"


def reading(*columns):
    """A plan that meets one kind of doubt in each of these columns."""
    return "\n".join(
        f"store_table_artifact('t', 'T', {NAN % (repr(name), repr(name))})\nget_table_artifact('t', frame=True)"
        for name in columns
    )


def test_a_kind_of_doubt_is_one_line_and_the_trace_has_each_case(engine, tmp_path):
    run = engine.run(reading(*(f"column_{n}" for n in range(30))))
    [warning] = run.warnings
    assert "30 cases" in warning and len(warning) < 200
    details = [doubt for call in engine.runs.get(run.id).calls for doubt in call.doubts]
    assert len(details) == 30 and '"column_29"' in details[-1]
    replayed = engine.replay(engine.runs.export(run.id, tmp_path / "run.zip"))
    assert replayed.status == "succeeded" and replayed.calls[1].doubts == details[:1]


def test_an_answer_has_one_line_for_a_kind_that_several_of_its_plans_met(shop, script):
    script(f"<plan>{reading('first')}</plan>", f"<plan>{reading('second', 'first')}</plan>", DONE)
    answer = shop.ask("Any gaps?")
    [warning] = answer.warnings
    assert warning.count('"first"') == warning.count('"second"') == 1
    assert shop.threads.get(answer.thread).answers[0].warnings == [warning]


def test_many_tables_are_counted_and_advice_is_given_once():
    doubts = [Doubt("Rows are hidden", "Row 3 is\nhidden.", None, "Unhide it.", f"book.t{n}") for n in range(52)]
    assert warning_lines([*doubts, Doubt("Other", "One more.")]) == [
        "Rows are hidden (52 cases, in book.t0, book.t1, book.t2 and 49 more). The first: book.t0: Row 3 is hidden. "
        "Advice: Unhide it.",
        "One more.",
    ]


@pytest.fixture
def ambiguous(make_shop, tmp_path):
    (path := tmp_path / "sales.csv").write_text("day,amount\n01/02/2025,5\n03/04/2025,6\n")
    return make_shop(sources={"sales": path})


def test_advice_goes_to_the_engines_owner_and_to_no_model_or_user(ambiguous, script):
    plan = "<plan>print(run_sql('SELECT day FROM sales'))</plan>"
    script(plan, DONE, plan, DONE)
    [advised] = ambiguous.ask("Which days?").warnings
    [plain] = ambiguous.as_user("ada").ask("Which days?").warnings
    assert "?dates=" in advised and advised.startswith(f"{plain} Advice: ") and "?dates=" not in plain
    assert plain in script.prompt and not any("?dates=" in request.prompt for request in script.requests)


def test_the_advice_in_an_error_reaches_no_model_or_answer(make_shop, script, tmp_path):
    (path := tmp_path / "sales.csv").write_text("a,b\n\n1,2\n")
    script(*["<plan>run_sql('SELECT * FROM sales')</plan>"] * 7)
    answer = make_shop(sources={"sales": f"{path}?header_row=2"}).ask("Totals?")
    assert "?header_row=" in answer.runs[0].error.message and "Row 2 is empty" in answer.text
    assert not any("?header_row=" in text for text in [answer.text, *(each.prompt for each in script.requests)])
