import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from planloom import ConflictError, ReplayError, UsageError, action, tool
from planloom.interfaces.cli import main
from planloom.storage.schema import calls, runs

NIGHTLY = """
rows = run_sql("SELECT range AS n, md5((range + :night)::text) AS note FROM range(5000)", {"night": param("night", 0)})
store_table_artifact("report", "Report", rows)
print(len(rows))
"""
NOTES = [{"note": f"{number} " * 9} for number in range(5000)]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    @action
    def pay(what: object) -> object:
        """Pay."""
        paid.append(what)
        return what

    @tool
    def look(number: int) -> str:
        """Look."""
        return f"{number} " * 200

    return [pay, look]


@pytest.fixture
def engine(make_engine, places, tools, script):
    return make_engine(tools=tools, model=script.model, router=False)


def files(store):
    return [path for path, _ in store.blobs._backend.files() if not path.startswith("markers/")]


def age(store, run, days):
    began = (datetime.now(UTC) - timedelta(days=days)).isoformat()
    store.database.change(runs.update().where(runs.c.id == run.id).values(created=began))


def test_old_nights_go_and_recent_ones_and_the_current_artifact_stay(engine, store):
    nights = [engine.run(NIGHTLY, params={"night": night}) for night in range(4)]
    for run, days in zip(nights, (40, 31, 29, 0), strict=True):
        age(store, run, days)
    assert len(files(store)) == 4
    erased = engine.gc(older_than=30)
    assert (erased["runs"], erased["files"], len(files(store))) == (2, 2, 2)
    assert erased["bytes"] > 200_000
    assert engine.replay(nights[2].id).output == engine.runs.get(nights[0].id).output == "5000\n"
    assert engine.gc(older_than=timedelta(days=30)) == {"runs": 0, "files": 0, "bytes": 0}

    lineage = engine.artifacts.lineage("report")
    assert engine.gc(older_than=0)["runs"] == 2
    assert (len(engine.artifacts.get("report").rows()), len(files(store))) == (5000, 1)
    assert engine.artifacts.lineage("report") == lineage

    engine.run(NIGHTLY, params={"night": 9})
    age(store, nights[3], 2)
    assert engine.gc(older_than=1)["files"] == 1
    assert engine.runs.get(nights[3].id).calls == []


def test_an_expired_run_says_why_it_cannot_be_used(engine, script, tmp_path):
    script("small")
    old = engine.run('primitives_classify("Size?", ["a"], ["small", "large"])\n1 / 0')
    engine.gc(older_than=0)
    new = engine.run("pass")
    for verb, error, call in [
        ("replayed", ReplayError, lambda: engine.replay(old.id)),
        ("exported", ConflictError, lambda: engine.runs.export(old.id, tmp_path / "run.zip")),
        ("compared", ConflictError, lambda: engine.runs.diff(new.id, old.id)),
        ("resumed", ConflictError, lambda: engine.resume(old.id)),
        ("corrected", ConflictError, lambda: engine.correct(old.calls[0].id, "large")),
    ]:
        with pytest.raises(error, match=f"{old.id} can't be {verb}. .* dropped on 20.* by `planloom gc --older-than`"):
            call()
    shown = engine.runs.get(old.id).to_dict()
    assert (shown["status"], "recorded data was dropped" in shown["warnings"][-1]) == ("failed", True)


def test_actions_and_keys_outlive_the_data(engine, paid):
    plan = "look(1)\npay(get_table_artifact('notes'))\npay(['x' * 200_000, get_table_artifact('notes')[1:]])"
    engine.artifacts.put("notes", NOTES)
    run = engine.run(plan, actions="allow", key="once")
    made = [call for call in run.calls if call.kind == "action"]
    engine.artifacts.delete("notes")
    engine.gc(older_than=0)
    again = engine.run(plan, actions="allow", key="once")
    assert (again.id, again.calls, len(paid)) == (run.id, made, 2)


def test_waiting_work_keeps_its_data_and_the_version_that_it_read(engine, paid):
    engine.run(NIGHTLY)
    read = "get_table_artifact('report')[0]['note']"
    waiting = engine.run(f"first = {read}\npay(1)\nprint(first == {read})")
    engine.run(NIGHTLY, params={"night": 1})
    assert engine.gc(older_than=0)["runs"] == 2
    assert engine.approve(waiting.id).output == engine.replay(waiting.id).output == "True\n"
    assert paid == [1]


def test_an_amendment_of_an_expired_run_repeats_none_of_its_actions(engine, paid):
    plan = "look(1)\nprint(len(pay(get_table_artifact('notes'))))\n"
    engine.artifacts.put("notes", NOTES)
    run = engine.run(plan, actions="allow")
    engine.gc(older_than=0)
    amended = engine.amend(run.id, plan=plan + "pay(2)")
    assert ([call.arguments for call in amended.pending], len(amended.done)) == ([{"what": 2}], 1)
    assert engine.gc(older_than=0)["runs"] == 0
    assert engine.approve(amended.id).output == engine.replay(amended.id).output == "5000\n"
    assert paid == [NOTES, 2]


