"""examples/team, by its README's own commands. The figures are added up here from the database's rows."""

import csv
import io
import json
import re
import runpy
import shlex
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

from planloom import Engine
from planloom.interfaces.cli import main
from tests.support.destinations import files_of, mail_server, wall_clock
from tests.support.server import serving
from tests.support.waiting import until

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "team"
COMMANDS = re.findall(r"^planloom (?!serve)(.*)", (EXAMPLE / "README.md").read_text(), re.MULTILINE)


def rows(sql):
    with closing(sqlite3.connect("shop.sqlite")) as shop:
        return shop.execute(sql).fetchall()


def sales(first, last, reps=("north", "south")):
    cents = Counter()
    for _, customer, day, amount, refunded_because in rows("SELECT * FROM orders"):
        cents[customer] += amount * (first <= day <= last and refunded_because is None)
    return [[rep, name, cents[number] / 100] for number, name, rep in rows("SELECT * FROM customers") if rep in reps]


@pytest.fixture
def clock(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "our team", ignore=shutil.ignore_patterns(".planloom")))
    with wall_clock("2025-03-12T12:00Z") as clock:
        runpy.run_path("make_data.py")
        yield clock


@pytest.fixture
def printed(clock, capsys):
    """What each of the README's commands gives as JSON, by its first two words."""
    printed = {}
    for command in COMMANDS:
        waiting = printed.get("run refund", [{"id": ""}])[0]["id"]
        status = main([*shlex.split(command.replace("RUN", waiting)), "--json"])
        assert status == (3 if command.startswith("run refund") else 0), command
        printed.setdefault(" ".join(command.split()[:2]), []).append(json.loads(capsys.readouterr().out))
    return printed


def test_each_sees_their_own_rows_and_a_manager_approves_the_refund(printed):
    with Engine() as engine:
        for owner, reps in {"north": ["north"], "lead": ["north", "south"]}.items():
            table = engine.as_user(owner).artifacts.get("sales").rows()
            assert [list(row.values()) for row in table] == sales("2025-03-05", "2025-03-11", reps)
    assert printed['sql "SELECT'] == [[{"login": "north"}, {"login": "south"}]]

    [[waiting]] = printed["runs list"]
    assert (waiting["requester"], waiting["pending"][0]["arguments"]["reason"]) == ("north", "Damaged")
    assert rows("SELECT id, refunded_because FROM orders WHERE refunded_because IS NOT NULL") == [(1, "Damaged")]
    audited = csv.DictReader(Path("audit.csv").read_text().splitlines())
    assert [(row["requester"], row["verdict"], row["decided_by"]) for row in audited if row["verdict"]] == [
        ("north", "approved", "lead")
    ]


def test_the_keys_do_the_same_on_the_server_and_monday_brings_the_report(printed, clock, monkeypatch):
    rep, manager = ({"authorization": f"Bearer {made['key']}"} for made in printed["keys create"])
    with mail_server() as mail:
        monkeypatch.setenv("MANAGERS_URL", mail.url)
        with Engine() as engine, serving(engine) as client:

            def ask_for_refund(order):
                body = {"name": "refund", "params": {"order": order, "reason": "Late"}}
                return client.post("/v1/runs?wait=true", json=body, headers=rep).json()["result"]

            assert ask_for_refund(170)["error"]["message"] == "You have no order 170."
            run = ask_for_refund(169)
            approval = {"url": f"/v1/runs/{run['id']}/approve?wait=true", "json": {"calls": [run["pending"][0]["id"]]}}
            assert client.post(**approval, headers=rep).status_code == 403
            assert client.post(**approval, headers=manager).json()["result"]["status"] == "succeeded"

            clock("2025-03-17T06:00:01Z")
            [message] = until(lambda: mail.received)

    assert message["subject"] == "weekly, 2025-03-17 07:00 CET"
    files = files_of(message)
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(files["report.xlsx"])).get_sheet_by_name("sales").to_python()
    assert rows("SELECT day, refunded_because FROM orders WHERE id = 169") == [("2025-03-12", "Late")]
    assert sheet[1:] == sales("2025-03-10", "2025-03-16")
    assert files["revenue.png"].startswith(b"\x89PNG")
