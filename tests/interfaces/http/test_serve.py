"""`planloom serve` as a process: starting it, stopping it, and killing it at awkward moments."""

import json
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from planloom import Engine
from planloom.interfaces.cli.commands import serve
from planloom.interfaces.cli.terminal import Terminal
from planloom.sandbox import sandbox
from tests.support.server import KEY, events_of, finished, server_process
from tests.support.waiting import until

TOOLS = '''
import os, time
from pathlib import Path
from planloom import action, tool

def linger(place):
    Path(f"reached-{place}").touch()
    while Path(f"hold-{place}").exists():
        time.sleep(0.01)

@tool
def look(place: str) -> str:
    """Read something."""
    linger(place)
    return place

@action
def pay(name: str) -> None:
    """Pay someone."""
    with Path("paid.txt").open("a") as paid:
        print(name, file=paid)
    linger(name)

@tool
def crash() -> None:
    """End this process."""
    os._exit(9)
'''
PAY = "pay('ada')\nprint(look('ledger'))\npay('bo')"


@pytest.fixture
def start_server():
    Path("slow.py").write_text(TOOLS)
    with ExitStack() as stack:
        yield lambda *flags, key=KEY: stack.enter_context(server_process("--tools=slow.py", *flags, key=key))


def held_at(place, post):
    """Gives the job that `post` starts, once it has got to that place."""
    Path(f"hold-{place}").touch()
    job = post().json()
    until(Path(f"reached-{place}").exists)
    return job


def running(server, source=PAY):
    return lambda: server.client.post("/v1/runs", json={"source": source})


def release(place):
    Path(f"hold-{place}").unlink()


def paid():
    return Path("paid.txt").read_text().split()


def test_with_no_key_given_one_is_made_and_printed_as_a_link(start_server):
    server = start_server(key="")
    assert server.said["sign_in"] == f"http://127.0.0.1:{server.said['port']}/#key={server.said['key']}"
    assert server.client.get("/v1/jobs").status_code == 200
    assert server.end(signal.SIGINT) == 0
    assert server.process.stdout.read() == b""


def test_a_short_key_is_refused_without_being_shown(planloom, monkeypatch):
    monkeypatch.setenv("PLANLOOM_API_KEY", "hunter2")
    result = planloom("serve", "--port=0")
    assert result.status == 2 and "at least 16" in result.err and "hunter2" not in result.err


def test_a_port_in_use_and_a_senseless_limit_are_explained(planloom):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = planloom("serve", f"--port={taken.getsockname()[1]}")
    assert result.status == 2 and "is in use" in result.err
    assert "--max-body-mb is above 0" in planloom("serve", "--port=0", "--max-body-mb=nan").err


def test_it_does_not_fall_back_to_process_isolation(planloom, monkeypatch):
    monkeypatch.delenv("PLANLOOM_ISOLATION", raising=False)
    monkeypatch.setattr(sandbox, "kernel_obstacle", lambda: "this kernel has no Landlock")
    result = planloom("serve", "--port=0")
    assert result.status == 2 and "no Landlock" in result.err and "PLANLOOM_ISOLATION=process" in result.err


