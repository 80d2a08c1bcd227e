from datetime import UTC, date, datetime

import pytest

from planloom.data.files.formats import TableLocation, readers
from planloom.data.files.formats.options import split
from planloom.values.tables import portable
from tests.support.files import workbook


def read_file(path, options=""):
    table, findings = readers.read(TableLocation(path, options=split(f"{path}{options}")[1]))
    return portable(table), findings


@pytest.fixture
def read(tmp_path):
    """Gives the values of a column of these cells, and the table's findings."""

    def read(cells, name="x", delimiter=",", beside="k", options=""):
        rows = [(name, "other"), *((cell, beside) for cell in cells)]
        (path := tmp_path / "t.csv").write_text("".join(f'"{a}"{delimiter}"{b}"\n' for a, b in rows))
        table, findings = read_file(path, options)
        return table[name].to_pylist(), findings

    return read


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["$1,250.50", "($45.10)", "$800", "-$5", "$-6", "$(7)"], [1250.5, -45.1, 800.0, -5.0, -6.0, -7.0], "$"),
        ([" $ 1,200.00 ", " $ -   ", "900.00", "$.50"], [1200.0, 0.0, 900.0, 0.5], "$"),
        (["1.250,50 €", "-3,00 €", "(2,50 €)"], [1250.5, -3.0, -2.5], "€"),
        (["USD 5", "USD -7"], [5, -7], "USD"),
        (["1'250.50 CHF", "3 CHF"], [1250.5, 3.0], "CHF"),
        (["R$ 1.234,56", "R$ 7,00"], [1234.56, 7.0], "R$"),
        (["₹12,34,567", "₹5"], [1234567, 5], "₹"),
        (["$199.6M", "$2,089M", "$700", "$5K"], [199_600_000, 2_089_000_000, 700, 5000], "$"),
        (["62.5%", "-2.3%", "(1%)", "+7 %", "-", "0"], [0.625, -0.023, -0.01, 0.07, 0.0, 0.0], "%"),
        (["12,5 %", "100 %"], [0.125, 1.0], "%"),
        (["171,462", "4,280", "12"], [171462, 4280, 12], None),
        (["900", "-", "–", "1,000"], [900, 0, 0, 1000], None),
        (["+5", "-3", "+1200"], [5, -3, 1200], None),
        (["+5", "+12"], [5, 12], None),
        (["+1.5", "−2", "3-", "(4)"], [1.5, -2.0, -3.0, -4.0], None),
        (["1 234 567", "12"], [1234567, 12], None),
        (["1.5", "1.50", "-2"], [1.5, 1.5, -2.0], None),
        (["2025-01-31 22:30:00 -0500", "2025-02-01 03:30:00 UTC"], [datetime(2025, 2, 1, 3, 30, tzinfo=UTC)] * 2, None),
        (["１２５０．５", "3"], [1250.5, 3.0], None),
        (["5", ""], [5, None], None),
    ],
)
def test_numbers_as_people_write_them_are_numbers(read, cells, values, unit):
    found, findings = read(cells)
    assert found == values
    assert list(map(type, found)) == list(map(type, values))
    assert (findings.units.get("x"), findings.doubts) == (unit, [])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["+15551234567", "+442071234567"]),
        ("x", ["+49 170 1234567", "+1 555 0100"]),
        ("x", ["(555) 123-4567", "555-123-4567"]),
        ("x", ["555 123 456", "602 111 222"]),
        ("x", ["555.123.4567", "555.123.4568"]),
        ("x", ["192.168.100.200", "192.168.100.201"]),
        ("Dial code", ["+44", "+1"]),
        ("postcode", ["110 001", "560 034"]),
        ("x", ["5M", "10K"]),
        ("x", ["CAD100", "CAD200"]),
        ("x", ["$1 - $100", "$101 - $200"]),
        ("x", ["-", "-"]),
        ("x", ["007", "1,200"]),
    ],
)
def test_phone_numbers_and_codes_stay_text(read, name, cells):
    assert read(cells, name)[0] == cells


@pytest.mark.parametrize(
    ("cells", "cause", "said"),
    [
        (["$5", "€7"], "€7", "currencies"),
        (["5 USD", "7 EUR"], "7 EUR", "currencies"),
        (["5%", "0.07"], "0.07", "units"),
        (["4000.10", "4000.1", "5000"], "4000.10", "codes"),
        (["$5", "$1,200", "pending"], "pending", "no number"),
        (["5", "-", "7", "tbd"], "tbd", "no number"),
    ],
)
def test_a_column_that_is_nearly_numbers_names_the_cell_that_keeps_it_text(read, cells, cause, said):
    found, findings = read(cells)
    ((doubt,),) = [findings.doubts]
    assert (found, findings.text_because, doubt.column) == (cells, {"x": cause}, "x")
    assert said in doubt.text
    assert "?" not in doubt.text


