"""PostgreSQL as a source, on a real server."""

import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from planloom.data import Source
from planloom.errors import LimitError, ToolError
from tests.support.postgres import PASSWORD

SCRIPT = """
CREATE TABLE customers (id int PRIMARY KEY, name text);
COMMENT ON TABLE customers IS 'Who buys'; COMMENT ON COLUMN customers.name IS 'Given name';
CREATE SCHEMA sales;
CREATE TABLE sales.orders (id serial PRIMARY KEY, customer int REFERENCES customers, total numeric(8, 2), day date);
CREATE TABLE salaries (amount int);
CREATE VIEW payroll AS SELECT sum(amount) AS total FROM salaries;
CREATE TABLE big AS SELECT n, repeat('x', 50) AS "pad %" FROM generate_series(1, 30000) n; ANALYZE big;
INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo');
INSERT INTO sales.orders (customer, total, day) VALUES (1, 9.99, '2024-01-02'), (2, 20, '2024-06-01');
INSERT INTO salaries VALUES (70), (30);
"""


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.url(postgres.create(SCRIPT))


@pytest.fixture
def pg(declare, url):
    return declare(pg=Source(url, writable=True), tiers=pa.table({"id": [1], "tier": ["gold"]}))


def test_values_keep_their_types(pg):
    expected = {
        "1.10::numeric": Decimal("1.10"),
        "9007199254740993": 9007199254740993,
        "'2024-01-01 12:00+02'::timestamptz": datetime(2024, 1, 1, 10, tzinfo=UTC),
        f"'{UUID(int=7)}'::uuid": UUID(int=7),
        """'{"a": [1, "b"]}'::jsonb""": {"a": [1, "b"]},
        "ARRAY[1, NULL]": [1, None],
        "interval '1 day -1.5 seconds'": timedelta(days=1, seconds=-1.5),
        "interval '14 months'": {"months": 14, "days": 0, "nanoseconds": 0},
        "'\\x00ff'::bytea": b"\0\xff",
        "int4range(1, 3)": "[1,3)",
    }
    (row,) = pg.rows(f"SELECT {', '.join(expected)}", source="pg")
    assert list(row.values()) == list(expected.values())


def test_an_empty_result_keeps_its_columns(pg):
    table = pg.result('SELECT id, id, name AS "名 %" FROM pg.customers WHERE false;', source="pg").table
    assert table.schema == pa.schema({"id": pa.int64(), "id_2": pa.int64(), "名 %": pa.string()})


@pytest.mark.parametrize(
    ("condition", "value", "ids"),
    [
        ("id = :x::int AND name LIKE 'A%' AND ':x' <> '%s'", "1", [1]),
        ("name = :x", "'; DROP TABLE customers; --", []),
        ("id IN :x", [2], [2]),
        ("id IN (:x)", [], []),
        ("id NOT IN :x", [], [1, 2]),
        ("id IN :x", range(2, 70000), [2]),
        (":x IS NULL OR name = :x", None, [1, 2]),
        (":x ? name", {"Bo": 1}, [2]),
    ],
)
def test_values_are_bound(pg, condition, value, ids):
    params = {"x": list(value) if isinstance(value, range) else value}
    assert pg.column(f"SELECT id FROM customers WHERE {condition} ORDER BY id", params, "pg") == ids


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM salaries",
        "SELECT 1; COMMIT; DELETE FROM salaries",
        "WITH w AS (DELETE FROM salaries RETURNING *) SELECT * FROM w",
        "SELECT * INTO other FROM salaries",
        "COPY salaries TO STDOUT",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "SELECT nextval('sales.orders_id_seq')",
        "SELECT pg_catalog.\"pg_read_file\" /**/ ('PG_VERSION')",
        "SELECT query_to_xml('SELECT 1', true, true, '')",
    ],
)
def test_a_query_only_reads_tables(pg, sql):
    with pytest.raises(ToolError, match=r"only reads|one statement|can't be used"):
        pg.rows(sql, source="pg")
    assert pg.column("SELECT count(*) FROM salaries", source="pg") == [2]


def test_writes_are_all_or_nothing_and_never_come_from_a_query(declare, postgres):
    script = f"{SCRIPT} CREATE FUNCTION wipe() RETURNS void AS 'DELETE FROM salaries' LANGUAGE sql"
    client = declare(shop=Source(postgres.url(postgres.create(script)), writable=True))
    assert client.write("INSERT INTO customers VALUES (:id, '5%')", {"id": 3}) == 1
    with pytest.raises(ToolError, match="duplicate key"):
        client.write("INSERT INTO customers VALUES (4, 'x'), (1, 'y')")
    with pytest.raises(ToolError, match="only reads"):
        client.rows("SELECT wipe()", source="shop")
    assert client.column("SELECT name FROM customers ORDER BY id") == ["Ada", "Bo", "5%"]


