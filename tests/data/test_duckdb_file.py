import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import pytest

from planloom import Source
from planloom.errors import LimitError, ToolError

PACKAGE = "planloom.data.databases.duckdb_file"
SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, total DECIMAL(6,2));
CREATE TABLE salaries (amount INTEGER);
CREATE SCHEMA sales;
CREATE TABLE sales.leads (city TEXT);
CREATE VIEW payroll AS SELECT sum(amount) AS total FROM salaries;
CREATE VIEW clock AS SELECT current_date AS today, random() AS luck;
CREATE MACRO top_pay() AS (SELECT max(amount) FROM salaries);
CREATE SEQUENCE ticket;
COMMENT ON TABLE orders IS 'Paid orders';
COMMENT ON COLUMN orders.total IS 'In euros';
INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo');
INSERT INTO orders VALUES (1, 1, 10), (2, 1, 2.5);
INSERT INTO salaries VALUES (70), (30);
INSERT INTO sales.leads VALUES ('Oslo');
"""


def make(path, script):
    with duckdb.connect(path) as connection:
        connection.execute(script)
    return path


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return make(tmp_path_factory.mktemp("original") / "store.duckdb", SHOP).read_bytes()


@pytest.fixture
def shop_path(tmp_path, original):
    (tmp_path / "it's.duckdb").write_bytes(original)
    return tmp_path / "it's.duckdb"


@pytest.fixture(params=["shop", None], ids=["inside", "across"])
def source(request):
    return request.param


def described(client):
    return {table.name: table for table in client.sources.catalog().sources[0].tables}


def stop():
    raise LimitError("Time is up.")


def test_tables_views_and_schemas_are_queried_by_their_catalog_names(shop, source):
    assert shop.column("SELECT total FROM shop.orders WHERE id = :id", {"id": 2}, source) == [Decimal("2.50")]
    assert shop.column("FROM payroll", source=source) == [100]
    result = shop.result(f"FROM {described(shop)['sales.leads'].sql_name}", source=source)
    assert (result.table.to_pylist(), result.tables) == ([{"city": "Oslo"}], ("shop.sales.leads",))


@pytest.mark.parametrize("tables", [None, ["sales.leads", "orders"]])
@pytest.mark.parametrize("name", ["shop", "sales", "main"])
def test_a_schema_is_reached_whatever_the_source_is_called(declare, shop_path, name, tables):
    client = declare(**{name: Source(f"duckdb:///{shop_path}", tables=tables)})
    sql = f"SELECT 'é', leads.city FROM sales.leads, {name}.sales.leads b, {name}.orders LIMIT 1"
    assert client.rows(sql, source=name)[0]["city"] == "Oslo"


def test_macros_pivots_and_describe_work_in_the_file(shop):
    assert shop.column("SELECT top_pay()", source="shop") == [70]
    assert shop.rows("PIVOT customers ON name USING sum(id)", source="shop") == [{"Ada": 1, "Bo": 2}]
    assert shop.column("DESCRIBE customers", source="shop") == ["id", "name"]


def test_values_keep_their_types(declare, tmp_path, source):
    row = {"a b": 2**100, "u": UUID(int=7), "ok": True, "t": datetime(2024, 1, 2, tzinfo=UTC), "名": [1], "j": "[1]"}
    script = f"""CREATE TABLE t AS SELECT {2**100}::HUGEINT "a b", '{row["u"]}'::UUID u, true ok,
        TIMESTAMPTZ '2024-01-02 00:00:00Z' t, [1] 名, '[1]'::JSON j"""
    client = declare(shop=make(tmp_path / "t.ddb", script))
    assert client.rows("FROM t", source=source) == [row]
    assert described(client)["t"].columns[0].values == (2**100,)
    assert client.result("SELECT u, u FROM t WHERE false", source=source).table.column_names == ["u", "u_2"]


def test_the_catalog_has_comments_keys_counts_and_values(shop):
    tables = described(shop)
    orders = tables["orders"]
    assert (orders.comment, orders.columns[2].comment) == ("Paid orders", "In euros")
    assert (orders.primary_key, orders.row_count, tables["payroll"].is_view) == (("id",), 2, True)
    assert tables["customers"].columns[1].values == ("Ada", "Bo")
    assert "shop.orders.customer_id = shop.customers.id" in [k.condition for k in shop.sources.catalog().relationships]


def test_without_sampling_the_catalog_has_no_values(declare, shop_path):
    customers = described(declare(shop=Source(shop_path, sample=False)))["customers"]
    assert (customers.row_count, customers.columns[1].values, customers.columns[1].samples) == (2, (), ())


def test_a_view_can_neither_read_a_file_nor_hold_up_the_catalog(declare, tmp_path):
    (tmp_path / "x.csv").write_text("a\n1\n")
    script = f"""CREATE VIEW a_slow AS SELECT sum(hash(range)) n FROM range(100000000000000);
        CREATE VIEW outside AS FROM read_csv('{tmp_path}/x.csv'); CREATE TABLE t AS SELECT 1 n"""
    path = make(tmp_path / "v.duckdb", script)
    tables = described(declare(shop=path))
    assert (tables["a_slow"].row_count, tables["t"].row_count) == (None, 1)
    assert "disabled" in tables["outside"].problem
    for listed in (None, ["outside"]):
        with pytest.raises(ToolError, match="disabled"):
            declare(shop=Source(path, tables=listed)).rows("FROM outside", source="shop")


def test_a_query_changes_nothing_and_reads_no_file(declare, shop_path, tmp_path, original):
    client = declare(shop=Source(shop_path, writable=True))
    (tmp_path / "x.csv").write_text("a\n1\n")
    own = str(shop_path).replace("'", "''")
    for sql in [
        "DELETE FROM salaries",
        "SELECT 1; DELETE FROM salaries",
        "WITH w AS (INSERT INTO salaries VALUES (1) RETURNING *) SELECT * FROM w",
        f"COPY salaries TO '{own}'",
        f"WITH w AS (COPY salaries TO '{own}') SELECT 1",
        f"WITH w AS (COPY salaries TO '{tmp_path}/out.csv') SELECT 1",
        f"FROM read_csv('{tmp_path}/x.csv')",
        f"FROM '{tmp_path}/x.csv'",
        f"ATTACH '{tmp_path}/new.duckdb'",
        f"EXPORT DATABASE '{tmp_path}/dump'",
        "SELECT nextval('ticket')",
        "LOAD json",
        "SET threads = 2",
        "PRAGMA database_list",
        "FROM query('FROM salaries')",
    ]:
        with pytest.raises(ToolError):
            client.rows(sql, source="shop")
    assert shop_path.read_bytes() == original
    assert {path.name for path in tmp_path.iterdir()} <= {shop_path.name, "x.csv", "cache"}


def test_extensions_and_outside_access_are_off(shop):
    names = ["autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"]
    (row,) = shop.rows("SELECT " + ", ".join(f"current_setting('{name}')" for name in names), source="shop")
    assert list(row.values()) == [False] * 3


def test_an_endless_query_is_stopped_and_lets_go_of_the_file(shop, shop_path):
    shop.rows("FROM orders", source="shop")
    with pytest.raises(LimitError):
        shop.rows("WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL FROM r) SELECT count(*) FROM r", source="shop", poll=stop)
    make(shop_path, "DELETE FROM salaries")
    assert shop.rows("FROM salaries", source="shop") == []


def test_unlisted_tables_are_out_of_reach(declare, shop_path):
    client = declare(shop=Source(shop_path, tables=["orders", "payroll"], writable=True))
    assert client.column("FROM payroll", source="shop") == [100]
    assert list(described(client)) == ["orders", "payroll"]
    for sql in [
        "FROM salaries",
        "FROM shop.main.salaries",
        "FROM planloom_file.salaries",
        "SELECT top_pay()",
        "FROM information_schema.tables, orders",
        "FROM duckdb_tables",
        "WITH RECURSIVE duckdb_tables AS (FROM duckdb_tables) FROM duckdb_tables",
        "SELECT EXISTS (TABLE duckdb_tables)",
        "FROM (SHOW ALL TABLES)",
        "FROM (DESCRIBE)",
        "SUMMARIZE salaries",
        "SELECT (FROM sales.leads)",
    ]:
        with pytest.raises(ToolError):
            client.rows(sql, source="shop")
    for sql in [
        "DELETE FROM salaries",
        "TRUNCATE salaries",
        "INSERT INTO salaries (amount) VALUES (1)",
        "WITH salaries AS (SELECT 1) DELETE FROM salaries",
        "UPDATE orders SET total = (SELECT max(amount) FROM salaries)",
        "UPDATE orders SET total = top_pay()",
        "DELETE FROM orders WHERE EXISTS (TABLE salaries)",
        "DELETE FROM orders WHERE id IN (TABLE salaries)",
        "DROP TABLE orders",
    ]:
        with pytest.raises(ToolError):
            client.write(sql)
    assert client.write("UPDATE orders SET total = 1") == 2
    assert client.column("FROM payroll", source="shop") == [100]


def test_a_stored_view_follows_the_runs_clock_and_seed(shop, source):
    now = datetime(2001, 2, 3, 20, tzinfo=UTC)
    rows = [shop.rows("FROM clock", source=source, now=now, timezone="Asia/Tokyo", seed=seed) for seed in (1, 1, 2)]
    assert rows[0] == rows[1] != rows[2]
    assert rows[0][0]["today"] == date(2001, 2, 4)
    assert shop.column("SELECT current_setting('threads')", source=source) == [1]


def test_a_write_is_all_or_nothing_and_counts_its_rows(declare, shop_path, tmp_path):
    client = declare(shop=Source(shop_path, writable=True))
    assert client.write("INSERT INTO shop.customers (id, name) VALUES (3, :name)", {"name": "O'Neil"}) == 1
    assert client.write("DELETE FROM salaries RETURNING amount") == 2
    merge = "MERGE INTO sales.leads USING (SELECT 'Rome' city) s USING (city) WHEN NOT MATCHED THEN INSERT"
    assert client.write(merge) == 1
    assert client.write("CREATE TABLE notes AS SELECT 1 n") == 0
    for sql in [
        "INSERT INTO customers VALUES (4, 'Di'), (1, 'Ada')",
        f"WITH w AS (COPY orders TO '{tmp_path}/out.csv') INSERT INTO notes VALUES (2)",
        "CREATE SECRET (TYPE http)",
    ]:
        with pytest.raises(ToolError):
            client.write(sql)
    assert client.column("SELECT name FROM customers", source="shop") == ["Ada", "Bo", "O'Neil"]
    assert client.column("FROM notes") == [1]


def test_threads_can_read_and_write_at_once(declare, shop_path):
    client = declare(shop=Source(shop_path, writable=True))

    def add(amount):
        client.write("INSERT INTO salaries VALUES (:n)", {"n": amount})
        return client.column("FROM salaries WHERE amount = :n", {"n": amount}, "shop")

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(add, range(3))) == [[0], [1], [2]]


def test_another_process_can_write_between_queries_and_its_log_is_read(shop, shop_path, source):
    assert shop.column("FROM payroll", source=source) == [100]
    code = (
        "import duckdb, os, sys; c = duckdb.connect(sys.argv[1]); c.execute('CREATE TABLE t AS SELECT 5'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, shop_path], check=True)
    assert shop.column("FROM t", source=source) == [5]


def test_a_replaced_damaged_or_missing_file_is_noticed(shop, shop_path, tmp_path):
    assert "orders" in described(shop)
    make(tmp_path / "new.duckdb", "CREATE TABLE t AS SELECT 5").replace(shop_path)
    assert (list(described(shop)), shop.column("FROM t", source="shop")) == (["t"], [5])
    shop_path.write_text("not a database")
    with pytest.raises(ToolError, match="can't be opened"):
        shop.rows("FROM t", source="shop")
    shop_path.unlink()
    with pytest.raises(ToolError, match="can't be read"):
        shop.rows("FROM t", source="shop")


def test_a_file_that_its_owner_holds_says_so(shop, shop_path, monkeypatch):
    monkeypatch.setattr(f"{PACKAGE}.snapshot._WAIT_SECONDS", 0)
    with duckdb.connect(shop_path), pytest.raises(ToolError, match="Close that connection"):
        shop.rows("FROM orders", source="shop")


def test_only_the_needed_rows_count_against_the_cap(declare, tmp_path, monkeypatch):
    monkeypatch.setattr("planloom.data.backend.MAX_ROWS", 5)
    script = "CREATE TABLE t AS SELECT range n, DATE '2024-01-01' + range::INT d, range::TEXT s FROM range(20)"
    client = declare(shop=make(tmp_path / "t.duckdb", script))
    for where in ["n < 2", "d <= '2024-01-02'", "d < DATE '2024-01-03'", "s IN ('0', '1')"]:
        assert client.column(f"SELECT n FROM t WHERE {where}") == [0, 1]
    with pytest.raises(ToolError, match='pass source="shop"'):
        client.rows("FROM t")


def test_wrong_names_are_found_without_running(shop):
    assert 'Did you mean "orders"' in shop.sources.problems("FROM ordrs", source="shop")[0]
    assert 'Did you mean "sales.leads"' in shop.sources.problems("FROM leads", source="shop")[0]
    assert 'Did you mean "total"' in shop.sources.problems("SELECT totl FROM orders", source="shop")[0]
    assert shop.sources.problems("SELECT total FROM orders WHERE id = :id", source="shop") == []
