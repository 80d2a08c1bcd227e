"""A role on files: a family's members, a sheet's cells, what a reader remarks on, documents and search."""

import pytest

from tests.data.access.shop import MARKER, column
from tests.support.files import files_in, sqlite_file, workbook, write_pdf

JAN, FEB = f"rep,total,cost\nada,1,{MARKER}\nbo,2,x\n", f"rep,total,cost\nada,3,y\n{MARKER},4,z\n"
MINE = {"hide": ["shop.orders.cost"], "rows": {"shop.orders": "rep = :owner"}}


def failure(user, plan):
    run = user.run(plan)
    assert run.status == "failed" and MARKER not in f"{run.error} {run.output}"
    return run.error.message


@pytest.fixture
def folder(tmp_path):
    orders = {"orders/jan.csv": JAN, "orders/feb.csv": FEB, "orders/old/jan.csv": JAN}
    return files_in(tmp_path / "shop", {**orders, "prices.csv": "item,price\ntea,2\n"})


def test_a_familys_rule_holds_for_its_files(folder, limited, refused):
    ada = limited(folder, **MINE)

    assert ada.sql("FROM orders ORDER BY total") == [
        {"rep": "ada", "total": 1, "filename": "jan.csv"},
        {"rep": "ada", "total": 3, "filename": "feb.csv"},
    ]
    assert ada.sql('FROM shop."orders/feb"') == ada.sql("FROM shop.feb") == [{"rep": "ada", "total": 3}]
    for name in ('"orders/old/jan"', '"orders/old"'):
        refused(ada, f"FROM shop.{name}", "may hold its rows")
    refused(ada, f"FROM read_csv('{folder}/orders/jan.csv')", "not available")
    assert [table.name for table in ada.catalog().sources[0].tables] == ["prices", "orders"]
    for name in ("shop.orders", "shop.orders/jan", "shop.orders/jan.csv", "feb"):
        failure(ada, f"print(read_cells({name!r}))")
    for name in ("prices", "shop.prices.csv"):
        assert ada.run(f"print(read_cells({name!r})[1][0])").raise_for_status().output == "tea\n"


def test_a_files_rule_closes_its_family_and_a_link_to_it(folder, limited, refused):
    (folder / "alias.csv").symlink_to(folder / "orders/feb.csv")
    ada = limited(folder, rows={"shop.orders/feb": "rep = :owner"})

    refused(ada, "FROM orders", "one by one")
    refused(ada, "FROM alias", "may hold its rows")
    assert column(ada, 'SELECT total FROM shop."orders/feb"') == [3]


def test_a_glob_and_a_whole_folder_are_one_table(folder, limited):
    (folder / "orders/old/jan.csv").unlink()
    for source in (f"{folder}/orders/*.csv", folder / "orders"):
        ada = limited(source, hide=["shop.cost"], rows={"shop": "rep = :owner"})
        assert column(ada, "SELECT total FROM shop ORDER BY 1") == [1, 3]
        assert "cost" not in ada.sql("FROM shop")[0]
        failure(ada, "print(read_cells('shop.jan.csv'))")


def test_a_sheets_remarks_and_neighbours_are_withheld(tmp_path, limited, refused):
    rows = [["ada", number] for number in range(30)]
    orders = [
        [f"Report on {MARKER}"],
        [],
        ["rep", "total"],
        *rows,
        ["bo", MARKER],
        [],
        [],
        ["best", "sum"],
        [MARKER, 1],
        ["b", 2],
    ]
    path = workbook(tmp_path / "shop.xlsx", orders=orders, prices=[["item", "price"], ["tea", 2]])
    ada, whole = limited(path, rows={"shop.orders": "rep = :owner"}), limited(path)

    plan = "print(len(run_sql('FROM orders')))"
    assert MARKER in str(whole.run(plan).warnings) and MARKER in repr(whole.catalog())
    run = ada.run(plan)
    assert run.output == "30\n" and "withheld" in run.warnings[0]
    assert MARKER not in str(run.warnings) + repr(ada.catalog())
    refused(ada, "FROM orders_2", "may hold its rows")
    assert "may not see them all" in failure(ada, "read_cells('shop.orders')")
    assert ada.run("print(read_cells('shop.prices')[1])").output == "['tea', 2]\n"


def test_a_broken_file_is_not_quoted(tmp_path, limited, refused):
    path = files_in(tmp_path, {"shop.jsonl": f'{{"rep": "ada"}}\n{{"rep": {MARKER}}}\n'}) / "shop.jsonl"
    for role in ({"hide": ["shop.rep"]}, {"rows": {"shop": "rep = :owner"}}):
        ada = limited(path, **role)
        refused(ada, "FROM shop", "planloom doctor")
        assert MARKER not in repr(ada.catalog())


def found(user, source, mode="keyword"):
    plan = f"print([(hit['text'], hit['score']) for hit in search('parcel', source={source!r}, mode={mode!r})])"
    return user.run(plan).raise_for_status().output


