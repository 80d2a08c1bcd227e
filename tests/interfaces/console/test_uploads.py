"""A file is seen as it will be read before it is stored, and is stored only if the person says so."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.files import workbook
from tests.support.waiting import until

STATEMENT = 'Sales in March\n\ncity,amount,share\nOslo,$195.10,12.5%\nLima,"$1,523.06",87.5%\nTotal,"$1,718.16",100%\n'


def choose(console, name, text=None):
    if text is not None:
        Path(name).write_text(text)
    console.page.get_by_label("File", exact=True).set_input_files(name)


def preview(page):
    return page.get_by_role("region", name="Preview")


def test_each_sheet_is_previewed_and_stored_under_a_name_of_its_own(console, page, tmp_path):
    engine = console.start()
    book = workbook(tmp_path / "book.xlsx", North=[["code"], ["0012"]], South=[["code"], [7]])
    for sheet, cell in (("North", "0012"), ("South", "7")):
        console.visit("/artifacts")
        console.press("Upload a file")
        choose(console, book)
        expect(page.get_by_label("Sheet or table").get_by_role("option")).to_have_text(["North", "South"])
        page.get_by_label("Sheet or table").select_option(sheet)
        expect(preview(page)).not_to_have_attribute("aria-busy", "true")
        expect(preview(page).get_by_role("cell")).to_have_text([cell])
        expect(page.get_by_label("Name")).to_have_value(f"book_{sheet.lower()}")
        assert len(engine.artifacts.list()) == (sheet == "South")
        console.press("Upload")
        expect(page.get_by_role("heading", level=1)).to_have_text(f"book.xlsx: {sheet}")

    console.visit("/artifacts")
    console.press("Upload a file")
    page.get_by_label("Name").fill("book_north")
    choose(console, "other.csv", "n\n1\n")
    expect(preview(page).get_by_role("cell")).to_have_text(["1"])
    console.press("Upload")
    expect(page.get_by_role("dialog", name='"book_north" is in use')).to_contain_text("book.xlsx: North")
    console.press("Cancel")
    expect(page.get_by_text("Choose another name")).to_be_visible()
    assert engine.artifacts.get("book_north").rows() == [{"code": "0012"}]


def test_a_preview_names_the_forms_own_fields_and_follows_them(console, page):
    engine = console.start()
    console.visit("/artifacts")
    console.press("Upload a file")
    console.expect_refusal(422)
    choose(console, "empty.csv", "")
    expect(preview(page)).to_contain_text("The file is empty.")
    expect(preview(page)).not_to_contain_text("request")

    choose(console, "due.csv", "a,b\nowner,due\nAda,01/02/2024\n")
    expect(preview(page).get_by_role("table")).to_be_visible()
    if not page.get_by_label("Header row").is_visible():
        page.get_by_text("How to read it").click()
    page.get_by_label("Header row").fill("2")
    page.get_by_label("Header row").blur()
    expect(preview(page).locator(".notice.warn")).to_contain_text('Set "Dates"')
    expect(preview(page)).not_to_contain_text("after the path")
    console.look("upload")
    page.get_by_label("Dates").select_option("day-first")
    expect(preview(page).get_by_role("cell")).to_have_text(["Ada", "2024-02-01"])

    page.get_by_label("Name").fill("a/b")
    console.press("Upload")
    expect(page.get_by_text("A name can have up to 128 letters")).to_be_visible()
    page.get_by_label("Name").fill("due")
    console.press("Upload")
    expect(page.get_by_role("heading", level=1)).to_have_text("due.csv")
    assert str(engine.artifacts.get("due").rows()[0]["due"]) == "2024-02-01"


def test_cancel_stops_an_upload_that_the_server_is_reading(console, page, tmp_path, monkeypatch):
    engine = console.start()
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    console.visit("/artifacts")
    console.press("Upload a file")
    choose(console, "many.csv", "n,text\n" + "".join(f"{n},$ {n}\n" for n in range(100_000)))
    expect(preview(page).get_by_role("table")).to_be_visible()
    with page.expect_request(lambda request: request.method == "PUT"):
        console.press("Upload")
    until(lambda: list(scratch.glob("*/request.json")))
    page.keyboard.press("Escape")
    until(lambda: not list(scratch.glob("planloom-upload*")))
    assert engine.artifacts.list() == []


def test_uploads_outlast_an_answers_arrival_share_one_mention_and_are_in_the_catalog(console, page, planner):
    engine = console.start(model=planner.model)
    planner.may_reply.clear()
    planner.will(answer="Hello.")
    console.ask("Hello?")
    expect(page.locator(".turn .working")).to_be_visible()
    console.press("Upload a file")
    choose(console, "a.csv", "refund\n1\n")
    planner.may_reply.set()
    expect(page.get_by_text("Hello.", exact=True)).to_be_visible()
    console.press("Upload")
    box = page.get_by_label("Ask a follow-up")
    expect(box).to_have_value('In the table "a": ')
    page.keyboard.type("how much?")
    console.press("Upload a file")
    choose(console, "b.csv", "n\n1\n")
    console.press("Upload")
    expect(box).to_have_value('In the tables "a" and "b": how much?')

    engine.artifacts.put("c", [{"refunded": 1}])
    console.press("Catalog")
    page.get_by_label("Find a table or column").fill("refund")
    expect(page.locator("summary code")).to_have_text(["artifacts.c", "artifacts.a"])


def test_a_files_units_go_with_its_numbers_into_its_preview_its_table_and_the_catalog(console, page):
    Path("march.csv").write_text(STATEMENT)
    engine = console.start(sources={"march": "march.csv"})
    cells = ["Oslo", "$195.10", "12.5%", "Lima", "$1,523.06", "87.5%"]
    console.visit("/artifacts")
    console.press("Upload a file")
    choose(console, "march.csv")
    expect(preview(page).get_by_role("cell")).to_have_text(cells)
    expect(preview(page)).to_contain_text("Sales in March")
    console.look("upload-units")
    console.press("Upload")
    expect(page.get_by_role("heading", level=1)).to_have_text("march.csv")
    expect(page.get_by_role("cell")).to_have_text(cells)

    plan = 'store_table_artifact("t", "T", run_sql("SELECT sum(amount) AS total, count(amount) AS n FROM march"))'
    console.visit(f"/runs/{engine.run(plan).id}")
    expect(page.get_by_role("cell")).to_have_text(["$1,718.16", "2"])

    console.press("Catalog")
    source = page.get_by_role("region", name="march")
    expect(source.locator(".notice.plain")).to_contain_text("Sales in March")
    expect(source.locator(".notice.warn")).to_contain_text("Total")
    expect(source.get_by_role("row", name="amount").locator(".badge")).to_have_text("$")
    expect(source.get_by_role("row", name="amount")).to_contain_text("$195.10")
    console.look("catalog")


ADVICE = {
    "A guess. Advice: Add ?header_row=3 after the path to confirm.": 'A guess. Set "Header row" to 3 to confirm.',
    'Add "?decimal=," after the path to confirm that, or ?text=Net sales to keep it as text.': (
        'Set "Decimals" to confirm that, or "Keep as text" to keep it as text.'
    ),
    "Check them, ?dates= and ?decimal=, or add ?text=a b after the path.": (
        'Check them, "Dates" and "Decimals", or set "Keep as text".'
    ),
    "Save it as UTF-8, or add ?encoding=NAME after the path.": 'Save it as UTF-8, or set "Encoding".',
    "Row 9 is empty. Set ?header_row= to the row of names.": 'Row 9 is empty. Set "Header row" to the row of names.',
    'Name one of North, South, as "sheet=North".': 'Name one of North, South, under "Sheet or table".',
}


def test_advice_about_a_path_becomes_advice_about_the_form(console, page):
    console.start()
    reword = "async texts => texts.map((await import('/console/lib/messages.js')).forTheForm)"
    assert page.evaluate(reword, list(ADVICE)) == list(ADVICE.values())
