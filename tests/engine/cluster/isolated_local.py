"""The cluster that an Engine starts for itself, with a workspace in a folder. `test_ray.py` runs this."""

from __future__ import annotations

import asyncio
import json
import math
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import pandas as pd
import pytest
from pydantic import BaseModel

from planloom import (
    ChatModel,
    ConflictError,
    Engine,
    FunctionModel,
    NotFoundError,
    SandboxError,
    SettingsError,
    StorageError,
    ToolContext,
    UsageError,
    action,
    tool,
)
from planloom.storage.fence import Lease, under
from tests.support.cluster import attempts_to_leave, is_isolated
from tests.support.destinations import wall_clock, webhook
from tests.support.forking import forked
from tests.support.server import finished, serving
from tests.support.waiting import until

assert is_isolated(), "test_ray.py runs this file, in a network namespace"

WAITING = 'print("before")\nwait_for(param("path", ""))\nprint("after")'
BUDGET = 8


def tools():
    @dataclass
    class Parcel:
        weight: int

    class Pallet(BaseModel):
        weight: int

    class Load(TypedDict):
        parcel: Parcel
        pallet: Pallet

    @tool
    def weigh(load: Load) -> int:
        return load["parcel"].weight + load["pallet"].weight

    @tool
    def where(context: ToolContext) -> dict:
        return {"pid": os.getpid(), "owner": context.owner, "region": context.context.get("region")}

    @tool
    def wait_for(path: str) -> None:
        Path(f"{path}.reached").touch()
        while not Path(path).exists():
            time.sleep(0.01)

    @action
    def note(path: str, text: str) -> None:
        with Path(path).open("a") as file:
            file.write(text)

    @tool
    def die(path: str, times: int) -> None:
        """Kills the worker that calls it, so many times, once the test has made the file `{path}.go`."""
        note(path, "x")
        if len(Path(path).read_text()) <= times:
            wait_for(f"{path}.go")
            os.kill(os.getpid(), signal.SIGKILL)

    @action
    def note_and_die(path: str) -> None:
        note(path, "x")
        os.kill(os.getpid(), signal.SIGKILL)

    return [weigh, where, wait_for, note, die, note_and_die]


def model():
    def reply(request):
        if request.purpose == "classify":
            return json.dumps({next(iter(request.schema["properties"])): "a"})
        if "labelled 4" in request.prompt.replace('"labelled", ', ""):
            return "<answer>Done.</answer>"
        rows = BUDGET if "too many" in request.prompt else 4
        labels = f'primitives_classify("Which?", [f"{rows} {{n}}" for n in range({rows})], ["a", "b"])'
        return f'<plan>\nprint("labelled", len({labels}), where()["pid"])\n</plan>'

    return FunctionModel(reply)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    (folder / "planloom.toml").write_text(
        'tools = ["filed.py"]\n[sources]\ncities = "cities.csv"\n[views]\nplaces = "FROM cities"\n'
    )
    (folder / "cities.csv").write_text("name\nOslo\n")
    (folder / "filed.py").write_text(
        "import threading\nfrom planloom import tool\nlock = threading.Lock()\n"
        "@tool\ndef filed() -> str:\n    with lock:\n        return 'from a file'\n"
    )
    given = {"sources": {"frame": pd.DataFrame({"n": [1, 2]})}, "tools": tools(), "model": model()}
    given["views"] = {"pairs": "SELECT n, name FROM frame, views.places"}
    handler = signal.getsignal(signal.SIGTERM)
    with Engine(folder, runner="ray", router=False, max_model_calls=BUDGET, **given) as engine:
        engine.run("pass").raise_for_status()
        assert signal.getsignal(signal.SIGTERM) == handler
        yield engine


def test_an_address_that_is_wrong_or_unanswered_is_reported(make_engine):
    with pytest.raises(SandboxError, match=r"No Ray cluster answers at 127\.0\.0\.1:1:"):
        make_engine(runner="ray", ray_address="127.0.0.1:1").run("pass")
    with pytest.raises(SettingsError, match="HOST:PORT"):
        make_engine(runner="ray", ray_address="ray://127.0.0.1:10001").run("pass")