def test_a_recent_run_that_extended_an_old_version_can_be_amended(engine, store):
    age(store, engine.run("store_table_artifact('log', 'Log', [{'n': 1}])"), 100)
    plan = "store_table_artifact('log', 'Log', [*get_table_artifact('log'), {'n': param('n', 2)}])"
    recent = engine.run(plan)
    assert engine.gc(older_than=30)["runs"] == 1
    engine.amend(recent.id, params={"n": 3}).raise_for_status()
    assert engine.artifacts.get("log").rows() == [{"n": 1}, {"n": 3}]


def test_an_old_run_that_was_approved_lately_is_not_old(engine, store):
    run = engine.run("pay(1)")
    age(store, run, 100)
    engine.approve(run.id)
    assert engine.gc(older_than=1)["runs"] == 0


def test_the_failed_run_of_a_waiting_question_stays(engine, script, paid):
    script("<plan>\npay(1)\n1 / 0\n</plan>", "<plan>\npay(1)\npay(2)\n</plan>", "<answer>Paid.</answer>")
    answer = engine.ask("Pay", actions="allow")
    assert engine.gc(older_than=0)["runs"] == 0
    engine.approve(answer.runs[-1].id)
    assert (engine.continue_answer(answer.id).status, paid) == ("answered", [1, 2])
    assert engine.gc(older_than=0)["runs"] == 2
    assert engine.threads.get(answer.thread).answers[0].text == "Paid."


def test_an_expired_conversation_can_still_become_one_plan(engine, script):
    script("<plan>\nstore_table_artifact('t', 'T', run_sql('SELECT 41 AS n'))\n</plan>", "<answer>Stored.</answer>")
    script("<plan>\nlook(1)\nprint(get_table_artifact('t'))\n</plan>", "<answer>Read.</answer>")
    answer = engine.ask("Read it", thread=engine.ask("Store it").thread)
    assert engine.gc(older_than=0)["runs"] == 2
    assert [call.name for call in engine.runs.get(answer.runs[0].id).calls] == ["get_table_artifact"]
    script("<plan>\nprint(run_sql('SELECT 41 AS n'))\n</plan>")
    engine.plan_from(answer)
    assert "store_table_artifact('t', 'T', run_sql('SELECT 41 AS n'))" in script.prompt


def test_a_running_run_keeps_the_version_that_it_read(make_engine, engine):
    has_read, may_go_on = threading.Event(), threading.Event()

    @tool
    def wait() -> None:
        """Wait."""
        has_read.set()
        may_go_on.wait(60)

    engine.run(NIGHTLY)
    plan = "first = get_table_artifact('report')\nwait()\nprint(first == get_table_artifact('report'))"
    with ThreadPoolExecutor() as pool:
        going = pool.submit(make_engine(tools=[wait]).run, plan)
        assert has_read.wait(60)
        engine.run(NIGHTLY, params={"night": 1})
        engine.gc(older_than=0)
        may_go_on.set()
        assert going.result().output == "True\n"


def test_imported_and_kept_versions_stay_and_unpublished_ones_go(engine, store):
    engine.artifacts.put("report", NOTES)
    engine.artifacts.put("kept", engine.run(NIGHTLY).artifacts["report"])
    engine.artifacts.put("kept", NOTES)
    failed = engine.run(NIGHTLY + "1 / 0", params={"night": 1})
    engine.gc(older_than=0)
    assert engine.artifacts.get("report", version=1).rows() == NOTES
    assert len(engine.artifacts.get("kept", version=1).rows()) == 5000
    assert (engine.runs.get(failed.id).artifacts, len(files(store))) == ({}, 2)


def test_a_view_expires_only_its_own_runs_and_the_engine_everyones(engine):
    ann, bob = engine.as_user("ann"), engine.as_user("bob")
    ann.run("look(1)")
    run = bob.run("look(1)")
    assert ann.gc(older_than=0)["runs"] == 1
    bob.replay(run.id)
    assert engine.gc(older_than=0)["runs"] == 1


def test_a_long_journal_gives_its_room_back(engine, store, backend):
    engine.run("for number in range(3000): look(number)")
    engine.gc(older_than=0)
    assert store.database.scalar(sa.select(sa.func.count()).select_from(calls)) == 0
    if backend == "embedded":
        assert sum(path.stat().st_size for path in store.folder.glob("planloom.sqlite*")) < 500_000


@pytest.mark.parametrize("days", [-1, float("nan"), float("inf"), "30", True, timedelta(days=-1)])
def test_an_age_is_a_number_of_days(make_engine, days):
    with pytest.raises(UsageError, match="older_than is a number of days, 0 or more"):
        make_engine().gc(older_than=days)


def test_the_command_says_what_it_dropped(engine, workspace, capsys):
    engine.run("look(1)")
    assert main(["gc", "--older-than", "1e12", "--workspace", str(workspace), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"runs": 0, "files": 0, "bytes": 0}
    assert main(["gc", "--older-than", "0", "--workspace", str(workspace)]) == 0
    assert "Dropped the recorded data of 1 run." in capsys.readouterr().out
