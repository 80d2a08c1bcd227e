"""Saved plans, corrections, notes, lists and comparisons."""

from playwright.sync_api import expect

from planloom import FunctionModel
from tests.support.mailbox import MARK_SPAM, Mailbox
from tests.support.samples import TOTALS
from tests.support.server import KEY


def test_a_run_says_that_its_artifact_was_deleted(console, page):
    engine = console.start()
    run = engine.run('store_table_artifact("only", "Only", [{"n": 1}])')
    engine.artifacts.delete("only")
    console.visit(f"/runs/{run.id}")
    expect(page.get_by_text("Its artifact was deleted")).to_be_visible()
    expect(page.get_by_text("stored no artifact")).to_have_count(0)


def test_a_plans_name_is_checked_asked_about_when_in_use_and_usable_again(console, page):
    engine = console.start()
    engine.plans.save("weekly", "print(1)")
    engine.plans.delete("weekly")
    engine.plans.save("weekly", TOTALS)
    console.visit("/plans/weekly")
    expect(page.get_by_text("Total the sales.")).to_be_visible()

    console.visit("/editor")
    console.press("Save as…")
    page.get_by_label("Name", exact=True).last.fill("a/b")
    console.press("Save")
    expect(page.get_by_role("dialog")).to_contain_text("A name can have up to 100 letters")
    page.get_by_label("Name", exact=True).last.fill("weekly")
    console.press("Save")
    expect(page.get_by_role("dialog", name='"weekly" is in use')).to_contain_text("Total the sales.")
    console.press("Cancel")
    expect(page.get_by_text("Choose another name")).to_be_visible()
    assert engine.plans.get("weekly").source == TOTALS
    console.press("Save")
    console.press("Replace it")
    expect(page.get_by_role("region", name="Changes since version 2")).to_be_visible()

    expect(page.locator("#toasts")).to_contain_text('Saved "weekly"')
    console.press("Runs")
    expect(page.locator("#toasts")).to_be_empty(timeout=2000)


def test_a_correction_is_shown_in_its_row_after_a_reload_and_is_listed_and_removed(console, page, planner):
    engine = console.start(model=planner.model)
    run = engine.run('primitives_classify("Which team?", [f"Ticket {n}" for n in range(40)], ["bug", "billing"])')
    console.visit(rows := f"/runs/{run.id}/calls/{run.calls[0].id}")
    for number in (38, 39):
        console.press(f"Correct row {number}")
        page.get_by_label("Label").select_option("billing")
        console.press("Save the correction")
        expect(page.get_by_role("row", name=f"Ticket {number}").get_by_text("Corrected")).to_be_in_viewport()
    page.reload()
    expect(page.get_by_role("row", name="Ticket 39")).to_contain_text("billing")
    console.press("Remove the correction of row 38")
    console.press("Remove")
    expect(page.get_by_text("Corrected from the next run")).to_have_count(1)

    console.press("All corrections")
    expect(page.locator("tbody tr")).to_contain_text(["Ticket 39"])
    console.look("corrections")
    console.press("Remove the correction")
    console.press("Remove")
    expect(page.get_by_text("No corrections")).to_be_visible()
    console.visit(rows)
    expect(page.get_by_role("row", name="Ticket 39")).not_to_contain_text("billing")
    assert engine.corrections.list() == []


def test_a_match_is_corrected_by_choosing_a_candidate_or_none(console, page):
    engine = console.start(model=FunctionModel(lambda request: "1"), encoder="no-encoder")
    plan = 'print(primitives_match("Same?", ["acme 7"], ["<b>Zebra</b>", *(f"Acme {n}" for n in range(30))]))'
    run = engine.run(plan)
    console.visit(f"/runs/{run.id}/calls/{run.calls[0].id}")
    expect(page.locator("tbody tr")).to_contain_text("8:Acme 7")
    console.press("Correct row 0")
    expect(page.get_by_label("Candidate")).to_have_value("8")
    page.get_by_label("Look for another").fill("zebra")
    page.keyboard.press("Enter")
    page.get_by_label("Candidate").select_option(label="0: <b>Zebra</b>")
    console.look("match")
    console.press("Save the correction")
    expect(page.locator("tbody tr")).to_contain_text("0:<b>Zebra</b>")
    assert engine.run(plan).output == "[0]\n"

    console.press("Correct row 0")
    page.get_by_label("Candidate").select_option(label="No match")
    console.press("Save the correction")
    expect(page.locator("tbody tr")).to_contain_text("No match")
    console.press("All corrections")
    expect(page.locator("tbody tr")).to_contain_text("match: Same?", ignore_case=True)
    assert engine.run(plan).output == "[None]\n"


