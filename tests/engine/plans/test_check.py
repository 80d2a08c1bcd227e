from typing import Literal

import pytest

from planloom import action, tool
from tests.sandbox.differential.compare import corpus
from tests.sandbox.differential.generate import generate
from tests.support.files import sqlite_file


@tool
def fetch_emails(folder: str, limit: int = 10) -> list[str]:
    """Return the newest emails."""
    return [folder] * limit


@pytest.fixture
def shop(make_engine, tmp_path):
    sqlite_file(tmp_path / "shop.sqlite", "CREATE TABLE orders (id INTEGER, total INTEGER)")
    engine = make_engine(sources={"shop": tmp_path / "shop.sqlite"}, tools=[fetch_emails])
    engine.artifacts.put("emails", [{"id": 1}])
    return engine


FAULTS = {
    "fetch_emails('inbox', '5')": '"limit" must be int',
    "fetch_emails(folder=['inbox'], limit=len(rows))": '"folder" must be str',
    "run_sql('SELECT idd FROM artifacts.emails')": 'Did you mean "id"?',
    "for row in rows: print(rowz)": '"rowz" is not defined',
    "if run_sql('SELECT 1'): prnit(1)": 'Did you mean "print"',
    "run_sql('SELECT 1') and get_text_artifact()": "identifier",
    "def main(): missing\nif __name__ == '__main__': main()": '"missing" is not defined',
    "store_chart_artifact('c')": "store_chart_artifact",
    "print(": "SyntaxError",
    "import socket": 'can\'t import "socket"',
    "open('file')": "open",
    "param('n', 1 + 1)": "literals",
    "fetch_email('inbox')": 'Did you mean "fetch_emails"?',
    "print(row)": 'Did you mean "rows"?',
    "pd.DataFrame(rows)": "import pandas as pd",
    "json.dumps(rows)": "import json",
    "write_sql('DELETE FROM orders', source='shop')": "writable",
    "fetch_emails('inbox', limt=1)": 'Did you mean "limit"?',
    "fetch_emails(*rows, limt=1)": 'Did you mean "limit"?',
    "fetch_emails()": "folder",
    "fetch_emails('inbox', 1, 2)": "too many",
    "run_sql('SELECT 1', sorce='shop')": 'Did you mean "source"?',
    "executor.runsql('SELECT 1')": 'Did you mean "executor.run_sql"?',
    "run_sql('SELECT 1', source='shp')": 'Did you mean "shop"?',
    "run_sql('SELECT * FROM order_', source='shop')": "orders",
    "run_sql('SELECT totl FROM shop.orders')": 'Did you mean "total"?',
    "sql = 'SELECT totl FROM orders'; run_sql(sql, source='shop')": 'Did you mean "total"?',
    "get_table_artifact('emials')": 'Did you mean "emails"?',
    "store_table_artifact('ranked', 'R', rows); run_sql('FROM artifacts.rankd')": 'Did you mean "ranked"?',
    "try: missing\nexcept ToolError: pass": '"missing" is not defined',
}

