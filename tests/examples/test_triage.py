"""examples/triage, through its HTTP routes."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from examples.triage import service
from examples.triage.helpdesk import Helpdesk
from planloom import Engine, FunctionModel
from tests.support.messages_server import MessagesServer

NORTH, SOUTH = {"Authorization": "Bearer north"}, {"Authorization": "Bearer south"}

DIE_WHILE_APPROVING = """
import os, sys
from fastapi.testclient import TestClient
from examples.triage import helpdesk, service

helpdesk.Helpdesk._set_status = lambda *arguments: os._exit(9)
with TestClient(service.app) as client:
    client.post(f"/runs/{sys.argv[1]}/approve", headers={"Authorization": "Bearer north"})
"""


def by_keyword(request):
    text = request.prompt.lower()
    return "outage" if "fail" in text else "resolved" if "thank" in text else "question"


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIAGE_FOLDER", str(tmp_path))
    monkeypatch.setenv("TRIAGE_TOKENS", json.dumps({"team-north": "north", "team-south": "south"}))


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr(service, "Engine", partial(Engine, model=FunctionModel(by_keyword)))


@pytest.fixture
def client(scripted):
    with start() as client:
        yield client


def start():
    return TestClient(service.app, headers=NORTH)


def triage(client, key="monday", team=NORTH):
    run = client.post("/triage", headers={**team, "Idempotency-Key": key}).json()
    assert run["status"] == "succeeded", run
    return run


def waiting(client, team=NORTH):
    runs = client.get("/runs?status=needs_approval", headers=team).json()
    return {(call["action"], call["ticket"]): run["id"] for run in runs for call in run["pending"]}


def statuses(client, team=NORTH):
    return {ticket["id"]: ticket["status"] for ticket in client.get("/tickets", headers=team).json()}


def test_with_no_key_triage_proposes_actions_and_makes_none(embedded_model):
    with start() as client:
        run = triage(client)
        assert [row["kind"] for row in run["results"]["triage"]] == ["outage", "resolved", "question"]
        assert waiting(client).keys() == {("escalate_ticket", "T-1"), ("close_ticket", "T-2")}
        assert set(statuses(client).values()) == {"open"}


def test_a_configured_provider_does_the_sorting(monkeypatch):
    with MessagesServer() as provider:
        for name, value in provider.environment.items():
            monkeypatch.setenv(name, value)
        with start() as client:
            assert triage(client)["warnings"] == []
        assert provider.stats["answered"] == 3


def test_each_proposal_is_decided_once_however_often_it_is_sent(client):
    first = triage(client)
    proposals = waiting(client)
    escalate, close = proposals["escalate_ticket", "T-1"], proposals["close_ticket", "T-2"]
    assert triage(client) == first
    assert triage(client, "tuesday")["id"] != first["id"]
    assert waiting(client) == proposals

    for _ in range(2):
        assert client.post(f"/runs/{escalate}/approve").json()["status"] == "succeeded"
        assert client.post(f"/runs/{close}/reject").json()["status"] == "rejected"
    assert client.post(f"/runs/{escalate}/reject").status_code == 409
    assert client.post(f"/runs/{close}/approve").status_code == 409
    assert statuses(client) == {"T-1": "escalated", "T-2": "open", "T-3": "open"}

    triage(client, "wednesday")
    assert waiting(client) == {}


def test_approvals_that_race_make_the_action_once(client, monkeypatch):
    made = []
    monkeypatch.setattr(Helpdesk, "_set_status", lambda self, *change: made.append(change))
    triage(client)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(client.post, [f"/runs/{waiting(client)['close_ticket', 'T-2']}/approve"] * 4))
    assert 200 in {reply.status_code for reply in replies} <= {200, 409}
    assert made == [("team-north", "T-2", "closed")]


def test_a_team_reaches_only_its_own_tickets_runs_and_results(client):
    north, south = triage(client), triage(client, team=SOUTH)
    assert [row["ticket"] for row in south["results"]["triage"]] == ["T-4", "T-5"]
    assert waiting(client, SOUTH).keys() == {("escalate_ticket", "T-4"), ("close_ticket", "T-5")}
    assert statuses(client, SOUTH).keys() == {"T-4", "T-5"}

    proposal = waiting(client)["close_ticket", "T-2"]
    assert client.get(f"/runs/{north['id']}", headers=SOUTH).status_code == 404
    assert client.post(f"/runs/{proposal}/approve", headers=SOUTH).status_code == 404
    assert client.post(f"/runs/{proposal}/reject", headers=SOUTH).status_code == 404
    assert client.get("/runs", headers={"Authorization": "Bearer west"}).status_code == 401


@pytest.mark.slow
def test_proposals_outlive_the_service_and_a_retry_finishes_the_one_that_it_died_in(scripted):
    with start() as client:
        triage(client)
        proposals = waiting(client)
    escalate = proposals.pop(("escalate_ticket", "T-1"))

    died = subprocess.run([sys.executable, "-c", DIE_WHILE_APPROVING, escalate], cwd=Path(__file__).parents[2])
    assert died.returncode == 9

    with start() as client:
        assert waiting(client) == proposals
        assert client.get(f"/runs/{escalate}").json()["status"] == "in_doubt"
        assert client.post(f"/runs/{escalate}/approve").json()["status"] == "succeeded"
        assert statuses(client)["T-1"] == "escalated"
