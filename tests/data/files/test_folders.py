import gzip
import json
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planloom import Source
from planloom.errors import ToolError, UsageError
from tests.support.files import files_in, workbook, write_pdf, zipped

JAN, FEB, MAR = (f"item,amount\n{item},{amount}\n" for item, amount in (("a", 10), ("b", 20), ("c", 40)))
TOTAL = "SELECT sum(amount) FROM "


@pytest.fixture
def folder(declare, tmp_path):
    return lambda files, tail="", **options: declare(t=Source(f"{files_in(tmp_path / 'in', files)}{tail}", **options))


def described(client):
    return {table.sql_name: table for table in client.sources.catalog().sources[0].tables}


def test_like_shaped_files_are_one_table_and_keep_their_own_names(folder):
    client = folder({"jan.csv": JAN, "feb.csv.gz": gzip.compress(FEB.encode()), "mar.zip": zipped({"x.csv": MAR})})
    result = client.result("SELECT filename, amount FROM t ORDER BY amount")
    assert result.table.to_pydict() == {"filename": ["jan.csv", "feb.csv.gz", "mar.zip/x.csv"], "amount": [10, 20, 40]}
    assert (result.warnings, result.tables) == ((), ("t",))
    assert client.rows("FROM t.feb") == client.rows("FROM feb") == [{"item": "b", "amount": 20}]
    families = {name: table.family for name, table in described(client).items()}
    assert families == {"t.jan": "t", "t.feb": "t", "t.mar": "t", "t": None}


def test_a_family_follows_its_files(folder, tmp_path):
    client = folder({"jan.csv": JAN})
    assert (client.column(TOTAL + "t"), list(described(client))) == ([10], ["t.jan"])
    files_in(tmp_path / "in", {"feb.csv": FEB})
    assert client.column(TOTAL + "t") == [30]
    files_in(tmp_path / "in", {"feb.csv": MAR})
    assert client.column(TOTAL + "t") == [50] and described(client)["t"].columns[1].range == (10, 40)
    (tmp_path / "in/jan.csv").unlink()
    assert client.column(TOTAL + "t") == [40]


@pytest.mark.parametrize("tail", ["", "/*.csv"])
def test_a_family_is_typed_together(folder, tail):
    files = {"1.csv": "day,code,n\n01/02/2024,12,1\n", "2.csv": "n,code,day\n2.5,007,31/03/2024\n"}
    assert folder(files, tail).rows("SELECT day, code, n FROM t") == [
        {"day": date(2024, 2, 1), "code": "12", "n": 1.0},
        {"day": date(2024, 3, 31), "code": "007", "n": 2.5},
    ]


def test_sub_folders_are_read_at_any_depth(folder):
    files = {
        "people.csv": "name\nAda\n",
        "sales/2024/jan.csv": JAN,
        "sales/2024/feb.csv": FEB,
        "sales/2025/jan.csv": MAR,
    }
    client = folder(files)
    assert client.rows("SELECT filename FROM t.sales WHERE amount = 40") == [{"filename": "2025/jan.csv"}]
    for name, total in {"t.sales": 70, 't."sales/2024"': 30, 't."2024"': 30, 't."sales/2025/jan"': 40}.items():
        assert client.column(TOTAL + name) == [total]
    tables = described(client)
    assert [tables[f't."sales/{name}"'].family for name in ("2024/jan", "2024")] == ['t."sales/2024"', "t.sales"]
    with pytest.raises(ToolError, match="No table"):
        client.rows("FROM t.jan")


def test_unlike_files_are_not_united(folder):
    client = folder({"customers.csv": "id,name\n1,a\n", "products.csv": "id,name,price\n1,b,2\n"})
    assert [table.family for table in described(client).values()] == [None, None]
    with pytest.raises(ToolError, match=r"not alike.*t\.customers, t\.products"):
        client.rows("FROM t")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("dec.csv", "who,where\nAda,Oslo\n", "dec.csv is not in it. It has other columns"),
        ("dec.csv", "", "dec.csv is not in it. It is empty"),
        ("dec.xlsb", "?", "dec.xlsb is not in it. It is of no known format"),
        ("dec.csv.gz", "?", "dec.csv.gz is not in it. The archive is damaged"),
        ("dec.zip", "?", "dec.zip is not in it. The archive is damaged"),
        (".dec.csv", MAR, ".dec.csv is not in it. It is hidden"),
        ("old/dec.csv", MAR, "old/ is not in it. It is a sub-folder"),
    ],
)
def test_what_a_family_leaves_out_is_named_to_each_query(folder, name, content, said):
    client = folder({"jan.csv": JAN, "feb.csv": FEB, "logo.png": "?", ".DS_Store": "?", name: content})
    result = client.result(TOTAL + "t")
    (warning,) = result.warnings
    assert (result.table[0].to_pylist(), said in warning, "logo" in warning) == ([30], True, False)
    assert said in described(client)["t"].doubts[0]