def test_closures_tool_files_frames_and_files_reach_the_worker(engine):
    events = []
    run = engine.run(
        'print(filed(), weigh({"parcel": {"weight": 1}, "pallet": {"weight": 2}}), where()["pid"])\n'
        'store_table_artifact("both", "Both", run_sql("SELECT * FROM frame, cities ORDER BY n"))',
        on_event=events.append,
    ).raise_for_status()
    *said, pid = run.output.split()
    assert said == ["from", "a", "file", "3"] and int(pid) != os.getpid()
    assert run.artifacts["both"].rows() == [{"n": 1, "name": "Oslo"}, {"n": 2, "name": "Oslo"}]
    assert [events[0].type, events[-1].type] == ["run_started", "run_finished"]
    assert [event.data["name"] for event in events if event.type == "call_finished"] == [c.name for c in run.calls]
    assert engine.replay(run.id).output == run.output


def test_declared_views_reach_the_worker_and_widen_no_access(engine):
    plan = 'print(run_sql("SELECT sum(n) AS n, min(name) AS name FROM views.pairs"))'
    assert engine.run(plan).output == "[{'n': 3, 'name': 'Oslo'}]\n"
    assert 'No table "views.pairs"' in engine.as_user("ana", sources=["frame"]).run(plan).error.message


def test_a_view_keeps_its_owner_context_and_narrowing(engine):
    ana = engine.as_user("ana", context={"region": "north"}, tools=["where"], sources=["frame"])
    run = ana.run('print(where()["owner"], where()["region"])')
    assert run.output == "ana north\n"
    assert ana.run("filed()").status == ana.run('run_sql("SELECT * FROM cities")').status == "failed"
    with pytest.raises(NotFoundError):
        engine.as_user("bo").resume(run.id)


def test_what_cannot_be_sent_is_named(engine, make_engine):
    lock = threading.Lock()

    @tool
    def locked() -> bool:
        return lock.locked()

    with pytest.raises(UsageError, match='The tool "locked" can\'t be sent'):
        make_engine(runner="ray", tools=[*tools(), locked], model=ChatModel("any")).run("pass")
    with pytest.raises(UsageError, match="The context's \"guard\" can't be sent"):
        engine.as_user("ana", context={"region": "north", "guard": lock}).run("pass")


def test_a_key_gives_back_its_run(engine):
    first = engine.run("print(1)", key="once")
    assert engine.run("print(1)", key="once").id == first.id
    with pytest.raises(ConflictError):
        engine.run("print(2)", key="once")


def test_run_many_has_many_runs_waiting_at_once_and_keeps_their_order(engine, tmp_path):
    paths = [tmp_path / str(n) for n in range(8)]
    with ThreadPoolExecutor() as pool:
        runs = pool.submit(engine.run_many, WAITING, [{"path": str(path)} for path in paths])
        until(lambda: len(list(tmp_path.glob("*.reached"))) == len(paths))
        for path in reversed(paths):
            path.touch()
    assert [(run.status, run.params["path"]) for run in runs.result()] == [("succeeded", str(p)) for p in paths]


def test_a_run_that_is_cancelled_at_its_first_event_makes_no_action(engine, tmp_path):
    def cancel(event):
        if event.type == "run_started":
            engine.cancel(event.run_id)

    run = engine.run(f'note("{tmp_path}/log", "x")', actions="allow", on_event=cancel)
    assert run.status == "cancelled" and not (tmp_path / "log").exists()


def test_cancelling_a_task_cancels_its_run(engine, tmp_path):
    async def abandon():
        task = asyncio.create_task(engine.run_async(WAITING, params={"path": f"{tmp_path}/go"}))
        await asyncio.to_thread(until, (tmp_path / "go.reached").exists)
        task.cancel()
        await asyncio.to_thread(until, lambda: engine.runs.list(limit=1)[0].status == "cancelled")

    asyncio.run(abandon())


@pytest.mark.parametrize(("count", "status"), [(None, "interrupted"), (3, "cancelled")])
def test_ctrl_c_stops_the_runs_on_their_workers(engine, tmp_path, count, status):
    def interrupt():
        until(lambda: len(list(tmp_path.glob("*.reached"))) == (count or 1))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    params = [{"path": f"{tmp_path}/{n}"} for n in range(count or 1)]
    with pytest.raises(KeyboardInterrupt):
        engine.run_many(WAITING, params) if count else engine.run(WAITING, params=params[0])
    assert {run.status for run in engine.runs.list(limit=count or 1)} == {status}