def test_an_address_beyond_loopback_is_announced_with_a_warning(capsys):
    serve._announce(Terminal(as_json=False), "0.0.0.0", 8000, None)
    out, err = capsys.readouterr()
    assert "http://127.0.0.1:8000" in out and "no TLS" in err


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_run_in_a_read_and_one_queued_behind_it_finish_after_a_restart(start_server, number):
    server = start_server("--actions=allow", "--workers=1")
    assert KEY not in json.dumps(server.said)
    job, queued = held_at("ledger", running(server)), running(server, "print('queued')")().json()
    seen = next(events_of(server.client, job))
    assert server.end(number) == (0 if number == signal.SIGTERM else -number)
    with Engine() as engine:
        assert [run.status for run in engine.runs.list()] == ["interrupted"]
    release("ledger")
    client = start_server("--actions=allow").client
    events = list(events_of(client, job, after=seen["id"]))
    assert [event["id"] for event in events] == list(range(2, len(events) + 2))
    assert "job_resumed" in [event["type"] for event in events]
    run = events[-1]["data"]["result"]
    assert (run["id"], run["status"], run["output"]) == (seen["run_id"], "succeeded", "ledger\n")
    assert finished(client, queued)["result"]["output"] == "queued\n"
    assert paid() == ["ada", "bo"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_run_in_an_action_that_hangs_waits_for_its_person(start_server, number):
    server = start_server("--actions=allow", "--stop-seconds=0.1")
    job = held_at("ada", running(server))
    server.end(number)
    release("ada")
    client = start_server("--actions=allow").client
    run = finished(client, job)["result"]
    assert (run["status"], paid()) == ("in_doubt", ["ada"])
    resolved = client.post(f"/v1/runs/{run['id']}/resolve?wait=true", json={"happened": True}).json()
    assert (resolved["result"]["status"], paid()) == ("succeeded", ["ada", "bo"])


def test_stopping_lets_an_action_finish_and_lets_go_of_those_who_wait(start_server):
    server = start_server("--actions=allow", "--stop-seconds=200")
    job = held_at("ada", running(server))
    events = events_of(server.client, job)
    next(events)
    server.process.terminate()
    assert "job_finished" not in [event["type"] for event in events]
    release("ada")
    assert (server.process.wait(), paid()) == (0, ["ada"])
    assert finished(start_server("--actions=allow").client, job)["result"]["status"] == "succeeded"
    assert paid() == ["ada", "bo"]


def test_an_accepted_approval_is_applied_once_however_often_the_server_dies(start_server):
    def approving():
        return server.client.post(f"/v1/runs/{run['id']}/approve", json={"calls": [c["id"] for c in run["pending"]]})

    server = start_server("--workers=1")
    run = finished(server.client, running(server)().json())["result"]
    held_at("door", running(server, "look('door')"))
    job = approving().json()
    server.end()
    release("door")
    Path("reached-ledger").unlink(missing_ok=True)
    Path("hold-ledger").touch()
    server = start_server()
    until(Path("reached-ledger").exists)
    server.end()
    release("ledger")
    result = finished(start_server().client, job)["result"]
    assert (result["status"], len(result["decisions"]), paid()) == ("succeeded", 1, ["ada", "bo"])


def test_a_second_server_takes_a_question_over_without_planning_it_again(start_server, replies):
    replies += [f"<plan>{PAY}</plan>", "<answer>Both are paid.</answer>"]
    first = start_server("--actions=allow")
    job = held_at("ledger", lambda: first.client.post("/v1/ask", json={"question": "Pay them"}))
    second = start_server("--actions=allow")
    first.end()
    release("ledger")
    answer = finished(second.client, job)["result"]
    assert (answer["text"], [run["status"] for run in answer["runs"]]) == ("Both are paid.", ["succeeded"])
    assert paid() == ["ada", "bo"]


def test_a_review_that_is_taken_up_again_does_not_pass_the_next_plan_unseen(start_server, replies):
    replies += ["<plan>look('ledger')\n1 / 0</plan>", "<plan>pay('eve')</plan>"]
    server = start_server("--actions=allow")
    asked = server.client.post("/v1/ask?wait=true", json={"question": "Look", "review": True}).json()
    job = held_at("ledger", lambda: server.client.post(f"/v1/answers/{asked['answer_id']}/continue"))
    server.end()
    release("ledger")
    answer = finished(start_server("--actions=allow").client, job)["result"]
    assert (answer["status"], answer["plan"]["source"].strip()) == ("needs_review", "pay('eve')")
    assert not Path("paid.txt").exists()


def test_a_job_that_kills_the_server_is_given_up_and_its_neighbour_is_not(start_server):
    server = start_server()
    guilty = held_at("fuse", running(server, "look('fuse')\ncrash()"))
    neighbour = held_at("ledger", running(server, "print(look('ledger'))"))
    release("fuse")
    assert [server.process.wait(), *(start_server().process.wait() for _ in range(3))] == [9] * 4
    release("ledger")
    client = start_server().client
    given_up = finished(client, guilty)
    assert given_up["error"]["type"] == "TooManyAttempts"
    assert client.get(f"/v1/runs/{given_up['run_id']}").json()["status"] == "interrupted"
    assert finished(client, neighbour)["result"]["output"] == "ledger\n"
