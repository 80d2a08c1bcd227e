from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from planloom.errors import NotFoundError, ToolError
from planloom.values.tables import from_rows

ID = UUID(int=7)


def test_one_query_joins_a_database_a_file_a_frame_and_an_artifact(declare, shop_path, tmp_path):
    (tmp_path / "tiers.csv").write_text("id,tier\n1,gold\n")
    client = declare(shop=shop_path, tiers=tmp_path / "tiers.csv", ages=pd.DataFrame({"id": [1], "age": [36]}))
    result = client.result(
        "SELECT name, tier, age, label FROM customers JOIN tiers USING (id) JOIN ages USING (id) "
        "JOIN artifacts.labels USING (id)",
        artifact={"labels": from_rows([{"id": 1, "label": "keen"}])}.get,
    )
    assert result.table.to_pylist() == [{"name": "Ada", "tier": "gold", "age": 36, "label": "keen"}]
    assert result.tables == ("ages", "shop.customers", "tiers")


def test_an_artifact_is_asked_for_by_each_query(shop):
    for value in (1, "a", 2**70, ID):
        assert shop.column("FROM artifacts.x", artifact={"x": from_rows([{"a": value}])}.get) == [value]
    with pytest.raises(NotFoundError):
        shop.rows("FROM artifacts.x")


def test_a_bare_name_that_two_sources_have_is_refused(declare, shop_path):
    with pytest.raises(ToolError, match=r"Write a\.orders or b\.orders"):
        declare(a=shop_path, b=shop_path).rows("FROM orders")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum(1)", 1),
        ("[sum(1)]", [1]),
        ("{'a': sum(1)}", {"a": 1}),
        ("2::HUGEINT << 100", 2**101),
        ("1.10", Decimal("1.10")),
        (f"'{ID}'::UUID", ID),
        ("INTERVAL 36 HOURS", timedelta(hours=36)),
        ("MAP {'a': 1}", {"a": 1}),
        ("'b'::ENUM('a', 'b')", "b"),
        ("'[1]'::JSON", "[1]"),
        ("[1, 2, 3][2:3]", [2, 3]),
        ("list_transform([1], lambda x:x + 1)", [2]),
    ],
)
def test_results_keep_their_types(shop, expression, expected):
    assert repr(shop.column(f"SELECT {expression}")) == repr([expected])


def test_a_parameter_comes_back_as_it_went(shop):
    for value in [None, True, 2**70, "é", b"a", Decimal("1.5"), date(2024, 1, 2), ID, timedelta(1), [1]]:
        assert repr(shop.column("SELECT :Value", {"Value": value})) == repr([value])


@pytest.mark.parametrize("expression", ["'infinity'::DATE", "'101'::BIT"])
def test_a_value_that_python_lacks_is_an_error_with_its_cure(shop, expression):
    with pytest.raises(ToolError, match="Cast it to VARCHAR"):
        shop.rows(f"SELECT {expression}")


def test_every_spelling_of_now_follows_the_run_and_its_zone(shop):
    now = datetime(2001, 2, 3, 20, tzinfo=UTC)
    sql = "SELECT now(), current_timestamp, today(), localtimestamp, ago(INTERVAL 1 DAY), age(DATE '2001-02-01')"
    (row,) = shop.rows(sql, now=now, timezone="Asia/Tokyo")
    assert list(row.values()) == [now, now, date(2001, 2, 4), datetime(2001, 2, 4, 5), now - timedelta(1), timedelta(3)]


def test_a_pivot_finds_its_own_columns(shop):
    for _ in range(2):
        assert shop.rows("PIVOT salaries ON person USING sum(amount)") == [{"Cy": 70, "Di": 30}]


def test_a_query_that_sqlglot_cannot_parse_still_runs(shop, monkeypatch):
    def refuse(*_, **__):
        raise RecursionError

    monkeypatch.setattr("sqlglot.parse_one", refuse)
    assert shop.column("SELECT count(*) AS unparsed FROM shop.orders, Customers") == [6]


def test_a_query_that_outgrows_the_limit_says_so(shop):
    with pytest.raises(ToolError, match="memory_mb"):
        shop.rows("SELECT count(DISTINCT range) FROM range(100000000)", memory_mb=16)


@pytest.mark.parametrize("memory_mb", [16, 4096], ids=["in place", "copied"])
@pytest.mark.parametrize("name", ["it's.parquet", "a[1]*.parquet", "year=1/a.parquet"])
def test_parquet_is_read_whatever_its_path_and_size(declare, tmp_path, name, memory_mb):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.touch()
    client = declare(data=path)
    for start in (0, 5):
        pq.write_table(pa.table({"n": range(start, start + 70_000)}), path)
        assert client.rows("FROM data LIMIT 1", memory_mb=memory_mb) == [{"n": start}]


def test_a_frame_keeps_its_gaps_and_is_read_again_on_refresh(declare):
    frame = pd.DataFrame({"n": pd.array([1, None], "Int64"), "odd": [1, "a"]})
    client = declare(data=frame)
    result = client.result("FROM data", source="data")
    assert result.table.to_pylist() == [{"n": 1, "odd": "1"}, {"n": None, "odd": "a"}]
    assert "as text" in result.warnings[0]
    frame.loc[1, "n"] = 2
    client.sources.catalog(refresh=True)
    assert client.column("SELECT n FROM data") == [1, 2]
