"""Views as queries see them. `tests/engine/test_views.py` has them with plans and questions."""

import random
import sqlite3
from contextlib import closing
from uuid import UUID

import duckdb
import pandas as pd
import pytest

from planloom import Source, ToolError, UsageError

VIEWS = {
    "paid": "SELECT * FROM shop.orders WHERE status = 'paid'; -- Not the open ones.",
    "net": {
        "sql": "SELECT id, customer, total - coalesce(amount, 0) AS net FROM views.paid LEFT JOIN refunds USING (id)",
        "description": "Paid orders, less refunds",
    },
}


@pytest.fixture
def sources(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as shop, shop:
        shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer, total INTEGER, status TEXT)")
        rows = [(1, "Ada", 100, "paid"), (2, "Bo", 50, "paid"), (3, "Ada", 70, "open")]
        shop.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", rows)
    (tmp_path / "refunds.csv").write_text("id,amount\n1,30\n")
    return {"shop": tmp_path / "shop.sqlite", "refunds": tmp_path / "refunds.csv"}


@pytest.fixture
def with_views(make_engine, sources):
    return lambda **views: make_engine(sources=sources, views={**VIEWS, **views})


def catalog_of(engine):
    return {table.name: table for each in engine.catalog().sources if each.name == "views" for table in each.tables}


def test_a_view_reads_across_sources_and_other_views_and_sees_their_changes(with_views, sources):
    engine = with_views()
    assert engine.sql("SELECT sum(NET.net) AS n FROM Views.NET") == [{"n": 120}]
    sources["refunds"].write_text("id,amount\n1,30\n2,0.5\n")
    assert engine.sql("SELECT sum(net) AS n FROM views.net") == [{"n": 119.5}]


def test_the_file_declares_views_and_the_keyword_replaces_one(make_engine, workspace):
    workspace.mkdir()
    text = '[views]\none = "SELECT 1 AS n"\n[views.two]\nsql = "SELECT n + 1 AS n FROM views.one"\ndescription = "More"'
    (workspace / "planloom.toml").write_text(text)
    assert make_engine().sql("FROM views.two") == [{"n": 2}]
    assert make_engine(views={"one": "SELECT 10 AS n"}).sql("FROM views.two") == [{"n": 11}]


def test_a_view_changes_the_meaning_of_no_other_name(with_views):
    engine = with_views(orders="SELECT * FROM orders WHERE total > 60")
    counts = "SELECT (SELECT count(*) FROM orders) AS every, (SELECT count(*) FROM views.orders) AS large"
    assert engine.sql(counts) == [{"every": 3, "large": 2}]
    assert engine.sql("WITH refunds AS (SELECT 1 id, 99 amount) SELECT sum(net) n FROM views.net") == [{"n": 120}]
    with pytest.raises(ToolError, match=r'No table "net"\. Did you mean "views\.net"'):
        engine.sql("FROM net")


def test_a_view_keeps_its_types(with_views):
    sql = f"SELECT '{UUID(int=1)}'::UUID AS u, 2::HUGEINT ** 2 AS p, 1.10::DECIMAL(9, 2) AS d, INTERVAL 2 DAY AS i"
    engine = with_views(typed=sql)
    assert repr(engine.sql("FROM views.typed")) == repr(engine.sql(sql))


