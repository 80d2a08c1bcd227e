"""Whatever a plan hands the host, `run` gives a record."""

import signal
import sqlite3
from contextlib import closing

import pytest

from planloom import Source
from planloom.artifacts import Draft

HUGE, DEEP = "v = 10**5000\n", "v = 1\nfor _ in range(900): v = [v]\n"
STORE = "store_table_artifact('t', 'T', [{'x': v}])\nrun_sql('from artifacts.t')"
WRITE = "write_sql('insert into t values (:v)', {'v': v}, source='shop')"


@pytest.fixture
def engine(make_engine, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.sqlite")) as shop:
        shop.execute("CREATE TABLE t (x)")
    return make_engine(sources={"shop": Source(path, writable=True)}, actions="allow")


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (HUGE + STORE, "too many digits"),
        (HUGE + "store_table_artifact('t', 'T', [{v: 1}])", "too many digits"),
        (DEEP + STORE, "nested too deeply"),
        (DEEP + "run_sql('select :v', {'v': v})", "nested too deeply"),
        (DEEP + WRITE, "nested too deeply"),
        ("v = {(1, 2): 3}\n" + WRITE, "can't be given to SQLite"),
        ("import decimal\nv = decimal.Decimal('1e999999')\n" + WRITE, "too large"),
        (f"param('n', 1, choices=[0x{'f' * 6000}])", "must be a list of literals"),
    ],
    ids=range(8),
)
def test_a_value_that_a_library_chokes_on_fails_the_run(engine, plan, message):
    run = engine.run(plan)
    assert run.status == engine.runs.get(run.id).status == engine.replay(run.id).status == "failed"
    assert message in run.error.message


def test_a_plan_can_catch_it(engine):
    plan = HUGE + "try:\n    store_table_artifact('t', 'T', [{v: 1}])\nexcept Exception:\n    print('caught')"
    assert engine.run(plan).output == "caught\n"


def test_results_that_cannot_be_written_fail_the_run(engine, monkeypatch):
    monkeypatch.setattr(Draft, "write", lambda *_: 1 / 0)
    run = engine.run("store_text_artifact('t', 'T', 'text')")
    assert (run.status, run.error.message) == (
        "failed",
        "The run can't be stored: ZeroDivisionError: division by zero.",
    )


def test_what_the_programs_own_signal_handler_raises_reaches_it(engine, monkeypatch):
    def give_up(*_):
        raise TimeoutError

    run = engine._session.services.sandbox.run
    monkeypatch.setattr(
        engine._session.services.sandbox, "run", lambda *a: signal.raise_signal(signal.SIGUSR1) or run(*a)
    )
    before = signal.signal(signal.SIGUSR1, give_up)
    try:
        with pytest.raises(TimeoutError):
            engine.run("while True: pass")
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert engine.runs.list()[0].status == "interrupted"
