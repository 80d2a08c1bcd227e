import re
import threading
from pathlib import Path

from playwright.sync_api import expect

from planloom import tool
from tests.interfaces.console.browsing import PATIENCE_SECONDS
from tests.support.mailbox import MARK_SPAM, Mailbox
from tests.support.samples import TOTALS

CHARTED = f"""{TOTALS}# %% Wait for the ledger
ledger()
# %% Draw them
encoding = {{"x": {{"field": "city", "type": "nominal"}}, "y": {{"field": "total", "type": "quantitative"}}}}
store_chart_artifact("bars", "Bars of sales", {{"mark": "bar", "encoding": encoding}}, rows)
"""


def test_a_question_is_watched_through_a_reload_and_answered_with_its_table_and_chart(console, page, planner):
    release = threading.Event()

    @tool
    def ledger() -> None:
        release.wait(PATIENCE_SECONDS)

    console.start(model=planner.model, tools=[ledger])
    planner.will(
        plan=CHARTED, answer='Lima **leads**: <artifact identifier="totals" /> Drawn: <artifact identifier="bars"/>'
    )
    console.ask("Which city sells most?")
    working = page.locator(".working")
    expect(working).to_contain_text("Step 3 of 4: Wait for the ledger")
    expect(page.locator(".step .mark.good")).to_have_count(2)

    # With no job in the address, the page has to find it.
    console.visit(re.search(r"#([^?]+)", page.url)[1])
    page.reload()
    expect(working).to_contain_text("Step 3 of 4")
    expect(page.get_by_role("region", name="Output")).to_contain_text("2 cities")
    page.get_by_label("Ask a follow-up").fill("And least?")
    release.set()

    expect(page.locator(".prose > *")).to_contain_text(["Lima leads", "Sales by city", "Drawn:", "Bars of sales"])
    expect(page.get_by_role("cell")).to_have_text(["Lima", "20", "Oslo", "12"])
    expect(page.get_by_role("img", name="Chart: Bars of sales")).to_be_visible()
    expect(page.get_by_text("2 model calls")).to_be_visible()
    expect(page.get_by_text("sum(amount)")).to_be_hidden()
    page.get_by_text("Add them up").click()
    expect(page.get_by_text("sum(amount)")).to_be_visible()

    planner.will(clarify="By count or by amount?")
    expect(page.get_by_label("Ask a follow-up")).to_have_value("And least?")
    page.get_by_label("Ask a follow-up").press("Enter")
    expect(page.get_by_label("Your reply")).to_be_focused()
    expect(page.get_by_text("By count or by amount?")).to_be_visible()
    assert [len(thread.answers) for thread in console.engine.threads.list()] == [2]


def test_a_review_shows_what_the_plan_would_cost(console, page, planner):
    engine = console.start(model=planner.model)
    planner.will(plan='print(primitives_summarize("Describe", inputs=["a", "b"]))')
    console.visit(f"/threads/{engine.ask('Describe them', review=True).thread}")
    expect(page.get_by_text("Estimated: 2 model calls")).to_be_visible()


def test_a_plan_under_review_is_edited_in_words_and_runs_as_revised(console, page, planner):
    engine = console.start(model=planner.model)
    planner.will(plan=TOTALS)
    page.get_by_label("Review the plan first").check()
    console.ask("Total the sales")
    console.press("Edit it first")

    page.get_by_label("Step 2", exact=True).fill("Keep those over 15")
    expect(page.locator(".diff .bad")).to_have_text(["# %% Keep the large ones"])
    revised = TOTALS.replace("Keep the large ones", "Keep those over 15").replace(">= least", "> 15")
    planner.will(plan=revised, answer='<artifact identifier="totals" />')
    planner.may_reply.clear()
    console.press("Update the code to match")
    expect(page.locator(".working")).to_contain_text("Revising")
    page.reload()
    expect(page.locator(".working")).to_contain_text("Revising")
    planner.may_reply.set()
    expect(page.locator(".diff .good")).to_contain_text(["Keep those over 15", "> 15"])
    assert engine.runs.list() == []

    console.press("Run")
    expect(page.get_by_role("cell")).to_have_text(["Lima", "20"])
    assert engine.runs.list()[0].plan.source.strip() == revised.strip()


