"""Setting a shared workspace up: what is refused, what is kept secret, and what it survives."""

import json
import shutil
import socket
import sys
import threading
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import pytest

from planloom import Engine, SettingsError, StorageError
from planloom.evals.conditions import conditions_of
from planloom.interfaces.cli import main
from planloom.storage import Repositories, Store
from tests.support.postgres import PASSWORD
from tests.support.s3 import SECRET_KEY
from tests.support.server import serving


def name_of(settings):
    return settings["database"].rpartition("/")[2]


def refusal(kind, *arguments, **settings):
    """All that a traceback would show, but for this file's own lines."""
    with pytest.raises(kind) as caught:
        Engine(*arguments, **settings)
    return "".join(traceback.format_exception(caught.value.with_traceback(None)))


def test_no_secret_is_shown_or_stored(make_engine, shared, tmp_path, capsys):
    engine = make_engine(**shared)
    run = engine.run("print(1)")
    with zipfile.ZipFile(engine.runs.export(run.id, tmp_path / "bundle")) as bundle, serving(engine) as client:
        shown = [*map(bundle.read, bundle.namelist()), client.get("/v1/status").raise_for_status().text]
    (tmp_path / "planloom.toml").write_text("".join(f'{name} = "{value}"\n' for name, value in shared.items()))
    assert main(["doctor", "--json", f"--workspace={tmp_path}"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["database"].rpartition("/")[2], found["blobs"]) == (name_of(shared), shared["blobs"])
    text = repr([shown, found, engine.settings, run.to_dict(), conditions_of(engine, "plan", 1, [])])
    assert not [secret for secret in (PASSWORD, quote(PASSWORD, safe=""), SECRET_KEY) if secret in text]


@pytest.mark.parametrize(
    "settings",
    [
        {"database": "mysql://me:hunter2@127.0.0.1/db"},
        {"database": "postgresql://me:a@hunter2@127.0.0.1/db"},
        {"database": "postgresql://me:hunter2/db"},
        {"database": "password=hunter2"},
        {"database": ["hunter2"]},
        {"database": "postgresql://me:${NO_SUCH_VARIABLE}@127.0.0.1/db"},
        {"blobs": "s3://key:hunter2@bucket/prefix"},
        {"blobs": "s3://bucket/../other"},
        {"blobs": "folder"},
    ],
)
def test_a_bad_url_is_refused_unrepeated_before_anything_is_made(tmp_path, settings):
    said = refusal(SettingsError, tmp_path, **settings)
    assert f"The setting {next(iter(settings))}" in said and "hunter2" not in said
    assert not list(tmp_path.iterdir())


def test_a_missing_driver_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert '"postgres" extra' in refusal(SettingsError, tmp_path, database="postgresql://127.0.0.1/db")


def test_a_password_comes_from_a_variable_and_a_wrong_one_is_not_repeated(tmp_path, postgres, monkeypatch):
    url = postgres.url(postgres.create(), "${WORD}")
    monkeypatch.setenv("WORD", PASSWORD)
    Engine(tmp_path, database=url).close()
    monkeypatch.setenv("WORD", "hunter2")
    said = refusal(StorageError, tmp_path, database=url)
    assert "authentication failed" in said and "hunter2" not in said


def test_a_server_that_is_down_a_wrong_key_and_a_missing_bucket_are_explained(tmp_path, s3, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql://me@127.0.0.1:{deaf.getsockname()[1]}/db"
        assert "that the server is running" in refusal(StorageError, tmp_path, database=url)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    said = refusal(StorageError, tmp_path, blobs=s3.create())
    assert "AWS_ variables" in said and "a-wrong-secret" not in said
    assert "that the bucket exists" in refusal(StorageError, tmp_path, blobs="s3://no-such-bucket/prefix")


def test_other_tables_in_the_database_are_left_alone(make_engine, postgres):
    theirs = "CREATE TABLE runs AS SELECT 7 AS n; CREATE TABLE alembic_version AS SELECT 'ae10' AS version_num"
    engine = make_engine(database=postgres.url(name := postgres.create(theirs)))
    assert engine.run("1").status == "succeeded"
    assert postgres.run("SELECT * FROM public.runs, public.alembic_version", name) == [(7, "ae10")]


@pytest.mark.parametrize("table", ["notes", "alembic_version"])
def test_another_programs_schema_of_the_same_name_is_refused_untouched(tmp_path, postgres, table):
    name = postgres.create(f"CREATE SCHEMA planloom; CREATE TABLE planloom.{table} AS SELECT 'ae10' AS version_num")
    assert "not a workspace's" in refusal(StorageError, tmp_path, database=postgres.url(name))
    assert postgres.run("SELECT tablename FROM pg_tables WHERE schemaname = 'planloom'", name) == [(table,)]


def test_a_newer_format_is_refused_untouched(tmp_path, postgres):
    name = postgres.create("CREATE SCHEMA planloom; CREATE TABLE planloom.alembic_version AS SELECT '9999' version_num")
    assert "newer Planloom" in refusal(StorageError, tmp_path, database=postgres.url(name))
    assert postgres.run("SELECT count(*) FROM pg_tables WHERE schemaname = 'planloom'", name) == [(1,)]


def test_a_user_needs_only_an_empty_schema_and_the_servers_locale_changes_no_order(tmp_path, postgres):
    postgres.run("CREATE USER humble PASSWORD 'dummy'")
    postgres.run("CREATE DATABASE english TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    url = f"postgresql://humble:dummy@127.0.0.1:{postgres.port}/english"
    assert "empty schema" in refusal(StorageError, tmp_path, database=url)
    postgres.run("CREATE SCHEMA planloom AUTHORIZATION humble", "english")
    with closing(Store(tmp_path, url)) as store, store.locks.hold("run_1"):
        for name in ("a_z", "B", "ab"):
            Repositories(store, "").plans.save(name, "", {})
        assert [plan.name for plan in Repositories(store, "").plans.current()] == ["B", "a_z", "ab"]


def test_a_database_whose_blobs_are_in_a_folder_is_refused_elsewhere(make_engine, shared, tmp_path):
    make_engine(tmp_path / "one", database=shared["database"]).artifacts.put("a", "text")
    shutil.copytree(tmp_path / "one", tmp_path / "copy")
    for folder, blobs in (("other", None), ("copy", None), ("one", shared["blobs"])):
        assert "keeps its blobs in" in refusal(StorageError, tmp_path / folder, **shared | {"blobs": blobs})


def test_a_workspace_with_no_blobs_yet_can_take_to_a_bucket(make_engine, shared):
    early = make_engine(database=shared["database"])
    make_engine(**shared).artifacts.put("a", "text")
    with pytest.raises(StorageError, match="keeps its blobs in s3://"):
        early.artifacts.put("b", "text")


def test_a_local_workspace_is_neither_moved_over_nor_harmed(make_engine, shared, tmp_path):
    make_engine().artifacts.put("a", "text")
    assert "keeps its blobs in" in refusal(StorageError, tmp_path / "workspace", blobs=shared["blobs"])
    moved = make_engine(database=shared["database"])
    assert (moved.artifacts.list(), moved.gc()["files"]) == ([], 0)
    assert make_engine().artifacts.get("a").text == "text"


def test_a_second_workspace_is_refused_the_same_prefix(make_engine, shared, postgres, tmp_path):
    make_engine(**shared).artifacts.put("a", "text")
    for database in (postgres.url(postgres.create()), None):
        assert "another workspace" in refusal(StorageError, tmp_path, **shared | {"database": database})
    assert make_engine(**shared).artifacts.get("a").text == "text"


def test_a_copy_of_the_database_is_refused_until_it_is_said_to_have_moved(make_engine, shared, postgres, tmp_path):
    with make_engine(**shared) as first:
        first.artifacts.put("a", "text")
    postgres.run(f"CREATE DATABASE copy_{name_of(shared)} TEMPLATE {name_of(shared)}")
    copy = shared | {"database": postgres.url(f"copy_{name_of(shared)}")}
    assert "another copy" in refusal(StorageError, tmp_path, **copy)
    postgres.run("UPDATE planloom.workspace SET blobs = NULL", name_of(copy))
    assert make_engine(**copy).artifacts.get("a").text == "text"
    with pytest.raises(StorageError, match="another copy"):
        first.gc()


def test_an_emptied_prefix_is_noticed(make_engine, shared, s3, tmp_path):
    make_engine(**shared)
    s3.client().delete_dir(shared["blobs"].removeprefix("s3://"))
    assert "has been emptied" in refusal(StorageError, tmp_path, **shared)


def test_a_holder_outlasts_the_loss_of_its_connections_if_nobody_looked(tmp_path, shared, postgres):
    with closing(Store(tmp_path, **shared)) as store, closing(Store(tmp_path, **shared)) as other:
        with store.locks.hold("run_1"):
            postgres.run(
                f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name_of(shared)}'"
            )
            Repositories(store, "").notes.add("still here")
            assert store.locks.is_held("run_1") and other.locks.is_held("run_1")
        assert not other.locks.is_held("run_1")


def test_many_threads_need_few_connections_even_when_their_reads_nest(tmp_path, shared):
    count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'planloom'"
    ready = threading.Barrier(120)

    def read(_):
        ready.wait()
        with store.database.read(), store.database.read() as inner:
            return inner.exec_driver_sql(count).scalar()

    with closing(Store(tmp_path, **shared)) as store, ThreadPoolExecutor(120) as pool:
        assert max(pool.map(read, range(120))) < 30


def test_a_key_too_long_to_index_is_explained(make_engine, shared):
    with pytest.raises(StorageError, match="shorter key"):
        make_engine(**shared).run("1", key="".join(str(hash(str(n))) for n in range(1000)))
