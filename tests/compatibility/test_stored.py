"""What each release stored still opens, whole, and can be carried on."""

import json
import shutil
import zipfile
from types import SimpleNamespace

import pytest

from planloom import Engine
from tests.compatibility.release import LABELS, RELEASES, VALUES, contents, open_engine
from tests.support.server import serving


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def old(request, tmp_path):
    with zipfile.ZipFile(request.param / "workspace.zip") as archive:
        archive.extractall(tmp_path / "old")
    expected, sent = json.loads((request.param / "expected.json").read_text()), []
    with open_engine(tmp_path / "old", sent) as engine:
        yield SimpleNamespace(folder=request.param, engine=engine, sent=sent, **expected)


def without_new_fields(found, known):
    if isinstance(found, dict) and isinstance(known, dict):
        return {name: without_new_fields(value, known[name]) for name, value in found.items() if name in known}
    if isinstance(found, list) and isinstance(known, list) and len(found) == len(known):
        return list(map(without_new_fields, found, known))
    return found


def test_every_record_reads_as_it_did_even_after_gc(old):
    old.engine.gc()
    assert all(old.contents[""].values())
    assert without_new_fields(contents(old.engine), old.contents) == old.contents


@pytest.mark.own_storage
def test_a_backup_reads_as_the_original_did_and_waiting_work_outlives_gc_by_age(old, tmp_path):
    old.engine.backup(tmp_path / "backup")
    assert old.engine.gc(older_than=0)["runs"] >= 8
    old.engine.approve(old.ids["waiting"]).raise_for_status()
    shutil.copy(tmp_path / "old" / "sales.csv", tmp_path / "backup")
    with open_engine(tmp_path / "backup", old.sent) as copy:
        assert without_new_fields(contents(copy), old.contents) == old.contents
        assert copy.approve(old.ids["waiting"]).status == "in_doubt"
    assert old.sent == ["first", "second"]


def test_every_run_that_ended_replays(old):
    ended = [run for run in old.engine.runs.list(limit=None) if run.status in ("succeeded", "failed")]
    assert len(ended) >= 8
    assert [old.engine.replay(run.id).output for run in ended] == [run.output for run in ended]
    assert old.sent == []


def test_the_bundle_replays_in_an_empty_workspace(old, tmp_path):
    with Engine(tmp_path / "empty") as engine:
        replayed, stored = engine.replay(old.folder / "run.bundle"), old.engine.runs.get(old.ids["values"])
        assert (replayed.output, replayed.artifacts["values"].rows()) == (
            stored.output,
            stored.artifacts["values"].rows(),
        )


def test_unfinished_work_is_carried_on_with_no_action_repeated(old):
    waiting = old.engine.runs.get(old.ids["waiting"])
    old.engine.approve(waiting.id, calls=[call.id for call in waiting.pending]).raise_for_status()
    old.engine.resume(old.ids["failed"]).raise_for_status()
    assert old.sent == ["first", "second", "after"]
    answer = old.engine.continue_answer(old.ids["in_review"])
    assert (answer.status, answer.artifacts["count"].rows()) == ("answered", [{"n": 3}])


def test_saved_plans_paid_answers_corrections_and_keys_still_serve(old):
    report = old.engine.run(old.engine.plans.get("report")).raise_for_status().artifacts["totals"]
    assert (report.version, report.digest) == (3, old.engine.artifacts.get("totals", version=1).digest)
    labelled = old.engine.run(LABELS)
    assert (labelled.output, labelled.usage.model_calls) == ("['bug', 'billing']\n", 0)
    assert old.engine.run(VALUES, key="values").id == old.ids["values"]
    with serving(old.engine) as client:
        page = client.get("/v1/artifacts/totals/rows", headers={"authorization": f"Bearer {old.ids['key']}"})
    assert page.json()["rows"] == [["Pune", 1]]
