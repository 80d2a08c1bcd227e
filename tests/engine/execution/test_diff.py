from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom import FunctionModel, NotFoundError
from planloom.engine.execution.diff.rows import compare_tables
from planloom.values.tables import from_columns

STORE = 'store_table_artifact("t", "T", param("rows", []))'


def compared(engine, old, new):
    return engine.runs.diff(*(engine.run(STORE, params={"rows": rows}).raise_for_status().id for rows in (old, new)))


def test_rows_are_matched_by_a_natural_key(engine):
    old = [{"id": n, "x": float("nan"), "n": 1, "gone": [n]} for n in range(3)]
    new = [{"id": n, "x": float("nan"), "n": float(n)} for n in range(1, 30)]
    diff = compared(engine, old, new)
    table = diff.artifacts["t"].table
    assert (table.key, table.added, table.removed, table.changed, len(table.added_sample)) == (["id"], 27, 1, 1, 10)
    assert (table.columns_removed, table.columns_retyped) == (["gone"], {"n": ("int", "float")})
    assert list(diff.to_dict()["causes"]) == ["parameters"]
    assert "~ {'id': 2}: n 1 -> 2.0" in str(diff)
    assert compared(engine, old, old[::-1]).artifacts["t"].table.reordered
    assert compared(engine, [], old).artifacts["t"].table.added == 3
    assert compared(engine, old, old).identical


ROWS = st.lists(st.tuples(st.integers(0, 4), st.sampled_from(["a", "b", None])), max_size=6)


@given(ROWS, ROWS)
def test_counts_agree_with_multisets(old, new):
    table = compare_tables(*(from_columns({"n": [r[0] for r in x], "s": [r[1] for r in x]}) for x in (old, new)))
    assert table.added + table.changed == (Counter(new) - Counter(old)).total()
    assert table.removed + table.changed == (Counter(old) - Counter(new)).total()


def test_what_follows_from_another_change_is_not_blamed(engine):
    plan = STORE + '\nprint(run_sql("SELECT * FROM artifacts.t"))'
    diff = engine.runs.diff(*(engine.run(plan, params={"rows": [{"n": n}]}).id for n in (1, 2)))
    assert list(diff.causes) == ["parameters"]
    assert "+[{'n': 2}]" in diff.output


def test_the_model_is_blamed_only_for_another_answer_to_the_same_row(make_engine):
    reply = ["yes"]
    engine = make_engine(model=FunctionModel(lambda request: reply[0]))

    def run(*texts):
        engine.artifacts.put("t", [{"text": text} for text in texts])
        plan = 'rows = get_table_artifact("t")\nprint(primitives_classify("Spam?", rows, ["yes", "no"]))'
        return engine.run(plan, cache=False).raise_for_status().id

    first = run("a")
    assert list(engine.runs.diff(first, run("b", "a")).causes) == ["data"]
    reply[0] = "no"
    causes = engine.runs.diff(first, run("b", "a")).causes
    assert {name: cause.line for name, cause in causes.items()} == {"data": 1, "model": 2}


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ("import random\nprint(random.random())", "seed"),
        ("print(run_sql('SELECT random() AS r'))", "seed"),
        ("import datetime\nprint(datetime.datetime.now())", "clock"),
    ],
)
def test_the_clock_and_the_seed_are_named_when_used(engine, plan, cause):
    assert list(engine.runs.diff(engine.run(plan).id, engine.run(plan).id).causes) == [cause]


def test_code_and_status_are_compared_for_their_owner_only(engine):
    a, b = engine.run("print(1)").id, engine.run("1 / 0").id
    diff = engine.runs.diff(a, b)
    assert (diff.status, list(diff.causes)) == (("succeeded", "failed"), ["code"])
    with pytest.raises(NotFoundError):
        engine.as_user("bo").runs.diff(a, b)
