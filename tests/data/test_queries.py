"""What holds both in a database and in DuckDB."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from planloom.errors import ToolError

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i % 9 + 1 FROM n) SELECT {} FROM n"


@pytest.mark.parametrize("table", ["customers", "shop.customers", "SHOP.Customers"])
def test_a_table_goes_by_its_bare_or_full_name(shop, source, table):
    result = shop.result(f"SELECT postcode FROM {table} ORDER BY id;", source=source)
    assert result.table["postcode"].to_pylist() == ["01234", "99501"]
    assert (result.tables, result.warnings) == (("shop.customers",), ())


def test_a_view_is_a_table(shop, source):
    assert shop.rows("SELECT * FROM payroll", source=source) == [{"total": 100}]


def test_lineage_holds_a_table_that_is_only_joined(shop, source):
    result = shop.result("SELECT name FROM customers JOIN orders USING (id)", source=source)
    assert result.tables == ("shop.customers", "shop.orders")


def test_values_are_bound_and_marks_in_text_are_left_alone(shop, source):
    text = "O'Brien; -- :x"
    rows = shop.rows("SELECT :x AS a, ':x' AS \":x\" /* :y */ -- :z", {"x": text, "unused": 1}, source)
    assert rows == [{"a": text, ":x": ":x"}]


@pytest.mark.parametrize("marks", [":ids", "(:ids)"])
@pytest.mark.parametrize("ids", [[], [2], [1, 3]])
def test_a_list_can_follow_in(shop, source, marks, ids):
    assert shop.column(f"SELECT id FROM orders WHERE id IN {marks} ORDER BY id", {"ids": ids}, source) == ids


@pytest.mark.parametrize(("column", "kind"), [("id", int), ("postcode", str)])
def test_a_list_after_in_can_be_very_long(shop, source, column, kind):
    keys = [kind(number) for number in range(2, 100_000)]
    assert shop.column(f"SELECT name FROM customers WHERE {column} IN :keys", {"keys": keys}, source) == ["Bo"]


def test_decimals_and_dates_compare_as_such(shop, source):
    sql = "SELECT id FROM orders WHERE total * 2 > :least AND placed >= :day"
    assert shop.column(sql, {"least": Decimal("4.9"), "day": date(2024, 1, 1)}, source) == [2]


@pytest.mark.parametrize(
    ("sql", "params", "message"),
    [
        ("SELECT * FROM custmers", None, r'Did you mean "(shop\.)?customers"'),
        ("SELECT nme FROM customers", None, 'Did you mean "name"'),
        ('SELECT "nme" FROM customers', None, 'Did you mean "name"'),
        ("SELECT c.nme FROM customers c", None, 'Did you mean "name"'),
        ("SELECT :idd", {"id": 1}, 'Did you mean "id"'),
        ("SELECT ?", None, "Marks have names"),
        ("SELECT :a", [1], "is a dict"),
        ("SELECT 1; SELECT 2", None, "one statement"),
        (" -- nothing", None, "empty"),
        ("SELECT FROM WHERE", None, "(?i)syntax error"),
    ],
)
def test_a_failure_says_what_to_do(shop, source, sql, params, message):
    with pytest.raises(ToolError, match=message) as caught:
        shop.rows(sql, params, source)
    assert type(caught.value) is ToolError


def test_an_unknown_source_gets_a_suggestion(shop):
    with pytest.raises(ToolError, match='Did you mean "shop"'):
        shop.rows("SELECT 1", source="shp")


def test_repeated_names_are_made_unique_with_a_warning(shop, source):
    result = shop.result("SELECT 1 AS a, 2 AS a, 3 AS a_2", source=source)
    assert result.table.to_pylist() == [{"a": 1, "a_3": 2, "a_2": 3}]
    assert "a_3" in result.warnings[0]


def test_an_empty_result_keeps_its_columns(shop, source):
    table = shop.result("SELECT * FROM customers WHERE id < 0", source=source).table
    assert table.column_names == ["id", "name", "postcode"]


@pytest.mark.parametrize("stop", [TimeoutError, KeyboardInterrupt, ValueError])
def test_what_poll_raises_stops_an_endless_query(shop, source, stop):
    threads = []

    def poll():
        threads.append(threading.current_thread())
        raise stop

    with pytest.raises(stop):
        shop.rows(ENDLESS.format("count(*)"), source=source, poll=poll)
    assert threads == [threading.current_thread()]
    assert shop.column("SELECT 1", source=source) == [1]


def test_an_endless_result_stops_at_the_memory_limit(shop, source):
    with pytest.raises(ToolError, match="memory_mb"):
        shop.rows(ENDLESS.format(f"'{'x' * 4000}' || i"), source=source, memory_mb=32)


def test_chance_follows_the_seed(shop, source):
    first, again, other = (shop.column("SELECT random() FROM orders", source=source, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert len(set(first)) == 3


def test_the_clock_is_the_runs(shop, source):
    for year in (2001, 2002):
        now = datetime(year, 2, 3, 12, tzinfo=UTC)
        assert shop.column("SELECT CAST(current_date AS TEXT)", source=source, now=now) == [f"{year}-02-03"]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_another_programs_commit_is_seen_at_once(shop, shop_path, source, journal):
    with closing(sqlite3.connect(shop_path, isolation_level=None)) as writer:
        writer.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = {journal}")
        for total in range(3):
            writer.execute("UPDATE orders SET total = ?", [total])
            assert shop.column("SELECT max(total) FROM orders", source=source) == [total]


def test_a_replaced_database_is_noticed(shop, shop_path, database, source):
    assert shop.column("SELECT count(*) FROM orders", source=source) == [3]
    database("CREATE TABLE orders (x)").replace(shop_path)
    assert shop.column("SELECT count(*) FROM orders", source=source) == [0]
    shop_path.unlink()
    with pytest.raises(ToolError, match="can't be read"):
        shop.rows("SELECT * FROM orders", source=source)
    assert not shop_path.exists()


def test_threads_get_their_own_answers(shop, source):
    def ask(number):
        return shop.column("SELECT id + :n FROM customers WHERE id = 1", {"n": number}, source)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(40))) == [[number + 1] for number in range(40)]
