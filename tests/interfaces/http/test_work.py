"""Asking, running and deciding over HTTP."""

from pathlib import Path

import pytest

from planloom import Engine
from tests.support.samples import REMIND, TOTALS
from tests.support.server import events_of, finished, serving


@pytest.fixture
def engine(make_engine, script):
    return make_engine(tools=["tools.py"], model=script.model)


def done(client, path, body=None, **more):
    response = client.post(f"/v1/{path}?wait=true", json=body, **more)
    assert response.status_code == 200, response.text
    assert response.json()["status"] == "done", response.text
    return response.json()["result"]


def refusal(response):
    assert list(response.json()) == ["error"]
    return response.status_code, response.json()["error"]["type"]


def calls_of(run):
    return {"calls": [call["id"] for call in run["pending"]]}


def test_a_run_is_accepted_at_once_and_its_events_end_with_the_job(client):
    response = client.post("/v1/runs", json={"source": TOTALS, "params": {"least": "15"}})
    job = response.json()
    assert (response.status_code, job["kind"], job["status"], job["result"]) == (202, "run", "queued", None)
    events = list(events_of(client, job))
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert [events[0]["type"], *(event["type"] for event in events[-2:])] == [
        "run_started",
        "run_finished",
        "job_finished",
    ]
    last = events[-1]["data"]
    assert last == client.get(response.headers["location"]).json()
    assert (last["run_id"], last["result"]["params"]) == (events[0]["run_id"], {"least": 15})
    assert last["result"]["artifacts"]["totals"]["row_count"] == 1


def test_a_run_that_fails_is_a_job_that_is_done_and_can_be_resumed(client):
    run = done(client, "runs", {"source": "1 / 0"})
    assert (run["status"], run["error"]["type"]) == ("failed", "ZeroDivisionError")
    assert done(client, f"runs/{run['id']}/resume")["status"] == "failed"


def test_params_take_the_types_that_a_saved_plan_declares(client, engine):
    engine.plans.save("typed", "print(repr(param('day', type='date')), repr(param('price', type='Decimal')))")
    engine.plans.save("typed", "print('newer')")
    run = done(client, "runs", {"name": "typed", "version": 1, "params": {"day": "2026-01-31", "price": 0.1}})
    assert run["output"] == "datetime.date(2026, 1, 31) Decimal('0.1')\n"
    assert (run["plan"]["name"], run["plan"]["version"]) == ("typed", 1)


def test_an_approval_covers_exactly_the_calls_reviewed_and_the_run_replays(client):
    run = done(client, "runs", {"source": REMIND})
    path = f"runs/{run['id']}"
    assert refusal(client.post(f"/v1/{path}/approve", json={"calls": calls_of(run)["calls"][:1]})) == (
        409,
        "ConflictError",
    )
    assert not Path("sent.txt").exists()
    approved = done(client, f"{path}/approve", calls_of(run))
    assert (approved["status"], approved["decisions"][0]["by"]) == ("succeeded", "the server's key")
    assert refusal(client.post(f"/v1/{path}/approve", json=calls_of(run))) == (409, "ConflictError")
    assert done(client, f"{path}/replay")["output"] == "starting\nfinished\n"
    assert Path("sent.txt").read_text() == "ada\nbo\n"
    assert [job["kind"] for job in client.get(f"/v1/jobs?run={run['id']}").json()["items"]] == [
        "replay",
        "approve",
        "run",
    ]


@pytest.mark.parametrize(("verb", "status"), [("reject", "rejected"), ("cancel", "cancelled")])
def test_a_waiting_run_can_be_ended_without_its_actions(client, verb, status):
    run = done(client, "runs", {"source": REMIND})
    assert client.post(f"/v1/runs/{run['id']}/{verb}").json()["status"] == status
    assert not Path("sent.txt").exists()


def test_a_question_is_reviewed_edited_approved_and_made_into_a_plan(client, script):
    script(f"<plan>{TOTALS}</plan>", "<answer>Reminded.</answer>")
    answer = done(client, "ask", {"question": "Remind them", "review": True})
    assert answer["status"] == "needs_review"
    path = f"answers/{answer['id']}"
    (run,) = done(client, f"{path}/continue", {"source": REMIND})["runs"]
    done(client, f"runs/{run['id']}/approve", calls_of(run))
    assert done(client, f"{path}/continue")["text"] == "Reminded."
    assert done(client, f"{path}/plan")["source"] == REMIND
    jobs = client.get(f"/v1/jobs?answer={answer['id']}").json()["items"]
    assert client.get(f"/v1/jobs/{jobs[0]['id']}").json()["result"]["source"] == REMIND
    assert client.get(f"/v1/jobs/{jobs[-1]['id']}").json()["result"]["status"] == "answered"


