"""It is Monday 10 March 2025, 06:00 UTC, until a test sets the clock."""

import pytest

from planloom.engine.jobs.schedules import scheduler
from planloom.engine.jobs.schedules.sender import Sender
from tests.support.destinations import mail_server, wall_clock, webhook
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(scheduler, "TICK_SECONDS", 0.02)
    with wall_clock("2025-03-10T06:00Z") as set_clock:
        yield set_clock


@pytest.fixture
def ticks(monkeypatch):
    """Waits while the servers look for work a few times, so that a test can say that they found none."""
    seen, send_due = [], Sender.send_due
    monkeypatch.setattr(Sender, "send_due", lambda self: (send_due(self), seen.append(self)))

    def wait():
        seen.clear()
        until(lambda: len(seen) >= 10)

    return wait


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture
def smtp():
    with mail_server() as server:
        yield server


@pytest.fixture
def make(make_engine, hook, mailbox):
    """Makes Engines that have the mailbox's tools, and the webhook as the destination "hook"."""
    return lambda **more: make_engine(**{"tools": mailbox.tools, "destinations": {"hook": hook.url}, **more})


@pytest.fixture
def engine(make):
    return make()


@pytest.fixture
def daily():
    """Saves a plan, and schedules it for 07:00 each day."""

    def add(engine, source="print(1)", *, name="daily", cron="0 7 * * *", to="hook", **more):
        engine.plans.save(name, source)
        return engine.schedules.add(name, cron, to=to, **more).id

    return add
