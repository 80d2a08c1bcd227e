import json

import pytest

from planloom.errors import UsageError
from planloom.evals.suite import Expect, load_suite

QUESTION = {"id": "a", "question": "How many?", "expect": {"value": 3}}
PLAN = {"id": "b", "plan": "mark.py", "params": {"paper": 3}, "expect": {"rows": [[1]]}}


@pytest.fixture
def write(tmp_path):
    (tmp_path / "mark.py").write_text('print(param("paper", type=int))\n')

    def write(*lines):
        path = tmp_path / "suite.jsonl"
        path.write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))
        return path

    return write


def test_paths_are_relative_to_the_suite_and_urls_are_kept(write, tmp_path):
    (tmp_path / "shop.sqlite").touch()
    sources = {"a": "shop.sqlite", "b": "sqlite:///shop.sqlite", "c": "postgresql://localhost/shop"}
    [case] = load_suite(write(PLAN | {"sources": sources, "tools": ["mark.py"], "notes": "Euros."}))
    shop = tmp_path / "shop.sqlite"
    assert case.sources == {"a": str(shop), "b": f"sqlite:///{shop}", "c": sources["c"]}
    assert (case.tools, case.params, case.notes) == ((tmp_path / "mark.py",), {"paper": 3}, "Euros.")
    assert list(case.plan.params) == ["paper"]


def test_only_a_question_may_be_answered_by_any_table(write):
    question, plan = load_suite(write(QUESTION | {"expect": {"value": None, "tolerance": 0}}, PLAN))
    assert question.expect == Expect("value", None, tolerance=0, any_table=True)
    assert plan.expect == Expect("rows", [[1]])


def test_a_byte_order_mark_crlf_blank_lines_and_unicode_separators_are_accepted(write):
    path = write()
    first = json.dumps(QUESTION | {"question": "a\u2028b"}, ensure_ascii=False)
    path.write_bytes(f"\ufeff{first}\r\n \r\n{json.dumps(PLAN | {'id': 7})}\r\n\r\n".encode())
    assert [(case.id, case.line, case.question) for case in load_suite(path)] == [("a", 1, "a\u2028b"), ("7", 3, None)]


def test_the_fingerprint_follows_the_case_and_its_plan_but_not_its_place(write, tmp_path):
    def fingerprint(*lines):
        return load_suite(write(*lines))[-1].fingerprint

    before = fingerprint(PLAN)
    assert fingerprint(QUESTION, dict(reversed(PLAN.items()))) == before
    assert fingerprint(PLAN | {"params": {"paper": 4}}) != before
    (tmp_path / "mark.py").write_text('print(param("paper", 1))\n')
    assert fingerprint(PLAN) != before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": ', "not JSON"),
        ('{"id": "x", "id": "y"}', '"id" is given twice'),
        ("[1]", "JSON object, not a list"),
        (QUESTION, "also on line 1"),
        (PLAN | {"expcet": 1}, 'Did you mean "expect"'),
        (PLAN | {"id": None}, 'no "id"'),
        (PLAN | {"id": " "}, '"id" is empty'),
        (PLAN | {"question": "Why?"}, "has both"),
        (PLAN | {"plan": None}, "has neither"),
        (PLAN | {"plan": "gone.py"}, "no plan at"),
        (PLAN | {"plan": "."}, "can't be read"),
        (PLAN | {"sources": {"shop": "gone.csv"}}, "no source at"),
        (PLAN | {"sources": {"shop": "duckdb:///gone"}}, "no source at"),
        (PLAN | {"sources": {"shop": 3}}, "by its path"),
        (PLAN | {"sources": {"my shop": "mark.py"}}, "source name"),
        (PLAN | {"tools": ["gone.py"]}, "no tools file at"),
        (PLAN | {"tools": "mark.py"}, "a list of paths"),
        (PLAN | {"params": {"papre": 3}}, 'Did you mean "paper"'),
        (PLAN | {"params": {}}, "needs a value"),
        (PLAN | {"params": {"paper": "third"}}, "paper"),
        (PLAN | {"params": [3]}, "an object"),
        (QUESTION | {"id": "c", "params": {"n": 1}}, 'goes with a "plan"'),
        ({"id": "c", "question": "Why?"}, 'no "expect"'),
        (PLAN | {"expect": {}}, "has 0"),
        (PLAN | {"expect": {"value": 1, "text": "1"}}, "has 2"),
        (PLAN | {"expect": {"rows": [], "orderd": True}}, 'Did you mean "ordered"'),
        (PLAN | {"expect": {"rows": [], "ordered": "yes"}}, "true or false"),
        (PLAN | {"expect": {"rows": [], "tolerance": -1}}, "from 0 up"),
        (PLAN | {"expect": {"rows": [], "tolerance": float("nan")}}, "from 0 up"),
        (PLAN | {"expect": {"value": 1, "ordered": True}}, "no effect"),
        (PLAN | {"expect": {"text": ""}}, "empty"),
        (PLAN | {"expect": {"text": None}}, "not null"),
        (PLAN | {"expect": {"rows": [1]}}, "Row 1 is 1"),
        (PLAN | {"expect": {"rows": [{}]}}, "Row 1 is"),
        (PLAN | {"expect": {"rows": [[1], {"a": 1}]}}, "same kind"),
        (PLAN | {"expect": {"rows": [[1], [1, 2]]}}, "length of 2"),
    ],
)
def test_a_malformed_case_is_refused_with_its_line(write, line, message):
    with pytest.raises(UsageError, match=f"suite.jsonl, line 3: .*{message}"):
        load_suite(write(QUESTION, "", line))


def test_an_empty_missing_or_undecodable_suite_is_refused(write, tmp_path):
    with pytest.raises(UsageError, match="no cases"):
        load_suite(write("", " "))
    with pytest.raises(UsageError, match="can't be read"):
        load_suite(tmp_path / "gone.jsonl")
    write().write_bytes(b'{"id": "caf\xe9"}')
    with pytest.raises(UsageError, match="line 1: This is not UTF-8"):
        load_suite(tmp_path / "suite.jsonl")
