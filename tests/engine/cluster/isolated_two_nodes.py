"""Two nodes on this machine, with a workspace in PostgreSQL and S3. `test_ray.py` runs this."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from planloom import ChatModel, Engine, SandboxError, action, tool
from tests.support.cluster import is_isolated, running_head, running_node
from tests.support.messages_server import MessagesServer
from tests.support.postgres import running_postgres
from tests.support.s3 import running_s3
from tests.support.waiting import until

assert is_isolated(), "test_ray.py runs this file, in a network namespace"

CONCURRENCY = 6
LABELLING = """
shop = param("shop", 0)
tickets = run_sql("SELECT id, text FROM tickets WHERE shop = :shop ORDER BY id", {"shop": shop})
labels = primitives_classify("What is it about?", [row["text"] for row in tickets], ["bill", "bug", "praise"])
store_table_artifact(f"labelled_{shop}", "Labelled", [{**row, "label": l} for row, l in zip(tickets, labels)])
store_table_artifact(f"counts_{shop}", "Counts", [{"label": l, "n": labels.count(l)} for l in sorted(set(labels))])
"""
ACTING = """
n = param("n", 0)
send(f"{n} first", param("slow", False))
linger(n)
send(f"{n} second", False)
"""


def tools(folder):
    def stay_if_doomed(name):
        if os.environ["NODE"] == "second" and (folder / "doomed").exists():
            (folder / f"{name}.staying").touch()
            time.sleep(600)

    @tool
    def node() -> str:
        return os.environ["NODE"]

    @tool
    def linger(n: int) -> None:
        stay_if_doomed(f"read {n}")

    @action
    def send(text: str, is_slow: bool) -> None:
        with (folder / "sent").open("a") as file:
            file.write(f"{text}\n")
        if is_slow:
            stay_if_doomed(f"action {text.split()[0]}")

    return [node, linger, send]


@pytest.fixture(scope="module")
def provider():
    with MessagesServer(latency=0.03) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    rows = [f"{n},{n // 3},Ticket number {n}\n" for n in range(600)]
    (folder / "tickets.csv").write_text("id,shop,text\n" + "".join(rows))
    return folder


@pytest.fixture(scope="module")
def arguments(folder, provider):
    return {"sources": {"tickets": folder / "tickets.csv"}, "tools": tools(folder), "model": "anthropic:stand-in"}


@pytest.fixture(scope="module")
def settings(provider):
    with running_postgres() as postgres, running_s3() as s3, running_head(NODE="head") as address:
        workspace = {"database": postgres.url(postgres.create()), "blobs": s3.create()}
        yield {"runner": "ray", "ray_address": address, "concurrency": CONCURRENCY, **workspace}


@pytest.fixture(scope="module")
def engine(folder, arguments, settings):
    with Engine(folder / "shared", **arguments, **settings) as engine:
        assert engine.run("print(node())").output == "head\n"
        yield engine


def nodes_used(engine):
    return {run.output.strip() for run in engine.run_many("print(node())", [{}] * 4)}


@pytest.fixture(scope="module")
def second(engine, settings):
    with running_node(settings["ray_address"], NODE="second") as process:
        until(lambda: nodes_used(engine) == {"head", "second"})
        yield process


def test_a_node_that_joins_is_used_but_not_for_a_workspace_in_a_folder(second, folder, make_engine, provider):
    engine = make_engine(runner="ray", tools=tools(folder), fast_model=ChatModel("any", base_url=provider.url))
    assert nodes_used(engine) == nodes_used(engine) == {"head"}


def test_a_node_with_another_version_is_refused(engine, make_engine, monkeypatch):
    monkeypatch.setattr("planloom.engine.cluster.pool.library_versions", lambda: {"planloom": "99.0"})
    with pytest.raises(SandboxError, match=r"the caller has 99\.0\. Install the same version"):
        make_engine(runner="ray").run("pass")


def test_the_limit_on_model_calls_holds_over_both_nodes_and_outlives_its_keeper(engine, second, provider):
    import ray

    plan = 'print(node())\nprimitives_classify("Which?", [str(n) for n in range(40)], ["a", "b"])'
    with ThreadPoolExecutor() as pool:
        runs = pool.submit(engine.run_many, plan, [{}] * 8, cache=False)
        until(lambda: provider.stats["answered"] > 160)
        (desk,) = ray.util.list_named_actors(all_namespaces=True)
        ray.kill(ray.get_actor(**desk), no_restart=False)
    assert {(run.status, run.output) for run in runs.result()} == {("succeeded", "head\n"), ("succeeded", "second\n")}
    assert provider.stats["peak_in_flight"] == CONCURRENCY


def digests(runs):
    return [{name: made.digest for name, made in run.raise_for_status().artifacts.items()} for run in runs]


def test_a_node_killed_during_200_runs_changes_no_digest_and_repeats_no_action(
    engine, second, folder, arguments, provider, make_engine
):
    shops, events = [{"shop": shop} for shop in range(200)], []
    acting = []

    def count(kind):
        return sum(event.type == kind for event in events)

    def staying(kind):
        return {int(path.stem.split()[1]) for path in folder.glob(f"{kind} *.staying")}

    (folder / "doomed").touch()
    with ThreadPoolExecutor(32) as pool, ExitStack() as cleanup:
        cleanup.callback(second.kill)
        # Runs with actions go first, until the second node has one stuck in a read and one inside an action.
        for kind in ("read", "action"):
            while not staying(kind):
                for _ in range(3):
                    params = {"n": len(acting), "slow": kind == "action"}
                    acting.append(pool.submit(engine.run, ACTING, params=params, actions="allow"))
                until(lambda: sum(run.done() for run in acting) + len(staying("*")) == len(acting))
        labelling = pool.submit(engine.run_many, LABELLING, shops, on_event=events.append)
        until(lambda: count("run_finished") >= 40 or labelling.done())
    assert count("run_moved") > 0
    # The dead node's permits came back, and were never lent twice.
    assert provider.stats["peak_in_flight"] == CONCURRENCY

    in_doubt = [run.result() for run in acting if run.result().status != "succeeded"]
    assert {(run.params["n"], run.status) for run in in_doubt} == {(n, "in_doubt") for n in staying("action")}
    for run in in_doubt:
        engine.resolve(run.id, happened=True).raise_for_status()
    sent = Counter((folder / "sent").read_text().splitlines())
    assert sent == {f"{n} {which}": 1 for n in range(len(acting)) for which in ("first", "second")}

    assert digests(labelling.result()) == digests(make_engine(**arguments).run_many(LABELLING, shops))
