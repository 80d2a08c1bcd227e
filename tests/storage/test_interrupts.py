"""Wherever Ctrl-C lands, it is raised promptly, and leaves nothing locked."""

import gc
import random
import signal
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from planloom import action, interrupts
from planloom.storage import schema


@contextmanager
def ctrl_c_at(moment):
    """Interrupts at the start or end of a function of this thread. It yields a list, which counts those."""
    seen = [0]

    def profile(*_):
        seen[0] += 1
        if seen[0] == moment:
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(profile)
    try:
        yield seen
    finally:
        sys.setprofile(None)


def test_ctrl_c_anywhere_in_a_run_leaves_it_to_be_finished_with_nothing_repeated(make_engine, places):
    paid, kept, chance = [], [], random.Random(1)

    @action
    def pay(name: str) -> None:
        paid.append(name)

    engine, other = (make_engine(tools=[pay], actions="allow") for _ in range(2))
    plan = "store_text_artifact('t', 'T', 'text')\nfor part in 'ab': pay(part)"
    engine.run(plan)
    with ctrl_c_at(0) as seen:
        engine.run(plan)
    for number in range(25):
        paid.clear()
        try:
            with ctrl_c_at(chance.randrange(50, seen[0])):
                engine.run(plan, key=str(number))
        except KeyboardInterrupt as interrupt:
            kept.append(interrupt)  # As a notebook does, so that no finaliser releases anything.
        run = other.run(plan, key=str(number))
        if run.status == "in_doubt":
            (name,) = [call.arguments["name"] for call in run.calls if call.status == "started"]
            run = engine.resolve(run.id, happened=name in paid)
        elif run.status == "interrupted":
            run = engine.resume(run.id)
        assert (run.status, paid) == ("succeeded", ["a", "b"])
    assert len(kept) > 10
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_anywhere_in_a_short_write_leaves_the_workspace_free(make_engine, places):
    engine, other, kept = make_engine(), make_engine(), []
    engine.notes.add("first")
    with ctrl_c_at(0) as seen:
        engine.notes.add("second")
    for moment in range(20, seen[0], max(seen[0] // 60, 1)):
        try:
            with ctrl_c_at(moment):
                engine.notes.add(f"note {moment}")
        except KeyboardInterrupt as interrupt:
            kept.append(interrupt)
        other.notes.add(f"after {moment}")
    assert len(kept) > 30


def test_a_callback_is_interrupted_at_once(engine):
    reached = []

    def on_event(event):
        signal.raise_signal(signal.SIGINT)
        reached.append(event)

    with pytest.raises(KeyboardInterrupt):
        engine.run("pass", on_event=on_event)
    assert not reached
    assert engine.runs.list()[0].status == "interrupted"


def test_ctrl_c_as_a_callback_returns_leaves_later_ones_deferred(make_engine):
    engine, handlers = make_engine(), []

    def at_the_next_call(frame, event, argument):
        if event == "call":
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        engine.run("pass", on_event=lambda event: sys.setprofile(at_the_next_call))
    gc.collect()
    engine.run("pass", on_event=lambda event: handlers.append(signal.getsignal(signal.SIGINT)))
    assert handlers[0] is not signal.default_int_handler


def test_a_programs_own_handler_may_use_the_engine(make_engine):
    @action
    def pay() -> None:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    engine = make_engine(tools=[pay], actions="allow")
    before = signal.signal(signal.SIGUSR1, lambda *_: engine.cancel(engine.runs.list()[0].id))
    try:
        assert engine.run("pay()\nwhile True: pass").status == "cancelled"
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_code_that_never_checks_is_interrupted_all_the_same(monkeypatch):
    monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", 0.05)
    reached = []

    def work():
        with interrupts.deferred():
            signal.raise_signal(signal.SIGINT)
            time.sleep(30)
            reached.append("the end")

    with pytest.raises(KeyboardInterrupt):
        work()
    assert not reached


def test_a_read_that_is_broken_off_leaves_no_old_snapshot_on_its_connection(make_engine, places):
    engine, other = make_engine(), make_engine()
    for note in "abc":
        engine.notes.add(note)

    def read():
        with engine._session.repos.store.database.read() as connection:
            for _ in (_rows := connection.execute(schema.notes.select())):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept:
        read()
    other.notes.add("d")
    engine.notes.add("e")
    assert kept.tb and len(engine.notes.list()) == 5