def test_a_question_has_one_budget_for_its_planning_here_and_its_runs_there(engine):
    answer = engine.ask("Label a few.")
    assert (answer.status, answer.usage.model_calls) == ("answered", 6)
    assert int(answer.runs[0].output.split()[-1]) != os.getpid()
    # Alone, this run would fit the budget.
    answer = engine.ask("Label too many.")
    assert answer.runs[0].error.type == "LimitError" and answer.usage.model_calls <= BUDGET


def test_a_server_that_stops_leaves_its_run_for_the_next(engine, tmp_path):
    plan = f'note("{tmp_path}/log", "x")\nwait_for("{tmp_path}/go")\nprint(where()["pid"])'
    (tmp_path / "go").touch()  # The rehearsal that lists the actions reads ahead.
    with serving(engine) as client:
        paused = finished(client, client.post("/v1/runs", json={"source": plan}).json())["result"]
        (tmp_path / "go").unlink()
        (tmp_path / "go.reached").unlink()
        calls = [call["id"] for call in paused["pending"]]
        job = client.post(f"/v1/runs/{paused['id']}/approve", json={"calls": calls}).json()
        until((tmp_path / "go.reached").exists)
    assert engine.runs.get(paused["id"]).status == "interrupted"
    (tmp_path / "go").touch()
    with serving(engine) as client:
        run = finished(client, job)["result"]
    assert run["status"] == "succeeded" and int(run["output"]) != os.getpid()
    assert (tmp_path / "log").read_text() == "x"


@pytest.mark.parametrize("held", ["answer_1", "job_1"])
def test_a_caller_that_has_lost_its_lease_leaves_its_run_for_whoever_took_over(engine, tmp_path, held):
    lease = Lease(None, held, "token", math.inf)

    def lose(event):
        lease.is_lost = True

    with under(lease), pytest.raises(StorageError, match=f"lost its lease on {held}"):
        engine.run(f'note("{tmp_path}/log", "x")', actions="allow", on_event=lose)
    assert (engine.runs.list()[0].status, (tmp_path / "log").exists()) == ("interrupted", False)


def test_a_lost_run_moves_with_its_actions_its_output_and_what_it_spent(engine, tmp_path):
    events = []
    plan = (
        f'print("once")\nprimitives_classify("Which?", list("01234"), ["a", "b"])\nnote("{tmp_path}/log", "x")\n'
        f'die("{tmp_path}/deaths", 1)\nprimitives_classify("Which?", list("56789"), ["a", "b"])'
    )

    def on_event(event):
        events.append(event)
        if event.type == "call_started" and event.data["name"] == "die":
            (tmp_path / "deaths.go").touch()

    run = engine.run(plan, actions="allow", on_event=on_event)
    assert (run.error.type, run.error.line, run.usage.model_calls) == ("LimitError", 5, 5)
    assert (tmp_path / "log").read_text() == "x"
    assert [e.type for e in events if e.type.startswith("run_")] == ["run_started", "run_moved", "run_finished"]
    assert "".join(event.data["text"] for event in events if event.type == "output") == "once\n"


def test_a_run_lost_inside_an_action_is_in_doubt_until_it_is_resolved(engine, tmp_path):
    run = engine.run(f'print(note_and_die("{tmp_path}/log"))', actions="allow")
    assert run.status == "in_doubt"
    assert engine.resolve(run.id, happened=True).status == "succeeded"
    assert (tmp_path / "log").read_text() == "x"


def test_a_run_that_keeps_killing_its_worker_is_given_up(engine, tmp_path, monkeypatch):
    monkeypatch.setattr("planloom.engine.holding.MAX_ATTEMPTS", 2)
    (tmp_path / "deaths.go").touch()
    run = engine.run(f'die("{tmp_path}/deaths", 99)')
    assert (run.status, run.error.type) == ("interrupted", "WorkerLost")
    assert (tmp_path / "deaths").read_text() == "xx"


def test_the_cluster_listens_on_loopback_and_calls_nobody(engine):
    tables = [Path("/proc/net", name).read_text().splitlines()[1:] for name in ("tcp", "tcp6")]
    listening = {row[1].split(":")[0] for table in tables for row in map(str.split, table) if row[3] == "0A"}
    assert listening <= {"0100007F", "0000000000000000FFFF00000100007F"}
    assert attempts_to_leave() == 0