def test_the_catalog_has_each_views_columns_and_definition_and_runs_none(make_engine, sources):
    endless = "SELECT sum(range) AS n FROM range(1000000000000000)"
    views = {**VIEWS, "endless": endless, "twice": "SELECT id, id, lower(customer) AS who FROM orders"}
    engine = make_engine(sources={**sources, "shop": Source(sources["shop"], sample=False)}, views=views)
    known = catalog_of(engine)
    net = known["net"]
    assert (net.sql_name, net.is_view, net.comment, net.sql) == ("views.net", True, *reversed(VIEWS["net"].values()))
    assert [(each.name, each.type) for each in net.columns][1:] == [("customer", "VARCHAR"), ("net", "BIGINT")]
    assert [each.name for each in known["twice"].columns] == list(engine.sql("FROM views.twice")[0])
    assert "Ada" not in str(engine.catalog().to_dict())
    assert "Paid orders, less refunds" in engine.catalog().describe("What is net?", 8000)
    sources["refunds"].write_text("id,sum\n1,30\n")
    assert 'No column "amount"' in catalog_of(engine)["net"].problem


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELEC 1", "syntax error"),
        ("", "empty"),
        ("SELECT 'open", "not valid"),
        ("SELECT totl FROM shop.orders", 'No column "totl". Did you mean "total"'),
        ("SELECT nett FROM views.net", 'No column "nett". Did you mean "net"'),
        ("SELECT nonsense(total) FROM orders", "nonsense"),
        ("FROM shop.order_s", 'No table "shop.order_s"'),
        ("FROM views.gone", 'No table "views.gone"'),
        ("FROM artifacts.mine", "only sources and other views"),
        ("FROM orders WHERE total > :least", "takes no values"),
        ("DELETE FROM shop.orders", "one SELECT"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("FROM read_csv('refunds.csv')", "not available"),
        ("PIVOT orders ON status USING sum(total)", "must list them"),
        ("FROM views.bad", "circular: it reads views.bad"),
        ("FROM views.over", "circular"),
    ],
)
def test_a_broken_view_says_why_and_stops_only_what_reads_it(with_views, sql, reason):
    engine = with_views(bad=sql, over="FROM views.bad")
    for name in ("bad", "over"):
        with pytest.raises(ToolError) as refused:
            engine.sql(f"SELECT count(*) FROM views.{name}")
        [problem] = engine.check(f'run_sql("FROM views.{name}")')
        for message in (str(refused.value), problem.message, catalog_of(engine)[name].problem):
            assert "views.bad" in message and reason in message
    assert (len(engine.sql("FROM views.net")), catalog_of(engine)["net"].problem) == (2, None)


def test_a_fault_in_the_query_is_not_blamed_on_the_view(with_views):
    engine = with_views()
    with pytest.raises(ToolError, match=r'^No column "total"\. views\.net has: id, customer, net\.$'):
        engine.sql("SELECT total FROM views.net")
    [problem] = engine.check('run_sql("SELECT nett FROM views.net")')
    assert 'Did you mean "net"' in problem.message


def test_a_view_never_widens_a_callers_access(with_views):
    engine = with_views(over="FROM views.net", bare="FROM refunds", typo="SELECT amont FROM refunds", bad="FROM shop.x")
    assert len(catalog_of(engine)) == 6 and engine.sql("FROM views.over")
    narrow = engine.as_user("ada", sources=["shop"])
    assert (list(catalog_of(narrow)), len(narrow.sql("FROM views.paid"))) == (["paid", "bad"], 2)
    assert "refund" not in str(narrow.catalog().to_dict())
    for name in ("net", "over", "bare", "typo", "bad"):
        for sql in (f"FROM views.{name}", f"DESCRIBE views.{name}", f"FROM views.paid, query_table('views.{name}')"):
            with pytest.raises(ToolError) as refused:
                narrow.sql(sql)
            assert "refund" not in str(refused.value)
    assert catalog_of(engine.as_user("bo", sources=[])) == {}
    assert len(catalog_of(engine)) == 6
    with pytest.raises(UsageError, match='no source "views"'):
        engine.as_user("ada", sources=["views"])


def test_a_view_means_the_same_to_a_narrowed_caller(make_engine, sources):
    engine = make_engine(sources={**sources, "orders": pd.DataFrame({"id": [9]})}, views={"all_": "FROM orders"})
    assert engine.sql("FROM views.all_") == [{"id": 9}]
    with pytest.raises(ToolError, match="No table"):
        engine.as_user("ada", sources=["shop"]).sql("FROM views.all_")


def test_a_view_reads_no_table_that_its_source_leaves_out(make_engine, sources):
    engine = make_engine(sources={**sources, "shop": Source(sources["shop"], tables=[])}, views=VIEWS)
    with pytest.raises(ToolError, match=r'No table "shop\.orders"'):
        engine.sql("FROM views.paid")


def test_a_source_may_be_called_views_until_views_are_declared(make_engine, sources):
    assert len(make_engine(sources={"views": sources["shop"]}, views={}).sql("FROM views.orders")) == 3
    assert len(make_engine(sources={"views": sources["refunds"]}).sql("FROM views")) == 1
    with pytest.raises(UsageError, match="give that source another name"):
        make_engine(sources={"Views": sources["shop"]}, views=VIEWS)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (["SELECT 1"], "views is a dict"),
        ({"net revenue": "SELECT 1"}, "can't name a view"),
        ({"a": "SELECT 1", "A": "SELECT 2"}, "differ only in case"),
        ({"a": {"sql": "SELECT 1", "descripton": ""}}, 'Did you mean "description"'),
        ({"a": {"description": "No query"}}, "needs a query"),
    ],
)
def test_a_faulty_declaration_is_refused(make_engine, views, message):
    with pytest.raises(UsageError, match=message):
        make_engine(views=views)


