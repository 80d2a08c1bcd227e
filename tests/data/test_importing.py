import json
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from planloom.data.files.importing import read_table
from planloom.errors import ToolError, UsageError
from planloom.values.tables import to_rows
from tests.support.files import workbook


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "layout"),
    [("a.json", "[A,\nB]"), ("a.json", '{"d": {"rows": [A, B]}}'), ("a.json", "A\nB"), ("a.jsonl", "A\r\n\r\nB\r\n")],
)
def test_every_layout_of_json_gives_the_same_rows(declare, tmp_path, name, layout, encoding):
    text = layout.replace("A", '{"zip": "01234"}').replace("B", '{"zip": "é\u2028", "late": [{"x": 1}]}')
    (path := tmp_path / name).write_bytes(text.encode(encoding))
    expected = [{"zip": "01234", "late": None}, {"zip": "é\u2028", "late": [{"x": 1}]}]
    assert to_rows(read_table(path)) == declare(a=path).rows("FROM a") == expected


def test_json_keeps_long_numbers_and_names_what_is_left_out(declare, tmp_path, caplog):
    rows = f'[{{"n": {10**30}, "f": 0.12345678901234567891, "m": 1}}, {{"n": 1, "f": 0.5, "m": "a"}}]'
    (path := tmp_path / "a.json").write_text(f'{{"page": 1, "rows": {rows}}}')
    assert to_rows(read_table(path))[0] == {"n": 10**30, "f": Decimal("0.12345678901234567891"), "m": "1"}
    assert "Left out: page" in caplog.text
    client = declare(a=path)
    assert client.rows("SELECT n, m FROM a")[0] == {"n": 10**30, "m": "1"}
    assert any("as text" in warning for warning in client.result("FROM a").warnings)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"a": 1}\n\n{"a": }', "Line 3 is not valid"),
        ("a.json", '[\n{"a": 1},\n{"a" 2}]', "Line 3 is not valid"),
        ("a.jsonl", '{"a": 1}\n7', "Line 2 is not an object"),
        ("a.jsonl", '{"a": 1, "a": 2}', 'Line 1 .* "a" twice'),
        ("a.json", '{"a": [{"x": 1}], "b": [{"x": 1}]}', r"several arrays of objects \(a, b\)"),
        ("a.json", "[]", "empty"),
        ("a.xlsx", "text", "no xlsx workbook"),
        ("a.parquet", "text", "can't be imported"),
        ("a.doc", "text", "no known format"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        read_table(tmp_path / name)


def test_a_messy_sheet_gives_clean_rows_and_says_what_it_left_out(tmp_path, caplog):
    rows = [["Sales"], [], ["id", None, None, "id", "x"], [1, None, "01234", 1, "#DIV/0!"], [], [2, None, 7, 2.5, 3]]
    caplog.set_level("INFO")
    assert repr(to_rows(read_table(workbook(tmp_path / "b.xlsx", S=rows)))) == repr(
        [{"id": 1, "column_2": "01234", "id_2": 1.0, "x": None}, {"id": 2, "column_2": "7", "id_2": 2.5, "x": 3}]
    )
    assert "Sales" in caplog.text
    assert "E4 (#DIV/0!)" in caplog.text


def test_a_column_of_mixed_kinds_is_imported_as_text_with_a_warning(engine, tmp_path, caplog):
    path = workbook(tmp_path / "b.xlsx", S=[["code", "n"], ["0012", 1], [1200, 2], [None, 3]])
    assert [row["code"] for row in engine.artifacts.put("b", path).rows()] == ["0012", "1200", None]
    assert 'Column "code" holds values of different kinds, so it is stored as text' in caplog.text


@pytest.mark.parametrize(
    ("cells", "option", "expected"),
    [
        (["1,200.50", 300, " 950", "(50.00)", None], "decimal=.", [1200.5, 300, 950, -50, None]),
        (["1.200,5", 1.234], "decimal=,", [1200.5, 1.234]),
        (["1,200", 7], "decimal=.", [1200, 7]),
        ([date(2025, 3, 4), "13/01/2025"], "dates=day-first", [date(2025, 3, 4), date(2025, 1, 13)]),
        ([date(2025, 3, 4), "02/01/2025"], "dates=month-first", [date(2025, 3, 4), date(2025, 2, 1)]),
    ],
)
def test_text_among_numbers_or_dates_is_read_by_the_option_that_a_warning_names(
    declare, tmp_path, cells, option, expected
):
    path = workbook(tmp_path / "b.xlsx", S=[["x", "n"], *([cell, 1] for cell in cells)])
    assert any(option in warning for warning in declare(b=f"{path}?tidy=false").result("SELECT x FROM b").warnings)
    assert "/01/" in str(cells) or declare(b=path).column("SELECT x FROM b") == expected
    told = declare(b=f"{path}?{option}")
    assert told.column("SELECT x FROM b") == expected
    assert not told.result("SELECT x FROM b").warnings


def test_codes_among_numbers_keep_their_zeros_whatever_the_decimal_mark(declare, tmp_path):
    path = workbook(tmp_path / "b.xlsx", S=[["code"], ["0012"], [1200]])
    assert declare(b=f"{path}?decimal=.").column("FROM b") == ["0012", "1200"]


def test_untidied_a_row_of_totals_is_kept_and_every_query_is_warned_of_it(declare, tmp_path):
    rows = [["Sales"], [], ["item", "n"], ["Total care kit", 2], ["Soap", 3], [], ["Grand Total", 5]]
    client = declare(b=f"{workbook(tmp_path / 'b.xlsx', S=rows)}?tidy=false")
    assert client.column("SELECT sum(n) FROM b") == [10]
    assert any('as data: 7 ("Grand Total").' in each for each in client.result("SELECT sum(n) FROM b").warnings)


def test_dates_and_times_are_judged_on_the_whole_column(declare, tmp_path):
    rows = [
        {"d": date(2024, 2, 29), "at": datetime(2024, 1, 1, hour), "t": time(9, 30), "span": timedelta(hours=36)}
        for hour in (0, 12)
    ]
    path = workbook(tmp_path / "b.xlsx", S=[list(rows[0]), *(row.values() for row in rows)])
    assert to_rows(read_table(path)) == rows
    assert declare(b=path).rows("FROM b") == [{**row, "span": 36 * 3600} for row in rows]


def test_sheets_are_tables_and_a_new_one_is_noticed(declare, tmp_path):
    path = workbook(tmp_path / "b.xlsx", One=[["a"], [1]], Blank=[])
    (tmp_path / "damaged.xlsx").write_text("text")
    book, folder = declare(book=path), declare(files=tmp_path)
    assert book.column("FROM book") == book.column("FROM book.one") == folder.column("FROM files.b") == [1]
    workbook(path, One=[["a"], [2]], Two=[["a"], [3]])
    assert book.column("FROM book.one UNION ALL FROM book.two") == [2, 3]
    assert folder.column("FROM b_two") == [3]
    with pytest.raises(ToolError, match=r"book\.TABLE"):
        book.rows("FROM book")
    with pytest.raises(UsageError, match=r"b\.xlsx#One"):
        read_table(path)
    assert to_rows(read_table(tmp_path / "b.xlsx#two")) == [{"a": 3}]


def test_csv_and_parquet_are_imported(engine, tmp_path):
    rows = [{"n": 1, "zip": "01234"}]
    (tmp_path / "a#1.csv").write_text("n;zip\n1;01234\n")
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert [engine.artifacts.put("a", tmp_path / name).rows() for name in ("a#1.csv", "a.parquet")] == [rows, rows]


@pytest.mark.slow
def test_the_command_imports_a_sheet(tmp_path):
    workbook(tmp_path / "b.xlsx", One=[["a"], [1]], Two=[["a"], [2], [3]])
    command = [sys.executable, "-m", "planloom", "artifacts", "import", "b", "b.xlsx#Two", "--title", "T", "--json"]
    stored = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert (stored["title"], stored["row_count"]) == ("T", 2)
