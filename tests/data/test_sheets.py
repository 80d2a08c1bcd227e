"""What only a workbook has: merged cells, hidden rows, formulas and formats. And what `tidy` changes."""

from datetime import date
from pathlib import Path
from zipfile import ZipFile

import pytest
import xlsxwriter

from planloom.data.files.formats import TableLocation, csv_tables, readers, uniting
from planloom.data.files.formats.options import FileOptions
from planloom.values.tables import to_rows
from tests.support.files import workbook


@pytest.fixture
def read(tmp_path):
    def read(rows, change, name="b.xlsx"):
        with xlsxwriter.Workbook(tmp_path / name) as book:
            sheet = book.add_worksheet()
            change(sheet, book)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    if cell is not None:
                        sheet.write(number, column, cell)
        table, findings = readers.read(TableLocation(tmp_path / name))
        return table.to_pydict(), findings

    return read


def merging(*ranges):
    return lambda sheet, _: [sheet.merge_range(cells, "") for cells in ranges]


def test_a_merged_label_fills_its_rows_and_a_merged_amount_counts_once(read):
    rows = [["region", "item", "freight"], ["North", "Nut", 5], [None, "Bolt"], ["South", "Nut", 7]]
    columns, findings = read(rows, merging("A2:A3", "C2:C3"))
    assert (columns["region"], columns["freight"], findings.doubts) == (["North", "North", "South"], [5, None, 7], [])


def test_merged_cells_say_how_far_a_name_reaches(read):
    rows = [["Report"], ["Name", "Address", None, None], [None, "City", "Street", "Team"], ["Ada", "Oslo", "High", "A"]]
    columns, findings = read(rows, merging("A1:D1", "A2:A3", "B2:C2"))
    assert (list(columns), findings.notes) == (["Name", "Address City", "Address Street", "Team"], ["Report"])


@pytest.mark.parametrize("name", ["b.xlsx", "b.xlsm"])
def test_hidden_rows_are_read_with_a_warning(read, name):
    columns, findings = read([["a", "n"], ["x", 1], ["y", 9]], lambda s, _: s.set_row(2, options={"hidden": 1}), name)
    assert columns["n"] == [1, 9]
    assert [doubt.text[-4:] for doubt in findings.doubts if "hidden" in doubt.text] == [": 3."]


def test_a_formula_has_its_saved_result_and_is_null_with_a_warning_if_it_has_none(read):
    columns, findings = read([["a", "n"], [2, "=A2*2"], [3, "=A3*2"]], lambda *_: None)
    assert columns["n"] == [None, None]
    assert "formula was never calculated are NULL: B2, B3" in findings.doubts[0].text

    def calculated(sheet, _):
        sheet.write_formula("B2", "=A2-2", None, 0)
        sheet.write_formula("B3", "=A3-2", None, 1)

    columns, findings = read([["a", "n"], [2], [3]], calculated)
    assert (columns["n"], findings.doubts) == ([0, 1], [])


def test_a_format_gives_the_unit_and_two_currencies_are_warned_of(read):
    def formatted(sheet, book):
        for cell, code in {"B2": "$#,##0", "C2": "0.0%", "D2": "[$€-407]0", "D3": "[$£-809]0", "B3": "0_€"}.items():
            sheet.write(cell, 1, book.add_format({"num_format": code}))

    _, findings = read([["k", "cost", "share", "price"], ["a"], ["b"]], formatted)
    assert findings.units == {"cost": "$", "share": "%"}
    assert [(doubt.column, "£, €" in doubt.text) for doubt in findings.doubts] == [("price", True)]


def test_an_old_workbook_reads_as_any_other():
    """The sheet has a title, a merged label, a hidden row, an error, a formula with no result, and a total."""
    table, findings = readers.read(TableLocation(Path(__file__).with_name("two_sheets.xls"), "Sé"))
    assert table.select(["region", "sales"]).to_pydict() == {"region": ["North", "North"], "sales": [10, 20]}
    places = [doubt.text.rpartition(": ")[2] for doubt in findings.doubts]
    assert (findings.notes, places) == (["Title"], ['row 5 ("Total").', "D3 (#DIV/0!).", "C3.", "4."])