VALID = [
    "if False: missing\nwhile 0: missing\nfor _ in []: missing\ndef unused(): missing\nlater = lambda: missing",
    "rows = []\nif rows: run_sql('FROM gone')",
    "def load(ready):\n    if not ready: return\n    get_table_artifact('gone')\nload(False)",
    "try: pass\nexcept ValueError: run_sql('FROM gone')\nraise SystemExit\nget_table_artifact('gone')",
    "print(get_table_artifact('gone') if run_sql('SELECT 1 WHERE false') else 0)",
    "fetch_emails('inbox', 2.0)",
    "store_chart_artifact('c', 'C', {'mark': 'bar', 'encoding': {'x': {'field': 'n'}}}, [{'n': 1}])",
    "run_sql('SELECT e.ID, id + 1 AS n FROM artifacts.emails e WHERE id > :low ORDER BY n', {'low': 0})",
    "store_table_artifact('emails', 'E', [{'new': 1}])\nrun_sql('SELECT new FROM artifacts.emails')",
    "def fetch_emails(other): pass\nfetch_emails(other=1)",
    "def apply(run_sql): return run_sql('SELECT nothing FROM nowhere', 1, 2)\napply(print)",
    "fetch_emails(*['inbox'])\nfetch_emails(**{'folder': 'inbox'})\nfetch_emails(*[], 'inbox', limit=1)",
    "try:\n    missing\nexcept NameError as error:\n    print(error)",
    "try:\n    run_sql('SELECT * FROM gone', source='shop')\nexcept ToolError:\n    pass",
    "try:\n    fetch_emails(nothing=1)\nexcept Exception:\n    pass",
    "def load(): return get_table_artifact('gone')\ntry:\n    load()\nexcept ToolError:\n    pass",
    "import contextlib\nwith contextlib.suppress(ToolError):\n    get_table_artifact('gone')",
    "from math import *\nprint(floor(pi))",
    "from __future__ import annotations\ndef first(rows: Rows) -> Row: return rows[0]",
    "def set_it():\n    global late\n    late = 1\nset_it()\nprint(late, __name__, [y := 1], y)",
    "match {'a': [1]}:\n    case {'a': [one, *more], **rest}: print(one, more, rest)",
    "import urllib.parse\nclass A:\n    n = 1\nprint(urllib.parse.quote('x'), A.n)",
    "table = 'orders'\nrun_sql(f'SELECT total FROM {table}', source='shop')",
    "for name in ['shop']:\n    run_sql('SELECT name FROM sqlite_master', source=name)",
    "run_sql('SELECT name FROM sqlite_master', **{'source': 'shop'})",
    "run_sql('WITH t AS (SELECT total AS n FROM shop.orders) SELECT n FROM t WHERE n > :n', {'n': 1})",
    "store_table_artifact('t', 'T', 'table', [{'n': 1}])\nrun_sql('SELECT n FROM artifacts.t')",
    "for n in 'a':\n    store_table_artifact(n, 'T', [{'n': 1}])\nget_table_artifact('a')",
    "keep = store_table_artifact\nkeep('b', 'T', [{'n': 1}])\nget_table_artifact('b')",
    "executor.print(str(executor.get_artifact('emails')))",
]


def test_each_problem_is_found_once_with_its_line_and_its_cure(shop, subtests):
    for code, expected in FAULTS.items():
        with subtests.test(code):
            [problem] = shop.check(f"rows = []\n{code}\n")
            assert problem.line == 2 and expected in problem.message


@pytest.mark.slow
def test_a_plan_that_runs_raises_no_alarm(shop, subtests):
    for source in VALID:
        with subtests.test(source):
            assert shop.check(source) == []
            shop.run(source).raise_for_status()


def test_no_program_that_runs_cleanly_in_the_sandbox_has_a_problem(make_engine):
    @tool
    def effect(value):
        """Give the value back."""
        return value

    engine = make_engine(tools=[effect])
    clean = [program for program in corpus() if "# fails" not in program and "# differs" not in program]
    assert len(clean) > 50
    programs = [*clean, *map(generate, range(30))]
    assert {program: problems for program in programs if (problems := engine.check(program))} == {}


def test_a_literal_argument_is_a_problem_only_if_the_call_would_be_refused(make_engine):
    @tool
    def take(a: str = "", b: int = 0, c: bool | None = None, d: list[int] = (), e: Literal["x"] = "x", f: float = 0):
        """Take anything."""

    engine = make_engine(tools=[take])
    literals = ["'x'", "'1'", "1", "1.0", "True", "None", "[1]", "(1,)", "{}", "b'1'"]
    faulted = [call for name in "abcdef" for literal in literals if engine.check(call := f"take({name}={literal})")]
    assert len(faulted) > 30
    run = engine.run("".join(f"try: {call}; print({call!r})\nexcept ToolError: pass\n" for call in faulted))
    assert run.raise_for_status().output == ""


def test_a_table_that_an_action_may_make_is_not_missed_before_it_is_made(make_engine, tmp_path):
    def execute(sql):
        sqlite_file(tmp_path / "db.sqlite", sql)

    @action
    def load() -> None:
        """Make a table."""
        execute("CREATE TABLE fresh (n INTEGER)")

    execute("CREATE TABLE old (n INTEGER)")
    engine = make_engine(sources={"db": tmp_path / "db.sqlite"}, tools=[load])
    for query in ("run_sql('SELECT n FROM fresh', source='db')", "run_sql('SELECT n FROM db.fresh')"):
        assert engine.check(f"load()\n{query}") == []
        assert len(engine.check(f"{query}\nload()")) == 1
    engine.run("load()", actions="allow").raise_for_status()
    assert engine.check("run_sql('SELECT n FROM db.fresh')\nrun_sql('SELECT n FROM fresh', source='db')") == []
