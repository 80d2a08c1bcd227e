"""What a release stored for a team still opens, whole, in SQLite and in PostgreSQL, and its work goes on."""

import json
import zipfile
from types import SimpleNamespace

import pytest

from planloom import ForbiddenError
from tests.compatibility.release import RELEASES, team_contents, without_new_fields
from tests.compatibility.team import PRIMITIVES, open_team, people_of
from tests.support.destinations import webhook
from tests.support.server import client_of, finished, serving
from tests.support.waiting import until

pytestmark = [pytest.mark.own_storage, pytest.mark.slow]


@pytest.fixture(params=sorted(RELEASES.glob("*/team-*.zip")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def old(request, tmp_path, monkeypatch):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path)
    if (dump := tmp_path / "database.sql").exists():
        postgres = request.getfixturevalue("postgres")
        monkeypatch.setenv("PLANLOOM_DATABASE", postgres.url(postgres.create(dump.read_text())))
    expected, sent = json.loads((tmp_path / "expected.json").read_text()), []
    with webhook() as hook, open_team(tmp_path, sent, hook.url) as engine:
        assert engine.diagnose()["database"].startswith("postgres") == dump.exists()
        yield SimpleNamespace(engine=engine, sent=sent, hook=hook, **people_of(engine), **expected)


def test_every_record_reads_as_it_did_even_after_gc(old):
    old.engine.gc()
    assert all(old.contents["ada"][kind] for kind in ("runs", "threads", "corrections", "shares", "schedules"))
    assert without_new_fields(team_contents(old.engine), old.contents) == old.contents


def test_every_run_that_succeeded_replays(old):
    ended = old.ada.runs.list(status="succeeded", limit=None)
    assert len(ended) >= 6
    assert [old.ada.replay(run.id).output for run in ended] == [run.output for run in ended]
    assert old.sent == []


def test_shares_limits_paid_answers_and_corrections_still_serve(old):
    assert old.ada.run(old.ada.plans.get("total")).output == "12.5\n"
    assert len(old.mo.threads.get(old.ids["thread"]).answers) == 2
    again = old.ada.run(PRIMITIVES)
    assert (again.output, again.usage.model_calls) == ("['bug', 'bug']\n[0, None]\n['bug']\n", 0)


def test_a_waiting_refund_still_needs_a_manager(old):
    with pytest.raises(ForbiddenError):
        old.ada.approve(old.ids["waiting"])
    old.mo.approve(old.ids["waiting"]).raise_for_status()
    assert old.sent == ["waiting"]


def test_a_server_finishes_a_job_of_each_kind_and_sends_what_was_unsent(old):
    jobs, dues = {}, {"2025-03-11T07:00:00+01:00", "2025-03-12T07:00:00+01:00"}
    with serving(old.engine) as operator:
        for kind, job in old.ids["jobs"].items():
            with client_of(operator.base_url, old.ids["keys"]["mo" if kind == "approve" else "ada"]) as client:
                jobs[kind] = finished(client, client.get(f"/v1/jobs/{job}").json())
        until(lambda: dues <= {each["due"] for each in old.hook.received})
    assert {kind: job["error"] for kind, job in jobs.items()} == dict.fromkeys(jobs)
    results = {kind: job["result"] for kind, job in jobs.items()}
    outputs = {"run": "7.0\n", "amend": "7.0\n", "replay": "7.0\n", "resume": "connected\n", "resolve": "after\n"}
    assert {kind: results[kind]["output"] for kind in outputs} == outputs
    assert [results[kind]["runs"][0]["output"] for kind in ("ask", "continue")] == ["12.5\n"] * 2
    assert [results[kind]["goal"] for kind in ("plan", "revise", "plan_from")] == ["Total the sales."] * 3
    assert old.sent == ["queued"]
    assert all(each["event"] == "alert" and "12.5" in each["message"] for each in old.hook.received)
