"""Two `planloom serve` processes, each in a folder of its own, on one PostgreSQL database and one S3 prefix."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from planloom.storage import Store
from planloom.storage.keys import Keys
from tests.support.server import events_of, finished, server_process
from tests.support.waiting import until

TOOLS = '''
import time
from pathlib import Path
from planloom import action, tool

OUTSIDE = Path(__file__).parent

@tool
def wait(gate: str) -> None:
    """Wait for the test."""
    (OUTSIDE / f"{gate}-reached").touch()
    while not (OUTSIDE / gate).exists():
        time.sleep(0.01)

@action
def pay(name: str) -> None:
    """Note who is paid, and by which server."""
    with (OUTSIDE / "ledger").open("a") as ledger:
        ledger.write(f"{name} by {Path.cwd().name}\\n")
'''


@pytest.fixture
def serve(tmp_path, shared):
    (tmp_path / "tools.py").write_text(TOOLS)
    with ExitStack() as stack:

        def serve(name, **more):
            (folder := tmp_path / name).mkdir()
            settings = {**shared, "tools": ["../tools.py"], "actions": "allow", **more}
            (folder / "planloom.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
            with (folder / "log").open("w") as log:
                return stack.enter_context(server_process(cwd=folder, stderr=log))

        yield serve


def start(client, source, **more):
    return client.post("/v1/runs", json={"source": source, **more}).raise_for_status().json()


def paid(folder):
    return (folder / "ledger").read_text().splitlines()


def test_two_servers_behave_as_one(serve, tmp_path, shared):
    one = serve("one")
    job = start(one.client, 'wait("first")\npay("a")\nstore_table_artifact("t", "T", [{"n": 1}])', actions="ask")
    until((tmp_path / "first-reached").exists)
    two = serve("two")

    # Watched, then approved, on the other.
    stream = events_of(two.client, job)
    seen = [next(stream)]
    (tmp_path / "first").touch()
    seen += stream
    assert seen == list(events_of(one.client, job))
    run = seen[-1]["data"]["result"]
    approval = {"calls": [call["id"] for call in run["pending"]]}
    approving = two.client.post(f"/v1/runs/{run['id']}/approve", json=approval).raise_for_status().json()
    assert finished(one.client, approving)["result"]["status"] == "succeeded"
    assert one.client.post(f"/v1/runs/{run['id']}/approve", json=approval).status_code == 409
    assert len(paid(tmp_path)) == 1

    # Artifacts and keys.
    with closing(Store(tmp_path / "admin", **shared)) as store:
        key, secret = Keys(store.database).create("", "a colleague")
        bearer = {"authorization": f"Bearer {secret}"}
        for server in (one, two):
            assert server.client.get("/v1/artifacts/t/download?format=csv", headers=bearer).text.split()[-1] == "1"
        Keys(store.database).revoke(None, key.id)
    assert {server.client.get("/v1/status", headers=bearer).status_code for server in (one, two)} == {401}

    # One Idempotency-Key, sent to both at once.
    def send(server):
        keyed = {"json": {"source": 'pay("once")'}, "headers": {"idempotency-key": "k"}, "params": {"wait": True}}
        return server.client.post("/v1/runs", **keyed).raise_for_status().json()["result"]["id"]

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(send, [one, two] * 3))) == 1
    assert len(paid(tmp_path)) == 2

    # Either may have taken a job up, so each cancels one.
    for starter, canceller in ((one, two), (two, one)):
        job = start(starter.client, 'wait("never")')
        canceller.client.post(f"/v1/runs/{next(events_of(canceller.client, job))['run_id']}/cancel").raise_for_status()
        assert finished(starter.client, job)["result"]["status"] == "cancelled"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_other_server_finishes_the_job_of_one_that_is_lost(serve, tmp_path, number):
    one = serve("one", lease_seconds=4 if number == signal.SIGSTOP else 86_400)
    job = start(one.client, 'pay("a")\nwait("gate")\npay("b")')
    until((tmp_path / "gate-reached").exists)
    two = serve("two")
    one.process.send_signal(number)
    until(lambda: any(event["type"] == "job_resumed" for event in events_of(two.client, job)))
    (tmp_path / "gate").touch()
    events = list(events_of(two.client, job))
    assert events[-1]["data"]["result"]["status"] == "succeeded"
    if number == signal.SIGSTOP:
        one.process.send_signal(signal.SIGCONT)
        until(lambda: f"lost its lease on {job['id']}" in (tmp_path / "one" / "log").read_text())
        assert list(events_of(one.client, job)) == events
    assert paid(tmp_path) == ["a by one", "b by two"]
