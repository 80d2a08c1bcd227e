from dataclasses import replace

import pytest

from planloom.storage import Repositories


def test_a_diamond_is_traced_once_and_deletions_are_told(engine):
    engine.artifacts.put("a", [{"n": 1}])
    b = engine.run('store_table_artifact("b", "B", get_table_artifact("a"))\nrun_sql("SELECT 7")')
    engine.run('store_table_artifact("c", "C", run_sql("FROM artifacts.a UNION FROM artifacts.b"))')
    lineage = engine.artifacts.lineage("c")
    assert sorted(each.identifier for each in lineage.versions) == ["a", "b", "c"]
    assert lineage.tables == []
    assert "SELECT 7" not in str(lineage)
    engine.runs.delete(b.id)
    engine.artifacts.delete("a")
    origins = {each.identifier: each.origin for each in engine.artifacts.lineage("c").versions}
    assert origins == {"c": "run", "b": "deleted_run", "a": "deleted"}


def test_a_copy_is_traced_past_its_deleted_original_but_not_to_another_owner(engine):
    made = engine.run('store_table_artifact("a", "A", run_sql("SELECT 7 AS n"))').artifacts["a"]
    engine.artifacts.put("kept", made)
    engine.as_user("bo").artifacts.put("kept", made)
    assert "SELECT 7" not in str(engine.as_user("bo").artifacts.lineage("kept"))
    engine.artifacts.delete("a")
    assert "SELECT 7" in str(engine.artifacts.lineage("kept"))


@pytest.mark.slow
def test_a_long_chain_stays_flat(engine):
    engine.artifacts.put("a", "text")
    store = engine._session.services.store
    # In one transaction, because 2,000 durable writes are slow.
    repos = Repositories(store, "")
    with repos.transaction():
        [row] = repos.artifacts.find()
        for number in range(1999):
            row = repos.artifacts.publish(replace(row, id=f"copy_{number}", details={"copy_of": row.id}))
    lineage = engine.artifacts.lineage("a")
    assert len(lineage.to_dict()["versions"]) == 2000
    assert max(map(len, str(lineage).splitlines())) < 120
