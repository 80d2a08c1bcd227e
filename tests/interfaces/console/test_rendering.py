"""The server parses, highlights and compares. The console stays usable when it is slow to, or fails."""

import pytest
from playwright.sync_api import expect

from planloom.interfaces.console.rendering import MAX_CHARACTERS
from tests.support.samples import TOTALS
from tests.support.server import serving
from tests.support.waiting import until

RENDERING = "**/console/render/*"


@pytest.fixture
def render(engine):
    with serving(engine) as client:
        yield lambda kind, **texts: client.post(f"/console/render/{kind}", json=texts)


def test_a_text_past_the_limit_is_refused(render):
    longest, too_long = "x" * MAX_CHARACTERS, "x" * (MAX_CHARACTERS + 1)
    assert render("markdown", text=longest).is_success
    refusals = [render("markdown", text=too_long), render("python", text=too_long)]
    for refusal in [*refusals, render("diff", before="", after=too_long)]:
        assert refusal.status_code == 413 and "100,000 characters" in refusal.json()["error"]["message"]


@pytest.mark.slow
def test_highlighting_keeps_every_character(render):
    assert render("python", text="if f(1): 'a' # b").json() == [
        *(["if", "keyword"], [" ", ""], ["f", "callee"], ["(", ""], ["1", "constant"], ["): ", ""]),
        *(["'a'", "string"], [" ", ""], ["# b", "comment"]),
    ]
    for source in ("", '\n\n\tx = \'😀\r\n\ufeff$ """open', " \n" * 50_000):
        assert "".join(text for text, _ in render("python", text=source).json()) == source


def test_a_diff_counts_the_lines_that_it_skips(render):
    before = "".join(f"{number}\n" for number in range(20))
    rows = render("diff", before=before, after=before.replace("\n3\n", "\nthree\n").replace("15\n", "")).json()
    shown = [row.get("skipped") or row["sign"] + row["text"] for row in rows]
    assert shown == [1, " 1", " 2", "-3", "+three", " 4", " 5", 7, " 13", " 14", "-15", " 16", " 17", 2]


@pytest.mark.slow
@pytest.mark.parametrize("text", ["*" * 5000 + "kept" + "*" * 5000, "- " * 5000 + "kept", "[" * 5000 + "kept"], ids=len)
def test_deeply_nested_markdown_loses_no_text(render, text):
    assert "kept" in render("markdown", text=text).text


def first_of(held, page):
    """Playwright calls a route's handler only during one of its own calls."""
    return until(lambda: page.evaluate("0") or held)[0]


def test_an_answer_is_plain_text_until_its_rendering_arrives(console, page, planner):
    engine = console.start(model=planner.model)
    planner.will(plan=TOTALS, answer='Lima **leads**. <artifact identifier="totals" />')
    held = []
    page.route(RENDERING, lambda route: held.append(route))
    console.visit(f"/threads/{engine.ask('Total the sales').thread}")
    expect(page.locator(".prose")).to_contain_text("Lima **leads**.")
    expect(page.get_by_role("region", name="Also stored")).to_contain_text("Sales by city")

    first_of(held, page).continue_()
    expect(page.locator(".prose p strong")).to_have_text("leads")
    expect(page.get_by_role("cell")).to_have_text(["Lima", "20", "Oslo", "12"])
    expect(page.get_by_role("region", name="Also stored")).to_have_count(0)


def open_editor(console, source):
    console.start().plans.save("plan", source)
    console.visit("/editor?plan=plan")
    console.press("Edit as one file")
    expect(console.page.get_by_label("Source")).to_be_visible()
    expect(console.page.locator(".code-input .string")).to_have_text(["'one'"])
    console.page.get_by_label("Source").press("Control+End")


def test_typing_shows_at_once_and_keeps_its_colours_while_the_server_is_slow(console, page):
    open_editor(console, "x = 'one'\n")
    held = []
    page.route("**/console/render/python", lambda route: held.append(route))
    page.keyboard.type("y = None")
    assert page.locator(".code-input .line").all_text_contents() == ["x = 'one'", "y = None"]
    expect(page.locator(".code-input .string")).to_have_text(["'one'"])
    expect(page.locator(".diff .good")).to_have_text(["y = None"])
    assert [first_of(held, page)] == held

    page.unroute("**/console/render/python")
    expect(page.locator(".code-input .constant")).to_have_text(["None"])
    expect(page.get_by_label("Source")).to_have_value("x = 'one'\ny = None")


def test_when_rendering_fails_the_editor_shows_both_texts_and_still_runs(console, page):
    open_editor(console, "x = 'one'\n")
    console.expect_refusal(500)
    page.route(RENDERING, lambda route: route.fulfill(status=500))
    page.keyboard.type("print(x)")
    expect(page.locator(".diff .line")).to_have_text(["Before", "x = 'one'", "After", "x = 'one' print(x)"])
    console.press("Run")
    expect(page.locator(".output")).to_have_text("one")
