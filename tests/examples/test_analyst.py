"""examples/analyst, as its README runs it. The figures are added up here from the cells that the data script writes."""

import runpy
import shutil
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from planloom import Engine
from tests.support.messages_server import MessagesServer

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "analyst"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "analyst", ignore=shutil.ignore_patterns(".planloom"))


@pytest.fixture(autouse=True)
def data(folder):
    return runpy.run_path(str(folder / "make_data.py"))


def steer(folder, reply):
    return subprocess.run([sys.executable, folder / "steer.py"], input=reply, capture_output=True, text=True)


def expected(data, without=None):
    spend = Counter()
    for rows in data["SHEETS"].values():
        for store, day, category, amount in filter(None, rows[:-1]):
            if category != without:
                region, month = dict(data["STORES"]).get(store, "Unknown"), f"{day[6:]}-{day[3:5]}"
                spend[region, month] += Decimal(str(amount).replace(",", "").replace("(", "-").rstrip(")"))
    return spend


def spend_of(run):
    return {(row["region"], row["month"]): Decimal(str(row["euros"])) for row in run.artifacts["spend"].rows()}


def test_the_plan_is_reviewed_revised_edited_and_saved_with_the_right_figures(folder, data):
    done = steer(folder, "y\n")
    assert done.returncode == 0, done.stderr
    for shown in ("replies are scripted", "Date DATE", "Amount DOUBLE", "Total rows were set aside", "Cause: code"):
        assert shown in done.stdout

    with Engine(folder) as engine:
        second, first = engine.runs.list()
        assert spend_of(first) == expected(data)
        assert sum(spend_of(first).values()) == sum(Decimal(str(rows[-1][-1])) for rows in data["SHEETS"].values())
        again = engine.run(engine.plans.get("spend")).raise_for_status()
        assert spend_of(second) == spend_of(again) == expected(data, without="Rent")
        ranking = [tuple(row.values()) for row in again.artifacts["ranking"].rows()]
        assert ranking == [("South", 1850), ("North", 585.65), ("Unknown", 99.9)]


def test_a_configured_model_is_the_planner_and_a_declined_plan_does_not_run(folder, tmp_path, monkeypatch):
    with MessagesServer(relay=tmp_path / "relay") as server:
        (server.relay / "0001.reply.txt").write_text("<plan>print('from the server')</plan>")
        for name, value in {**server.environment, "PLANLOOM_ROUTER": "false"}.items():
            monkeypatch.setenv(name, value)
        done = steer(folder, "n\n")
    assert done.returncode == 1 and "The plan was not run." in done.stderr
    assert "from the server" in done.stdout and "scripted" not in done.stdout
    with Engine(folder) as engine:
        assert engine.runs.list() == []
