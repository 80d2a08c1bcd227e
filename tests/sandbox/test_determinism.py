"""A run depends on its job and its calls' results, and on nothing else."""

import subprocess
import sys

import pytest

from planloom.sandbox import Sandbox

CHANCY = {
    "random": "random.random()",
    "a new generator": "random.Random().random()",
    "reseeding": "random.seed() or random.random()",
    "system randomness": "random.SystemRandom().random(), secrets.token_hex()",
    "uuid4": "uuid.uuid4()",
    "uuid1": "uuid.uuid1()",
    "numpy": "np.random.rand()",
    "numpy's generators": "np.random.default_rng().random(), np.random.RandomState().rand()",
    "pyarrow": "pc.random(2).to_pylist()",
    "pandas": "list(pd.Series(range(99)).sample(9))",
}
IMPORTS = (
    "import datetime as dt, logging, random, secrets, time, uuid, numpy as np, pandas as pd, pyarrow.compute as pc\n"
)


@pytest.mark.parametrize("name", CHANCY)
def test_randomness_follows_the_seed(run, name):
    first, again, other = (run(f"{IMPORTS}print({CHANCY[name]})", seed=seed).printed for seed in (1, 1, 2**70))
    assert first == again != other


def test_a_plans_own_seed_means_what_it_does_in_cpython(run):
    assert run("import random\nrandom.seed(0)\nprint(random.random())").printed == "0.8444218515250481\n"


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        ("dt.datetime.now()", "2024-03-01 08:30:00"),
        ("dt.datetime.now(dt.UTC)", "2024-02-29 23:30:00+00:00"),
        ("dt.date.today()", "2024-03-01"),
        ("time.sleep(0.01) or time.time()", "1709249400.0"),
        ("time.strftime('%H %Z')", "08 JST"),
        ("pd.Timestamp.now(), pd.to_datetime('today')", "2024-03-01 08:30:00 2024-03-01 08:30:00"),
        ("np.datetime64('now'), np.datetime64('today', 'D')", "2024-02-29T23:30:00 2024-03-01"),
        ("*[np.datetime64(word) for word in ('NOW', 'today', '2020')]", "2024-02-29T23:30:00 2024-03-01 2020"),
        ("time.clock_gettime(time.CLOCK_REALTIME), time.clock_gettime_ns(time.CLOCK_MONOTONIC)", "1709249400.0 1000"),
        ("logging.makeLogRecord({}).relativeCreated", "0.0"),
        ("-time.perf_counter_ns() + (time.sleep(0.01) or time.monotonic_ns())", "10001000"),
    ],
)
def test_the_clock_stands_at_the_jobs_time_in_its_zone(run, reading, expected):
    host = run(f"{IMPORTS}print({reading})", timezone="Asia/Tokyo")
    assert host.printed == f"{expected}\n", host.fault


def test_sets_have_the_same_order_under_another_parent(recorder, unguarded):
    source = "print({(name, None) for name in 'abcdefghijklmnop'}, {None, 1.5, 'x', b'y'}, hash(None))"
    sandboxes = (Sandbox(), Sandbox("process"), Sandbox("process", unguarded))
    [printed] = {recorder().run(sandbox, source).printed for sandbox in sandboxes}
    assert "('a', None)" in printed


def test_nothing_carries_over_to_the_next_run(run):
    assert (
        run("import decimal, json\njson.left = 1\ndecimal.getcontext().prec = 3", timezone="Asia/Tokyo").fault is None
    )
    host = run("import decimal, json, time\nprint(hasattr(json, 'left'), decimal.getcontext().prec, time.tzname[0])")
    assert host.printed == "False 28 UTC\n"


ON_ANOTHER_DAY = """
import sys, time_machine
from datetime import UTC, datetime
from planloom import Engine
with time_machine.travel(datetime.fromisoformat(sys.argv[1])), Engine(sys.argv[2], timezone="Asia/Tokyo") as engine:
    run = engine.run(sys.stdin.read(), seed=5, now=datetime(2024, 2, 29, 23, 30, tzinfo=UTC))
    run.raise_for_status()
    print(run.output)
"""
WHOLE_PLAN = """
from numpy import datetime64 as moment
print(dt.datetime.now(), moment("today"), run_sql("SELECT now()::TEXT AS t, current_date::TEXT AS d"))
print({(name, None) for name in "abcdefghijklmnop"}, run_sql("SELECT random() AS r, uuid() AS u"))
store_table_artifact("numbers", "Numbers", pd.DataFrame({"n": range(300_000)}))
print(run_sql("SELECT n % 97 AS k, sum(n / 7) AS total FROM artifacts.numbers GROUP BY k"))
"""


@pytest.mark.slow
def test_an_engine_in_another_process_with_another_date_zone_and_hash_seed_prints_the_same(tmp_path, monkeypatch):
    plan = IMPORTS + WHOLE_PLAN + "".join(f"print({reading})\n" for reading in CHANCY.values())

    def printed(day, zone, hash_seed):
        monkeypatch.setenv("TZ", zone)
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        command = [sys.executable, "-c", ON_ANOTHER_DAY, day, str(tmp_path / day)]
        return subprocess.run(command, input=plan, stdout=subprocess.PIPE, text=True, check=True).stdout

    first = printed("2031-05-06", "America/Lima", "1")
    assert first.startswith("2024-03-01 08:30:00 2024-03-01 [{'t': '2024-03-01 08:30:00+09', 'd': '2024-03-01'}]")
    assert printed("2040-11-12", "Europe/Oslo", "2") == first
