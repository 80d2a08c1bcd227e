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

ROWS = [{"n": -5, "name": 'é, "b"\nc'}, {"n": None, "name": "d"}]
FORMULAS = ["=1+1", "+1", "-5", "@SUM(A1)", "\t=1", "\r=1", " =1"]


def sheet(path):
    """Each cell in order: text as str, and a number as float."""
    with zipfile.ZipFile(path) as book:
        root = ElementTree.fromstring(book.read("xl/worksheets/sheet1.xml"))
    assert not root.findall(".//{*}f") + root.findall(".//{*}hyperlink")
    cells = [(cell.get("t"), "".join(cell.itertext())) for cell in root.findall(".//{*}c")]
    return [text if kind == "inlineStr" else float(text) for kind, text in cells]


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
        (Decimal("0.1234567890123456"), "0.1234567890123456"),
        (Decimal("1.50"), 1.5),
        (float("nan"), "nan"),
        (datetime(2020, 1, 1, tzinfo=UTC), "2020-01-01T00:00:00+00:00"),
        (datetime(2020, 1, 1, microsecond=1), "2020-01-01T00:00:00.000001"),
        (datetime(2020, 1, 1, 12), 43831.5),
        (date(1899, 1, 1), "1899-01-01"),
    ]
    table = engine.artifacts.put("t", [{f"c{n}": value for n, (value, _) in enumerate(cases)}])
    assert sheet(table.export(tmp_path / "t.xlsx"))[len(cases) :] == [cell for _, cell in cases]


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
