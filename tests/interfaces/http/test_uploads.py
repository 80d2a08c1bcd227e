"""Files sent to the server become artifacts, or are refused in the sender's own terms."""

import gzip
import io
import tempfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.support.server import serving


@pytest.fixture
def engine(make_engine, script):
    return make_engine(model=script.model, max_value_mb=4, memory_mb=256)


@pytest.fixture
def upload(engine, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    with serving(engine, max_upload_mb=1) as client:
        monkeypatch.setattr(tempfile, "tempdir", str(scratch))

        def put(filename, content, **params):
            response = client.put("/v1/artifacts/up", params={"filename": filename, **params}, content=content)
            assert "scratch" not in response.text
            assert "planloom-upload" not in response.text
            return response

        yield put
    assert list(scratch.glob("planloom-upload*")) == []


def workbook_bytes(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for place, value in cells.items():
                sheet.write(place, value)
    return file.getvalue()


def refusal(response):
    return response.status_code, response.json()["error"]["message"]


def test_an_uploaded_table_is_in_the_planners_brief(engine, upload, script):
    made = upload("../../Q1 #2?.CSV", "owner,due\nAda,01/02/2024\n", title="Invoices owed").json()
    assert (made["version"], made["row_count"], made["thread"]) == (1, 1, None)
    (warning,) = made["warnings"]
    assert warning.startswith('../../Q1 #2?.CSV: Column "due" is text')
    script("<answer>Seen.</answer>")
    engine.ask("Who owes us?")
    assert all(words in script.prompts[-1] for words in ("Invoices owed", "due", "Ada"))


def test_options_settle_how_a_file_is_read(engine, upload, script):
    script("<answer>Seen.</answer>")
    thread = engine.ask("Hello?").thread
    options = {"dates": "day-first", "decimal": ",", "delimiter": "|", "encoding": "cp1250", "header_row": 2}
    content = "Title\nday|sum|a&b/?|c\n01/02/2024|1,5|7|č\n".encode("cp1250")
    assert upload("a.csv", content, text=["a&b/?", "c"], thread=thread, **options).json()["warnings"] == []
    (row,) = engine.artifacts.get("up", thread=thread).rows()
    assert (str(row.pop("day")), row) == ("2024-02-01", {"sum": 1.5, "a&b/?": "7", "c": "č"})


@pytest.mark.slow
def test_a_workbook_of_several_sheets_asks_for_one(engine, upload):
    book = workbook_bytes(North={"A1": "n", "A2": 1}, South={"A1": "n", "A2": 2})
    status, message = refusal(upload("book.xlsx", book))
    assert (status, message.startswith("book.xlsx can't"), '"sheet=North"' in message) == (422, True, True)
    assert upload("book.xlsx", book, sheet="South").status_code == 200
    assert engine.artifacts.get("up").rows() == [{"n": 2}]


@pytest.mark.slow
def test_json_keeps_its_exact_values(engine, upload):
    upload("a.json", '[{"n": 123456789012345678901234567890123456789012, "more": {"a": [1]}}]').raise_for_status()
    assert engine.artifacts.get("up").rows() == [{"n": 123456789012345678901234567890123456789012, "more": {"a": [1]}}]


def test_a_text_file_becomes_a_text(upload):
    for encoding, warnings in (("utf-8-sig", 0), ("utf-16", 0), ("cp1252", 1)):
        made = upload("notes.md", "# Café".encode(encoding)).json()
        assert (made["kind"], made["text"], len(made["warnings"])) == ("text", "# Café", warnings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("filename", "content", "params", "words"),
    [
        ("a.exe", b"MZ", {}, "no known format"),
        ("csv", b"a\n1", {}, "no known format"),
        ("a.csv", b"", {}, "empty"),
        ("a.csv", b'a,b\n1,2\n1,2,3\n1,"2', {}, "line"),
        ("a.csv", b"a\n1", {"sheet": "x"}, "no sheets"),
        ("a.xlsx", b"PK", {"sheet": "../a.csv"}, "sheet's name"),
        ("a.xlsx", b"not a workbook", {}, "no xlsx workbook"),
        ("a.parquet", b"not parquet", {}, "Parquet"),
        ("a.json", b"[" * 100_000, {}, ""),
        ("a.txt", b"\x89PNG\0\0", {}, "not text"),
        ("a.txt", b"a", {"encoding": "rot13"}, "not text"),
        ("a.txt", b"a", {"dates": "day-first"}, "doesn't apply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_by_its_own_name(engine, upload, filename, content, params, words):
    status, message = refusal(upload(filename, content, **params))
    assert status == 422
    assert message.startswith(f"{filename} can't be imported. ")
    assert words in message
    assert engine.artifacts.list() == []


@pytest.mark.slow
def test_a_small_file_that_unfolds_beyond_the_limits_is_refused(engine, upload):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(8 * 2**20))
    pq.write_table(pa.table({"n": pa.repeat(0, 2_000_000)}), repeated := io.BytesIO())
    far_apart = workbook_bytes(Sheet={"A1": "n", "CU1000000": 1})
    for filename, content in (("a.xlsx", packed.getvalue()), ("a.parquet", repeated.getvalue()), ("a.xlsx", far_apart)):
        status, message = refusal(upload(filename, content))
        assert (status, "Unpacked" in message) == (413, True)
    assert engine.artifacts.list() == []


def test_a_body_over_the_limit_stores_nothing(engine, upload):
    assert upload("a.txt", iter([b"a" * 2**19, b"a" * 2**19, b"a"])).status_code == 413
    assert engine.artifacts.list() == []


def test_an_unknown_thread_takes_no_upload(upload):
    assert upload("a.txt", "a", thread="thread_0").status_code == 404


@pytest.mark.slow
def test_a_packed_upload_is_tidied_unless_it_says_not_to_be(upload):
    packed = gzip.compress(b"item,amount\na,10\nb,20\nc,5\nTotal,35\n")
    tidied, untidied = upload("a.csv.gz", packed).json(), upload("a.csv.gz", packed, tidy=False).json()
    assert (tidied["row_count"], untidied["row_count"], untidied["warnings"]) == (3, 4, [])
    assert tidied["warnings"][0].startswith("a.csv.gz: ")


@pytest.mark.slow
def test_a_preview_stores_nothing_and_names_tables_that_an_upload_then_takes(engine):
    stacked = b"item,cost\nPens,$5.50\nInk,$7.00\n\nname,age,city\nAda,36,Oslo\nBo,41,Lima\n"
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("costs.csv", "item,cost\nPens,$5.50\n")
        archive.writestr("staff/people.csv", "name,age,city\nAda,36,Oslo\n")
    with serving(engine, max_body_mb=0.00001) as client:
        for filename, content in (("Q1 report.csv", stacked), ("all.zip", packed.getvalue())):
            response = client.post("/v1/uploads/preview", params={"filename": filename}, content=content)
            assert "planloom-upload" not in response.text
            preview = response.json()
            assert [column["unit"] for column in preview["table"]["columns"]] == [None, "$"]
            assert preview["table"]["rows"][0][0] == "Pens"
            assert engine.artifacts.list() == []

            chosen = {"filename": filename, "sheet": preview["sheets"][-1]}
            client.put("/v1/artifacts/up", params=chosen, content=content).raise_for_status()
            assert engine.artifacts.get("up").rows()[0] == {"name": "Ada", "age": 36, "city": "Oslo"}
            engine.artifacts.delete("up")


@pytest.mark.slow
def test_a_preview_lists_the_sheets_although_the_first_cannot_be_read_as_asked(engine):
    book = workbook_bytes(North={"A1": "n", "A2": 1}, South={"A3": "n", "A4": 2})
    with serving(engine) as client:
        preview = client.post("/v1/uploads/preview?filename=b.xlsx&header_row=3", content=book).json()
    assert (preview["sheets"], preview["table"]) == (["North", "South"], None)
    assert preview["problem"].startswith("b.xlsx can't be imported. ")
    assert "delimiter" not in preview["options"]
