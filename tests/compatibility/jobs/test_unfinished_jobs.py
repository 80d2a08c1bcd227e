"""The jobs that a released server left unfinished are finished by this one."""

import json
import zipfile
from pathlib import Path

from tests.compatibility.jobs.parts import open_engine
from tests.support.server import finished, serving


def test_a_job_of_each_kind_is_finished_with_no_action_repeated(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    ids, sent = json.loads((tmp_path / "ids.json").read_text()), []
    with open_engine(tmp_path, sent) as engine, serving(engine) as client:
        jobs = {name: finished(client, client.get(f"/v1/jobs/{job_id}").json()) for name, job_id in ids.items()}
        body = {"source": jobs["run"]["result"]["plan"]["source"], "params": {"n": 7}, "now": "2020-02-03T12:00:00Z"}
        again = client.post("/v1/runs", json=body, headers={"idempotency-key": "once"})
    assert {name: job["error"] for name, job in jobs.items()} == dict.fromkeys(ids)
    results = {name: job["result"] for name, job in jobs.items()}
    assert sorted(sent) == ["after", "after doubt", "approved"]
    assert [results[name]["output"] for name in ("run", "resume", "replay")] == ["7 2020-02-03\n", "up\n", "replayed\n"]
    assert [results[name]["status"] for name in ("running", "approve", "resolve")] == ["succeeded"] * 3
    assert [results[name]["runs"][0]["output"] for name in ("ask", "continue")] == ["1\n", "edited\n"]
    assert [results[name]["goal"] for name in ("plan", "revise", "plan_from")] == ["Print."] * 3
    assert again.json()["id"] == ids["run"]