def test_an_open_document_sheet_reads_as_any_other(declare, tmp_path):
    def text(value, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{value}</text:p></table:table-cell>'

    def row(first, number, more=""):
        cell = f'<table:table-cell office:value-type="currency" office:currency="EUR" office:value="{number}"/>'
        return f"<table:table-row {more}>{first}{cell}</table:table-row>"

    rows = f"<table:table-row>{text('region')}{text('sales')}</table:table-row>"
    rows += row(text("North", 'table:number-rows-spanned="2"'), 10)
    rows += row("<table:covered-table-cell/>", 20, 'table:visibility="collapse"') + row(text("Total"), 30)
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    with ZipFile(path := tmp_path / "b.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="S">{rows}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    result = declare(b=path).result("FROM b")
    assert result.table.to_pydict() == {"region": ["North", "North"], "sales": [10, 20]}
    assert [doubt.kind for doubt in result.doubts] == ["Total rows were set aside", "Hidden rows are read"]
    assert readers.read(TableLocation(path))[1].units == {"sales": "EUR"}


@pytest.mark.parametrize(
    ("text", "is_table"),
    [
        ("name\tcity\nAda\tOslo\n", True),
        ("Report\n\nitem|n\nNut|1\nBolt|2\n", True),
        ("id, n\n1, 2\n3, 4\n", True),
        ("Dear Ada, hello.\nThank you, and goodbye.\n", False),
        ("Notes\nWe met, as planned, at ten.\nIt rained.\nPrices rose by 1,200 in May.\nThe end.\n", False),
        ("2025-01-01 10:00:00,123 INFO started\n2025-01-01 10:00:01,456 INFO stopped\n", False),
        ("one\ntwo\n", False),
        ("", False),
    ],
)
def test_a_text_file_is_a_table_unless_it_is_prose(tmp_path, text, is_table):
    (path := tmp_path / "a.txt").write_text(text)
    assert csv_tables.holds_table(path) == is_table


@pytest.mark.parametrize(
    ("text", "rows", "difference"),
    [
        ("a,n\nx,10\ny,20\nTotal,30\n", 3, "2 rows, not 3, without totals"),
        ("a,n\nx,$5\n", 1, 'column "n" would have another type'),
        ("a, b\nx, y\n", 1, 'column "b" would have other values'),
        ("2025-01-01,5\n2025-01-02,6\n", 1, "column_1, column_2"),
        ("a,n\nx,1\n\nb,m\ny,2\n", 3, "2 tables"),
    ],
)
def test_untidied_a_file_can_say_where_tidying_would_differ(tmp_path, text, rows, difference):
    (path := tmp_path / "a.csv").write_text(text)
    for compares in (False, True):
        table, findings = readers.read(TableLocation(path, options=FileOptions(tidy=False, compare_tidy=compares)))
        assert (table.num_rows, any(difference in doubt.text for doubt in findings.doubts)) == (rows, compares)


@pytest.mark.parametrize(
    ("files", "values", "doubt"),
    [
        ({"a.csv": "k,x\na,01/02/2025", "b.csv": "K,X\nb,13/02/2025"}, [date(2025, 2, 1), date(2025, 2, 13)], None),
        ({"a.csv": "k,x\na,1234", "b.csv": "k,x\nb,0123"}, ["1234", "0123"], None),
        ({"a.csv": "k;x\na;1,5", "b.csv": "k,x\nb,2.5"}, [1.5, 2.5], None),
        ({"a.csv": "k,x\na,$5", "b.csv": "k,x\nb,€5"}, ["$5", "€5"], "currencies"),
        ({"a.csv": "k,x\na,1", "b.csv": "k,x\nb,20\nTotal,20"}, [1, 20], "In b.csv: Rows that total"),
        ({"a.csv": "k,y\na,1", "b.csv": "k,y,x\nb,1,2"}, [None, 2], '"x" is not in a.csv'),
        ({"a.xlsx": [["k", "x"], ["a", 1.5]], "b.xlsx": [["k", "x"], ["b", "-"]]}, [1.5, 0], None),
        ({"a.xlsx": [["k", "x"], ["a", 1.5]], "b.csv": "k,x\nb,(2)"}, [1.5, -2], None),
        ({"a.json": '[{"x": 1}]', "b.json": '[{"x": 2.5}]'}, [1, 2.5], None),
        ({"a.json": '[{"x": 1}]', "b.json": '[{"x": "b"}]'}, ["1", "b"], "different types"),
    ],
)
def test_like_shaped_files_are_typed_together(tmp_path, files, values, doubt):
    for name, content in files.items():
        workbook(tmp_path / name, S=content) if name.endswith("xlsx") else (tmp_path / name).write_text(content)
    findings = uniting.write({name: TableLocation(tmp_path / name) for name in files}, tmp_path / "all.parquet")
    rows = to_rows(readers.read(TableLocation(tmp_path / "all.parquet"))[0])
    assert [(row["x"], row["filename"]) for row in rows] == list(zip(values, files, strict=True))
    assert [doubt in each.text for each in findings.doubts] == [True] * bool(doubt)
