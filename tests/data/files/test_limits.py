import gzip
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from planloom.errors import ToolError, UsageError
from tests.support.files import files_in, zipped

MB = 2**20


def far_corner(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a"), sheet.write("XFD1048576", 1)


def one_text_in_every_cell(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column("A1", ["x" * 32_000] * 20_000)


def repeated_rows(path):
    spaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in ("office", "table")
    )
    cell = '<table:table-cell table:number-columns-repeated="1000" office:value-type="float" office:value="1"/>'
    sheet = f'<table:table table:name="S"><table:table-row table:number-rows-repeated="90000">{cell}</table:table-row>'
    body = f"<office:body><office:spreadsheet>{sheet}</table:table></office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")


def written(content):
    return lambda path: files_in(path.parent, {path.name: content()})


PAST_LIMITS = {
    "wide.csv": (written(lambda: "x," * 20_000 + "\n"), "16,384 columns"),
    "line.csv": (written(lambda: "a,b\n1," + "x" * 17 * MB), "16 MB"),
    "cell.csv": (written(lambda: 'a,b\n1,"' + ("x" * 1023 + "\n") * 17 * 1024 + '"\n'), "longer than the limit"),
    "wide.json": (written(lambda: json.dumps([{f"k{n}": 1} for n in range(20_000)])), "16,384 columns"),
    "sparse.json": (written(lambda: json.dumps([{f"k{n}": 1} for n in range(9_000)])), "memory_mb"),
    "many.json": (written(lambda: "[" + "{}," * MB + "{}]"), "memory_mb"),
    "deep.json": (written(lambda: '[{"a":' + "[" * 101 + "]" * 101 + "}]"), "100 levels"),
    "deeper.jsonl": (written(lambda: '{"a":' * 50_000), "100 levels"),
    "bomb.csv.gz": (written(lambda: gzip.compress(b"1\n" * MB, 1) * 40), "Unpacked.*memory_mb"),
    "bomb.zip": (written(lambda: zipped({"a.csv": "1\n" * 33 * MB})), "Unpacked.*memory_mb"),
    "wide.parquet": (lambda path: pq.write_table(pa.table({f"c{n}": [1] for n in range(16_385)}), path), "columns"),
    "corner.xlsx": (far_corner, "memory_mb"),
    "repeated.xlsx": (one_text_in_every_cell, "memory_mb"),
    "repeated.ods": (repeated_rows, "memory_mb"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PAST_LIMITS)
def test_a_file_past_a_limit_is_refused_by_its_name(make_engine, tmp_path, name):
    write, limit = PAST_LIMITS[name]
    write(tmp_path / name)
    engine = make_engine(sources={"t": tmp_path / name}, memory_mb=64)
    with pytest.raises(ToolError, match=limit):
        engine.sql("SELECT count(*) FROM t")
    with pytest.raises(UsageError, match=limit):
        engine.artifacts.put("t", tmp_path / name)


def test_a_parquet_file_of_huge_cells_is_sampled_in_part_and_not_imported(make_engine, tmp_path):
    cells = pa.DictionaryArray.from_arrays([0] * 10_000, ["x" * MB])
    pq.write_table(pa.table({"a": cells}), path := tmp_path / "a.parquet", store_schema=False)
    engine = make_engine(sources={"t": path}, memory_mb=64)
    (table,) = engine.catalog().sources[0].tables
    assert (table.row_count, table.sampled_rows < 100) == (10_000, True)
    with pytest.raises(UsageError, match="memory_mb"):
        engine.artifacts.put("t", path)


def test_reading_outside_a_run_obeys_wall_seconds(make_engine, tmp_path):
    path = files_in(tmp_path, {"a.jsonl": '{"a": 1}\n' * 50_000}) / "a.jsonl"
    engine = make_engine(sources={"t": path}, wall_seconds=0.001)
    (source,) = engine.catalog().sources
    assert "wall_seconds" in (source.problem or source.tables[0].problem)
    with pytest.raises(UsageError, match="wall_seconds"):
        engine.artifacts.put("t", path)
