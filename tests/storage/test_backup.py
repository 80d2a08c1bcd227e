import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count

import pytest

from planloom import ConflictError, StorageError, UsageError, action
from planloom.interfaces.cli import main
from planloom.storage.jobs import JobRepository, JobRow

# Its two artifacts are current together, and each night's data is a new file.
NIGHTLY = """
night = param("night", 0)
rows = run_sql("SELECT :night AS night, md5((range + :night)::text) AS note FROM range(3000)", {"night": night})
store_table_artifact("report", "Report", rows)
store_text_artifact("night", "Night", str(night))
"""
NIGHTS = """
import sys
from planloom import Engine
with Engine(sys.argv[1]) as engine:
    for night in range(1, 13):
        engine.run(sys.argv[2], params={"night": night}).raise_for_status()
"""


@pytest.fixture
def paid():
    return []


@pytest.fixture
def make(make_engine, paid, script):
    @action
    def pay(what: int) -> int:
        """Pay."""
        paid.append(what)
        return what

    return lambda *folder, **settings: make_engine(*folder, tools=[pay], model=script.model, router=False, **settings)


@pytest.fixture
def engine(make, places, monkeypatch):
    engine = make()
    for name in places:
        monkeypatch.delenv(f"PLANLOOM_{name.upper()}")
    return engine


@pytest.fixture
def restored(make, backend, request, tmp_path):
    """An empty workspace of the same kind as `engine`'s."""
    if backend == "embedded":
        return make(tmp_path / "restored")
    postgres, s3 = request.getfixturevalue("postgres"), request.getfixturevalue("s3")
    return make(tmp_path / "restored", database=postgres.url(postgres.create()), blobs=s3.create())


def everything(engine):
    return [
        [run.to_dict() for run in engine.runs.list()],
        [thread.to_dict() for thread in engine.threads.list()],
        [artifact.to_dict() for artifact in engine.artifacts.list()],
        [plan.source for plan in engine.plans.list()],
        engine.notes.list(),
    ]


def test_a_backup_and_what_is_restored_from_it_hold_everything(engine, restored, make, script, tmp_path):
    script("<plan>\nprint('nul \\0 and \\ud800')\n</plan>", "<answer>Done.</answer>")
    engine.ask("Odd \0 text")
    engine.notes.add("A rule.")
    engine.plans.save("nightly", NIGHTLY)
    run, theirs = engine.run(NIGHTLY), engine.as_user("ann").run(NIGHTLY, params={"night": 1})
    copied = engine.backup(tmp_path / "a" / "backup")
    assert (copied["runs"], copied["files"]) == (3, 4)
    assert restored.restore(tmp_path / "a" / "backup") == copied
    for copy in (make(tmp_path / "a" / "backup"), restored):
        assert copy.gc() == {"files": 0, "bytes": 0}
        assert everything(copy) == everything(engine)
        assert copy.replay(run.id).artifacts["report"].rows() == run.artifacts["report"].rows()
        copy.as_user("ann").replay(theirs.id)
        new = copy.run(NIGHTLY)
        assert (new.artifacts["report"].version, copy.runs.list()[0].id) == (2, new.id)


def test_a_copy_does_not_repeat_what_the_original_approved(engine, restored, make, paid, tmp_path):
    run = engine.run("print(pay(1), pay(2))")
    engine.backup(tmp_path / "backup")
    restored.restore(tmp_path / "backup")
    assert engine.approve(run.id).status == "succeeded"
    for copy in (make(tmp_path / "backup"), restored):
        stopped = copy.approve(run.id)
        assert (stopped.status, "restored copy" in stopped.error.message) == ("in_doubt", True)
        assert copy.resolve(run.id, happened=True, result=1).status == "in_doubt"
        assert copy.resolve(run.id, happened=True, result=2).output == copy.replay(run.id).output == "1 2\n"
    assert paid == [1, 2]


def test_a_copy_makes_what_a_person_says_the_original_did_not_and_new_work(engine, restored, paid, tmp_path):
    run = engine.run("pay(1)")
    engine.backup(tmp_path / "backup")
    restored.restore(tmp_path / "backup")
    restored.approve(run.id)
    assert restored.resolve(run.id, happened=False).status == "succeeded"
    assert (restored.run("pay(2)", actions="allow").status, paid) == ("succeeded", [1, 2])


def test_a_question_from_before_the_copy_does_not_act_even_under_allow(engine, restored, script, paid, tmp_path):
    script("<plan>\npay(1)\n</plan>")
    answer = engine.ask("Pay", review=True, actions="allow")
    engine.backup(tmp_path / "backup")
    restored.restore(tmp_path / "backup")
    assert (restored.continue_answer(answer.id).runs[-1].status, paid) == ("in_doubt", [])


