"""An Engine that was made before a fork works on both sides of it, and neither side harms the other."""

import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from planloom import FunctionModel, Source, StorageError, action, forks, tool
from tests.support.forking import forked

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

STORE = 'store_table_artifact("t", "T", [{"n": %d}])\nprint(run_sql("select n from artifacts.t"))'


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "ledger").touch()
    return path


@pytest.fixture
def pay(ledger):
    @action
    def pay(name: str) -> None:
        with ledger.open("a") as file:
            file.write(f"{name}\n")

    return pay


def test_a_childs_run_is_kept_after_its_parent_has_closed(make_engine, places, pay, ledger):
    engine = make_engine(tools=[pay], actions="allow")
    engine.run("pay('parent')")
    with forked(lambda: engine.run("pay('child')", key="once").id) as result:
        engine.close()
        run_id = result()
    assert make_engine(tools=[pay], actions="allow").run("pay('child')", key="once").id == run_id
    assert ledger.read_text().split() == ["parent", "child"]


def test_a_child_approves_and_replays_what_its_parent_began(make_engine, places, pay, ledger):
    engine = make_engine(tools=[pay])
    waiting = engine.run(STORE % 1 + "\npay('a')")

    def child():
        with engine:
            return engine.approve(waiting.id).status, engine.replay(waiting.id).output

    with forked(child) as result:
        assert result() == ("succeeded", "[{'n': 1}]\n")
    assert ledger.read_text().split() == ["a"]
    assert engine.run(STORE % 2).output == "[{'n': 2}]\n"


@pytest.mark.slow
def test_children_forked_during_other_threads_runs_lose_and_repeat_nothing(make_engine, places, pay, ledger):
    model = FunctionModel(lambda request: "short", id="m")
    engine, stop = make_engine(tools=[pay], actions="allow", model=model), threading.Event()

    def run(name):
        plan = f"{STORE % 1}\nprimitives_summarize('q', ['{name}'])\nfor i in range(5): pay(f'{name}-{{i}}')"
        return engine.run(plan).raise_for_status().id

    def keep_running(name):
        ids = []
        while not stop.is_set():
            ids.append(run(f"{name}{len(ids)}"))
        return ids

    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(keep_running, name) for name in "ab"]
        try:
            ids = []
            for number in range(3):
                with forked(lambda name=f"child{number}": run(name)) as result:
                    ids.append(result())
        finally:
            stop.set()
    ids += [each for thread in threads for each in thread.result()]
    assert {engine.runs.get(each).status for each in ids} == {"succeeded"}
    paid = ledger.read_text().split()
    assert len(paid) == len(set(paid)) == 5 * len(set(ids)) == 5 * len(ids)


@pytest.mark.parametrize("where", ["tool", "callback", "model"])
@pytest.mark.parametrize(("leave", "status"), [(lambda: None, 0), (lambda: sys.exit(3), 3)], ids=["returns", "exits"])
def test_a_child_forked_inside_a_run_never_joins_it(make_engine, places, pay, ledger, where, leave, status):
    statuses = []

    def fork(here):
        if here == where:
            if pid := os.fork():
                statuses.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            else:
                leave()
        return "done"

    @tool
    def look() -> str:
        return fork("tool")

    engine = make_engine(tools=[pay, look], actions="allow", model=FunctionModel(lambda _: fork("model")))
    run = engine.run(
        "look()\nprimitives_summarize('q', ['x'])\npay('a')",
        on_event=lambda event: event.type == "call_finished" and not statuses and fork("callback"),
    )
    assert (run.status, statuses, ledger.read_text()) == ("succeeded", [status], "a\n")


def test_a_child_of_a_tool_runs_plans_of_its_own_and_sees_its_parents_run_as_alive(make_engine, places):
    def child():
        return [run.status for run in engine.runs.list()], engine.run("print(1)").output

    @tool
    def spread() -> list:
        with forked(child) as result:
            return list(result())

    engine = make_engine(tools=[spread])
    assert engine.run("print(spread())").output == "[['running'], '1\\n']\n"


def test_a_childs_write_to_a_sqlite_source_is_kept(make_engine, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.sqlite")) as shop:
        shop.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    engine = make_engine(sources={"shop": Source(path, writable=True)}, actions="allow")
    engine.run('write_sql("insert into t values (2)", source="shop")').raise_for_status()
    assert len(engine.sql("from shop.t")) == 2
    with forked(lambda: engine.run('write_sql("insert into t values (3)", source="shop")').status) as result:
        engine.close()
        assert result() == "succeeded"
    assert len(make_engine(sources={"shop": path}).sql("from shop.t")) == 3


def test_a_child_has_its_own_connection_to_a_server(make_engine, postgres):
    engine = make_engine(sources={"shop": postgres.url(postgres.create())})

    def session():
        return engine.sql("select pg_backend_pid() as pid", source="shop")

    def child():
        with engine:
            return session()

    before = session()
    with forked(child) as result:
        assert result() != before
    assert session() == before


def test_a_child_forked_during_a_long_use_of_a_file_is_refused_it(make_engine, monkeypatch):
    monkeypatch.setattr(forks, "_PATIENCE_SECONDS", 0.05)
    engine = make_engine(database="")

    def child():
        with pytest.raises(StorageError, match="forked during a long query"):
            engine.run("pass")

    with engine._session.repos.snapshot(), forked(child) as result:
        result()
    assert engine.run("pass").status == "succeeded"


EXITING = """
import os, signal, sys
from planloom import Engine
engine = Engine(sys.argv[1])
engine.artifacts.put("t", [{"n": 1}])
for _ in range(2):
    if not (pid := os.fork()):
        signal.alarm(60)
        sys.exit(2 + len(engine.sql("from artifacts.t")))
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), engine.sql("from artifacts.t"), flush=True)
"""


@pytest.mark.slow
def test_a_child_that_exits_the_usual_way_neither_crashes_nor_hangs(tmp_path, places):
    ended = subprocess.run([sys.executable, "-c", EXITING, tmp_path], capture_output=True, text=True, check=True)
    assert ended.stdout == "3 [{'n': 1}]\n" * 2
