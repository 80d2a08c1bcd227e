import csv
import io
import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from planloom.artifacts.export import WRITERS
from planloom.errors import UsageError
from planloom.interfaces.cli import main
from tests.support.server import serving

ROWS = [{"n": -5, "name": 'é, "b"\nc'}, {"n": None, "name": "d"}]
FORMULAS = ["=1+1", "+1", "-5", "@SUM(A1)", "\t=1", "\r=1", " =1"]


def sheet(path):
    """Each cell in order: text as str, and a number as float."""
    with zipfile.ZipFile(path) as book:
        root = ElementTree.fromstring(book.read("xl/worksheets/sheet1.xml"))
    assert not root.findall(".//{*}f") + root.findall(".//{*}hyperlink")
    cells = [(cell.get("t"), "".join(cell.itertext())) for cell in root.findall(".//{*}c")]
    return [text if kind == "inlineStr" else float(text) for kind, text in cells]


def looks(path):
    """Each column's width, the number format of each cell of the first row, and the frozen pane."""
    with zipfile.ZipFile(path) as book:
        root, styles = (ElementTree.fromstring(book.read(f"xl/{n}.xml")) for n in ("worksheets/sheet1", "styles"))
    codes = {"0": "General", "1": "0", "3": "#,##0", "4": "#,##0.00"}
    codes |= {each.get("numFmtId"): each.get("formatCode") for each in styles.findall(".//{*}numFmt")}
    by_style = [codes[each.get("numFmtId")] for each in styles.find("{*}cellXfs")]
    spans = [(int(c.get("max")) - int(c.get("min")) + 1, float(c.get("width"))) for c in root.findall(".//{*}col")]
    formats = [by_style[int(cell.get("s", 0))] for cell in root.findall(".//{*}row")[1]]
    return [int(width) for count, width in spans for _ in range(count)], formats, root.find(".//{*}pane").attrib


def test_a_table_reads_back_from_each_format(engine, tmp_path):
    export = engine.artifacts.put("t", ROWS).export
    assert json.loads(export(tmp_path / "t.JSON").read_text()) == ROWS
    assert list(map(json.loads, export(tmp_path / "t.jsonl").read_text().splitlines())) == ROWS
    assert pq.read_table(export(tmp_path / "t.parquet")).to_pylist() == ROWS
    assert sheet(export(tmp_path / "t.xlsx")) == ["n", "name", -5, ROWS[0]["name"], "d"]
    assert export(tmp_path / "t.csv").read_bytes().decode() == 'n,name\r\n-5,"é, ""b""\nc"\r\n,d\r\n'


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_writer_leaves_its_file_open(suffix):
    file = io.BytesIO()
    WRITERS[suffix](pa.table({"a": [1]}), file)
    assert file.getvalue()


