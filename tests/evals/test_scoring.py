import json
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planloom.evals.scoring import Outcome, describe_diff, score
from planloom.evals.suite import Expect


def table(*rows):
    return [row if isinstance(row, dict) else dict(zip("abcdefghij", row, strict=False)) for row in rows]


def compare(wanted, got, **options):
    result = score(Expect("rows", wanted, **options), Outcome("", {"t": table(*got)}))
    json.dumps(vars(result), allow_nan=False)
    assert result.passed == (not result.diff)
    return result


@pytest.mark.parametrize(
    ("wanted", "got", "passes"),
    [
        (None, float("nan"), True),
        (None, Decimal("NaN"), True),
        (None, 0, False),
        (None, "", False),
        (None, float("inf"), False),
        (True, 1, True),
        (0, False, True),
        (True, 2, False),
        (0.3, 0.1 + 0.2, True),
        (0.3, 0.3001, False),
        (12.5, Decimal("12.50"), True),
        ("12.5", Decimal("12.50"), True),
        ("012", "12", False),
        (12, "12", False),
        (10**15, 10**15 + 1, False),
        (2**63, 2**63 + 1, False),
        (10**20, 1e20, True),
        ("2026-01-05", date(2026, 1, 5), True),
        ("2026-01-05", datetime(2026, 1, 5), True),
        ("2026-01-05 10:30:00", datetime(2026, 1, 5, 10, 30), True),
        ("2026-01-05T11:30:00+01:00", datetime(2026, 1, 5, 10, 30, tzinfo=UTC), True),
        ("2026-01-05", datetime(2026, 1, 5, 10, 30), False),
        ({"x": [1, 0.3], "y": None}, {"y": None, "x": [1.0, 0.1 + 0.2]}, True),
        ([1, 2], [2, 1], False),
        ("Ada", "ada", False),
    ],
)
def test_cells_are_compared_by_meaning(wanted, got, passes):
    assert compare([[wanted]], [[got]]).passed is passes
    assert score(Expect("value", wanted), Outcome("", {"t": table([got])})).passed is passes


def test_a_tolerance_includes_its_edge_and_leaves_true_and_false_apart():
    assert compare([[1.0]], [[1.1]], tolerance=0.1).passed
    assert not compare([[1.0]], [[1.11]], tolerance=0.1).passed
    assert not compare([[True]], [[False]], tolerance=1).passed


def test_rows_are_a_multiset():
    assert describe_diff(compare([["x"], ["x"], ["y"]], [["y"], ["x"], ["y"]]).diff) == [
        'row 2 is missing: ["x"]',
        'extra row, at 3: {"a": "y"}',
    ]


def test_objects_compare_only_the_fields_that_each_names():
    assert compare([{"a": 1}, {"a": 1, "b": 2}], [[1, 2, "x"], [1, 5, "y"]]).passed
    assert describe_diff(compare([{"a": 1, "z": 2}], [[1, 2]]).diff) == ['no column for field "z"; the table has a, b']
    assert not compare([{"z": 2}], [[2]]).passed


def test_lists_find_their_columns_even_among_some_with_the_same_cells():
    assert compare([["x", 1], ["y", 2]], [[2, 1, 0, "x"], [1, 2, 0, "y"]]).passed
    assert not compare([["x", 1], ["y", 2]], [["x", 2], ["y", 1]]).passed
    assert [entry["kind"] for entry in compare([[1, 1]], [[1]]).diff] == ["missing_field"]


def test_a_wholly_wrong_column_is_shown_against_the_nearest_one():
    result = compare([["x", 100], ["y", 200]], [[1, "x", "n", 101], [2, "y", "n", 203]])
    assert result.metrics == {"mean_error": {"d": 2}}


def test_a_diff_names_the_row_and_the_field():
    wanted = [{"part": "a", "marks": 2}, {"part": "b", "marks": 3}]
    result = compare(wanted, [{"part": "b", "marks": 2}, {"part": "a", "marks": 3}])
    assert describe_diff(result.diff) == [
        'row 1 (part "a"): marks is 3, expected 2',
        'row 2 (part "b"): marks is 2, expected 3',
    ]
    assert result.metrics == {"mean_error": {"marks": 1}}


def test_a_ranking_gets_kendalls_tau_and_the_fewest_moves():
    wanted = [[letter] for letter in "vwxyz"]
    result = compare(wanted, "wxyzv", ordered=True)
    assert describe_diff(result.diff) == ['row 1 is out of order, at 5: ["v"]']
    assert result.metrics["kendall_tau"] == pytest.approx(0.2)
    assert compare(wanted, "zyxwv", ordered=True).metrics == {"kendall_tau": -1}
    assert compare(wanted, "vwxyz", ordered=True).metrics == {"kendall_tau": 1}


