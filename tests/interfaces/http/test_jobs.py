"""The queue, the events, and what is kept of jobs. Several servers here share one workspace."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import pytest

from planloom import FunctionModel, tool
from planloom.engine import holding
from planloom.engine.internal import Internals
from planloom.engine.jobs import events as job_events
from planloom.engine.jobs import service
from planloom.errors import StorageError
from planloom.interfaces.http import jobs
from planloom.storage.jobs import JobTable
from tests.support.samples import REMIND
from tests.support.server import KEY, client_of, events_of, finished, serving
from tests.support.waiting import until

HOLD = "print('before')\nhold()\nprint('after')"


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


@pytest.fixture
def engine(make_engine, gate, script):
    @tool
    def hold() -> None:
        """Wait for the test."""
        gate.wait()

    @tool
    def echo(number: int) -> int:
        """Give it back."""
        return number

    def model(request):
        return script.next_reply() if script.replies else gate.wait() and "<answer>Late.</answer>"

    return make_engine(tools=["tools.py", hold, echo], model=FunctionModel(model))


def start(client, source, **more):
    response = client.post("/v1/runs", json={"source": source}, **more)
    assert response.status_code in (200, 202), response.text
    return response.json()


def reach(client, job, kind="call_started"):
    return next(event for event in events_of(client, job) if event["type"] == kind)


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path(".planloom").glob("planloom.sqlite*"))


def test_a_full_queue_refuses_at_once_and_a_cancelled_job_makes_room(engine, gate):
    with serving(engine, workers=1, max_queued=1) as client:
        running, queued = start(client, HOLD, headers={"idempotency-key": "first"}), start(client, "print(2)")
        refused = client.post("/v1/runs", json={"source": "print(3)"})
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert start(client, HOLD, headers={"idempotency-key": "first"})["id"] == running["id"]
        cancelled = client.post(f"/v1/jobs/{queued['id']}/cancel").json()
        assert (cancelled["status"], cancelled["error"]["type"]) == ("failed", "Cancelled")
        last = start(client, "print(4)")
        assert [job["id"] for job in client.get("/v1/jobs?status=queued").json()["items"]][:1] == [last["id"]]
        gate.set()
        assert finished(client, last)["result"]["output"] == "4\n"
    assert [run.output for run in engine.runs.list()] == ["4\n", "before\nafter\n"]


def test_a_client_that_waits_for_each_job_is_never_refused_its_next(engine):
    with serving(engine, workers=1, max_queued=0) as client:
        assert {start(client, "1", params={"wait": True})["status"] for _ in range(10)} == {"done"}


def test_a_client_that_drops_misses_no_event_even_on_another_server(engine, gate):
    with serving(engine) as one, serving(engine) as other:
        job = start(one, HOLD)
        dropped_at = reach(one, job)["id"]
        stream = events_of(other, job, after=dropped_at - 1)
        rest = [next(stream)]
        gate.set()
        rest += stream
        whole = list(events_of(one, job))
        assert rest == whole[dropped_at - 1 :]
        assert "".join(event["data"]["text"] for event in whole if event["type"] == "output") == "before\nafter\n"
        assert other.get(job["events"], params={"after": whole[-1]["id"]}).status_code == 204


def test_an_idle_stream_carries_heartbeats(engine, monkeypatch):
    monkeypatch.setattr(jobs, "HEARTBEAT_SECONDS", 0.01)
    with serving(engine) as client, client.stream("GET", start(client, HOLD)["events"]) as response:
        assert any(line.startswith(":") for line in response.iter_lines())


def test_those_who_wait_hold_no_threads(engine, gate):
    with serving(engine) as client, ExitStack() as stack:
        job, body = start(client, HOLD, headers={"idempotency-key": "shared"}), json.dumps({"source": HOLD})
        head = f"HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\nconnection: close\r\n"
        posted = f"idempotency-key: shared\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n"
        waiting = []
        # Of each kind there are more than the 40 threads that all requests share.
        for request in [f"GET {job['events']} {head}\r\n", f"POST /v1/runs?wait=true {head}{posted}\r\n{body}"] * 50:
            waiting.append(stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port))))
            waiting[-1].sendall(request.encode())
        assert start(client, "print(1)", params={"wait": True})["status"] == "done"
        gate.set()
        assert all(b'"succeeded"' in stack.enter_context(each.makefile("rb")).read() for each in waiting)


@pytest.mark.slow
def test_a_flood_of_calls_is_counted_and_no_output_or_action_is_left_out(engine, monkeypatch):
    monkeypatch.setattr(job_events, "MAX_CALL_EVENTS", 20)
    with serving(engine) as client:
        run = start(client, "for n in range(500):\n    print(echo(n))\nremind('ada')", params={"wait": True})
        events = list(events_of(client, run))
        approval = client.post(f"/v1/runs/{run['run_id']}/approve", json={"calls": [run["result"]["pending"][0]["id"]]})
        acted = [event["data"]["name"] for event in events_of(client, approval.json()) if "call_" in event["type"]]

    def data(kind):
        return [event["data"] for event in events if event["type"] == kind]

    assert (len(data("call_started")), len(data("call_finished")), acted) == (10, 10, ["remind", "remind"])
    assert sum(each["count"] for each in data("calls_made")) == 490
    assert "".join(each["text"] for each in data("output")) == "".join(f"{n}\n" for n in range(500))


def test_a_running_job_is_cancelled_from_any_server(engine):
    with serving(engine) as one, serving(engine) as other:
        for client in (one, other):
            reach(one, job := start(one, HOLD))
            client.post(f"/v1/jobs/{job['id']}/cancel")
            assert finished(client, job)["result"]["status"] == "cancelled"


def test_a_job_that_waits_for_a_model_is_cancelled(engine):
    with serving(engine) as client:
        asking, planning = (client.post(path, json={"question": "Sales?"}).json() for path in ("/v1/ask", "/v1/plan"))
        reach(client, asking, "model_started")
        until(lambda: client.get(f"/v1/jobs/{planning['id']}").json()["status"] == "running")
        for job in (asking, planning):
            client.post(f"/v1/jobs/{job['id']}/cancel")
        assert "cancelled" in finished(client, asking)["result"]["text"]
        assert finished(client, planning)["error"]["type"] == "Cancelled"


def test_of_two_approvals_only_one_is_accepted(engine, gate):
    run = engine.run(REMIND)
    with serving(engine, workers=1) as client:
        reach(client, start(client, HOLD))
        body = {"calls": [call.id for call in run.pending]}
        first, second = (client.post(f"/v1/runs/{run.id}/approve", json=body) for _ in range(2))
        assert (first.status_code, second.status_code) == (202, 409)
        gate.set()
        assert finished(client, first.json())["result"]["status"] == "succeeded"
    assert Path("sent.txt").read_text() == "ada\nbo\n"


def test_a_queued_approval_fails_if_the_run_is_rejected_first(engine, gate):
    run = engine.run(REMIND)
    with serving(engine, workers=1) as client:
        reach(client, start(client, HOLD))
        job = client.post(f"/v1/runs/{run.id}/approve", json={"calls": [call.id for call in run.pending]}).json()
        engine.reject(run.id)
        gate.set()
        assert finished(client, job)["error"]["type"] == "ConflictError"
    assert not Path("sent.txt").exists()


def test_requests_that_race_with_one_key_share_one_job(engine):
    with serving(engine) as one, serving(engine) as other, ThreadPoolExecutor(8) as threads:
        once = {"headers": {"idempotency-key": "once"}, "params": {"wait": True}}
        made = list(threads.map(lambda client: start(client, "print(1)", **once), [one, other] * 4))
    assert {(job["id"], job["status"]) for job in made} == {(made[0]["id"], "done")}
    assert len(engine.runs.list()) == 1


def test_a_limited_key_sees_only_what_it_started(engine):
    engine.plans.save("one", "print(1)")
    _, secret = Internals(engine).keys.create("", "cron", saved_plans_only=True)
    with serving(engine) as client, client_of(client.base_url, secret) as limited:
        nightly = {"json": {"name": "one"}, "headers": {"idempotency-key": "nightly"}}
        owners, own = (each.post("/v1/runs?wait=true", **nightly).json() for each in (client, limited))
        assert own["run_id"] != owners["run_id"]
        assert [job["id"] for job in limited.get("/v1/jobs").json()["items"]] == [own["id"]]
        assert limited.get(owners["events"]).status_code == 404
        assert limited.post("/v1/runs", json={"source": "1"}).status_code == 403


def test_deleting_a_run_erases_its_job_and_events(engine):
    with serving(engine) as client:
        job = start(client, "print('a-private-' + 'line')  # a-private-remark", params={"wait": True})
        engine.runs.delete(job["run_id"])
        assert client.get(job["events"]).status_code == 404
    assert b"a-private-" not in stored_bytes()


def test_deleting_a_questions_run_or_thread_erases_their_events(engine, script):
    script("<plan>print('a-private-' + 'line')</plan>", "<answer>Done.</answer>")
    with serving(engine) as client:
        job = client.post("/v1/ask?wait=true", json={"question": "a-private-question"}).json()
        engine.runs.delete(job["result"]["runs"][0]["id"])
        assert {event["run_id"] for event in events_of(client, job)} == {job["answer_id"]}
        engine.threads.delete(job["result"]["thread"])
        assert client.get("/v1/jobs").json() == {"items": []}
    assert b"a-private-" not in stored_bytes()


def test_old_jobs_are_pruned_and_their_runs_stay(engine):
    with serving(engine) as client:
        job = start(client, "print(1)", params={"wait": True})
    with serving(engine, keep_jobs_days=1e-9) as client:
        until(lambda: client.get(f"/v1/jobs/{job['id']}").status_code == 404)
    assert engine.runs.get(job["run_id"]).output == "1\n"


@pytest.mark.slow
@pytest.mark.parametrize(("plans", "stopped_at"), [([], "model_started"), ([f"<plan>{HOLD}</plan>"], "call_started")])
def test_a_question_that_a_stop_breaks_off_is_answered_by_the_next_server(engine, gate, script, plans, stopped_at):
    script(*plans)
    # More often than a job may be attempted: a stop is not counted against it.
    for count in range(1, holding.MAX_ATTEMPTS + 2):
        with serving(engine) as client:
            job = client.post("/v1/ask", json={"question": "Sales?"}, headers={"idempotency-key": "one"}).json()
            next(islice((event for event in events_of(client, job) if event["type"] == stopped_at), count - 1, None))
    gate.set()
    with serving(engine) as client:
        answer = finished(client, job)["result"]
    assert (answer["text"], [run["status"] for run in answer["runs"]]) == ("Late.", ["succeeded"] * len(plans))


def test_a_job_whose_ending_could_not_be_stored_is_not_run_again(engine, monkeypatch):
    def advance(table, job_id, events, changes, fence=None):
        if "finished" in changes and faults:
            raise faults.pop()
        return real(table, job_id, events, changes, fence)

    real, faults = JobTable.advance, [StorageError("The disk is full.")]
    monkeypatch.setattr(JobTable, "advance", advance)
    monkeypatch.setattr(service, "_REST_SECONDS", 0)
    with serving(engine) as client:
        job = start(client, "print(1)", params={"wait": True})
    assert (faults, [run.id for run in engine.runs.list()]) == ([], [job["result"]["id"]])