def test_a_file_that_gained_a_column_stays_in_its_family(folder):
    client = folder({"sales_jan.csv": JAN, "sales_feb.csv": "item,amount,tax\nb,20,2\n"})
    assert client.rows("SELECT amount, tax FROM t ORDER BY 1") == [
        {"amount": 10, "tax": None},
        {"amount": 20, "tax": 2},
    ]


@pytest.mark.parametrize("copy", ["jan (1).csv", "jan - Copy.csv", "jan.csv.gz"])
def test_a_likely_copy_is_warned_of(folder, copy):
    client = folder({"jan.csv": JAN, copy: gzip.compress(JAN.encode()) if copy.endswith(".gz") else JAN})
    assert "may be copies" in client.result("FROM t").warnings[0]
    assert client.column(TOTAL + "t.jan") == [10]


def test_a_member_that_breaks_half_way_is_named(folder):
    broken = "item,amount\n" + "a,1\n" * 200 + '"b,2\n' + "c,3\n" * 9
    for tail in ("", "/*.csv"):
        try:
            said = " ".join(folder({"jan.csv": JAN, "feb.csv": FEB, "mar.csv": broken}, tail).result("FROM t").warnings)
        except ToolError as error:
            said = str(error)
        assert "mar.csv" in said and "quote" in said


def test_a_folder_of_only_unreadable_files_says_what_is_wrong_with_them(folder):
    with pytest.raises(ToolError, match=r"a\.json.*not valid JSON"):
        folder({"a.json": "[{", "b.json": "[{"}).rows("FROM t")


def test_of_workbooks_the_sheet_that_they_share_is_united(folder, tmp_path):
    client = folder({"jan.csv": JAN})
    workbook(tmp_path / "in/feb.xlsx", Cover=[["By"], ["Ada"]], Data=[["item", "amount"], ["b", 20]])
    result = client.result(TOTAL + "t")
    assert result.table[0].to_pylist() == [30]
    assert 'only sheet "Data" is read, and not sheet "Cover"' in result.warnings[0]


def test_no_new_table_takes_a_name_that_a_file_had(folder, declare, tmp_path, shop_path):
    files = {"t.csv": JAN, "a.csv": FEB, "a.csv.gz": gzip.compress(MAR.encode()), "a/b.csv": MAR, "documents.csv": JAN}
    client = folder(files | {"readme.md": "Hello", "orders/x.csv": MAR})
    totals = {"t": 10, "t.a": 20, "t.a_gz": 40, "t.a_2": 40, "t.documents": 10, "t.t_all": 80}
    assert {name: client.column(TOTAL + name)[0] for name in totals} == totals
    assert client.column("SELECT text FROM t.documents_2") == ["Hello"]
    assert declare(t=tmp_path / "in", shop=shop_path).column("SELECT count(*) FROM orders") == [3]


def test_whatever_is_skipped_is_in_the_catalog_and_no_link_leads_out(folder, tmp_path):
    client = folder({"a.csv": JAN, "sub/b.docx": "?", ".old/c.csv": JAN})
    files_in(tmp_path / "private", {"pay.csv": MAR, "memo.md": "Secret"})
    for link, target in {"sub/pay.csv": "private/pay.csv", "memo.md": "private/memo.md", "up": "private"}.items():
        (tmp_path / "in" / link).symlink_to(tmp_path / target)
    skipped = client.sources.catalog().to_dict()["sources"][0]["skipped"]
    assert sorted(line.partition(":")[0] for line in skipped) == [".old", "memo.md", "sub/b.docx", "sub/pay.csv", "up"]
    assert list(described(client)) == ["t.a"]


def test_tables_hides_families_documents_and_skipped_files(folder):
    files = {"jan.csv": JAN, "feb.csv": FEB, "pay.xlsb": "?", "memo.md": "Secret", "sub/a.csv": JAN, "sub/b.csv": MAR}
    client = folder(files, tables=["jan", "sub"])
    assert (client.column(TOTAL + "t.sub"), described(client)["t.jan"].family) == ([50], None)
    assert not any(word in json.dumps(client.sources.catalog().to_dict()) for word in ("feb", "pay", "memo"))
    for name in ("t", "t.t", "t.feb", "t.documents", "documents", 't."sub/a"', "t.a"):
        with pytest.raises(ToolError, match="No table"):
            client.rows(f"FROM {name}")
    for name in ("t", "t.feb", "t.feb.csv", "t.sub/a.csv"):
        with pytest.raises(ToolError, match="No table"):
            client.sources.cells(name)


