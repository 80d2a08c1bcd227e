import json
from datetime import date, datetime

import pytest

from planloom.data.files import reader
from planloom.data.files.importing import read_table
from planloom.errors import PlanloomError
from tests.support.files import workbook


@pytest.fixture
def saved(declare, tmp_path):
    def saved(text, options="", encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return declare(a=f"{tmp_path}/a.csv{options}")

    return saved


def column(cells):
    return "x;n\n" + "".join(f"{cell};1\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "-2"], [1.5, -2.0]),
        (["1.234,5", "(2)"], [1234.5, -2.0]),
        (["1,234.5", "2-"], [1234.5, -2.0]),
        (["1\u00a0234", "0"], [1234, 0]),
        (["1", "-01"], ["1", "-01"]),
        (["31.01.2024", "1.2.2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/2024 12:30 AM", "1/2/2024"], [datetime(2024, 1, 31, 0, 30), datetime(2024, 1, 2)]),
        (["March 1st, 2024", "2 Mar 2024", "2024/3/3"], [date(2024, 3, day) for day in (1, 2, 3)]),
    ],
)
def test_other_spellings_give_the_same_values(saved, cells, expected):
    assert repr(saved(column(cells)).column("FROM a")) == repr(expected)


@pytest.mark.parametrize(
    ("cells", "option", "expected"),
    [
        (["01/02/2024"], "dates=day-first", [date(2024, 2, 1)]),
        (["01/02/24"], "dates=month-first", [date(2024, 1, 2)]),
        (["1,234"], "decimal=,", [1.234]),
        (["1,234"], "decimal=.", [1234]),
        (["1.234"], "decimal=,", [1234]),
        (["31/01/2024", "01/31/2024"], "text=x", ["31/01/2024", "01/31/2024"]),
        (["$1,200.50", "5 %"], "text=x", ["$1,200.50", "5 %"]),
        (["1", "2", "ten"], "text=x", ["1", "2", "ten"]),
    ],
)
def test_untidied_an_ambiguous_column_is_text_and_warns_each_time_until_settled(
    saved, tmp_path, cells, option, expected
):
    client = saved(column(cells), "?tidy=false")
    assert client.column("FROM a") == cells
    assert all(option in client.result("SELECT x FROM a").warnings[0] for _ in range(2))
    assert not client.result("SELECT n FROM a").warnings
    settled = saved(column(cells), f"?{option}").result("FROM a")
    assert (settled.table["x"].to_pylist(), settled.warnings) == (expected, ())
    assert read_table(tmp_path / f"a.csv?{option}")["x"].to_pylist() == expected


def test_the_last_row_settles_the_order_of_every_date(saved):
    client = saved(column(["01/02/2024"] * 200_000 + ["01/31/2024"]))
    assert client.column("SELECT DISTINCT x FROM a ORDER BY x") == [date(2024, 1, 2), date(2024, 1, 31)]


@pytest.mark.parametrize("title", ["Sales, 2024\n\n", "Sales;;\n;;\n", '"Two\nlines"\r\n\r\n', "sep=;\nSales\n"])
def test_a_title_is_left_out_with_a_warning_only_if_untidied(saved, title):
    text = title + "a;b;c\n1;2;3\n4;5;6\n"
    found, named = saved(text, "?tidy=false").result("FROM a"), saved(text, "?header_row=3").result("FROM a")
    assert saved(text).result("FROM a") == named
    assert found.table.to_pydict() == named.table.to_pydict() == {"a": [1, 4], "b": [2, 5], "c": [3, 6]}
    assert "header_row=3" in found.warnings[0]
    assert not named.warnings


def test_the_delimiter_and_the_encoding_can_be_named(saved):
    assert saved("a:b\nŁódź:1\n", "?delimiter=:&encoding=cp1250", "cp1250").rows("FROM a") == [{"a": "Łódź", "b": 1}]


def test_a_quoted_empty_cell_among_numbers_is_reported(saved):
    assert '"" became NULL' in saved(column(['""', "1"]), "?tidy=false").result("FROM a").warnings[0]
    assert saved(column(['""', "1"]), "?text=x").column("FROM a") == ["", "1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("?date=day-first", 'Did you mean "dates"'),
        ("?dates=dayfirst", 'Did you mean "day-first"'),
        ("?text=postcod", 'Did you mean "postcode"'),
        ("?header_row=9", "Row 9 is empty"),
        ("?encoding=hex", "no known encoding"),
    ],
)
def test_a_wrong_option_is_refused(saved, options, message):
    with pytest.raises(PlanloomError, match=message):
        saved("postcode\n1\n", options).rows("FROM a")


def test_a_file_really_named_so_wins(declare, tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    (tmp_path / "a.csv?text=x.csv").write_text("x\n2\n")
    assert declare(a=tmp_path / "a.csv?text=x.csv").column("FROM a") == [2]


def test_options_hold_for_the_workbooks_of_a_folder_which_may_be_empty(declare, tmp_path):
    client = declare(files=f"{tmp_path}?dates=day-first&text=n&header_row=2")
    assert client.column("SELECT 1") == [1]
    workbook(tmp_path / "b.xlsx", S=[["p", "q"], ["d", "n"], ["01/02/2024", 7]])
    assert client.rows("FROM files.b") == [{"d": date(2024, 2, 1), "n": "7"}]


def test_a_large_file_gives_the_same_rows_whichever_columns_are_read_first(saved, monkeypatch):
    monkeypatch.setattr(reader, "_LARGE_BYTES", 0)
    client = saved("a,b,c\n1,,x\n,,\n2,5,y\n")
    assert client.column("SELECT b FROM a") == [None, 5]
    assert client.column("SELECT count(*) FROM a") == [2]
    assert client.column("SELECT c FROM a") == ["x", "y"]
    assert client.rows("FROM a")[1] == {"a": 2, "b": 5, "c": "y"}


def test_csv_spectrum_comes_back_exactly_as_text(public_data):
    for case in (public_data / "csv-spectrum/json").iterdir():
        rows = json.loads(case.read_text())
        options = "&".join(f"text={name}" for name in rows[0])
        assert read_table(public_data / f"csv-spectrum/csvs/{case.stem}.csv?{options}").to_pylist() == rows
