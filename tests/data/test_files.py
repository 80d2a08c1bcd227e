import csv
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planloom.errors import ToolError


@pytest.fixture
def load(declare, tmp_path):
    def load(content, sql="FROM data"):
        (tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return declare(data=tmp_path / "data.csv").result(sql)

    return load


COLUMNS = [
    (["01234", "99501"], None),
    (["+1555", "1"], None),
    (["12E3", "1"], None),
    (["12345678901234567890", "1"], None),
    (["9007199254740993", "0.5"], [Decimal(9007199254740993), Decimal("0.5")]),
    (["NA", "DE"], None),
    (["2024-01-01 10:00", "2024-01-01 10:00Z"], None),
    (["-7", " 9223372036854775807"], [-7, 2**63 - 1]),
    (["1", "0.30000000000000004"], [1.0, 0.30000000000000004]),
    (["1.5e-3", ".5"], [0.0015, 0.5]),
    (["TRUE", "false"], [True, False]),
    (["2024-02-29", ""], [date(2024, 2, 29), None]),
    (["2024-02-29", "2024-02-29T10:00"], [datetime(2024, 2, 29), datetime(2024, 2, 29, 10)]),
    (["2024-02-29 10:00:00+02:00", ""], [datetime(2024, 2, 29, 8, tzinfo=UTC), None]),
]


def test_a_column_takes_a_type_only_where_nothing_is_lost(load):
    lines = [[f"c{n}" for n in range(len(COLUMNS))], *zip(*(cells for cells, _ in COLUMNS), strict=True)]
    result = load("\n".join(map(",".join, lines)))
    for found, (cells, expected) in zip(result.table.columns, COLUMNS, strict=True):
        assert [(type(v), v) for v in found.to_pylist()] == [(type(v), v) for v in expected or cells]
    assert result.warnings == ()


def test_the_last_row_of_a_long_file_counts_toward_the_type(load):
    result = load("a,b\n" + "1234567,1\n" * 300_000 + "01234,1\n", "SELECT min(a) AS a, count(*) AS n FROM data")
    assert result.table.to_pylist() == [{"a": "01234", "n": 300_001}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(("delimiter", "line_end"), [(",", "\r\n"), (";", "\r"), ("\t", "\n")])
def test_encodings_delimiters_and_line_ends_give_the_same_rows(load, encoding, delimiter, line_end):
    text = 'name|n\n"Zoë, €"|1\n\nBo|2\n'.replace("|", delimiter).replace("\n", line_end)
    result = load(text.encode(encoding))
    assert result.table.to_pylist() == [{"name": "Zoë, €", "n": 1}, {"name": "Bo", "n": 2}]
    assert bool(result.warnings) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("content", "rows", "warning"),
    [
        ("a,b\n1\n2,3\n", [{"a": 1, "b": None}, {"a": 2, "b": 3}], "fewer cells"),
        ("a\n1\n\n2\n", [{"a": 1}, {"a": 2}], "skipped"),
        ("a,A,\n1,2,3\n", [{"a": 1, "A_2": 2, "column_3": 3}], "A_2"),
        ("a\n1\nN/A\n", [{"a": 1}, {"a": None}], "N/A became NULL"),
    ],
)
def test_whatever_is_mended_comes_with_a_warning(load, declare, tmp_path, content, rows, warning):
    converted, cached = load(content), declare(data=tmp_path / "data.csv").result("FROM data")
    assert converted.table.to_pylist() == rows
    assert warning in converted.warnings[0]
    assert cached == converted


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n1,2,3\n", "Line 3 has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 has a stray quote"),
        ('a,b\n1,"x\n2,"y"\n', "line 2 has a stray quote"),
        ("", "empty"),
        (b"PK\x03\x04", "not text"),
        (b"a\n\x81\x98\xff\x81\n", "Save it as UTF-8"),
    ],
)
def test_a_file_that_would_lose_data_is_refused(load, content, message):
    with pytest.raises(ToolError, match=rf"data\.csv.*{message}"):
        load(content)


@pytest.mark.parametrize("content", ["a,b", "a,b\n", "\n\na,b\n"])
def test_a_header_alone_is_an_empty_table(load, content):
    assert load(content).table.to_pydict() == {"a": [], "b": []}


@pytest.mark.slow
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.text('ab ,;"\n\ré', min_size=1)] * 2), min_size=1, max_size=5))
def test_any_text_that_python_writes_comes_back(load, rows):
    file = io.StringIO()
    csv.writer(file).writerows([("a", "b"), *rows])
    assert [tuple(row.values()) for row in load(file.getvalue()).table.to_pylist()] == rows


def test_a_change_of_the_same_size_is_noticed_and_the_old_copy_is_removed(declare, tmp_path):
    path = tmp_path / "data.csv"
    path.touch()
    client = declare(data=path)
    for number in range(3):
        path.write_text(f"a\n{number}\n")
        assert client.column("FROM data") == [number]
    assert len(list((tmp_path / "cache").glob("*.parquet"))) == 1


def test_a_folder_has_a_table_for_each_file_as_it_appears(declare, tmp_path):
    (tmp_path / "sales 2024.tsv").write_text("a\tb\n1\tx,y\n")
    client = declare(files=tmp_path)
    assert client.rows('FROM files."sales 2024"') == [{"a": 1, "b": "x,y"}]
    (tmp_path / "n.csv").write_text("a\n2\n")
    assert client.column("FROM n", source="files") == [2]
    pq.write_table(pa.table({"a": [3]}), tmp_path / "n.parquet")
    assert client.column("FROM n_csv UNION ALL FROM n_parquet") == [2, 3]


def test_every_file_of_csv_spectrum_gives_its_rows(declare, public_data):
    folder = public_data / "csv-spectrum"
    client, cases = declare(files=folder / "csvs"), sorted((folder / "json").iterdir())
    assert cases
    for case in cases:
        # The expected files hold only text, where an empty cell among numbers is NULL here.
        rows = client.rows(f"SELECT coalesce(COLUMNS(*)::VARCHAR, '') FROM files.{case.stem}")
        assert rows == json.loads(case.read_text()), case.stem