def test_a_question_under_review_can_be_cancelled(client, script):
    script(f"<plan>{TOTALS}</plan>")
    answer = done(client, "ask", {"question": "Totals?", "review": True})
    assert refusal(client.post(f"/v1/runs/{answer['id']}/cancel")) == (404, "NotFoundError")
    assert client.post(f"/v1/answers/{answer['id']}/cancel").json()["status"] == "failed"


def test_plans_are_written_and_revised_and_a_question_asked_back_is_the_jobs_error(client, script):
    script("<plan>print(1)</plan>", "<plan>print(2)</plan>", "<clarify>Which year?</clarify>")
    plan = done(client, "plan", {"question": "One?"})
    assert "print(2)" in done(client, "revise", {"source": plan["source"], "feedback": "Two"})["source"]
    job = finished(client, client.post("/v1/plan", json={"question": "Sales?"}).json())
    assert (job["status"], job["error"]) == ("failed", {"type": "ClarificationNeeded", "message": "Which year?"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("runs", {"name": "absent"}, 404),
        ("runs", {"source": "1", "thread": "thread_absent"}, 404),
        ("runs", {"source": TOTALS, "params": {"least": 1.5}}, 422),
        ("runs", {"source": TOTALS, "params": {"lest": 1}}, 422),
        ("runs", {"source": "1", "timezone": "Mars/Olympus"}, 422),
        ("runs", {"source": "1", "now": "2026-01-31T00:00:00"}, 422),
        ("runs", {"source": "1", "now": "0001-01-01T00:00:00+12:00"}, 422),
        ("runs", {"source": "1", "name": "both"}, 422),
        ("runs", {"source": "1", "actions": "allow"}, 403),
        ("ask", {"question": " "}, 422),
        ("ask", {"question": "Sales?", "actions": "allow"}, 403),
        ("revise", {"source": "print(1)"}, 422),
        ("runs/totals.py/replay", None, 404),
        ("runs/run_absent/resume", None, 404),
        ("runs/run_absent/resolve", {"happened": True}, 404),
        ("answers/answer_absent/continue", None, 404),
        ("answers/answer_absent/plan", None, 404),
    ],
)
def test_what_can_be_refused_at_once_makes_no_job(client, path, body, status):
    assert refusal(client.post(f"/v1/{path}", json=body))[0] == status
    assert client.get("/v1/jobs").json() == {"items": []}


def test_with_no_model_a_question_is_refused_and_a_plan_still_runs():
    with Engine() as engine, serving(engine) as client:
        assert refusal(client.post("/v1/ask", json={"question": "Sales?"})) == (422, "SettingsError")
        assert done(client, "runs", {"source": TOTALS})["status"] == "succeeded"


def test_an_idempotency_key_gives_the_same_job_and_refuses_other_arguments(client, engine):
    once = {"headers": {"idempotency-key": "nightly"}}
    run = done(client, "runs", {"source": REMIND}, **once)
    assert done(client, "runs", {"source": REMIND}, **once)["id"] == run["id"]
    assert engine.run(REMIND, key="nightly").id == run["id"]
    assert refusal(client.post("/v1/runs", json={"source": "1"}, **once)) == (409, "ConflictError")
    for _ in range(2):
        approved = done(client, f"runs/{run['id']}/approve", calls_of(run), headers={"idempotency-key": "yes"})
        assert approved["status"] == "succeeded"
    assert len(client.get("/v1/jobs").json()["items"]) == 2


def test_a_key_that_was_used_outside_the_server_counts_too(client, engine):
    run, once = engine.run("print(1)", key="nightly"), {"headers": {"idempotency-key": "nightly"}}
    assert refusal(client.post("/v1/runs", json={"source": "print(2)"}, **once)) == (409, "ConflictError")
    assert done(client, "runs", {"source": "print(1)"}, **once)["id"] == run.id
