"""`check` finds syntax errors and refusals, and survives any text."""

import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.sandbox import Limits, allowed_imports, check


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import os", "It can import: abc, array"),
        ("import json, subprocess as s", '"subprocess"'),
        ("from urllib import parse, request", '"urllib"'),
        ("import urllib.request", '"urllib.request"'),
        ("from . import json", '"."'),
        ("open('data.csv')", "run_sql"),
        ("f = eval", "literal_eval"),
        ("__import__('os')", "import statement"),
        ("object.__subclasses__()", "__subclasses__"),
        ("(x for x in ()).gi_frame", "gi_frame"),
        ("from json import __builtins__ as b", "__builtins__"),
        ("x = (", "SyntaxError"),
        ("return 1", "outside function"),
        ("nonlocal x", "nonlocal"),
    ],
)
def test_check_and_run_agree_on_a_problem_and_its_line(run, source, words):
    [(line, message)] = check(f"print('ran')\n{source}")
    host = run(f"print('ran')\n{source}")
    assert line == host.fault.line == 2
    assert words in message
    assert host.fault.message in message
    assert host.printed == ""


def test_every_problem_is_listed_in_order():
    assert [line for line, _ in check("import os\nx = 1\nopen(x)\nimport socket")] == [1, 3, 4]


def test_an_admitted_package_runs(make_engine):
    plan = "import sqlglot\nprint(sqlglot.transpile('select 1')[0])"
    assert make_engine(imports=["sqlglot"]).run(plan).output == "SELECT 1\n"


def test_the_setting_imports_admits_a_package_and_its_submodules():
    assert check("import sympy.stats\nfrom sympy import optimize", imports=["sympy"]) == []
    assert check("import sympyx", imports=["sympy"]) != []
    assert set(allowed_imports(["sympy"])) - set(allowed_imports()) == {"sympy"}


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("getattr(exit, '__glo' + 'bals__')", "AttributeError"),
        ("import sys\nsys.modules", "AttributeError"),
        ("globals()['__builtins__']['__import__']('os')", "ImportError"),
        ("def f(open): pass\nopen('x')", "NameError"),
    ],
)
def test_what_cannot_be_seen_in_the_source_is_refused_when_it_runs(run, source, kind):
    assert run(source).fault.type == kind


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = " + "+".join(["1"] * 600), "500 levels"),
        ("x = " + "+".join(["1"] * 200_000), "500 levels"),
        ("x = " + "-" * 100_000 + "1", "500 levels"),
        ("x = " + "[" * 1000 + "]" * 1000, "nested"),
        ("f(" + ",".join(f"k{n}=1" for n in range(3000)) + ")", "keywords"),
        ("#" * 2**21, "max_source_kb"),
        ("x = 1\0", "null"),
        ("x = '\ud800'", "surrogate"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_monstrous_source_is_a_problem_and_never_a_crash(run, source, words):
    [(_, message)] = check(source)
    assert words in message
    assert words in run(source).fault.message


def test_check_follows_a_raised_limit_on_size():
    assert check("#" * 2**21, limits=Limits(max_source_kb=4096)) == []


def test_check_neither_computes_nor_unrolls_the_plan():
    nested = "".join(f"{' ' * depth}try: f()\n{' ' * depth}finally:\n" for depth in range(18))
    assert check(f"{nested}{' ' * 18}x = [{'f(9**9**9**9),' * 1000}]") == []


def test_check_warns_of_nothing_in_the_host():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert check(r"x = '\d' is 1") == []
    assert caught == []


@given(st.lists(st.sampled_from([*"()[]:,.=*@\n\r\f\\'\"# x1", "    ", "import ", "def ", "try", "lambda ", "f'{"])))
def test_any_text_gives_problems_with_real_lines(pieces):
    assert all(line >= 1 and message for line, message in check("".join(pieces)))