def test_a_match_that_failed_is_not_shown_as_no_match(console, page):
    engine = console.start(model=FunctionModel(lambda request: "?"), encoder="no-encoder")
    run = engine.run('primitives_match("Same?", ["acme"], ["Acme Ltd"], on_error="none")')
    console.visit(f"/runs/{run.id}/calls/{run.calls[0].id}")
    expect(page.locator("tbody tr")).to_contain_text("No answer: asked twice")
    console.look("failed-row")
    console.press("Correct row 0")
    console.press("Save the correction")
    expect(page.locator("tbody tr")).to_contain_text("No matchCorrected from the next run")


def test_notes_are_read_taught_edited_and_deleted(console, page, planner):
    engine = console.start(model=planner.model, notes="The year starts in April.")
    console.press("Notes")
    expect(page.get_by_role("region", name="For the whole workspace")).to_contain_text("The year starts in April.")
    page.get_by_label("A new note").fill("Revenue is <b>net</b>.")
    console.press("Add the note")
    expect(page.get_by_role("cell").first).to_have_text("Revenue is <b>net</b>.")
    expect(page.get_by_label("A new note")).to_have_value("")
    console.press("Edit the note")
    page.get_by_label("Note", exact=True).fill("Revenue leaves out refunds.")
    console.press("Save")
    expect(page.get_by_role("cell").first).to_have_text("Revenue leaves out refunds.")
    console.look("notes")
    planner.will(answer="Fine.")
    engine.ask("What is our revenue?")
    assert "Revenue leaves out refunds." in planner.requests[-1].system + planner.prompt

    console.press("Delete the note")
    console.press("Delete")
    expect(page.get_by_text("No notes yet")).to_be_visible()
    assert engine.notes.list() == []


def test_any_earlier_run_is_picked_by_its_status_and_parameters_and_calls_differ_by_arguments(console, page):
    engine = console.start(tools=Mailbox().tools)
    plan = '"""Read some."""\nfetch(param("most", 1))'
    engine.run(plan, params={"most": 2})
    for _ in range(100):
        engine.run("pass")
    console.visit(f"/runs/{engine.run(plan, params={'most': 4}).id}")
    console.press("Compare")
    console.press("Show older runs")
    page.get_by_role("radio", name="Succeeded most = 2").check()
    console.look("compare")
    console.press("Compare")
    calls = page.get_by_role("region", name="Calls")
    expect(calls).to_contain_text("-   fetch(limit=2)")
    expect(calls).to_contain_text("+   fetch(limit=4)")


def test_rejected_and_cancelled_runs_have_their_tabs(console, page):
    engine = console.start(tools=Mailbox().tools)
    rejected, cancelled = engine.run(MARK_SPAM), engine.run(MARK_SPAM)
    engine.reject(rejected.id)
    engine.cancel(cancelled.id)
    console.press("Runs")
    for tab, run in (("Rejected", rejected), ("Cancelled", cancelled)):
        console.press(tab)
        expect(page.locator("tbody tr")).to_contain_text([run.id])


def test_a_notice_covers_no_control_and_goes_with_the_session(console, page, planner):
    engine = console.start(model=planner.model)
    planner.will(plan=TOTALS, answer='<artifact identifier="totals" />')
    answer = engine.ask("Total the sales")
    console.visit(f"/threads/{answer.thread}")
    expect(page.get_by_role("table")).to_be_visible()
    engine.artifacts.delete("totals", thread=answer.thread)
    console.expect_refusal(404)
    page.get_by_text("Download", exact=True).click()
    console.press("CSV")
    notice = page.locator("#toasts .notice")
    expect(notice).to_be_visible()
    box = notice.bounding_box()
    assert box["y"] + box["height"] < page.locator(".composer").bounding_box()["y"] - 300

    page.context.clear_cookies()
    console.expect_refusal(401)
    console.press("Save")
    page.get_by_label("Key").fill(KEY)
    console.press("Sign in")
    expect(page.get_by_role("heading", name="Total the sales", level=2)).to_be_visible()
    expect(notice).to_have_count(0)


def test_a_call_in_the_trace_is_readable_on_a_phone(console, page, planner):
    page.set_viewport_size({"width": 360, "height": 740})
    engine = console.start(model=planner.model)
    plan = 'primitives_classify("Which team?", ["It crashes"], ["bug", "billing"])'
    engine.correct(engine.run(plan).calls[0].id, "billing")
    console.visit(f"/runs/{engine.run(plan).id}?view=trace")
    assert page.get_by_text("primitives_classify").bounding_box()["height"] < 25
    page.get_by_text("primitives_classify").click()
    assert page.locator("dd").get_by_text("Which team?").bounding_box()["height"] < 25
    console.look("trace")
