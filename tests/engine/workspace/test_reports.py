"""A run or an answer as one page, or one workbook."""

import re
import zipfile
from html.parser import HTMLParser

import pytest
from python_calamine import CalamineWorkbook

from planloom import NotFoundError, UsageError, action
from planloom.interfaces.cli.app import main

WEEKLY = '''"""Weekly sales."""
rows = [{"city": param("city", "Oslo"), "total": 5}]
store_table_artifact("sales", "Sales by city", rows)
store_text_artifact("remark", "A remark", "Two\\nlines")
print("All counted")
'''
CHART = "store_chart_artifact('trend', 'Trend', {'mark': 'bar', 'encoding': {'x': {'field': 'city'}}}, rows)\n"
HOSTILE = [
    "<script>alert(1)</script>",
    '=HYPERLINK("http://example.com")',
    "![x](http://example.com/x.png)",
    "{{ 7*7 }}",
]


@action
def send() -> None:
    """Send it."""


def sheets(path):
    book = CalamineWorkbook.from_path(path)
    return {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_a_report_has_its_own_runs_versions_however_many_have_come_since(engine, tmp_path):
    first = engine.run(WEEKLY + CHART)
    engine.run(WEEKLY + CHART, params={"city": "Lima"})

    page = Page(engine.report(first.id, tmp_path / "report.html"))
    for expected in ("Weekly sales.", "Sales by city", 'city = "Oslo"', "Two\nlines", "All counted"):
        assert expected in page.text
    assert "Lima" not in page.text
    assert [address[:19] for address in page.addresses] == ["data:image/svg+xml;"]

    book = sheets(path := engine.report(first.id, tmp_path / "report.xlsx"))
    assert list(book) == ["Report", "sales", "trend"]
    assert book["sales"] == book["trend"] == [["city", "total"], ["Oslo", 5]]
    assert ["Output", "All counted"] in book["Report"]
    assert "xl/media/image1.png" in zipfile.ZipFile(path).namelist()


def test_an_answers_report_has_each_artifact_once_where_it_is_cited(make_engine, script, tmp_path):
    engine = make_engine(model=script.model, router=False)
    cited = '<artifact identifier="sales"/>'
    script(f"<plan>\n{WEEKLY}</plan>", f"<answer>**Before** {cited} between {cited} after</answer>")
    answer = engine.ask("How were sales?")

    page = Page(engine.report(answer.id, tmp_path / "report.html"))
    headings = re.findall(
        "How were sales|Before|Sales by city|between|after|A remark", page.text.split("How it was")[0]
    )
    assert headings[1:] == ["How were sales", "Before", "Sales by city", "between", "after", "A remark"]
    assert list(sheets(engine.report(answer.id, tmp_path / "report.xlsx"))) == ["Report", "sales"]


def test_data_stays_text_in_the_page_and_the_workbook(make_engine, script, tmp_path):
    engine = make_engine(model=script.model, router=False)
    for text in HOSTILE:
        plan = f"store_table_artifact('t', {text!r}, [{{{text!r}: {text!r}}}])\nprint({text!r})"
        script(f"<plan>\n{plan}\n</plan>", f"<answer>{text}</answer>")
        answer = engine.ask(text)
        for work in (answer, answer.runs[0]):
            page = Page(engine.report(work.id, tmp_path / "report.html"))
            assert page.text.count(text) >= 4
            assert (page.addresses, page.tags & {"script", "a", "img"}) == ([], set())
            path = engine.report(work.id, tmp_path / "report.xlsx")
            assert sheets(path)["t"] == [[text], [text]]
            with zipfile.ZipFile(path) as parts:
                assert not any(
                    b"<f>" in parts.read(name) or b"<hyperlink" in parts.read(name) for name in parts.namelist()
                )


def test_a_page_says_what_it_leaves_out_and_the_workbook_has_it_all(engine, tmp_path):
    names = ["report", "History", "a" * 40, "A" * 41]
    run = engine.run(
        f"for name in {names}:\n    store_table_artifact(name, name, [{{'n': n}} for n in range(1001)])\n"
        "print('\\U0001f600' * 40_000, '\\ud800')"
    )

    assert "The first 1000 of 1,001 rows" in Page(engine.report(run.id, tmp_path / "report.html")).text
    book = sheets(engine.report(run.id, tmp_path / "report.xlsx"))
    assert list(book) == ["Report", "report (2)", "History (2)", "a" * 31, "A" * 27 + " (2)"]
    assert {len(rows) for rows in list(book.values())[1:]} == {1002}
    assert "".join(row[1] for row in book["Report"]).count("\U0001f600") == 40_000


def test_a_report_says_what_failed_waits_or_was_deleted(make_engine, tmp_path):
    engine = make_engine(tools=[send])

    def text(run):
        return Page(engine.report(run.id, tmp_path / "report.html")).text

    assert "ZeroDivisionError" in text(engine.run(WEEKLY + "1 / 0"))
    waiting = engine.run(WEEKLY + "send()")
    assert "needs approval, so what is shown may be incomplete" in text(waiting)
    engine.approve(waiting.id)
    engine.artifacts.delete("sales")
    assert '"sales" has been deleted since' in text(waiting)


def test_a_report_says_who_rejected_its_run_and_why(make_engine, tmp_path):
    engine = make_engine(tools=[send])
    run = engine.reject(engine.run("send()").id, reason="Too soon", by="mo")
    assert "Rejected bymo: Too soon" in Page(engine.report(run.id, tmp_path / "r.html")).text


def test_a_cell_too_long_for_a_workbook_is_named_with_its_table(engine, tmp_path):
    run = engine.run('store_table_artifact("notes", "Notes", [{"text": "x" * 40_000}])')
    with pytest.raises(UsageError, match='the column "text" of the table "notes"'):
        engine.report(run.id, tmp_path / "r.xlsx")


def test_a_report_is_its_owners_and_has_two_formats(engine, workspace, tmp_path):
    run = engine.as_user("ada").run(WEEKLY)

    with pytest.raises(NotFoundError):
        engine.as_user("bo").report(run.id, tmp_path / "report.html")
    with pytest.raises(UsageError, match=r"\.html or \.xlsx"):
        engine.as_user("ada").report(run.id, tmp_path / "report.pdf")
    assert main(["report", run.id, str(tmp_path / "r.XLSX"), "--workspace", str(workspace), "--owner", "ada"]) == 0
    assert "sales" in sheets(tmp_path / "r.XLSX")