def test_prices_that_differ_by_a_zero_are_no_codes(read):
    assert read(["2.50", "2.5"], "Unit price")[0] == [2.5, 2.5]


@pytest.mark.parametrize(
    ("cell", "delimiter", "beside", "value", "is_doubted"),
    [
        ("171,462", ",", "k", 171462, False),
        ("171,462", ",", "1.234,5", 171.462, True),
        ("171,462", ";", "3,5", 171.462, False),
        ("171,462", ";", "3.5", 171462, False),
        ("171,462", ";", "k", 171.462, True),
        ("171,462", "\t", "1,234,567", 171462, False),
        ("171,462", "\t", "k", 171462, True),
        ("$171,462", ";", "k", 171462, False),
        ("171.462", ",", "k", 171.462, False),
        ("171.462", ",", "1,2", 171.462, False),
        ("171.462", ";", "3,5", 171462, False),
        ("171.462", ";", "3.5", 171.462, False),
        ("171.462", ";", "k", "171.462", True),
    ],
)
def test_a_mark_before_three_digits_is_settled_by_the_whole_file(read, cell, delimiter, beside, value, is_doubted):
    found, findings = read([cell, cell], delimiter=delimiter, beside=beside)
    assert (found[0], any(doubt.column == "x" for doubt in findings.doubts)) == (value, is_doubted)
    assert not read([cell], delimiter=delimiter, beside=beside, options="?decimal=.")[1].doubts or beside != "k"


def test_a_dash_is_no_value_where_zero_would_be_wrong(read):
    assert read(["2025-01-31", "-"])[0] == [date(2025, 1, 31), None]
    assert read(["41", "-"], "age")[0] == [41, None]


@pytest.mark.parametrize(("name", "is_doubted"), [("Order date", True), ("paidOn", True), ("Sales to date", False)])
def test_serial_dates_are_warned_of(read, name, is_doubted):
    found, findings = read(["45658", "45689"], name)
    assert (found, any("serial" in doubt.text for doubt in findings.doubts)) == ([45658, 45689], is_doubted)


@pytest.mark.parametrize(
    "text",
    [
        'id, name, amount\n1, "Nut, M6", "1,200"\n',
        'id,name,amount,\n1,"Nut, M6",1200,\n',
        'id,name,amount,\n1,"Nut, M6",1200\n',
        'id,name,amount\n1,"Nut, M6",1200,\n',
        "id;name;amount;\r\n1;Nut, M6;1200;\r\n",
        'id,name,amount\r\r\n1,"Nut, M6",1200\r\r\n',
        '"id","\nname\u00a0",amount\n1,"Nut, M6",1200\n',
        "Parts, by size, 2025\nAcme, Inc.\nPrinted in May, by Bo\nid;name;amount\n1;Nut, M6;1200\n\nSource: us, them\n",
    ],
)
def test_spaces_and_spare_delimiters_change_nothing(tmp_path, text):
    (path := tmp_path / "t.csv").write_text(text, newline="")
    table, findings = read_file(path)
    assert (table.to_pylist(), findings.doubts) == ([{"id": 1, "name": "Nut, M6", "amount": 1200}], [])


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("x", ["1200", "900"], [1200, 900]),
        ("x", [900, "-", "$1,200.50", " "], [900.0, 0.0, 1200.5, None]),
        ("x", [0.25, "50%"], [0.25, 0.5]),
        ("x", [25, "50%"], ["25", "50%"]),
        ("x", [4000.1, "4000.10"], ["4000.1", "4000.10"]),
        ("x", [date(2025, 3, 4), "2025-03-05", "n/a"], [date(2025, 3, 4), date(2025, 3, 5), None]),
        ("zip", ["12345", "99501"], ["12345", "99501"]),
    ],
)
def test_text_in_a_sheet_is_read_with_the_numbers_around_it(tmp_path, name, cells, values):
    table, _ = read_file(workbook(tmp_path / "b.xlsx", S=[["k", name], *(["k", cell] for cell in cells)]))
    assert repr(table[name].to_pylist()) == repr(values)
