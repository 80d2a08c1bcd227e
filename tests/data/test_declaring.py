import subprocess
import sys

import pandas as pd
import pytest

from planloom.data import Source, Sources
from planloom.errors import ToolError, UsageError


def test_a_missing_database_is_refused_with_the_nearest_file_and_is_not_created(declare, shop_path):
    missing = shop_path.with_name("shp.sqlite")
    for url in (missing, f"sqlite:///{missing}"):
        with pytest.raises(UsageError, match=r'Did you mean "shop\.sqlite"'):
            declare(shop=url)
    assert not missing.exists()


@pytest.mark.parametrize("name", ["my shop", "2024", "", "artifacts", "Temp"])
def test_a_name_that_queries_could_not_use_is_refused(declare, shop_path, name):
    with pytest.raises(UsageError, match="can't name a source"):
        declare(**{name: shop_path})


def test_names_that_differ_only_in_case_are_refused(declare, shop_path):
    with pytest.raises(UsageError, match="differ only in case"):
        declare(shop=shop_path, Shop=shop_path)


def test_keywords_and_other_scripts_can_name_a_source(declare, shop_path):
    client = declare(main=shop_path, order=shop_path, 店=shop_path)
    assert client.column('SELECT count(*) FROM main.customers, "order".customers c, 店.orders') == [12]


def test_a_database_is_known_by_its_content(declare, database, tmp_path):
    assert declare(a=database("CREATE TABLE t (x)", "plain")).rows("FROM t") == []
    (tmp_path / "notes.doc").write_text("Not a database. " * 20)
    with pytest.raises(UsageError, match="no known format"):
        declare(a=tmp_path / "notes.doc")


def test_a_password_is_in_no_repr_and_no_error(declare):
    source = Source("unknown://ada:opensesame@db/shop")
    [unreadable] = declare(shop=source).sources.catalog().sources
    assert "unknown" in unreadable.problem
    assert "opensesame" not in repr(source) + repr(unreadable)


def test_options_that_would_do_nothing_are_refused(declare):
    frame = pd.DataFrame({"a": [1]})
    with pytest.raises(UsageError, match="can't be writable"):
        declare(a=Source(frame, writable=True))
    with pytest.raises(UsageError, match="none to choose"):
        declare(a=Source(frame, tables=["a"]))
    with pytest.raises(UsageError, match="list of names"):
        Source("shop.sqlite", tables="orders")
    with pytest.raises(UsageError, match="true or false"):
        Source("shop.sqlite", writable="no")


@pytest.mark.parametrize("text", ["shop.a.b", "a -> b", "shp.orders.id -> shop.customers.id"])
def test_a_malformed_relationship_is_refused(shop_path, tmp_path, text):
    with pytest.raises(UsageError, match="relationship"):
        Sources({"shop": shop_path}, cache_dir=tmp_path, relationships=[text])


def test_a_broken_source_leaves_the_others_usable(declare, shop_path, tmp_path):
    (tmp_path / "bad.sqlite").write_text("Not a database. " * 20)
    client = declare(bad=tmp_path / "bad.sqlite", shop=shop_path)
    assert client.column("SELECT count(*) FROM orders") == [3]
    with pytest.raises(ToolError, match=r"bad\.sqlite.*not a database"):
        client.rows("SELECT 1", source="bad")


def test_declaring_sources_loads_no_heavy_library(shop_path, tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    program = (
        "import sys; from planloom.data import Sources;"
        "Sources({'a': 'a.csv', 'b': 'shop.sqlite', 'c': '.'}, cache_dir='cache');"
        "print(sorted({'duckdb', 'pandas', 'pyarrow', 'sqlglot'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).strip() == "[]"


def test_a_query_on_a_small_database_does_not_load_pandas(shop_path, tmp_path):
    program = (
        "import sys; from planloom.data import QueryContext, Sources;"
        "Sources({'shop': 'shop.sqlite'}, cache_dir='cache').query('FROM orders, customers', context=QueryContext());"
        "print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).strip() == "False"
