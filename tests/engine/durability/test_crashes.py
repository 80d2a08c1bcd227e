import os
import signal

import pytest

from tests.support.crashes import PATIENCE, Bank, child, heard, payments, plan, published, survive


@pytest.mark.slow
def test_kills_at_random_moments_repeat_nothing_and_lose_nothing(tmp_path):
    left, runs = survive(tmp_path, kills=5, seed=1)
    assert runs
    assert left.keys() & {"interrupted", "in_doubt"}


def wait_at(pipe, folder, place):
    def moment(name):
        if name == place:
            pipe.send("waiting")
            pipe.poll(PATIENCE)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with Bank(folder, moment).engine() as engine:
        try:
            pipe.send(engine.run(plan(0), actions="allow").status)
        except KeyboardInterrupt:
            pipe.send("KeyboardInterrupt")


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize(
    ("place", "status"), [("reading", "interrupted"), ("paying", "in_doubt"), ("paid", "in_doubt")]
)
def test_a_signal_inside_a_tool_leaves_a_run_that_another_process_finishes(tmp_path, how, place, status):
    with child(wait_at, tmp_path, place) as (process, pipe):
        assert heard(pipe) == "waiting"
        os.kill(process.pid, how)
        if how == signal.SIGINT:
            assert heard(pipe) == "KeyboardInterrupt"
    bank = Bank(tmp_path)
    with bank.engine() as engine:
        (run,) = engine.runs.list()
        assert (run.status, published(engine)) == (status, 0)
        engine.replay(bank.finish(engine, run).id)
        assert (bank.paid, published(engine)) == (payments(0), 1)


@pytest.mark.slow
def test_another_process_cancels_a_run_in_a_read(tmp_path):
    bank = Bank(tmp_path)
    with child(wait_at, tmp_path, "reading") as (_, pipe), bank.engine() as engine:
        assert heard(pipe) == "waiting"
        engine.cancel(engine.runs.list()[0].id)
        assert (heard(pipe), bank.paid, published(engine)) == ("cancelled", [], 0)


def test_a_cancellation_from_another_process_lets_the_action_finish_and_starts_no_other(tmp_path):
    bank = Bank(tmp_path)
    with child(wait_at, tmp_path, "paying") as (_, pipe), bank.engine() as engine:
        assert heard(pipe) == "waiting"
        assert engine.cancel(engine.runs.list()[0].id).status == "running"
        pipe.send("go on")
        assert (heard(pipe), bank.paid, published(engine)) == ("cancelled", payments(0)[:1], 0)