def test_only_the_listed_tables_can_be_reached(declare, url):
    client = declare(shop=Source(url, tables=["payroll"], writable=True))
    assert client.column("WITH w AS (SELECT * FROM payroll) SELECT * FROM w", source="shop") == [100]
    for sql in ("SELECT * FROM pg_stats", 'WITH "Salaries" AS (SELECT 1) SELECT * FROM salaries'):
        with pytest.raises(ToolError, match="No table"):
            client.rows(sql, source="shop")
    with pytest.raises(ToolError, match="No table"):
        client.write("WITH salaries AS (SELECT 1) DELETE FROM salaries")


def test_a_stopped_query_is_cancelled_on_the_server(pg, postgres):
    def sleeping():
        return postgres.run("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")

    def poll():
        if sleeping():
            raise LimitError("Out of time")

    with pytest.raises(LimitError):
        pg.rows("SELECT pg_sleep(600)", source="pg", poll=poll)
    assert not sleeping()


def test_a_huge_result_stops_at_the_memory_limit(pg):
    with pytest.raises(ToolError, match="memory_mb"):
        pg.rows("SELECT * FROM big a, big b", source="pg", memory_mb=1)


def test_a_join_pulls_only_what_it_needs_under_the_cap(pg, monkeypatch):
    monkeypatch.setattr("planloom.data.backend.MAX_ROWS", 1)
    assert pg.column("SELECT tier FROM pg.big JOIN tiers ON n = id WHERE n < 2") == ["gold"]
    for condition in ("total = 9.99", "day <= '2024-01-02'"):
        assert pg.column(f'SELECT total FROM pg."sales.orders" WHERE {condition}') == [Decimal("9.99")]
    with pytest.raises(ToolError, match="more than 1 rows"):
        pg.rows("SELECT sum(n) FROM pg.big")


def test_the_catalog_has_schemas_views_comments_keys_and_estimates(declare, url):
    catalog = declare(pg=url).sources.catalog()
    tables = {table.name: table for table in catalog.sources[0].tables}
    customers = tables["customers"]
    assert (customers.comment, customers.primary_key, customers.row_count) == ("Who buys", ("id",), 2)
    assert (customers.columns[1].comment, customers.columns[1].values) == ("Given name", ("Ada", "Bo"))
    assert (tables["payroll"].is_view, tables["big"].row_count) == (True, 30000)
    assert 'pg."sales.orders".customer = pg.customers.id' in [link.condition for link in catalog.relationships]


def test_a_source_that_is_not_sampled_shows_no_values(declare, url):
    (table,) = declare(pg=Source(url, tables=["customers"], sample=False)).sources.catalog().sources[0].tables
    assert (table.sampled_rows, table.columns[1].values, table.columns[1].comment) == (0, (), "Given name")


def test_the_catalog_notices_a_new_column(declare, postgres):
    name = postgres.create("CREATE TABLE t (a int)")
    sources = declare(pg=postgres.url(name)).sources
    assert len(sources.catalog().sources[0].tables[0].columns) == 1
    postgres.run("ALTER TABLE t ADD b int", name)
    assert len(sources.catalog().sources[0].tables[0].columns) == 2


def test_wrong_names_are_found_without_running(pg):
    assert "customers.name" in pg.sources.problems("SELECT nme FROM customers WHERE id = :id", source="pg")[0]
    assert pg.sources.problems('SELECT id FROM pg."sales.orders" WHERE id IN :ids', source="pg") == []


def test_a_dropped_connection_is_replaced(pg, postgres):
    (pid,) = pg.column("SELECT pg_backend_pid()", source="pg")
    postgres.run(f"SELECT pg_terminate_backend({pid}, 5000)")
    assert pg.column("SELECT pg_backend_pid()", source="pg") != [pid]


@pytest.mark.parametrize(("variable", "written"), [("SHOP_PW", "${SHOP_PW}"), ("PGPASSWORD", None)])
def test_the_password_comes_from_the_environment(declare, postgres, monkeypatch, variable, written):
    url = postgres.url(password=written).replace("postgresql", "postgres")
    monkeypatch.setenv(variable, PASSWORD)
    assert declare(pg=url).column("SELECT 1", source="pg") == [1]
    monkeypatch.setenv(variable, "tester")  # The server's refusal quotes this, as it is also the user's name.
    problem = declare(pg=url).sources.catalog().sources[0].problem
    assert "authentication failed" in problem
    assert "tester" not in problem


