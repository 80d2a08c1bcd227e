"""What must be the same whichever database and place for blobs a workspace has."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from planloom import ConflictError, NotFoundError, StorageError
from planloom.storage import Repositories, Store
from planloom.storage.threads import AnswerRow


def test_any_text_can_be_looked_for_and_finds_nothing(engine):
    engine.artifacts.put("a", "text")
    for text in ("a\0b", "\ud800", "%s %(x)s :a"):
        for find in (engine.runs.get, engine.threads.get, engine.continue_answer, engine.notes.delete):
            with pytest.raises(NotFoundError):
                find(text)
        with pytest.raises(NotFoundError):
            engine.artifacts.list(thread=text)


def test_json_keeps_what_a_database_would_refuse(store):
    repos, text = Repositories(store, ""), "a\0b\ud800é"
    repos.answers.add(AnswerRow("answer_1", repos.threads.add(text), text, "running", {text: [math.inf, 2**80]}))
    record = repos.answers.get("answer_1")
    assert (record.question, record.state) == (text, {text: [math.inf, 2**80]})


def test_numbers_beyond_32_bits_are_only_numbers(engine, store):
    repos = Repositories(store, "")
    assert engine.runs.list(limit=2**62) == repos.threads.latest(2**62, 2**62) == []
    assert (repos.plans.find("a", 2**40), repos.jobs.events_after("job_1", 2**62)) == (None, [])


def test_a_reader_sees_one_moment(store):
    repos = Repositories(store, "")
    with repos.snapshot():
        assert repos.notes.all() == []
        repos.notes.add("new")
        assert repos.notes.all() == []


def test_many_who_open_a_new_workspace_at_once_take_turns_to_write(tmp_path, places):
    ready = threading.Barrier(4)

    def save(number):
        ready.wait()
        with closing(Store(tmp_path, **places)) as store:
            return [Repositories(store, "").plans.save("plan", f"{number} {turn}", {}).version for turn in range(3)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(version for each in pool.map(save, range(4)) for version in each) == list(range(1, 13))


def test_one_holds_a_name_at_a_time(store, tmp_path, places):
    with closing(Store(tmp_path / "workspace", **places)) as other:
        with store.locks.hold("run_1"):
            for each in (store, other):
                assert each.locks.is_held("run_1")
                with pytest.raises(ConflictError, match="elsewhere"), each.locks.hold("run_1"):
                    pass
        assert not other.locks.any_held()


def test_records_are_usable_after_their_engine_closes(engine):
    run = engine.run('store_table_artifact("t", "T", [{"a": 1}])\nstore_text_artifact("empty", "E", "")')
    (listed,) = engine.runs.list()
    engine.close()
    assert (run.artifacts["t"].rows(), run.artifacts["empty"].text, len(listed.calls)) == ([{"a": 1}], "", 2)


def test_a_write_that_is_broken_off_leaves_no_blob(store):
    def half(file):
        file.write(b"half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.blobs._backend.write("ab/blob", half)
    assert list(store.blobs._backend.files("ab")) == []


def test_data_that_is_damaged_or_gone_is_said_to_be(engine, store):
    engine.artifacts.put("t", [{"a": 1}])
    backend = store.blobs._backend
    (path,) = [path for path, _ in backend.files() if path.endswith(".parquet")]
    backend.write(path, lambda file: file.write(b"nonsense" * 9))
    with pytest.raises(StorageError, match="damaged"):
        engine.artifacts.get("t").rows()
    backend.remove(path)
    with pytest.raises(StorageError, match="is gone"):
        engine.artifacts.get("t").rows()


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-9], lambda data: data[:20] + bytes(30) + data[50:], lambda data: data[::-1]],
    ids=["emptied", "cut", "zeroed", "reversed"],
)
def test_storing_the_same_data_again_repairs_it_for_all_who_hold_it(engine, store, damage):
    rows, text, backend = [{"a": n} for n in range(1000)], "long text " * 100_000, store.blobs._backend
    engine.artifacts.put("rows", rows), engine.artifacts.put("text", text)
    for path, _ in list(backend.files()):
        if "/" in path:
            backend.write(path, lambda file, data=damage(backend.read(path)): file.write(data))  # noqa: B008
    with pytest.raises(StorageError, match="damaged"):
        engine.artifacts.get("rows").rows()
    engine.artifacts.put("rows_again", rows), engine.artifacts.put("text_again", text)
    assert (engine.artifacts.get("rows").rows(), engine.artifacts.get("text").text) == (rows, text)
