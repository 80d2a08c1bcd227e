import sqlite3
from contextlib import closing

import pytest

from planloom import tool


@tool
def fetch_emails(folder: str, limit: int = 10) -> list[str]:
    """Return the newest emails."""
    return [folder] * limit


@pytest.fixture
def shop(make_engine, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as connection:
        connection.execute("CREATE TABLE orders (id INTEGER, total INTEGER)")
    engine = make_engine(sources={"shop": tmp_path / "shop.sqlite"}, tools=[fetch_emails])
    engine.artifacts.put("emails", [{"id": 1}])
    return engine


FAULTS = {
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


def test_a_plan_that_runs_raises_no_alarm(shop, subtests):
    for source in VALID:
        with subtests.test(source):
            assert shop.check(source) == []
            shop.run(source).raise_for_status()
