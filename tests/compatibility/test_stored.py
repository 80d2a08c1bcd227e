"""What each release stored still opens, whole, and can be carried on."""

import json
import shutil
import zipfile
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic import command

from planloom import Engine
from planloom.storage import Store, migrations, schema
from tests.compatibility.release import LABELS, RELEASES, VALUES, contents, open_engine, without_new_fields
from tests.support.server import serving


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def old(request, tmp_path):
    with zipfile.ZipFile(request.param / "workspace.zip") as archive:
        archive.extractall(tmp_path / "old")
    expected, sent = json.loads((request.param / "expected.json").read_text()), []
    with open_engine(tmp_path / "old", sent) as engine:
        yield SimpleNamespace(folder=request.param, engine=engine, sent=sent, **expected)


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


def move_to_postgresql(folder, url):
    """Row for row, in the schema that the release wrote, so that opening it runs the migrations there."""
    source, stored = sa.create_engine(f"sqlite:///{folder}/.planloom/planloom.sqlite"), sa.MetaData()
    Store(folder, url).close()
    server = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"))
    with server.begin() as target, source.connect() as connection:
        target.exec_driver_sql("SET search_path = planloom")
        [pairing] = target.execute(sa.text("SELECT id, blobs FROM workspace")).mappings()
        schema.metadata.drop_all(target)
        target.exec_driver_sql("DROP TABLE alembic_version")
        command.upgrade(migrations.configuration(target), connection.scalar(sa.text("SELECT * FROM alembic_version")))
        stored.reflect(connection)
        for table in (each for each in stored.sorted_tables if each.name != "alembic_version"):
            names = [column.name for column in table.c if column.name != "number"]
            # JSON is copied as the text that it is.
            columns = [
                sa.column(name, sa.Text if isinstance(table.c[name].type, sa.JSON) else table.c[name].type)
                for name in names
            ]
            plain = sa.table(table.name, *columns)
            found = connection.execute(plain.select().order_by(*(sa.column(key.name) for key in table.primary_key)))
            for row in found.mappings().all():
                target.execute(plain.insert().values(**pairing if table.name == "workspace" else row))
    source.dispose()
    server.dispose()
    shutil.copytree(folder / ".planloom" / "blobs", folder / ".planloom" / "postgres-blobs", dirs_exist_ok=True)


@pytest.mark.own_storage
@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_the_same_records_are_migrated_in_postgresql(release, tmp_path, postgres, monkeypatch):
    with zipfile.ZipFile(release / "workspace.zip") as archive:
        archive.extractall(tmp_path)
    expected, sent = json.loads((release / "expected.json").read_text()), []
    move_to_postgresql(tmp_path, url := postgres.url(postgres.create()))
    monkeypatch.setenv("PLANLOOM_DATABASE", url)
    with open_engine(tmp_path, sent) as engine:
        assert engine.diagnose()["database"].startswith("postgres")
        assert without_new_fields(contents(engine), expected["contents"]) == expected["contents"]
        done = engine.approve(expected["ids"]["waiting"]).raise_for_status()
        engine.amend(done.id, plan=done.plan).raise_for_status()
        engine.replay(expected["ids"]["values"])
    assert sent == ["first", "second"]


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
