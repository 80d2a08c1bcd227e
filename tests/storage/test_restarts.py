"""A restart of the workspace's PostgreSQL, within the lease, is not noticed."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from planloom import StorageError, action, tool
from planloom.storage import Repositories, Store
from tests.support.postgres import running_postgres

psycopg = pytest.importorskip("psycopg")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def url(server):
    return server.url(server.create())


@pytest.fixture
def repos(tmp_path, url):
    with closing(Store(tmp_path, url)) as store:
        yield Repositories(store, "ann")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["shutdown", "crash"])
def test_a_busy_run_that_others_watch_outlasts_restarts(make_engine, server, url, how):
    paid, chance, is_over = [], random.Random(1), threading.Event()

    @action
    def pay(number: int) -> bool:
        paid.append(number)
        return is_over.is_set()

    engine, onlooker = make_engine(database=url, tools=[pay], actions="allow"), make_engine(database=url)
    plan = "n = 0\nwhile not pay(n): n += 1\nstore_text_artifact('t', 'T', str(n))"
    with ThreadPoolExecutor() as pool:
        work = pool.submit(engine.run, plan)
        try:
            for _ in range(4):
                before = len(paid)
                while len(paid) < before + 3 and not work.done():
                    time.sleep(chance.uniform(0.01, 0.05))
                assert not work.done(), work.result()
                server.restart(how)
                assert [run.status for run in onlooker.runs.list()] == ["running"]
        finally:
            is_over.set()
    run = work.result()
    assert (run.status, run.warnings) == ("succeeded", [])
    assert paid == list(range(len(run.calls) - 1))
    assert onlooker.artifacts.get("t").version == 1


def test_an_outage_longer_than_the_lease_ends_the_run_and_it_can_be_resumed(make_engine, server, url):
    restarts = []

    @tool
    def look() -> int:
        if not restarts:
            restarts.append(pool.submit(server.restart, seconds=4))
            time.sleep(1)
        return 1

    engine = make_engine(database=url, tools=[look], lease_seconds=2)
    with ThreadPoolExecutor() as pool, pytest.raises(StorageError):
        engine.run("print(look())")
    (run,) = engine.runs.list()
    assert engine.resume(run.id).output == "1\n"


def test_a_transaction_goes_on_after_a_restart(repos, server):
    with repos.transaction():
        first = repos.store.database.next_version("ann", "scope", "name")
        server.restart()
        second = repos.store.database.next_version("ann", "scope", "name")
        server.restart()
    assert (first, second, repos.store.database.next_version("ann", "scope", "name")) == (1, 2, 3)


def test_a_transaction_whose_reads_no_longer_hold_fails_whole(repos, server, url, tmp_path):
    def work():
        with repos.transaction():
            repos.store.database.next_version("ann", "scope", "name")
            server.restart()
            other.database.next_version("ann", "scope", "name")

    with closing(Store(tmp_path, url)) as other, pytest.raises(StorageError):
        work()
    assert repos.store.database.next_version("ann", "scope", "name") == 2


@pytest.mark.parametrize("arrives", [True, False])
def test_a_commit_whose_answer_is_lost_happens_once(repos, monkeypatch, arrives):
    execute, lost = psycopg.Connection.execute, []

    def lose_the_first_commit(connection, query, *arguments):
        if lost or "COMMIT" not in str(query):
            return execute(connection, query, *arguments)
        lost.append(arrives and execute(connection, query))
        connection.close()
        raise psycopg.OperationalError("lost")

    monkeypatch.setattr(psycopg.Connection, "execute", lose_the_first_commit)
    assert [repos.store.database.next_version("ann", "scope", "name") for _ in range(2)] == [1, 2]
    assert lost
