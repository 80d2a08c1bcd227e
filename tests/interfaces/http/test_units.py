"""A column has a unit only where that is certain."""

from pathlib import Path

import pytest

from tests.support.server import serving

ORDERS = "city,amount,fee,share,qty\nOslo,$5.25,€1.00,10%,2\nLima,$20.00,€2.50,90%,4\nOslo,$7.10,€0.50,0%,1\n"


@pytest.fixture
def units(make_engine):
    Path("orders.csv").write_text(ORDERS)
    Path("stock.csv").write_text("city,amount\nOslo,3\nLima,9\n")
    views = {"net": "SELECT city, amount AS net, amount / qty AS fee FROM orders"}
    engine = make_engine(sources={"orders": "orders.csv", "stock": "stock.csv"}, views=views)
    with serving(engine) as client:

        def of(sql, then="rows"):
            engine.run(f'rows = run_sql({sql!r})\nstore_table_artifact("t", "T", {then})').raise_for_status()
            columns = client.get("/v1/artifacts/t/rows").json()["columns"]
            return {column["name"]: column["unit"] for column in columns if column["unit"]}

        yield of


def test_a_query_keeps_a_unit_through_sums_names_views_and_earlier_artifacts(units):
    assert units("FROM orders") == {"amount": "$", "fee": "€", "share": "%"}
    assert units("SELECT round(sum(amount), 2) AS amount, max(fee) - min(fee) AS gap FROM orders") == {
        "amount": "$",
        "gap": "€",
    }
    assert units("WITH c AS (SELECT coalesce(amount, 0) AS a FROM orders) SELECT avg(a) AS mean FROM c") == {
        "mean": "$"
    }
    assert units("SELECT net, fee FROM views.net") == {"net": "$"}
    assert units("SELECT sum(net) AS total FROM artifacts.t") == {"total": "$"}
    assert units("SELECT amount FROM orders", then="rows[::-1][:2]") == {"amount": "$"}


def test_no_unit_is_given_to_what_only_shares_a_name_with_one(units):
    for sql in (
        "SELECT count(amount) AS amount, amount + fee AS mixed, share * 100 AS share FROM orders GROUP BY 2, 3",
        "WITH c AS (SELECT qty AS amount FROM orders) SELECT amount FROM c",
        "WITH c(amount) AS (SELECT qty FROM orders) SELECT amount FROM c",
        "SELECT * REPLACE (qty AS amount) FROM (SELECT amount, qty FROM orders)",
        "SELECT amount FROM orders UNION ALL SELECT fee FROM orders",
        "SELECT stock.amount FROM orders JOIN stock USING (city)",
    ):
        assert units(sql) == {}, sql
    assert units("SELECT share FROM orders", then='[{"share": row["share"] * 100} for row in rows]') == {}