def test_closing_the_engine_ends_its_workers_and_its_cluster(engine):
    import ray

    worker = int(engine.run('print(where()["pid"])').output)
    engine.close()
    assert not ray.is_initialized()
    until(lambda: not Path(f"/proc/{worker}").exists())
    assert not {"raylet\n", "gcs_server\n"} & {name.read_text() for name in Path("/proc").glob("[0-9]*/comm")}
    with pytest.raises(UsageError, match="closed"):
        engine.run("pass")


def test_a_child_that_is_forked_after_connecting_executes_its_runs_itself(make_engine):
    engine = make_engine(runner="ray", model=FunctionModel(lambda request: "short"))
    plan = "print(primitives_summarize('q', 'text'))"

    def child():
        with engine:
            return engine.run(plan).output

    assert engine.run(plan).output == "short\n"
    with forked(child) as result:
        assert result() == "short\n"
    assert engine.run(plan).output == "short\n"


def test_a_role_limits_a_run_on_a_worker(make_engine):
    orders = pd.DataFrame({"rep": ["ada", "bo"], "total": [5, 20], "margin": [1, 9]})
    sales = {"hide": ["orders.margin"], "rows": {"orders": "rep = :owner"}}
    engine = make_engine(runner="ray", tools=tools(), sources={"orders": orders}, roles={"sales": sales})

    for owner, total in [("ada", 5), ("bo", 20)]:
        run = engine.as_user(owner, role="sales").run('print(run_sql("FROM orders"))\nprint(where()["pid"])')
        rows, pid = run.output.splitlines()
        assert rows == repr([{"rep": owner, "total": total}]) and int(pid) != os.getpid()


def test_a_second_persons_approval_runs_on_a_worker_as_the_requesters(make_engine, tmp_path):
    engine = make_engine(runner="ray", tools=tools(), roles={"manager": {}}, approvals={"note": "manager"})
    ada, noted = engine.as_user("ada", role="manager", context={"region": "north"}), tmp_path / "noted"
    run = ada.run(f'note({str(noted)!r}, "x")\nprint(*where().values())', actions="allow")
    with pytest.raises(UsageError, match="other than the requester"):
        ada.approve(run.id)

    outcome = engine.as_user("mo", role="manager").approve(run.id)

    pid, *who = ada.runs.get(run.id).output.split()
    assert (outcome.status, outcome.output, outcome.decisions[0].by) == ("succeeded", "", "mo")
    assert (noted.read_text(), who) == ("x", ["ada", "north"]) and int(pid) != os.getpid()


def test_a_match_on_a_worker_is_cached_and_corrected(make_engine):
    engine = make_engine(runner="ray", model=FunctionModel(lambda request: "1", id="first"), encoder="no-encoder")
    plan = 'print(primitives_match("Same?", ["acme", "globex"], ["Globex Corp", "Acme Ltd"]))'
    first = engine.run(plan)
    engine.correct(first.calls[0].id, None, row=0)
    second = engine.run(plan)
    assert [(run.output, run.usage.model_calls) for run in (first, second)] == [("[1, 0]\n", 2), ("[None, 0]\n", 0)]


def test_a_schedule_runs_on_a_worker_in_its_owners_role_and_is_delivered(make_engine):
    orders, sales = pd.DataFrame({"rep": ["ada", "bo"]}), {"rows": {"orders": "rep = :owner"}}
    with webhook() as hook:
        given = {"sources": {"orders": orders}, "roles": {"sales": sales}, "destinations": {"team": hook.url}}
        engine = make_engine(runner="ray", tools=tools(), **given)
        engine.run("pass").raise_for_status()
        ada = engine.as_user("ada", role="sales")
        ada.plans.save("mine", 'alert(str(run_sql("FROM orders")))\nprint(where()["pid"])')
        with serving(engine), wall_clock(ada.schedules.add("mine", "@hourly", to="team").next_due.isoformat()):
            assert hook.events(1) == ["alert"]
    assert hook.received[0]["alerts"] == ["[{'rep': 'ada'}]"] and int(ada.runs.list()[0].output) != os.getpid()
