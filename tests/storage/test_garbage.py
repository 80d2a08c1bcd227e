import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from planloom.interfaces.cli import main
from planloom.storage.cache import Cache
from planloom.storage.garbage import collect
from planloom.storage.schema import metadata, threads

MARKER = "zebra-7731"
# The marker is in the source and the output, in a small table, and in values large enough to be files.
PLAN = f"""
print("{MARKER}")
store_table_artifact("small", "Small", [{{"a": "{MARKER}"}}])
store_table_artifact("large", "Large", [{{"a": "{MARKER}" + str(n)}} for n in range(8000)])
print(len(get_table_artifact("large")))
"""
RUNS = """
import sys
from planloom import Engine
with Engine(sys.argv[1]) as engine:
    for _ in range(3):
        run = engine.run(sys.argv[2])
        assert engine.replay(run.id).output == run.output
        engine.runs.delete(run.id)
"""


def marked(store):
    """Wherever the marker is still to be found."""
    # Searched by another process, because closing a database's file here would drop SQLite's locks on it.
    grep = subprocess.run(["grep", "-rl", MARKER, store.folder], capture_output=True, text=True, check=False)
    found, shelf = grep.stdout.split(), store.blobs._backend
    for path, _ in shelf.files():
        data = shelf.read(path)
        if MARKER in str(pq.read_table(pa.BufferReader(data)).to_pydict() if path.endswith(".parquet") else data):
            found.append(path)
    with store.database.read() as connection:
        rows = {name: connection.execute(table.select()).all() for name, table in metadata.tables.items()}
    return found + [name for name in rows if any(MARKER in str(cell) for row in rows[name] for cell in row)]


def test_a_deleted_run_and_its_artifacts_leave_no_trace(engine, store):
    run = engine.run(PLAN)
    for identifier in run.artifacts:
        engine.artifacts.delete(identifier)
    assert marked(store)
    engine.runs.delete(run.id)
    assert marked(store) == []


def test_a_run_replays_after_its_artifacts_are_deleted(engine):
    engine.artifacts.put("input", [{"a": str(n) * 9} for n in range(8000)])
    run = engine.run(PLAN + 'print(len(get_table_artifact("input")))')
    for identifier in ("input", "small", "large"):
        engine.artifacts.delete(identifier)
    engine.gc()
    assert engine.replay(run.id).output == run.output


def test_a_kept_copy_outlives_its_thread(engine, store):
    now = "2026-01-01T00:00:00+00:00"
    with store.database.write() as connection:
        owner = engine._session.caller.owner
        connection.execute(threads.insert().values(id="thread_1", owner=owner, title="", created=now, updated=now))
    engine.artifacts.put("kept", engine.artifacts.put("found", [{"a": MARKER}], thread="thread_1"))
    engine.threads.delete("thread_1")
    engine.gc()
    assert engine.artifacts.get("kept").rows() == [{"a": MARKER}]
    engine.artifacts.delete("kept")
    assert marked(store) == []


def test_what_a_dead_writer_left_goes_and_a_live_writers_stays(store, backend):
    def leave(data, holder):
        name = store.blobs.put_bytes(data, ".txt", holder)
        (path,) = [path for path, _ in store.blobs._backend.files() if name[:64] in path]
        store.blobs._backend.write(f"{path}.0000.partial", lambda file: file.write(b"12"))
        return name

    with store.writing() as holder:
        alive = leave(b"alive", holder)
        leave(b"dead", "writer_dead")
        (store.folder / "locks").mkdir(exist_ok=True)
        (store.folder / "locks" / "writer_dead").touch()
        assert collect(store) == {"files": 2, "bytes": 6}
        assert store.blobs.content(alive) == b"alive"
        assert store.locks.is_held(holder)
        if backend == "embedded":
            assert [path.name for path in (store.folder / "locks").iterdir()] == [holder]


def test_an_erasure_that_lands_late_spares_the_same_data_stored_since(store):
    name = store.blobs.put_bytes(b"data", ".txt", "first")
    files = store.blobs.release("first")
    store.blobs.put_bytes(b"data", ".txt", "second")
    assert store.blobs.erase(files) == [4]
    assert store.blobs.content(name) == b"data"


def test_files_that_are_not_blobs_are_left_alone(store):
    shelf = store.blobs._backend
    others = ["ab/report.parquet", f"nested/ab/{'ab' * 32}-{'0' * 12}.txt"]
    for path in others:
        shelf.write(path, lambda file: file.write(b"theirs"))
    assert collect(store)["files"] == 0
    assert all(map(shelf.has, others))


def test_unread_copies_go_only_when_no_run_is_going(store):
    folder = store.folder / "cache"
    (folder / "cut").mkdir(parents=True)
    for name in ("old.parquet", "old.json", "new.parquet", "new.json", "cut/draft"):
        (folder / name).write_text("x")
    for name in ("old.parquet", "old.json", "new.json", "cut/draft", "cut"):
        os.utime(folder / name, (0, 0))
    with store.locks.hold("run_1"):
        assert collect(store)["files"] == 0
    assert collect(store)["files"] == 3
    assert sorted(path.name for path in folder.iterdir()) == ["new.json", "new.parquet"]


def test_paid_answers_go_only_when_their_owner_asks(engine, store, monkeypatch, capsys):
    mine, theirs = Cache(store.database, engine._session.caller.owner), Cache(store.database, "another")
    mine.put({"key": MARKER})
    theirs.put({"key": 1})
    engine.gc()
    assert mine.get(["key"]) == {"key": MARKER}
    monkeypatch.chdir(store.folder.parent)
    assert main(["gc", "--cache", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"files": 0, "bytes": 0}
    assert (marked(store), theirs.get(["key"])) == ([], {"key": 1})


@pytest.mark.slow
def test_collecting_and_deleting_never_harm_runs_in_other_threads_and_processes(engine, store):
    # The same content everywhere, so that every holder wants the same blobs. Each run's artifact is deleted
    # under it, and only its journal keeps them.
    command = [sys.executable, "-c", RUNS, store.folder.parent, PLAN]

    def run_here():
        for _ in range(3):
            run = engine.run(PLAN)
            assert engine.replay(run.id).output == f"{MARKER}\n8000\n"
            engine.runs.delete(run.id)

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(run_here), pool.submit(run_here), pool.submit(subprocess.run, command, check=True)]
        while not all(job.done() for job in jobs):
            for artifact in engine.artifacts.list():
                engine.artifacts.delete(artifact.identifier)
            engine.gc()
        for job in jobs:
            job.result()
    for artifact in engine.artifacts.list():
        engine.artifacts.delete(artifact.identifier)
    assert marked(store) == []
