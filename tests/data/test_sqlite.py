from datetime import UTC, date, datetime

import pytest

from planloom.data import Source
from planloom.errors import ToolError
from planloom.values.tables import mixed_columns


def test_a_mixed_column_keeps_each_type_in_the_database_and_is_text_in_duckdb(declare, database):
    client = declare(db=database("CREATE TABLE t (x, y); INSERT INTO t VALUES (1, 1), ('a', 2), (2.5, 3), (NULL, 4)"))
    assert client.column("SELECT x FROM t", source="db") == [1, "a", 2.5, None]
    assert mixed_columns(client.result("SELECT * FROM t", source="db").table) == ["x"]
    assert client.column("SELECT x FROM t") == ["1", "a", "2.5", None]
    assert "as text" in client.result("SELECT x FROM t").warnings[0]
    assert client.result("SELECT y FROM t").warnings == ()


@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ("DATE", "'2024-02-29'", date(2024, 2, 29)),
        ("DATE", "'2023-02-29'", "2023-02-29"),
        ("DATETIME", "'2024-02-29'", datetime(2024, 2, 29)),
        ("TIMESTAMP", "'2024-02-29T10:11:12.5'", datetime(2024, 2, 29, 10, 11, 12, 500000)),
        ("DATETIME", "'2024-02-29 10:11+02:00'", "2024-02-29 10:11+02:00"),
        ("DATETIME", "1700000000", 1700000000),
        ("TEXT", "'2024-02-29'", "2024-02-29"),
        ("INTEGER", "9223372036854775807", 2**63 - 1),
        ("BLOB", "x'01ff'", bytes([1, 255])),
    ],
)
def test_duckdb_sees_the_type_that_the_whole_column_has(declare, database, declared, stored, expected):
    path = database(f'CREATE TABLE "a b" ("名 前" {declared}); INSERT INTO "a b" VALUES (NULL), ({stored})')
    assert declare(db=path).column('SELECT "名 前" FROM "a b"') == [None, expected]


@pytest.mark.parametrize("source", ["db", None])
def test_text_that_is_not_utf8_loses_no_row(declare, database, source):
    path = database("CREATE TABLE t (x TEXT); INSERT INTO t VALUES ('a'), ('b'), (CAST(x'41e9' AS TEXT)), ('é')")
    result = declare(db=path).result("SELECT x FROM t", source=source)
    assert result.table["x"].to_pylist() == ["a", "b", "A\\xe9", "é"]
    assert "UTF-8" in result.warnings[0]


def test_text_in_double_quotes_works_with_a_warning(shop):
    result = shop.result('SELECT "id" FROM customers WHERE name = "Ada"', source="shop")
    assert result.table.to_pylist() == [{"id": 1}]
    assert "single quotes" in result.warnings[0]


def test_now_and_localtime_follow_the_run_even_in_a_view(declare, database):
    client = declare(db=database("CREATE VIEW a AS SELECT date('now') AS day; CREATE VIEW b AS SELECT * FROM a"))
    context = {"now": datetime(2001, 2, 3, 20, tzinfo=UTC), "timezone": "Asia/Tokyo"}
    sql = "SELECT datetime('now', 'localtime') a, strftime('%Y', 'now', '-1 year') b, 'now' c, date() d"
    assert client.rows(sql, source="db", **context) == [
        {"a": "2001-02-04 05:00:00", "b": "2000", "c": "now", "d": "2001-02-03"}
    ]
    assert client.column("SELECT date(:day)", {"day": "now"}, "db", **context) == ["2001-02-03"]
    for source in ("db", None):
        for year in (2001, 2002):
            now = datetime(year, 2, 3, tzinfo=UTC)
            assert client.column("SELECT * FROM b", source=source, now=now) == [f"{year}-02-03"]


@pytest.mark.parametrize("tables", [None, ["notes"]])
def test_full_text_and_json_functions_work(declare, database, tables):
    path = database("CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('late parcel'), ('fine')")
    client = declare(db=Source(path, tables=tables))
    assert client.column("SELECT body FROM notes WHERE notes MATCH 'late'", source="db") == ["late parcel"]
    assert client.column("SELECT value FROM json_each(:list)", {"list": [1, 2]}, "db") == [1, 2]
    assert [table.name for table in client.sources.catalog().sources[0].tables] == ["notes"]


def test_a_write_counts_its_rows_and_the_next_query_sees_it(declare, shop_path, source):
    client = declare(shop=Source(shop_path, writable=True))
    assert client.column("SELECT count(*) FROM orders", source=source) == [3]
    assert client.write("DELETE FROM shop.orders WHERE customer_id = :id", {"id": 1}) == 2
    assert client.write("WITH w AS (SELECT 9) INSERT INTO orders (id) SELECT * FROM w") == 1
    assert client.write("CREATE TABLE notes (x)") == 0
    assert client.column("SELECT count(*) FROM orders LEFT JOIN notes ON 1 = 1", source=source) == [2]


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT OR FAIL INTO orders (id) VALUES (7), (1)",
        "DELETE FROM orders; DELETE FROM customers",
        "DELETE FROM salaries",
        "UPDATE orders SET total = (SELECT max(amount) FROM salaries)",
        "DROP TABLE orders",
        "PRAGMA user_version = 7",
    ],
)
def test_a_refused_or_failed_write_changes_nothing(declare, shop_path, sql):
    before = shop_path.read_bytes()
    with pytest.raises(ToolError):
        declare(shop=Source(shop_path, writable=True, tables=["orders"])).write(sql)
    assert shop_path.read_bytes() == before


def test_an_upsert_works_on_a_restricted_source(declare, shop_path):
    client = declare(shop=Source(shop_path, writable=True, tables=["orders"]))
    assert client.write("INSERT INTO orders (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET total = 0") == 1


def test_only_a_writable_source_can_be_written(shop):
    with pytest.raises(ToolError, match="not declared writable"):
        shop.write("DELETE FROM orders")


@pytest.mark.parametrize("source", ["db", None])
def test_a_query_stopped_half_way_leaves_no_lock(declare, database, source):
    path = database(
        "CREATE TABLE t (x); INSERT INTO t VALUES (zeroblob(600000))" + "; INSERT INTO t SELECT x FROM t" * 4
    )
    client = declare(db=Source(path, writable=True))
    with pytest.raises(ToolError) as caught:
        client.rows("SELECT x FROM t", source=source, memory_mb=1)
    assert client.write("DELETE FROM t", source="db") == 16
    assert "memory_mb" in str(caught.value)
