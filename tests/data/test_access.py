"""A query reads what was declared, and changes nothing."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from planloom.data import Source
from planloom.errors import ToolError, UsageError


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM orders",
        "DROP TABLE orders",
        "WITH w AS (SELECT 1) DELETE FROM orders",
        "WITH w AS (DELETE FROM orders RETURNING id) SELECT * FROM w",
        "SELECT 1; DELETE FROM orders",
        "CREATE TEMP TABLE t (x INT)",
        "PRAGMA user_version = 7",
        "SET threads = 2",
        "ATTACH '{folder}/new.db' AS other",
        "VACUUM INTO '{folder}/new.db'",
        "COPY orders TO '{folder}/new.db'",
    ],
)
def test_a_query_cannot_write_even_to_a_writable_source(declare, shop_path, source, sql):
    client, before = declare(shop=Source(shop_path, writable=True)), shop_path.read_bytes()
    with pytest.raises(ToolError):
        client.rows(sql.format(folder=shop_path.parent), source=source)
    assert client.column("SELECT count(*) FROM orders", source=source) == [3]
    assert shop_path.read_bytes() == before
    assert not shop_path.with_name("new.db").exists()


@pytest.mark.parametrize("form", ["{}", "WITH w AS ({}) FROM data", "WITH w AS (/* é */ {}) FROM data"])
def test_a_query_cannot_overwrite_the_file_that_it_reads(declare, tmp_path, form):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"a": [1, 2]}), path)
    with pytest.raises(ToolError, match="only reads"):
        declare(data=path).rows(form.format(f"COPY (FROM data LIMIT 1) TO '{path}' (USE_TMP_FILE false)"))
    assert pq.read_table(path).num_rows == 2


@pytest.mark.parametrize("origin", ["'{}'", "read_csv('{}')", "\"read_text\" ('{}')", "query('FROM ''{}''')"])
def test_an_undeclared_file_cannot_be_read(shop, tmp_path, origin):
    (tmp_path / "other.csv").write_text("a\n1\n")
    with pytest.raises(ToolError, match="declared sources"):
        shop.rows("SELECT * FROM " + origin.format(tmp_path / "other.csv"))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM salaries",
        "SELECT * FROM shop.salaries",
        "SELECT * FROM main.salaries",
        "WITH payroll AS (SELECT * FROM salaries) SELECT * FROM payroll",
        "SELECT * FROM sqlite_master",
        "SELECT * FROM pragma_table_list",
        "SELECT * FROM system.information_schema.tables",
        "SELECT * FROM salary",
        "SHOW TABLES",
    ],
)
def test_tables_hides_the_rest_of_a_database(declare, shop_path, source, sql):
    client = declare(shop=Source(shop_path, tables=["Orders", "payroll"]))
    rows = client.rows("SELECT p.total, count(*) n FROM payroll p, shop.orders GROUP BY 1", source=source)
    assert rows == [{"total": 100, "n": 3}]
    with pytest.raises(ToolError) as caught:
        client.rows(sql, source=source)
    assert "customers" not in str(caught.value)
    assert "salaries" in sql or "salaries" not in str(caught.value)


def test_tables_hides_the_rest_of_a_folder(declare, tmp_path):
    for name in ("open", "closed"):
        (tmp_path / f"{name}.csv").write_text("a\n1\n")
    client = declare(files=Source(tmp_path, tables=["open"]))
    assert client.column("FROM files.open") == [1]
    with pytest.raises(ToolError, match="No table"):
        client.rows("FROM files.closed")


def test_a_typo_in_tables_is_reported(declare, shop_path, source):
    with pytest.raises(ToolError, match='lists "ordrs" in `tables`'):
        declare(shop=Source(shop_path, tables=["ordrs"])).rows("SELECT * FROM orders", source=source)


def test_a_narrowed_view_neither_reaches_nor_names_the_others(declare, shop_path):
    whole = declare(shop=shop_path, hr=Source(shop_path, writable=True), wages=pa.table({"a": [1]}))
    assert whole.column("FROM wages") == [1]
    view = whole.only("shop")
    assert (view.sources.names, view.sources.writable, whole.sources.writable) == (("shop",), (), ("hr",))
    assert view.column("SELECT count(*) FROM orders") == [3]
    for sql, source in [("FROM wages", None), ("FROM wage", None), ("SELECT 1", "wages"), ("SELECT 1", "wage")]:
        with pytest.raises(ToolError) as caught:
            view.rows(sql, source=source)
        assert "wages" in f"{sql}{source}" or "wages" not in str(caught.value)
    with pytest.raises(UsageError, match='No source "hr"'):
        view.only("hr")
    assert [source.name for source in view.sources.catalog().sources] == ["shop"]
