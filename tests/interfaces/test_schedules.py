"""`planloom schedules`, with a real server."""

import signal
from pathlib import Path

import pytest

from planloom import Engine
from tests.support.destinations import wall_clock, webhook
from tests.support.server import server_process, serving
from tests.support.waiting import until

HOLD = '''
import os, time
from planloom import action

@action
def charge() -> None:
    """Charge once."""
    with open("charges", "a") as file:
        file.write("x")
'''
WAIT = '''
from planloom import tool

@tool
def wait() -> None:
    """Wait for the test."""
    open("waiting", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
'''


@pytest.fixture
def hook():
    with webhook() as server:
        with Path("planloom.toml").open("a") as file:
            file.write(f'[destinations]\nteam = "{server.url}/secret-path"\n')
        yield server


def test_a_schedule_is_added_listed_with_its_failed_message_and_deleted(planloom, hook):
    hook.status = 500
    planloom("plans", "save", "totals", "totals.py", "--owner", "ann")
    assert "No schedules" in planloom("schedules", "list").err
    add = ("schedules", "add", "totals@1", "--cron", "0 7 * * MON", "--timezone", "Europe/Paris", "--owner", "ann")
    refused = planloom(*add, "--to", "teem")
    assert refused.status == 2 and 'Did you mean "team"' in refused.err
    with wall_clock("2025-03-09T12:00Z") as clock, Engine() as engine, serving(engine):
        added = planloom(*add, "--to", "team", "--json").json
        assert (added["version"], added["next_due"]) == (1, "2025-03-10T07:00:00+01:00")
        clock("2025-03-10T06:00Z")
        until(lambda: any(each.error for past in engine.schedules.list()[0].history for each in past.deliveries))
    for words in (["list"], ["list", "--owner", "ann"], ["show", added["id"]]):
        shown = planloom("schedules", *words).out
        assert "report to team: failed after 1 attempt. It answered with the HTTP status 500." in shown
        assert "2025-03-17 07:00 CET" in shown and "secret-path" not in shown
    assert planloom("schedules", "list", "--owner", "bob", "--json").json == []
    assert planloom("schedules", "delete", added["id"], "--owner", "bob").status == 2
    assert planloom("schedules", "delete", added["id"], "--owner", "ann").status == 0
    assert planloom("schedules", "list", "--json").json == []


def test_a_forgotten_role_and_a_looser_mode_are_pointed_out(planloom):
    Path("planloom.toml").write_text(Path("planloom.toml").read_text() + "[roles.sales]\n")
    planloom("plans", "save", "totals", "totals.py")
    planloom("plans", "share", "totals", "--to", "everyone")
    add = ("schedules", "add", "totals", "--cron", "@daily", "--owner", "ann")

    assert "has no role" in planloom(*add).err
    assert "has no role" not in (said := planloom(*add, "--role", "sales", "--actions", "allow").err)
    assert "can't loosen" in said
    with Engine() as engine, serving(engine) as client:
        body = {"plan": "totals", "cron": "@daily", "actions": "allow"}
        assert client.post("/v1/schedules", json=body).status_code == 403


def test_an_alert_is_shown_with_its_run(planloom):
    Path("low.py").write_text('alert("Stock is low")')
    ran = planloom("run", "low.py")
    assert ran.status == 0 and "Alert: Stock is low" in ran.err
    assert "Stock is low" in planloom("runs", "show", planloom("runs", "list", "--json").json[0]["id"]).out


@pytest.mark.slow
def test_a_server_that_is_killed_in_a_run_or_a_delivery_leaves_it_to_the_next(planloom, hook):
    Path("held.py").write_text(HOLD + WAIT)
    Path("plan.py").write_text("charge()\nwait()\nprint('Charged')")
    flags = ("--tools", "held.py", "--actions", "allow")
    planloom("plans", "save", "yearly", "plan.py", *flags)
    with wall_clock("2020-06-01T00:00Z"):
        planloom("schedules", "add", "yearly", "--cron", "@yearly", "--to", "team")
    hook.may_answer.clear()
    hook.status = 500
    with server_process(*flags) as server:
        until(Path("waiting").exists)
        server.end(signal.SIGKILL)
    Path("go").touch()
    with server_process(*flags) as server:
        until(lambda: hook.paths)
        server.end(signal.SIGKILL)
    hook.status = 200
    hook.may_answer.set()
    with server_process(*flags):
        assert hook.events(1) == ["report"]
    assert Path("charges").read_text() == "x" and len(planloom("runs", "list", "--json").json) == 1


def test_the_doctor_checks_each_destination_and_sends_nothing(planloom, hook):
    assert planloom("doctor").status == 0
    with Path("planloom.toml").open("a") as file:
        file.write('unset = "${NO_SUCH_HOOK}"\nwrong = "nonsense://secret-path"\n')

    shown, found = planloom("doctor"), planloom("doctor", "--json").json["destinations"]
    assert shown.status == 1 and "destination wrong" in shown.out and "secret-path" not in shown.out
    assert found["team"] == [] and "NO_SUCH_HOOK is not set" in found["unset"][0] and "Apprise" in found["wrong"][0]
    assert hook.paths == []
