import json

import pytest


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("SELECT * FROM ordrs", "orders"),
        ("SELECT totl FROM orders WHERE id IN :ids AND id > :least", "total"),
        ("SELECT o.id FROM orders o JOIN customers c ON c.id = o.custmer_id", "customer_id"),
        ("WITH w AS (SELECT nme FROM customers) SELECT * FROM w", "name"),
    ],
)
def test_a_wrong_name_is_found_without_running(shop, source, sql, hint):
    (problem,) = shop.sources.problems(sql, source=source)
    assert f'{hint}"?' in problem


def test_a_wrong_source_is_a_problem(shop):
    assert 'Did you mean "shop"' in shop.sources.problems("SELECT 1", source="shp")[0]


@pytest.mark.parametrize("sql", ["SELECT anything FROM artifacts.x, orders", "SELECT (((", "", "SELECT 'unclosed"])
def test_nothing_is_said_of_what_cannot_be_known(shop, sql):
    assert shop.sources.problems(sql) == []


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT total * 2 AS twice, twice + 1 FROM orders ORDER BY twice",
        "SELECT t.a FROM orders t(a)",
        "SELECT o FROM orders o",
        "SELECT s.x FROM (SELECT {'x': id} AS s FROM orders)",
        "SELECT x FROM (SELECT s.* FROM (SELECT {'x': id} AS s FROM orders))",
        'SELECT "count_star()" FROM (SELECT count(*) FROM orders)',
        "SELECT id_1 FROM (SELECT * FROM orders, customers)",
        "SELECT range, col0 FROM range(1), (VALUES (1))",
        "SELECT list_transform([1], lambda x: x + id), [y FOR y IN [1]] FROM orders",
        "SELECT name.upper(), current_date, struct_pack(k := id) FROM customers",
        "SELECT column_name FROM (DESCRIBE orders)",
        "SELECT Cy FROM (PIVOT salaries ON person USING sum(amount))",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i FROM n) SELECT i FROM n",
        "WITH a AS (FROM orders), b AS (FROM a) SELECT id FROM b UNION SELECT id FROM a ORDER BY ALL",
        "SELECT twice: total * 2, extract(year FROM placed) FROM orders ORDER BY twice",
        "SELECT sum(id) OVER w FROM orders WINDOW w AS (ORDER BY id)",
        "SELECT z FROM (SELECT * RENAME (id AS z) FROM orders)",
        "SELECT u FROM orders, unnest([id]) t(u)",
        "SELECT l.x FROM orders o, LATERAL (SELECT o.id AS x) l",
        "SELECT j.field FROM (SELECT '{}'::JSON AS j)",
    ],
)
def test_a_query_that_runs_raises_no_alarm(shop, sql):
    assert shop.rows(sql)
    assert shop.sources.problems(sql) == []


def test_spiders_gold_queries_raise_no_alarm(declare, public_data):
    folder = public_data / "spider"
    sources = declare(**{path.stem: path for path in folder.glob("*.sqlite")}).sources
    cases = [json.loads(line) for line in (folder / "questions.jsonl").read_text().splitlines()]
    assert cases
    assert [problem for case in cases for problem in sources.problems(case["gold_sql"], source=case["db_id"])] == []