def test_documents_are_read_and_searched_as_if_there_were_no_others(tmp_path, limited):
    mine = {"ada/a.md": "a late parcel", "ada/b.md": "nothing", "ada/c.md": "more"}
    others = {f"bo/{MARKER}.md": f"parcel {MARKER}", "orders.txt": f"rep\tnote\nada\tx\nbo\tparcel {MARKER}\n"}
    whole, own = files_in(tmp_path / "whole", mine | others), files_in(tmp_path / "own", mine)
    write_pdf(whole / "ada/scan.pdf", ["first parcel", f"parcel {MARKER}"])
    write_pdf(own / "ada/scan.pdf", ["first parcel"])
    rows = {"shop.documents": "starts_with(path, :owner || '/') AND coalesce(page, 1) = 1"}
    assert MARKER in found(limited(whole), "shop")
    ada = limited(whole, rows=rows)

    assert found(ada, "shop") == found(limited(own), "shop") != "[]\n"
    assert found(ada, "shop.documents.text") == found(limited(own), "shop.documents.text")
    assert ada.sql("FROM shop.documents") == limited(own).sql("FROM shop.documents")
    assert MARKER not in repr([each for each in ada.catalog().sources[0].tables if each.name != "orders"])
    assert "Read it with run_sql" in failure(limited(whole, hide=["shop.documents.text"]), "search('a', source='shop')")


@pytest.mark.parametrize("mode", ["vector", "hybrid"])
@pytest.mark.parametrize("source", ["shop", "shop.documents.text"])
def test_a_search_by_meaning_uses_no_vector_of_a_hidden_document(tmp_path, limited, embedded_model, source, mode):
    mine = {"ada/a.md": "a late parcel", "ada/b.md": "the shipment", "ada/c.md": "lunch"}
    whole, own = files_in(tmp_path / "whole", mine | {"bo/d.md": f"parcel {MARKER}"}), files_in(tmp_path / "own", mine)
    assert MARKER in found(limited(whole), source, mode)

    seen = found(limited(whole, rows={"shop.documents": "starts_with(path, :owner || '/')"}), source, mode)
    assert seen == found(limited(own), source, mode) and "the shipment" in seen


def test_a_limited_table_is_not_searched_as_a_document(tmp_path, limited):
    files = {"orders.txt": f"rep\tnote\nada\tparcel\nbo\tparcel {MARKER}\n", "help.md": "a parcel"}
    ada = limited(files_in(tmp_path / "shop", files), rows={"shop.orders": "rep = :owner", "shop.documents": "true"})

    assert "a parcel" in found(ada, "shop")
    assert MARKER not in found(ada, "shop") + found(ada, "shop.orders.note")


@pytest.mark.parametrize(
    ("rows", "paths"),
    [
        ({}, ["ada/a.md", "bo/b.md", "prices.csv"]),
        ({"shop.documents": "starts_with(path, :owner)"}, ["ada/a.md", "prices.csv"]),
        ({"shop.documents": "page = 1"}, ["prices.csv"]),
    ],
)
def test_a_rule_for_files_opens_no_file_that_is_seen_in_part(folder, limited, refused, rows, paths):
    files_in(folder, {"ada/a.md": "mine", "bo/b.md": "theirs"})
    refused(limited(folder, **MINE), "FROM shop.files", "not available to the role")
    ada = limited(folder, hide=MINE["hide"], rows={**rows, "shop.files": "true"})

    found = ada.sql("SELECT path, content FROM shop.files ORDER BY path")
    assert [row["path"] for row in found] == paths and found[-1]["content"].startswith(b"item")


def test_a_rule_by_path_leaves_no_other_file_to_be_read_as_a_table(tmp_path, limited, refused):
    files = {"ada/a.md": "mine", "bo/list.txt": f"who\tcut\n{MARKER}\t5\nx\t6\n", "bo/sums.csv": "a,b\n1,2\n"}
    folder, mine = files_in(tmp_path / "shop", files), "starts_with(path, :owner)"

    ada = limited(folder, rows={"shop.documents": mine})
    refused(ada, "FROM shop.list", "may be meant for its file")
    assert ada.sql("FROM shop.sums") == [{"a": 1, "b": 2}] and MARKER not in repr(ada.catalog())

    ada = limited(folder, rows={"shop.files": mine})
    for table in ("list", "sums"):
        refused(ada, f"FROM shop.{table}", "may be meant for its file")
    assert limited(folder, rows={"shop.files": mine, "shop.sums": "true"}).sql("FROM shop.sums") == [{"a": 1, "b": 2}]


def test_a_rule_on_filenames_is_read_through_the_family(folder, limited, refused):
    ada = limited(folder, rows={"shop.orders": "filename = 'jan.csv'"})

    assert column(ada, "SELECT total FROM orders ORDER BY 1") == [1, 2]
    refused(ada, 'FROM shop."orders/jan"', "only shop.orders has")


def test_another_source_is_no_way_to_a_limited_file(folder, limited, refused):
    database = sqlite_file(folder / "crm.sqlite", f"CREATE TABLE t (n, secret); INSERT INTO t VALUES (1, '{MARKER}')")
    more = {"crm": database, "again": database, "all": folder, "months": f"{folder}/orders/*.csv"}
    more |= {"prices": folder / "prices.csv"}
    ada = limited(folder / "orders/jan.csv", more=more, hide=["shop.cost", "crm.t.secret"])

    for table in ('"all"."orders/jan"', '"all".orders', '"all".files', "months"):
        refused(ada, f"FROM {table}", "not available to the role")
    refused(ada, "SELECT * FROM t", "has the same data", "again")
    failure(ada, "print(read_cells('all.orders/jan.csv'))")
    assert ada.sql('FROM "all".prices') == ada.sql("FROM prices") == [{"item": "tea", "price": 2}]
    assert ada.sql("FROM crm.t") == [{"n": 1}]
