"""Any other database by URL. SQLAlchemy's SQLite dialect stands for them."""

import pytest

from planloom.data import Source
from planloom.errors import ToolError


@pytest.fixture
def other(declare, shop_path):
    # In capitals, the scheme is not taken for a SQLite file's.
    return declare(shop=Source(f"SQLITE:///{shop_path}", writable=True))


def test_it_is_queried_written_joined_and_described(other):
    assert other.write("UPDATE customers SET name = ':a 5%' WHERE id IN :ids", {"ids": [1]}) == 1
    for source in ("shop", None):
        assert other.column("SELECT name FROM shop.customers WHERE id = :id", {"id": 1}, source) == [":a 5%"]
    tables = {table.name: table.row_count for table in other.sources.catalog().sources[0].tables}
    assert tables == {"customers": 2, "orders": 3, "payroll": 1, "salaries": 2}


@pytest.mark.parametrize("sql", ["DROP TABLE orders", "WITH w AS (SELECT 1) DELETE FROM orders", "SELECT 1; SELECT 2"])
def test_a_query_is_one_select(other, sql):
    with pytest.raises(ToolError, match=r"one (SELECT )?statement"):
        other.rows(sql, source="shop")


@pytest.mark.parametrize(
    ("url", "message"),
    [("nosuch:///db", "Install the SQLAlchemy dialect"), ("nosuch:///${PLANLOOM_UNSET}", "PLANLOOM_UNSET")],
)
def test_a_wrong_url_says_what_to_do(declare, url, message):
    with pytest.raises(ToolError, match=message):
        declare(shop=url).rows("SELECT 1", source="shop")
