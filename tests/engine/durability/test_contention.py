from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from planloom import ConflictError
from tests.support.crashes import PATIENCE, Bank, child, heard, payments, plan, processes, published

pytestmark = pytest.mark.slow


def serve(pipe, folder, barrier, threads, work):
    def one(thread):
        barrier.wait(PATIENCE)
        return work(engine)

    pipe.send("ready")
    pipe.recv()
    with Bank(folder).engine() as engine, ThreadPoolExecutor(threads) as pool:
        pipe.send(list(pool.map(one, range(threads))))


def together(folder, work, *, children, threads):
    """What `work(engine)` gives in each thread. The processes open the workspace at once, and work at once."""
    barrier = processes.Barrier(children * threads)
    with ExitStack() as stack:
        pipes = [stack.enter_context(child(serve, folder, barrier, threads, work))[1] for _ in range(children)]
        assert [heard(pipe) for pipe in pipes] == ["ready"] * children
        for pipe in pipes:
            pipe.send("go")
        return [result for pipe in pipes for result in heard(pipe)]


def publish(engine):
    run = engine.run("import random\nstore_text_artifact('shared', 'Shared', str(random.random()))")
    made = [run.raise_for_status().artifacts["shared"]]
    made += [engine.artifacts.put("shared", f"{run.id} {number}") for number in range(4)]
    engine.gc()
    return [(artifact.version, artifact.text) for artifact in made]


def test_32_threads_in_eight_processes_create_one_workspace_and_lose_no_version(tmp_path, make_engine):
    made = sorted(each for versions in together(tmp_path, publish, children=8, threads=4) for each in versions)
    library = make_engine().artifacts
    assert made == [(version, library.get("shared", version=version).text) for version in range(1, 161)]


def approve(engine):
    try:
        return engine.approve(engine.runs.list()[0].id).status
    except ConflictError:
        return "conflict"


def test_of_those_who_approve_at_once_one_acts(tmp_path):
    bank = Bank(tmp_path)
    with bank.engine() as engine:
        engine.run("pay('rent')", actions="ask")
    assert sorted(together(tmp_path, approve, children=2, threads=2)) == ["conflict"] * 3 + ["succeeded"]
    assert bank.paid == ["rent"]


def retry(engine):
    run = engine.run(plan(0), key="once", actions="allow")
    return run.id, run.status


def test_one_key_from_many_gives_one_run(tmp_path):
    ((_, status),) = set(together(tmp_path, retry, children=3, threads=4))
    bank = Bank(tmp_path)
    with bank.engine() as engine:
        assert (status, bank.paid, published(engine)) == ("succeeded", payments(0), 1)
