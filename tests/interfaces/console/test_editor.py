"""The editor starts from the plan that was asked for, and says when an edit would not do what its words say."""

from playwright.sync_api import expect

from tests.support.mailbox import Mailbox
from tests.support.samples import TOTALS

TWINS = "# %% Check\nx = 1\n# %% Work\nx = 2\n# %% Check\n{}\n"


def marks(page):
    return page.locator(".step .mark").evaluate_all("all => all.map(mark => mark.textContent)")


def test_steps_with_one_title_are_marked_by_their_place(console, page):
    engine = console.start(tools=Mailbox().tools)
    console.visit(f"/runs/{engine.run(TWINS.format('x / 0')).id}")
    expect(page.locator(".page-head")).to_contain_text("Failed")
    assert marks(page) == ["Done: ", "Done: ", "Failed: "]

    console.visit(f"/runs/{engine.run(TWINS.format('mark(1)')).id}")
    expect(page.locator(".page-head")).to_contain_text("Needs approval")
    assert marks(page) == ["Done: ", "Done: ", "Waiting: "]
    console.press("Reject")
    expect(page.get_by_role("dialog")).to_be_visible()
    console.press("Reject")
    expect(page.locator(".page-head")).to_contain_text("Rejected")
    assert marks(page) == ["Done: ", "Done: ", "Stopped: "]


def test_a_steps_changed_words_are_warned_of_until_its_own_code_changes(console, page):
    engine = console.start()
    console.visit(f"/editor?run={engine.run(TOTALS).id}")
    warning = page.get_by_text("The words have changed")
    page.get_by_label("Step 2", exact=True).fill("Keep those over 15")
    first = page.get_by_label("Code of step 1")
    first.fill(first.input_value().replace("sum(", "max("))
    expect(page.locator(".diff .good")).to_contain_text(["max(amount)"])
    console.press("Run")
    expect(page.get_by_role("dialog")).to_contain_text("the code has not, in step 2")
    console.press("Cancel")
    expect(warning).to_contain_text("step 2")
    console.press("Remove step 1")
    page.reload()
    expect(warning).to_contain_text("step 1")
    console.look("editor-words")

    code = page.get_by_label("Code of step 1")
    code.fill(code.input_value().replace(">= least", "> 15"))
    expect(warning).to_have_count(0)
    assert len(engine.runs.list()) == 1


def test_each_run_opens_with_its_own_plan_and_parameters(console, page):
    engine = console.start()
    first = engine.run(TOTALS, params={"least": 3})
    console.visit(f"/runs/{first.id}")
    console.press("Edit and run again")
    code = page.get_by_label("Code of step 1")
    code.fill(code.input_value().replace("sum(", "max("))
    page.get_by_label("Least").fill("15")
    console.press("Run")
    expect(page.get_by_role("cell")).to_have_text(["Lima", "20"])

    console.visit(f"/runs/{first.id}")
    expect(page.get_by_role("cell")).to_have_count(4)
    console.press("Edit and run again")
    expect(page.get_by_label("Least")).to_have_value("3")
    expect(page.get_by_text("Nothing has changed yet")).to_be_visible()

    page.get_by_label("Least").fill("9")
    page.reload()
    expect(page.get_by_text("This has changes of yours that have not been run")).to_be_visible()
    console.press("Start again from the original")
    console.press("Discard")
    expect(page.get_by_label("Least")).to_have_value("3")


def test_after_a_failure_the_editor_shows_the_error_and_a_line_opens_its_step(console, page, planner):
    engine = console.start(model=planner.model)
    console.visit(f"/editor?run={engine.run(TWINS.format('x / 0')).id}")
    expect(page.locator(".notice.bad")).to_contain_text("ZeroDivisionError")
    expect(page.locator(".faulty")).to_have_text("x / 0")
    expect(page.get_by_label("Code of step 3")).to_be_visible()
    expect(page.get_by_label("Code of step 2")).to_be_hidden()
    expect(page.get_by_text("The check finds no problems")).to_have_count(0)
    console.look("editor-failed")

    page.get_by_label("Code of step 3").fill("print(1)\nrun_sqll('')")
    page.get_by_text("Code", exact=True).last.click()
    expect(page.get_by_text("1 problem")).to_be_visible()
    console.press("Run")
    expect(page.get_by_role("alert").filter(has_text="Fix the problem above first")).to_be_visible()
    assert len(engine.runs.list()) == 1
    console.press("Line 7")
    expect(page.get_by_label("Code of step 3")).to_be_focused()
    page.keyboard.type("# ")
    expect(page.get_by_label("Code of step 3")).to_have_value("print(1)\n# run_sqll('')")
    expect(page.get_by_text("The check finds no problems")).to_be_visible()
