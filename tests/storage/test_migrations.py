import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from planloom import Engine, StorageError
from planloom.storage import migrations, schema
from tests.support.files import sqlite_file


def test_the_migrations_build_the_schema_that_a_new_workspace_gets(store):
    with store.database.write() as connection:
        schema.metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        migrations.upgrade(connection)
        context = MigrationContext.configure(connection)
        assert (context.get_current_revision(), compare_metadata(context, schema.metadata)) == (schema.REVISION, [])


def test_a_workspace_from_a_newer_release_is_refused_untouched(tmp_path):
    Engine(tmp_path).close()
    path = tmp_path / ".planloom" / "planloom.sqlite"
    sqlite_file(path, "UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(StorageError, match="newer Planloom"):
        Engine(tmp_path)
    assert path.read_bytes() == before


def test_a_damaged_database_is_a_clear_error(tmp_path):
    (tmp_path / ".planloom").mkdir()
    (tmp_path / ".planloom" / "planloom.sqlite").write_text("not a database" * 100)
    with pytest.raises(StorageError, match="not a database"):
        Engine(tmp_path)