def test_a_glob_is_one_table_that_is_matched_at_each_use(declare, tmp_path):
    root = files_in(tmp_path / "[x]", {"s_1.csv": 'n\n"1,5"\n', "other.csv": JAN})
    client = declare(t=f"{root}/**/s_?.csv?decimal=,")
    files_in(root, {"late/s_2.csv": 'n\n"2,5"\n'})
    assert client.rows("FROM t ORDER BY n") == [
        {"n": 1.5, "filename": "s_1.csv"},
        {"n": 2.5, "filename": "late/s_2.csv"},
    ]
    assert list(described(client)) == ["t"]
    files_in(root, {"s_3.CSV": "n\n1\n", "s_4.csv.gz": gzip.compress(b"n\n1\n")})
    (warning,) = client.result("FROM t").warnings
    assert "s_3.CSV is not in it" in warning and "s_4.csv.gz is not in it" in warning
    with pytest.raises(UsageError, match="no such file matches"):
        declare(t=root / "*.tsv")


def test_a_zip_file_is_a_folder_and_its_names_are_never_paths(declare, tmp_path):
    inside = {"x/jan.csv": JAN, "x/feb.csv": FEB, "__MACOSX/x/._jan.csv": "?", "read.md": "Hello"}
    files_in(tmp_path, {"a.zip": zipped(inside), "b.zip": zipped({"../../out.csv": MAR})})
    client = declare(a=tmp_path / "a.zip", b=tmp_path / "b.zip")
    assert [client.column(TOTAL + name) for name in ("a", "a.x", "a.jan")] == [[30], [30], [10]]
    assert client.rows("FROM b") == [{"item": "c", "amount": 40}]
    assert client.column("SELECT text FROM a.documents") == ["Hello"]
    assert all(path.is_relative_to(tmp_path / "cache") for path in tmp_path.parent.glob(f"{tmp_path.name}/**/out.csv"))


def test_a_gzipped_file_is_read_again_when_it_changes_and_refused_when_cut_short(declare, tmp_path):
    path = files_in(tmp_path, {"a.jsonl.gz": gzip.compress(b'{"n": 1}')}) / "a.jsonl.gz"
    client = declare(t=path)
    assert client.column("FROM t") == [1]
    path.write_bytes(gzip.compress(b'{"n": 2}'))
    assert client.column("FROM t") == [2]
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(ToolError, match="cut short"):
        client.rows("FROM t")


def test_documents_are_a_table_of_whole_pages(folder, tmp_path):
    long = "Pay within thirty days. " * 200
    client = folder({"a.txt": long, "sub/b.html": "<h1>Hi</h1><p>One<script>x</script>", "c.pdf": "?", "d.txt": JAN})
    write_pdf(tmp_path / "in/e.pdf", ["First", "Second"])
    result = client.result("FROM t.documents ORDER BY path, page")
    assert [tuple(row.values()) for row in result.table.to_pylist()] == [
        ("a.txt", None, long),
        ("c.pdf", None, None),
        ("e.pdf", 1, "First"),
        ("e.pdf", 2, "Second"),
        ("sub/b.html", None, "Hi\nOne"),
    ]
    assert "c.pdf: It is damaged" in result.warnings[0]
    assert client.result("FROM t.documents WHERE path = :p", {"p": "e.pdf"}).warnings == ()
    assert client.column(TOTAL + "t.d") == [10]


def test_information_schema_lists_only_what_may_be_queried(declare, shop_path, tmp_path):
    client = declare(
        shop=Source(shop_path, tables=["orders", "payroll"]), t=files_in(tmp_path, {"a.csv": JAN}) / "a.csv"
    )
    listed = "SELECT table_schema || '.' || table_name || ' ' || table_type FROM INFORMATION_SCHEMA.tables ORDER BY 1"
    assert client.column(listed) == ["shop.orders BASE TABLE", "shop.payroll VIEW", "t.t BASE TABLE"]
    assert client.column(listed, source="shop") == client.only("shop").column(listed) == client.column(listed)[:2]
    columns = "SELECT column_name, data_type FROM information_schema.columns c WHERE c.table_name = 't'"
    assert client.rows(columns)[1] == {"column_name": "amount", "data_type": "BIGINT"}
    assert client.sources.problems(columns) == [] and client.sources.problems(columns.replace("data_", "dta_"))


@settings(max_examples=15, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([".csv", ".csv.gz", ".zip", ".jsonl"]),
            st.lists(st.integers(-99, 99), min_size=1, max_size=4),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_rows_split_among_files_of_any_kinds_come_back_once(declare, tmp_path_factory, pieces):
    root, expected = tmp_path_factory.mktemp("split"), []
    for number, (suffix, amounts) in enumerate(pieces):
        rows = [{"item": f"i{number}x{at}", "amount": amount} for at, amount in enumerate(amounts)]
        text = "item,amount\n" + "".join(f"{row['item']},{row['amount']}\n" for row in rows)
        forms = {
            ".csv.gz": gzip.compress(text.encode()),
            ".zip": zipped({"x.csv": text}),
            ".jsonl": "\n".join(map(json.dumps, rows)),
        }
        files_in(root, {f"part{number}{suffix}": forms.get(suffix, text)})
        expected += rows
    for source in (root, root / "part*"):
        assert declare(t=source).rows("SELECT item, amount FROM t") == expected