def test_no_rows_match_only_an_empty_table():
    assert compare([], []).passed
    assert not compare([], [[1]]).passed
    assert not compare([[1]], []).passed
    assert describe_diff(score(Expect("rows", []), Outcome("", {})).diff) == ["no table was made"]


def test_the_table_is_the_named_one_the_main_one_or_for_a_question_the_closest():
    outcome = Outcome("", {"first": table(["x", 1]), "last": table(["p", 8], ["q", 9])})
    assert not score(Expect("rows", [["x", 1]]), outcome).passed
    assert score(Expect("rows", [["x", 1]], artifact="first"), outcome).passed
    assert score(Expect("rows", [["x", 1]], any_table=True), outcome).passed
    assert score(Expect("rows", [["x", 2]], any_table=True), outcome).answer == [["x", 1]]
    diff = score(Expect("rows", [], artifact="other"), outcome).diff
    assert describe_diff(diff) == ['no table "other"; the answer has first, last']


def test_equal_answers_have_one_form():
    wanted = [["x", 1], ["y", 0.3]]
    first = compare(wanted, [["x", 1.0], ["y", 0.1 + 0.2]])
    second = compare(wanted, [[Decimal("0.30"), "y", "extra"], [1, "x", "extra"]])
    assert json.dumps(first.answer) == json.dumps(second.answer)


@pytest.mark.slow
def test_a_large_diff_is_bounded_and_its_errors_cover_every_row():
    result = compare([[f"k{n}", n] for n in range(10_000)], [[n + 0.5, f"k{n}"] for n in reversed(range(10_000))])
    assert len(result.diff) == 26
    assert describe_diff(result.diff)[-1] == "and more: 9,975 changed"
    assert result.metrics == {"mean_error": {"a": 0.5}}
    assert len(json.dumps(compare([["x"]], [["y" * 100_000]]).diff)) < 1000


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data(), st.integers(1, 4), st.booleans(), st.sampled_from([0, 1]))
def test_a_verdict_is_that_of_trying_every_row_and_column(data, size, ordered, tolerance):
    wanted, got = (
        data.draw(st.lists(st.lists(st.integers(0, 3), min_size=width, max_size=width), min_size=size, max_size=size))
        for width in (2, 3)
    )
    passes = any(
        all(
            abs(row[n] - other[columns[n]]) <= tolerance
            for row, other in zip(wanted, rows, strict=True)
            for n in (0, 1)
        )
        for columns in permutations(range(3), 2)
        for rows in ([got] if ordered else permutations(got))
    )
    assert compare(wanted, got, ordered=ordered, tolerance=tolerance).passed is passes


@pytest.mark.parametrize(
    ("wanted", "text", "passes"),
    [
        (42, "There are 42.", True),
        (1234.5, "It came to $1,234.50, in all", True),
        (-5, "A change of -$5", True),
        (1500, "1.5e3", True),
        *[(42, text, False) for text in ("142", "420", "42.5", "0.42", "-42", "42,000", "A42", "42nd", "X-42")],
        *[(5, text, False) for text in ("2026-01-05", "10:05", "1.2.5", "5/6/2026", "")],
        (234, "1,234", False),
        ("Ada", "Ada\n", True),
        ("Ada", "Not Ada", False),
        (True, "True\n", True),
        (True, "1 row is wrong", False),
        ([1, 2], "[1, 2]", True),
        (None, "", False),
    ],
)
def test_a_value_is_the_output_or_a_whole_number_in_it(wanted, text, passes):
    assert score(Expect("value", wanted), Outcome(text, {})).passed is passes


def test_a_wrong_value_is_shown_with_its_error():
    result = score(Expect("value", 42), Outcome("", {"t": table([40])}))
    assert (describe_diff(result.diff), result.metrics) == (
        ["the value is 40, expected 42"],
        {"mean_error": {"value": 2}},
    )
    assert not score(Expect("value", 42), Outcome("", {"t": table([42], [1])})).passed
    assert not score(Expect("value", 42, artifact="t"), Outcome("42", {"t": table([1])})).passed


@pytest.mark.parametrize(
    ("wanted", "text", "passes"),
    [
        ("iron maiden", "It is Iron\nMaiden.", True),
        ("valid", "invalid", False),
        ("5 rows", "Got 5 rows", True),
        *[("5 rows", text, False) for text in ("15 rows", "1.5 rows", "-5 rows")],
        ("total: 5", "Total: 5.5", False),
    ],
)
def test_text_is_looked_for_in_whole_words_whatever_the_case(wanted, text, passes):
    result = score(Expect("text", wanted), Outcome(text, {}))
    assert (result.passed, len(describe_diff(result.diff))) == (passes, not passes)
