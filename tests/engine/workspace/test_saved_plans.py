import json
import sqlite3
from contextlib import closing

import pytest

from planloom import action, tool
from planloom.errors import NotFoundError, UsageError
from planloom.interfaces.cli import main


def test_only_a_change_makes_a_version_and_no_number_is_used_twice(engine):
    assert [engine.plans.save("a", f"print({n})").version for n in (1, 1, 2)] == [1, 1, 2]
    engine.plans.save("b", "print(3)")
    assert [(plan.name, plan.version) for plan in engine.plans.list()] == [("a", 2), ("b", 1)]
    assert [plan.source for plan in engine.plans.history("a")] == ["print(2)", "print(1)"]
    assert engine.plans.get("a", version=1).source == "print(1)"
    engine.plans.delete("a")
    assert engine.plans.save("a", "print(1)").version == 3
    with pytest.raises(NotFoundError, match="The latest is 3"):
        engine.plans.get("a", version=1)


def test_plans_are_per_owner_and_near_names_are_suggested(engine):
    engine.plans.save("weekly", "print(1)")
    with pytest.raises(NotFoundError, match='Did you mean "weekly"'):
        engine.plans.get("weekyl")
    other = engine.as_user("other").plans
    assert other.list() == []
    for call in (other.get, other.history, other.delete):
        with pytest.raises(NotFoundError):
            call("weekly")


def test_bad_names_and_plans_with_problems_are_refused(engine):
    for name in ("", "a.py", "a@1", "-a", None):
        with pytest.raises(UsageError, match="can't name"):
            engine.plans.save(name, "print(1)")
    with pytest.raises(UsageError, match="not defined"):
        engine.plans.save("a", "print(nothing)")
    assert engine.plans.list() == []


def fetcher(signature, mark=tool):
    names = {}
    exec(f"def fetch{signature}: return 1", names)
    return mark(names["fetch"])


@pytest.mark.parametrize(
    ("tools", "blocks"),
    [
        ([], True),
        ([fetcher("(a: str, b: int = 1) -> int", action)], True),
        ([fetcher("(a: str, b: int = 2) -> int")], True),
        ([fetcher("(a: str, b: int = 1) -> str")], True),
        ([fetcher("(a: str, c: int = 0, b: int = 1) -> int")], True),
        ([fetcher("(a: str, b: int = 1, c: int = 0) -> int")], False),
        ([fetcher("(a: str = 'x', b: int = 1, *, c: int = 0) -> int")], False),
    ],
)
def test_a_changed_tool_is_reported_and_blocks_only_if_it_matters(make_engine, tools, blocks):
    old = fetcher("(a: str, b: int = 1) -> int")
    plan = make_engine(tools=[old]).plans.save("p", "\nprint(fetch('x'))")
    engine = make_engine(tools=tools)
    [problem] = engine.check(plan)
    assert problem.line == 2 and all(each.fingerprint in problem.message for each in [old, *tools])
    run = engine.run(plan)
    assert (run.error and run.error.type, len(run.calls)) == (("Drift", 0) if blocks else (None, 1))
    if tools:
        again = engine.plans.save("p", plan)
        assert again.version == 2 and engine.check(again) == []


@pytest.mark.parametrize("change", ["DROP TABLE orders", "ALTER TABLE orders DROP COLUMN total"])
@pytest.mark.parametrize(
    "query", ["'SELECT total FROM shop.orders'", "'SELECT * FROM shop.orders'", "'SELECT * FROM orders', source='shop'"]
)
def test_a_table_or_column_that_is_gone_stops_the_run(make_engine, tmp_path, change, query):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as database:
        database.execute("CREATE TABLE orders (id INTEGER, total INTEGER, spare TEXT)")
        engine = make_engine(sources={"shop": tmp_path / "shop.sqlite"})
        plan = engine.plans.save("p", f"print([row['total'] for row in run_sql({query})])")
        database.execute("ALTER TABLE orders DROP COLUMN spare")
        assert engine.check(plan) == []
        database.execute(change)
    assert {problem.line for problem in engine.check(plan)} == {1}
    assert engine.run(plan).error.type == "Drift"


def test_an_artifact_that_is_gone_or_lost_a_column_is_drift(engine):
    engine.artifacts.put("rates", [{"rate": 1, "spare": 2}])
    plan = engine.plans.save("p", "print(get_table_artifact('rates')[0]['rate'])")
    for data, expected in [([{"rate": 2}], []), ([{"x": 1}], ['column "rate"']), ("text", ["table to text"])]:
        engine.artifacts.put("rates", data)
        assert all(words in found.message for words, found in zip(expected, engine.check(plan), strict=True))
    engine.artifacts.delete("rates")
    assert len(engine.check(plan)) == 1 and engine.run(plan).error.type == "Drift"


def test_a_plan_that_reads_a_threads_artifact_is_refused_until_it_is_kept(make_engine):
    from planloom import FunctionModel

    engine = make_engine(model=FunctionModel(lambda *_, **__: "Hello."), router=False)
    engine.ask("Hello?")
    [thread] = engine.threads.list()
    engine.artifacts.put("rows", [{"n": 1}], thread=thread.id)
    with pytest.raises(UsageError, match=f"stale.*keep rows --thread {thread.id}"):
        engine.plans.save("p", "get_table_artifact('rows')")
    engine.artifacts.put("rows", engine.artifacts.get("rows", thread=thread.id))
    assert engine.plans.save("p", "get_table_artifact('rows')").version == 1


def test_the_commands_save_and_show_typed_parameters(tmp_path, monkeypatch, capsys):
    def planloom(*words):
        assert main(["plans", *words]) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    source = '"""Count."""\nprint(param("least", 3))\n'
    (tmp_path / "count.py").write_text(source)
    assert "Saved count, version 1" in planloom("save", "count", "count.py")
    assert "unchanged" in planloom("save", "count", "count.py")
    assert "least: int = 3" in planloom("list")
    assert planloom("show", "count@1") == source
    assert [plan["version"] for plan in json.loads(planloom("history", "count", "--json"))] == [1]