def test_csv_marks_formulas_as_text_and_leaves_numbers(engine, tmp_path):
    rows = [{"=h": text, "f": -1.5, "d": Decimal("-2.50")} for text in FORMULAS]
    with engine.artifacts.put("t", rows).export(tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=h", "f", "d"], *([f"'{text}", "-1.5", "-2.50"] for text in FORMULAS)]


def test_xlsx_text_is_never_a_formula_a_link_or_markup(engine, tmp_path):
    texts = ["=1+1", "{=1}", "https://example.com", "007", "<r>a & <b></r>"]
    assert sheet(engine.artifacts.put("t", [{"=h": t} for t in texts]).export(tmp_path / "t.xlsx")) == ["=h", *texts]


def test_xlsx_holds_as_text_what_a_sheet_would_change(engine, tmp_path):
    cases = [
        (10**15 + 1, "1000000000000001"),
        (10**15 - 1, 10**15 - 1),
        (0.1 + 0.2, 0.1 + 0.2),
        (Decimal("33.3333333333333333"), 100 / 3),
        (Decimal("1234567890123456.78"), "1234567890123456.78"),
        (Decimal("1.50"), 1.5),
        (float("nan"), "nan"),
        (datetime(2020, 1, 1, tzinfo=UTC), "2020-01-01T00:00:00+00:00"),
        (datetime(2020, 1, 1, microsecond=1), "2020-01-01T00:00:00.000001"),
        (datetime(2020, 1, 1, 12), 43831.5),
        (date(1899, 1, 1), "1899-01-01"),
    ]
    table = engine.artifacts.put("t", [{f"c{n}": value for n, (value, _) in enumerate(cases)}])
    assert sheet(table.export(tmp_path / "t.xlsx"))[len(cases) :] == [cell for _, cell in cases]


def test_a_workbook_has_even_decimals_fitting_widths_and_a_frozen_header(engine, tmp_path):
    columns = {
        "year": ([2024, 2025], "0", 10),
        "price": ([195.1, 1234567.06], "#,##0.00", 15),
        "exact": ([Decimal("1.500"), None], "#,##0.000", 10),
        "mean": ([Decimal("33.3333333333333333"), Decimal("10.5")], "#,##0.00", 10),
        "share": ([1 / 3, 1 / 30], "#,##0.0000", 10),
        "p": ([0.5, 2.1e-15], "General", 13),
        "at": ([datetime(2025, 1, 31, 9), None], "yyyy-mm-dd hh:mm:ss", 21),
        "a rather long heading": (["a", "b"], "General", 23),
        "note": (["a", "long " * 100], "General", 62),
    }
    rows = [{name: cells[n] for name, (cells, *_) in columns.items()} for n in (0, 1)]
    widths, formats, pane = looks(engine.artifacts.put("t", rows).export(tmp_path / "t.xlsx"))
    assert list(zip(formats, widths, strict=True)) == [tuple(look) for _, *look in columns.values()]
    assert (pane["state"], pane["ySplit"]) == ("frozen", "1")


def test_a_csv_for_excel_keeps_text_as_text(engine, tmp_path):
    converted = [*FORMULAS, "007", "1-2", "1E5", "12:30 pm", "MARCH1", "3 Jan", "true", "#N/A", "(5)", "$5", "1,5"]
    plain = ["Zoë", 'a;=1,"b"\nc', "May", "Room 12", "A1", "e", "#5 on the list", "1" * 50_000 + "x"]
    path = engine.artifacts.put("t", [{"=h": text} for text in converted + plain]).export(
        tmp_path / "t.csv", excel=True
    )
    with path.open(newline="", encoding="utf-8-sig") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'=h", *(f"'{text}" for text in converted), *plain]


def test_a_csv_for_excel_is_the_same_from_python_the_command_and_the_server(engine, tmp_path, monkeypatch):
    row = {"name": "Zoë", "sum": Decimal("-1.50"), "at": datetime(2025, 1, 31, 9), "ok": True, "id": 10**16, "no": None}
    table = engine.artifacts.put("t", [row])
    written = (
        '\ufeff"name","sum","at","ok","id","no"\r\n"Zoë",-1.50,2025-01-31 09:00:00,TRUE,"\'10000000000000000",\r\n'
    )
    assert table.export(tmp_path / "t.csv", excel=True).read_bytes() == written.encode()
    european = written.replace(",", ";").replace(".", ",").encode()
    monkeypatch.chdir(tmp_path / "workspace")
    assert main(["artifacts", "export", "t", "t.csv", "--excel", "--decimal", ","]) == 0
    assert (tmp_path / "workspace" / "t.csv").read_bytes() == european
    with serving(engine) as client:
        assert client.get("/v1/artifacts/t/download?excel=true&decimal=,").content == european
        for refused in ("excel=true&format=json", "decimal=,", "excel=true&decimal=x"):
            assert client.get(f"/v1/artifacts/t/download?{refused}").status_code == 422


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        ([{"a": "x" * 32_768}], "t.xlsx", 'Row 1 of the column "a" has 32,768 characters'),
        (pa.table({"a": pa.repeat(True, 2**20)}), "t.xlsx", "1,048,576 rows"),
        (ROWS, "t.doc", "one of .csv"),
        ("words", "t.xlsx", "is text"),
    ],
)
def test_a_refused_export_leaves_the_old_file(engine, tmp_path, data, name, message):
    path = tmp_path / "out" / name
    path.parent.mkdir()
    path.write_text("old")
    with pytest.raises(UsageError, match=message):
        engine.artifacts.put("t", data).export(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_missing_folder_is_named(engine, tmp_path):
    with pytest.raises(UsageError, match=r"absent/t\.csv can't be written"):
        engine.artifacts.put("t", ROWS).export(tmp_path / "absent" / "t.csv")


def test_the_command_exports_the_version_asked_for(engine, tmp_path, monkeypatch):
    engine.artifacts.put("note", "=first é")
    engine.artifacts.put("note", "second")
    monkeypatch.chdir(tmp_path / "workspace")
    assert main(["artifacts", "export", "note", "note.md", "--version", "1"]) == 0
    assert (tmp_path / "workspace" / "note.md").read_text() == "=first é"