def test_feedback_revises_an_answers_plan_and_the_answer_is_saved_as_a_plan(console, page, planner):
    engine = console.start(model=planner.model)
    planner.will(plan=TOTALS, answer="Done.")
    console.visit(f"/threads/{engine.ask('Total the sales').thread}")
    console.press("Edit")
    planner.will(plan=TOTALS.replace("sum(", "max("))
    page.get_by_label("Or say what should change").fill("Take the largest instead")
    console.press("Revise")
    expect(page.locator(".diff .good")).to_contain_text(["max(amount)"])
    assert "Take the largest instead" in planner.prompts[-1]

    page.go_back()
    console.press("Save")
    console.press("Save as…")
    page.get_by_label("Name").fill("totals")
    console.press("Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("totals")
    assert engine.plans.get("totals").source.strip() == TOTALS.strip()


def test_a_question_goes_on_after_a_rejection_and_after_an_approval(console, page, planner):
    mailbox = Mailbox()
    console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=MARK_SPAM)
    console.ask("Clear the spam")
    actions = page.get_by_role("list", name="Actions").get_by_role("listitem")
    expect(actions).to_have_count(3)

    body = "word " * 2000 + "the end"
    planner.will(plan=f"send('a\\u202eb', {{'id': {2**63 + 1}, 'body': {body!r}}})", answer="Sent it.")
    console.press("Reject")
    page.get_by_label("Reason").fill("Only tell me")
    console.press("Reject")
    expect(actions).to_have_count(1)
    for whole in (r"a\u{202e}b", str(2**63 + 1), body):
        expect(actions).to_contain_text(whole)
    assert "Only tell me" in planner.prompts[-1]
    assert mailbox.sent == []

    console.press("Approve 1 action")
    expect(page.get_by_text("Sent it.")).to_be_visible()
    assert (mailbox.marked, mailbox.sent) == ([], ["a\u202eb"])


def test_a_question_is_cancelled_while_its_model_thinks(console, page, planner):
    console.start(model=planner.model)
    planner.may_reply.clear()
    planner.will(answer="Too late.")
    console.ask("Think hard")
    expect(page.locator(".turn .working")).to_contain_text("Thinking")
    console.press("Cancel")
    expect(page.get_by_text("The question was cancelled").first).to_be_visible()
    planner.may_reply.set()


def test_an_uploaded_file_is_asked_about(console, page, planner):
    console.start(model=planner.model)
    Path("Q3 refunds.csv").write_text("order,refund\nA,4\nB,9\n")
    console.press("Upload a file")
    page.get_by_label("File", exact=True).set_input_files("Q3 refunds.csv")
    console.press("Upload")
    expect(page.locator(".composer textarea")).to_have_value('In the table "q3_refunds": ')

    total = 'store_table_artifact("sum", "Sum", run_sql("SELECT sum(refund) AS n FROM artifacts.q3_refunds"))'
    planner.will(plan=total, answer='<artifact identifier="sum" />')
    page.keyboard.type("what is the total?\n")
    expect(page.get_by_role("cell")).to_have_text(["13"])
    assert 'In the table "q3_refunds": what is the total?' in planner.prompts[0]


def test_the_keyboard_alone_asks_reads_approves_and_sorts(console, page, planner):
    def tab_to(name):
        for _ in range(60):
            page.keyboard.press("Tab")
            focused = page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText")
            if focused.strip().endswith(name) and page.locator(":focus").count():
                expect(page.locator(":focus")).to_have_css("outline-style", "solid")
                return
        raise AssertionError(f"Tab never reaches {name}")

    mailbox = Mailbox()
    console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=MARK_SPAM, answer='<artifact identifier="emails" />')
    expect(page.get_by_label("Ask a question about your data")).to_be_focused()
    page.keyboard.type("Clear the spam\n")
    expect(page.get_by_role("list", name="Actions")).to_be_visible()
    expect(page.get_by_role("heading", name="Clear the spam", level=2)).to_be_focused()

    tab_to("Reject")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Reject")).to_be_focused()
    tab_to("Approve 3 actions")
    page.keyboard.press("Space")
    expect(page.get_by_role("table")).to_be_visible()
    assert mailbox.marked == [1, 3, 5]

    tab_to("id")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell").first).to_have_text("5")
    expect(page.get_by_role("button", name="id", exact=True)).to_be_focused()
    tab_to("Fetch")
    page.keyboard.press("Enter")
    expect(page.get_by_text("emails = fetch()")).to_be_visible()


def test_a_question_outlasts_a_broken_stream_and_a_failure_of_its_model(console, page, planner):
    console.start(model=planner.model)
    console.expect_refusal("ERR_CONNECTION_RESET")
    page.route("**/events", lambda route: route.abort("connectionreset"), times=1)
    # With no reply scripted, the model raises.
    planner.may_reply.clear()
    console.ask("Is anyone there?")
    expect(page.locator(".turn .working")).to_contain_text("Thinking")
    planner.may_reply.set()
    expect(page.get_by_role("main").get_by_role("alert")).to_be_visible()

    planner.will(answer="Here now.")
    console.press("Continue the question")
    expect(page.get_by_text("Here now.")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("alert")).to_have_count(0)