@pytest.mark.parametrize("seed", range(3))
def test_queries_over_views_agree_with_duckdbs_own_views(make_engine, tmp_path, seed):
    """A DuckDB file is asked only for the rows and columns that are needed, which the views must settle together."""
    chance, views = random.Random(seed), {}
    with duckdb.connect(tmp_path / "db.duckdb") as file:
        file.execute("CREATE TABLE t AS SELECT range % 7 AS a, range % 5 AS b, range AS c FROM range(120000)")

    def select():
        table, column = chance.choice(["db.t", *(f"views.{name}" for name in views)]), chance.choice("ab")
        return f"SELECT a, b, c FROM {table} WHERE {column} {chance.choice('<=>')} {chance.randrange(5)}"

    for number in range(5):
        views[f"v{number}"] = " UNION ALL ".join(select() for _ in range(chance.randint(1, 2)))
    engine = make_engine(sources={"db": tmp_path / "db.duckdb"}, views=views)
    queries = [f"SELECT (SELECT sum(c) FROM ({select()})) x, (SELECT count(*) FROM ({select()})) y" for _ in range(6)]
    found = [tuple(engine.sql(sql)[0].values()) for sql in queries]
    engine.close()
    with duckdb.connect() as own:
        own.execute(f"ATTACH '{tmp_path / 'db.duckdb'}' AS db (READ_ONLY); CREATE SCHEMA views")
        for name, sql in views.items():
            own.execute(f"CREATE VIEW views.{name} AS {sql}")
        assert found == [own.execute(sql).fetchone() for sql in queries]


def test_a_view_that_is_sent_to_a_database_says_what_to_leave_out(with_views):
    engine = with_views()
    for source in ("shop", "refunds"):
        plan = f'run_sql("SELECT * FROM views.net", source="{source}")'
        assert all("leave out `source`" in each.message for each in (engine.check(plan)[0], engine.run(plan).error))
    assert engine.run('print(len(run_sql("FROM views.net", source="views")))').output == "2\n"


def test_listings_and_joins_have_only_the_callers_views(make_engine, sources):
    engine = make_engine(sources=sources, views=VIEWS, relationships=["views.net.id -> shop.orders.id"])
    listed = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'views' ORDER BY 1"
    narrow = engine.as_user("ada", sources=["shop"])
    assert [[row["table_name"] for row in each.sql(listed)] for each in (engine, narrow)] == [["net", "paid"], ["paid"]]
    assert [link.table for link in engine.catalog().relationships if link.origin == "user"] == ["views.net"]
    assert "views.net" not in str(narrow.catalog().to_dict())


def test_a_files_doubts_reach_whoever_reads_it_through_a_view(make_engine, tmp_path):
    (tmp_path / "days.csv").write_text("day,n\n01/02/2025,1\n03/04/2025,2\n")
    engine = make_engine(sources={"days": tmp_path / "days.csv"}, views={"v": "FROM days"})
    direct, through = (engine.run(f'run_sql("FROM {name}")').warnings for name in ("days", "views.v"))
    assert through == direct != []


def test_a_view_joins_postgresql_to_a_file_and_outlives_another_sources_outage(make_engine, postgres, sources):
    made = postgres.create("CREATE TABLE fees (id int, fee numeric(6, 2)); INSERT INTO fees VALUES (1, 0.25)")
    down = postgres.url(made, password="wrong")
    views = {"cost": "SELECT fee + amount AS cost FROM pg.fees JOIN refunds USING (id)", "lost": "FROM down.fees"}
    engine = make_engine(sources={**sources, "pg": postgres.url(made), "down": down}, views=views)
    assert str(engine.sql("FROM views.cost")[0]["cost"]) == "30.25"
    cost, lost = catalog_of(engine).values()
    assert cost.columns[0].type.startswith("DECIMAL") and "can't be read" in lost.problem
    assert "127.0.0.1" not in lost.problem