def test_a_missing_driver_names_the_cure(declare, url, monkeypatch):
    monkeypatch.setitem(sys.modules, "planloom.data.databases.server.postgres", None)
    with pytest.raises(ToolError, match=r"planloom\[postgres\]"):
        declare(pg=url).rows("SELECT 1", source="pg")


TYPED = """
CREATE EXTENSION citext; CREATE TYPE level AS ENUM ('low', 'medium', 'high'); CREATE DOMAIN login AS citext;
CREATE DOMAIN fee AS money;
CREATE TABLE t (id int, amount money, fees money[], fee fee, priority level, past level[], email citext, login login);
INSERT INTO t VALUES (1, 900, '{1.5}', 9, 'high', '{low,high}', 'A@x.org', 'A'),
    (2, 1200.5, '{}', 10, 'medium', '{}', 'a@x.org', 'a'), (3, -45, NULL, NULL, 'low', NULL, 'b@x.org', 'b');
"""


@pytest.fixture(scope="module")
def typed_url(postgres):
    return postgres.url(postgres.create(TYPED))


@pytest.mark.parametrize("source", ["pg", None])
def test_money_is_a_number_and_an_array_of_enums_is_a_list(declare, typed_url, source):
    pg = declare(pg=typed_url)
    assert pg.rows("SELECT amount, fees, fee, past FROM t ORDER BY amount DESC", source=source) == [
        {"amount": Decimal("1200.50"), "fees": [], "fee": 10, "past": []},
        {"amount": Decimal("900.00"), "fees": [Decimal("1.50")], "fee": 9, "past": ["low", "high"]},
        {"amount": Decimal("-45.00"), "fees": None, "fee": None, "past": None},
    ]
    assert pg.column("SELECT sum(amount) FROM t", source=source) == [Decimal("2055.50")]
    empty, full = (pg.result(f"SELECT * FROM t WHERE id = {n}", source=source).table for n in (0, 1))
    assert empty.schema == full.schema


@pytest.mark.parametrize(
    ("sql", "column"),
    [
        ("SELECT id FROM t WHERE priority >= 'medium'", "priority"),
        ("SELECT id FROM t WHERE priority BETWEEN 'low' AND 'high'", "priority"),
        ("SELECT max(priority) FROM t", "priority"),
        ("SELECT priority FROM t ORDER BY 1", "priority"),
        ("SELECT * FROM t ORDER BY 5", "priority email login past"),
        ("SELECT priority AS p FROM t ORDER BY p", "priority"),
        ("WITH w AS (SELECT id, priority AS p FROM t) SELECT id FROM w ORDER BY p", "priority"),
        ("SELECT id FROM (SELECT * FROM t) s ORDER BY s.priority", "priority"),
        ("SELECT priority FROM t UNION SELECT priority FROM t ORDER BY 1", "priority"),
        ("SELECT id FROM t WHERE email = 'a@x.org'", "email"),
        ("SELECT id FROM t WHERE login LIKE 'a%'", "login"),
        ("SELECT count(DISTINCT email) FROM t", "email"),
        ("SELECT count(*) FROM (SELECT DISTINCT email FROM t) s", "email"),
        ("SELECT count(*) FROM t a JOIN t b USING (email)", "email"),
        ("SELECT * FROM t ORDER BY id", ""),
        ("SELECT priority, count(*) FROM t WHERE priority IN ('low', 'high') AND id < 2 GROUP BY 1 ORDER BY 2", ""),
        ("SELECT email AS e FROM t WHERE lower(email) = 'a@x.org' AND login IS NOT NULL ORDER BY id", ""),
    ],
)
def test_enums_and_citext_give_the_servers_answer_or_a_warning(declare, typed_url, sql, column):
    pg = declare(pg=typed_url)
    assert {doubt.column for doubt in pg.result(sql).doubts} == set(column.split())
    here, there = ([list(row.values()) for row in pg.rows(sql, source=source)] for source in (None, "pg"))
    assert (here == there) == (not column)


def test_the_warning_reaches_a_run_through_a_view(make_engine, typed_url):
    engine = make_engine(sources={"pg": typed_url}, views={"open": "SELECT id, priority FROM pg.t"})
    assert engine.run("run_sql('SELECT * FROM views.open')").raise_for_status().warnings == []
    (warning,) = engine.run("run_sql('SELECT id FROM views.open ORDER BY priority')").raise_for_status().warnings
    assert "enum" in warning
    assert 'source="pg"' in warning
