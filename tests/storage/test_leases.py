"""Holders that die, or are stopped by SIGSTOP and continued after another process has taken their work over."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from planloom import Engine, FunctionModel, StorageError
from planloom.storage import Repositories, Store
from planloom.storage.cache import Cache
from planloom.storage.fence import Fence, LeaseLost
from tests.support.crashes import Bank, child, heard
from tests.support.waiting import until

# Short enough to wait for, and long enough that a loaded machine still renews it.
LEASE_SECONDS = 3
PLAN = """
pay("a")
pay("b")
store_text_artifact("receipt", "Receipt", "paid")
print("done")
"""


def freeze(pipe):
    pipe.send("freezing")
    os.kill(os.getpid(), signal.SIGSTOP)


def _holder(pipe, folder, settings, place):
    """Runs the plan, or asks for it, and stops itself the first time that it gets to `place`."""
    places = [place]

    def moment(name):
        if name in places:
            places.clear()
            freeze(pipe)

    def on_event(event):
        moment(f"{event.type} {event.data.get('name', '')}".strip())

    def model(request):
        moment("planning")
        return f"<plan>{PLAN}</plan>"

    bank = Bank(folder, moment)
    parts = {"tools": [bank.pay], "model": FunctionModel(model), "router": False, "actions": "allow"}
    with Engine(folder / "holder", **parts, **settings) as engine:
        if place == "committing":
            put = engine._session.services.store.blobs.put_bytes
            engine._session.services.store.blobs.put_bytes = lambda *given: (put(*given), moment("committing"))[0]
        try:
            run = engine.ask("Pay.", key="k") if place == "planning" else engine.run(PLAN, on_event=on_event)
            pipe.send((run.status, run.warnings))
        except StorageError as error:
            pipe.send(("raised", [str(error)]))


@contextmanager
def frozen(target, *arguments):
    """Gives the function that continues the child, and gives its last word."""
    with child(target, *arguments) as (process, pipe):
        assert heard(pipe) == "freezing"

        def thaw():
            os.kill(process.pid, signal.SIGCONT)
            return heard(pipe)

        yield thaw


@pytest.fixture
def brief(shared):
    return {**shared, "lease_seconds": LEASE_SECONDS}


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


@pytest.fixture
def other(make_engine, shared, bank):
    return make_engine(tools=[bank.pay], **shared)


def lapsed(engine):
    return until(lambda: [run for run in engine.runs.list() if run.status != "running"])[0]


@pytest.mark.parametrize(
    ("place", "left"),
    [
        ("run_started", "interrupted"),
        ("call_started pay", "in_doubt"),
        ("paid", "in_doubt"),
        ("committing", "interrupted"),
    ],
    ids=["before an intent", "before an action", "inside an action", "before the commit"],
)
def test_a_holder_that_wakes_after_a_takeover_neither_acts_nor_commits(tmp_path, brief, bank, other, place, left):
    with frozen(_holder, tmp_path, brief, place) as thaw:
        run = lapsed(other)
        assert run.status == left
        record = bank.finish(other, run).to_dict()
        status, warnings = thaw()
    assert status == "succeeded" and f"lost its lease on {run.id}" in warnings[-1]
    assert bank.paid == ["a", "b"]
    assert other.runs.get(run.id).to_dict() == record
    other.gc()
    assert [(each.version, each.text) for each in other.artifacts.list()] == [(1, "paid")]


def test_a_holder_that_wakes_late_with_no_takeover_leaves_its_run_to_be_resumed(tmp_path, brief, bank, other, postgres):
    expired = "SELECT 1 FROM planloom.leases WHERE expires < now()"
    with frozen(_holder, tmp_path, brief, "call_finished pay") as thaw:
        until(lambda: postgres.run(expired, brief["database"].rpartition("/")[2]))
        status, warnings = thaw()
    assert (status, bank.paid) == ("in_doubt", ["a"]) and "lost its lease" in warnings[-1]
    bank.finish(other, lapsed(other))
    assert bank.paid == ["a", "b"]


def test_a_question_that_was_taken_over_is_not_overwritten(tmp_path, brief, shared, bank, make_engine):
    other = make_engine(model=FunctionModel(lambda _: "<answer>No.</answer>"), router=False, actions="allow", **shared)
    with frozen(_holder, tmp_path, brief, "planning") as thaw:
        answer = other.ask("Pay.", key="k")
        status, (message,) = thaw()
    assert status == "raised" and f"lost its lease on {answer.id}" in message
    assert [each.text for each in other.threads.get(answer.thread).answers] == ["No."]
    assert (bank.paid, other.runs.list()) == ([], [])


def test_a_holder_that_dies_is_noticed_without_waiting_for_its_lease(tmp_path, shared, other):
    with frozen(_holder, tmp_path, {**shared, "lease_seconds": 86_400}, "run_started"):
        assert [run.status for run in other.runs.list()] == ["running"]
    assert lapsed(other).status == "interrupted"


def _writer(pipe, folder, settings, is_inside_a_statement):
    with closing(Store(folder, **settings)) as store:
        try:
            with store.locks.hold("run_1"), store.database.write() as connection:
                Repositories(store, "").notes.add("late")
                if is_inside_a_statement:  # The server waits to send a result that is never read.
                    connection.connection.driver_connection.pgconn.send_query(b"SELECT repeat('x', 50000000)")
                freeze(pipe)
                if is_inside_a_statement:
                    while connection.connection.driver_connection.pgconn.get_result():
                        pass
        except StorageError:
            pipe.send("refused")


@pytest.mark.parametrize("is_inside_a_statement", [False, True])
def test_a_frozen_writer_loses_its_turn_and_its_write(tmp_path, brief, is_inside_a_statement):
    with closing(Store(tmp_path, **brief)) as store, frozen(_writer, tmp_path, brief, is_inside_a_statement) as thaw:
        Repositories(store, "").notes.add("next")
        until(lambda: not store.locks.is_held("run_1"))
        assert thaw() == "refused"
        assert [note.text for note in Repositories(store, "").notes.all()] == ["next"]


def test_a_lease_is_renewed_for_as_long_as_it_is_held(tmp_path, brief, postgres):
    name = brief["database"].rpartition("/")[2]
    with closing(Store(tmp_path, **brief)) as store, store.locks.hold("run_1"):
        ((first,),) = postgres.run("SELECT expires FROM planloom.leases", name)
        until(lambda: postgres.run("SELECT now()")[0][0] > first)
        with store.database.write():
            assert store.locks.is_held("run_1")


def test_a_thread_that_writes_for_a_holder_is_refused_by_the_token_alone(tmp_path, shared, postgres):
    with closing(Store(tmp_path, **shared)) as store, ThreadPoolExecutor(1) as helper:
        with store.locks.hold("run_1"):
            cache = Cache(store.database, "")
            postgres.run("UPDATE planloom.leases SET token = 'another'", shared["database"].rpartition("/")[2])
            with pytest.raises(LeaseLost):
                helper.submit(cache.put, {"key": 1}).result()
            with pytest.raises(LeaseLost):
                Fence.here().check()
        assert cache.get(["key"]) == {}
        Cache(store.database, "").put({"key": 2})


def test_a_lease_that_is_let_go_during_a_late_write_lapses_with_that_write(tmp_path, shared):
    with closing(Store(tmp_path, **shared)) as holder, closing(Store(tmp_path, **shared)) as other, ExitStack() as late:
        assert holder.id == other.id
        with holder.locks.hold("keeps the connection"):
            with holder.locks.hold("run"):
                late.enter_context(holder.database.write())
            assert other.locks.is_held("run")
            late.close()
            assert not other.locks.is_held("run")
