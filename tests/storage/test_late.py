"""A cancellation, a timeout or a lost lease still holds when whoever it concerns hears of it late."""

import asyncio
import math
import threading

import pytest

from planloom import StorageError, action, tool
from planloom.cancellation import Interrupted, Token
from planloom.engine.execution import decisions
from planloom.engine.execution.recorder import Recorder
from planloom.storage.fence import Lease, under
from tests.support.crashes import Bank, child, heard
from tests.support.waiting import until

PLAN = 'pay("a")\npay("b")'


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(decisions, "_CANCEL_PATIENCE_SECONDS", 0)


def test_a_run_that_is_cancelled_as_its_server_stops_is_not_left_for_the_next(make_engine, places, tmp_path):
    def moment(name):
        if name == "paid":
            engine.cancel(engine.runs.list()[0].id)

    def poll():
        if bank.paid:
            raise Interrupted

    bank = Bank(tmp_path, moment)
    engine = make_engine(tools=[bank.pay], actions="allow")
    with Token(poll):
        assert (engine.run(PLAN).status, bank.paid) == ("cancelled", ["a"])


def _deaf_holder(pipe, folder):
    def on_event(event):
        if event.type == "run_started":
            pipe.send(event.run_id)
            pipe.recv()

    with Bank(folder).engine() as engine:
        engine.approve(engine.run(PLAN).id, on_event=on_event)


@pytest.mark.slow
def test_a_run_whose_holder_dies_before_it_hears_of_a_cancellation_is_cancelled(engine, tmp_path):
    with child(_deaf_holder, tmp_path) as (_, pipe):
        run_id = heard(pipe)
        assert engine.cancel(run_id).status == "running"
    until(lambda: engine.runs.get(run_id).status != "running")
    run = engine.runs.get(run_id)
    assert (run.status, [call.status for call in run.calls]) == ("cancelled", ["rejected", "rejected"])


def run_on_a_busy_loop(make_engine, timeout, busy, begun):
    """Runs an async action, which adds to `begun`, while `busy` holds its loop up."""

    @action(timeout=timeout)
    async def pay() -> None:
        begun.append("paid")

    async def main():
        loop = asyncio.get_running_loop()

        @tool
        def hold_up() -> None:
            loop.call_soon_threadsafe(busy, engine)

        engine = make_engine(tools=[hold_up, pay], actions="allow")
        await engine.run_async("hold_up()\npay()")

    asyncio.run(main())


def test_an_async_action_is_not_begun_after_its_run_has_given_it_up(make_engine):
    def busy(engine):
        until(lambda: engine.runs.list(status="in_doubt"))

    run_on_a_busy_loop(make_engine, 0.1, busy, begun := [])
    assert begun == []


def test_an_async_action_is_not_begun_if_the_lease_was_lost_while_it_waited_for_its_loop(make_engine, monkeypatch):
    lease, is_due = Lease(None, "job_1", "token", math.inf), threading.Event()

    def require_hold(recorder):
        real(recorder)
        if any(entry.status == "started" for entry in recorder._journal):
            is_due.set()

    def busy(engine):
        is_due.wait()
        lease.is_lost = True

    real = Recorder.require_hold
    monkeypatch.setattr(Recorder, "require_hold", require_hold)
    begun = []
    with under(lease), pytest.raises(StorageError, match="lost its lease"):
        run_on_a_busy_loop(make_engine, None, busy, begun)
    assert begun == []