def test_an_amendment_of_a_run_from_before_the_copy_does_not_act(engine, restored, paid, tmp_path):
    run = engine.run("pass", actions="allow")
    engine.backup(tmp_path / "backup")
    restored.restore(tmp_path / "backup")
    assert (restored.amend(run.id, plan="pay(1)").status, paid) == ("in_doubt", [])


def test_a_copy_made_in_another_way_can_be_marked(store, engine, paid):
    run = engine.run("pay(1)")
    with store.database.write() as connection:
        connection.exec_driver_sql(f"UPDATE workspace SET copied = '{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}'")
    assert (engine.approve(run.id).status, paid) == ("in_doubt", [])


def test_unfinished_jobs_are_not_taken_up_in_a_copy(store, engine, restored, tmp_path):
    JobRepository(store.database, "").add(JobRow("job_1", "", "run", {"source": "pay(1)"}))
    engine.backup(tmp_path / "backup")
    restored.restore(tmp_path / "backup")
    job = restored._session.repos.jobs.get("job_1")
    assert (job.status, job.outcome["error"]["type"]) == ("failed", "Restored")
    assert engine._session.repos.jobs.get("job_1").status == "queued"


def test_nothing_is_replaced(engine, tmp_path):
    engine.run("pass")
    (tmp_path / "file").touch()
    (tmp_path / "backup").mkdir()
    engine.backup(tmp_path / "backup")
    assert [path.name for path in (tmp_path / "backup").iterdir()] == [".planloom"]
    assert (tmp_path / "backup" / ".planloom").stat().st_mode & 0o077 == 0
    for name, message in [("backup", "already exists"), ("file", "already exists"), ("file/in", "can't be written")]:
        with pytest.raises(UsageError, match=message):
            engine.backup(tmp_path / name)
    with pytest.raises(ConflictError, match="already has runs"):
        engine.restore(tmp_path / "backup")
    with pytest.raises(UsageError, match="is not a backup"):
        engine.restore(tmp_path)


def test_a_view_may_not_copy_other_owners_records(make, tmp_path):
    for call in ("backup", "restore"):
        with pytest.raises(UsageError, match="every owner's records"):
            getattr(make().as_user("ann"), call)(tmp_path / "backup")


def test_lost_data_fails_a_backup_and_data_that_was_never_written_does_not(store, engine, tmp_path):
    run = engine.run(NIGHTLY)
    store.blobs.claim(f"{'ab' * 32}.parquet", run.id)
    assert engine.backup(tmp_path / "whole")["files"] == 2
    engine.artifacts.delete("report")
    store.blobs.erase([path for path, _ in store.blobs._backend.files() if path.endswith(".parquet")])
    with pytest.raises(StorageError, match=f"data of {run.id} is missing"):
        engine.backup(tmp_path / "backup")
    assert [path.name for path in tmp_path.iterdir() if path.name not in ("workspace", "whole")] == []


@pytest.mark.slow
def test_a_backup_is_of_one_moment_while_runs_and_gc_are_going(engine, make, places, workspace, tmp_path, monkeypatch):
    engine.run(NIGHTLY)
    with monkeypatch.context() as patched:
        for name, value in places.items():
            patched.setenv(f"PLANLOOM_{name.upper()}", value)
        nights = subprocess.Popen([sys.executable, "-c", NIGHTS, workspace, NIGHTLY])

    def collect():
        while nights.poll() is None:
            engine.gc(older_than=0)

    with nights, ThreadPoolExecutor() as pool:
        collecting = pool.submit(collect)
        for made in count(1):
            engine.backup(tmp_path / f"backup-{made}")
            if nights.poll() is not None:
                break
        collecting.result()
    assert nights.returncode == 0
    for number in range(1, made + 1, 1 + made // 12):
        with make(tmp_path / f"backup-{number}") as copy:
            done = copy.runs.list(status="succeeded", limit=None)
            assert copy.artifacts.get("report").rows()[0]["night"] == int(copy.artifacts.get("night").text)
            assert int(copy.artifacts.get("night").text) == len(done) - 1
            for run in done:
                assert all(len(each.rows()) == 3000 for each in run.artifacts.values() if each.kind == "table")
                assert run.warnings or copy.replay(run.id)


def test_the_commands(make, workspace, tmp_path, capsys):
    make().run(NIGHTLY)
    assert main(["backup", str(tmp_path / "backup"), "--workspace", str(workspace), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"] == 1
    assert main(["restore", str(tmp_path / "backup"), "--workspace", str(tmp_path / "restored")]) == 0
    assert "Restored 1 run and 2 files" in capsys.readouterr().out
