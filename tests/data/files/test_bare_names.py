import pytest

from tests.support.files import sqlite_file


@pytest.mark.parametrize(("name", "file"), [("orders", "january.csv"), ("drop", "orders.txt")])
def test_a_databases_table_keeps_its_bare_name_beside_a_folder(make_engine, tmp_path, name, file):
    shop = sqlite_file(tmp_path / "shop.sqlite", "CREATE TABLE orders (n); INSERT INTO orders VALUES (1)")
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / file).write_text("n,m\n2,5\n3,6\n")
    engine = make_engine(sources={"shop": shop, name: tmp_path / "files"})
    run = engine.run('print(run_sql("SELECT n FROM orders"))')
    assert run.output == "[{'n': 1}]\n"
    [warning] = run.warnings
    assert warning.startswith('"orders" was read as shop.orders. For the files, write ')
    assert engine.sql(f"SELECT n FROM {warning.rpartition(' ')[2].rstrip('.')}") == [{"n": 2}, {"n": 3}]
