"""A thread says what is true: every run made in it, each action that happened, and what a decision will apply to."""

import threading

import pytest
from playwright.sync_api import expect

from planloom import action
from planloom.errors import ModelError
from tests.interfaces.console.browsing import PATIENCE_SECONDS, SEND_FIVE, done, second_tab, waiting
from tests.support.mailbox import MARK_SPAM
from tests.support.samples import TOTALS


def test_an_edit_that_fails_after_its_actions_is_shown_with_them_above_the_repair(console, page, planner, mailbox):
    engine = console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=SEND_FIVE)
    console.visit(f"/threads/{engine.ask('Remind them', review=True).thread}")
    console.press("Edit it first")
    console.press("Edit as one file")
    page.get_by_label("Source").fill(f"{SEND_FIVE}print(1 / 0)\n")
    planner.will(plan=f"{SEND_FIVE}print(1)\n")
    console.press("Run")
    console.press("Approve 5 actions")

    expect(page.get_by_text("The planner has written another plan")).to_be_visible()
    expect(page.get_by_role("region", name="5 actions were made")).to_be_visible()
    expect(done(page)).to_contain_text(list("abcde"))
    expect(page.locator(".notice.bad")).to_contain_text("ZeroDivisionError at line 5")
    expect(page.get_by_text("Nothing in it has run")).to_have_count(0)
    console.look("failed-edit")


def test_a_thread_shows_the_runs_that_were_for_no_question_in_their_order(console, page, planner, mailbox):
    engine = console.start(model=planner.model, tools=mailbox.tools)
    planner.will(explore="Look first")
    planner("<plan>print(1)</plan>", "<answer>One.</answer>")
    planner.will(plan=TOTALS, answer="Totalled.")
    thread = engine.ask("Total the sales").thread
    engine.run('"""Tell many."""\nfor n in range(12):\n    mark(n)\nprint(1 / 0)', thread=thread, actions="allow")
    planner.will(answer="Nothing more.")
    engine.ask("Anything else?", thread=thread)
    engine.run(MARK_SPAM, thread=thread)

    console.press("Threads")
    expect(page.get_by_role("row", name="Total the sales")).to_contain_text("Needs approval")
    console.visit(f"/threads/{thread}")
    expect(page.locator(".question")).to_have_text(
        ["Total the sales", "Tell many.", "Anything else?", "Move the spam away."]
    )
    expect(page.get_by_role("link", name="A look at the data")).to_be_visible()
    expect(page.locator(".notice.bad")).to_contain_text("ZeroDivisionError")
    expect(done(page)).to_have_count(10)
    console.press("Show more")
    expect(done(page)).to_have_count(12)
    console.press("Approve 3 actions")
    expect(page.get_by_role("region", name="3 actions were made")).to_be_visible()
    console.look("loose-runs")
    console.press("Threads")
    expect(page.get_by_role("row", name="Total the sales")).to_contain_text("Answered")


def test_the_plan_under_review_does_not_run_in_place_of_an_edit_unasked(console, page, planner):
    engine = console.start(model=planner.model)
    planner.will(plan=TOTALS, answer="Done.")
    console.visit(f"/threads/{engine.ask('Total the sales', review=True).thread}")
    console.press("Edit it first")
    console.press("Edit as one file")
    page.get_by_label("Source").fill(edited := TOTALS.replace("sum(", "max("))
    console.press("Thread")
    expect(page.get_by_text("You have an edit that has not run")).to_be_visible()
    console.press("Run the plan")
    expect(page.get_by_role("dialog")).to_contain_text("Run it without your edit?")
    console.press("Cancel")
    assert engine.runs.list() == []

    console.press("Open your edit")
    editor = page.url
    console.press("Run")
    expect(page.get_by_text("Done.")).to_be_visible()
    assert [run.plan.source for run in engine.runs.list()] == [edited]
    page.go_back()
    expect(page.get_by_text("Done.")).to_be_visible()
    page.goto(editor)
    expect(page.get_by_text("Done.")).to_be_visible()


@pytest.mark.parametrize(("review", "said"), [(False, "Actions wait for your approval"), (True, "A plan waits")])
def test_a_follow_up_warns_before_it_withdraws_what_waits(console, page, planner, mailbox, review, said):
    engine = console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=MARK_SPAM, answer="Never mind.")
    first = engine.ask("Clear the spam", review=review)
    console.visit(f"/threads/{first.thread}")
    expect(page.get_by_label("Ask a follow-up")).to_be_visible()
    console.ask("What time is it?")
    expect(page.get_by_role("dialog")).to_contain_text(said)
    console.press("Cancel")
    expect(page.get_by_label("Ask a follow-up")).to_have_value("What time is it?")
    assert [each.status for each in engine.threads.get(first.thread).answers] == [first.status]

    console.press("Ask")
    expect(page.get_by_role("dialog")).to_be_visible()
    console.press("Withdraw it and ask")
    expect(page.get_by_text("Never mind.")).to_be_visible()
    expect(page.locator(".turn").first).to_contain_text("A later question was asked while it waited")
    assert mailbox.marked == []


def test_an_approval_that_was_given_elsewhere_shows_what_happened(console, page, mailbox):
    engine = console.start(tools=mailbox.tools)
    run = engine.run(SEND_FIVE)
    console.visit(f"/runs/{run.id}")
    expect(waiting(page)).to_have_count(5)
    engine.approve(run.id)
    console.expect_refusal(409)
    console.press("Approve 5 actions")
    expect(done(page)).to_have_count(5)
    expect(page.locator("#toasts")).to_contain_text("The page now shows what happened")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert len(mailbox.sent) == 5


def test_an_approval_whose_reply_is_lost_shows_what_happened(console, page, planner, mailbox):
    engine = console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=SEND_FIVE, answer="Sent.")
    console.visit(f"/threads/{engine.ask('Remind them').thread}")
    console.expect_refusal("ERR_CONNECTION_RESET")
    page.route("**/approve", lambda route: (route.fetch(), route.abort("connectionreset")), times=1)
    console.press("Approve 5 actions")
    expect(done(page)).to_have_count(5)
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert len(mailbox.sent) == 5


def test_a_hanging_action_is_waited_for_in_every_tab_and_shown_once_it_ends(console, page, planner):
    began, release, paid = threading.Event(), threading.Event(), []

    @action
    def pay(amount: int) -> None:
        began.set()
        release.wait(PATIENCE_SECONDS)
        paid.append(amount)

    engine = console.start(model=planner.model, tools=[pay])
    planner.will(plan="# %% Pay\npay(40)\npay(41)")
    console.visit(f"/threads/{engine.ask('Pay them').thread}")
    try:
        with second_tab(page) as other:
            expect(waiting(other)).to_have_count(2)
            console.press("Approve 2 actions")
            assert began.wait(PATIENCE_SECONDS)
            other.get_by_role("button", name="Approve 2 actions").click()
            expect(other.locator(".working")).to_contain_text("Step 1 of 1")
        page.reload()
        console.press("Cancel")
        expect(page.locator(".working")).to_contain_text("An action that has begun is left to finish")
    finally:
        release.set()
    expect(page.get_by_role("region", name="1 action was made")).to_contain_text("40")
    expect(page.get_by_text("The question was cancelled").first).to_be_visible()
    assert paid == [40]


def test_events_that_arrive_after_cancel_do_not_hide_that_it_is_cancelling(console, page):
    began, release = threading.Event(), threading.Event()

    @action
    def pay() -> None:
        began.set()
        release.wait(PATIENCE_SECONDS)

    run = console.start(tools=[pay]).run("# %% Pay\npay()")
    console.visit(f"/runs/{run.id}")
    held = []
    page.route("**/events", lambda route: held.append(route))
    try:
        console.press("Approve 1 action")
        expect(page.locator(".working")).to_be_visible()
        assert began.wait(PATIENCE_SECONDS)
        console.press("Cancel")
        expect(page.locator(".working")).to_contain_text("Cancelling")
        page.unroute("**/events")
        expect(page.locator(".step .mark")).to_contain_text("Running")
        assert "Cancelling" in page.locator(".working").inner_text()
    finally:
        release.set()
    expect(page.locator(".page-head")).to_contain_text("Cancelled")


def test_a_model_that_fails_after_the_actions_leaves_them_in_sight(console, page, planner, mailbox):
    engine = console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=SEND_FIVE)
    planner(ModelError("The provider is overloaded."))
    console.visit(f"/threads/{engine.ask('Remind them').thread}")
    console.press("Approve 5 actions")
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("overloaded")
    expect(done(page)).to_have_count(5)
    console.look("model-failed")

    planner.will(answer="Sent.")
    console.press("Continue the question")
    expect(page.get_by_text("Sent.")).to_be_visible()
    expect(done(page)).to_have_count(5)
    assert len(mailbox.sent) == 5


@pytest.mark.parametrize("size", [(1280, 800), (390, 800)], ids=["desk", "phone"])
def test_a_follow_up_and_its_answer_land_in_the_window(console, page, planner, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    engine = console.start(model=planner.model)
    thread = None
    for number in range(3):
        plan = f'store_table_artifact("t{number}", "Many", [{{"n": n}} for n in range(30)])'
        planner.will(plan=plan, answer=f'<artifact identifier="t{number}" />')
        thread = engine.ask(f"Question {number}", thread=thread).thread
    console.visit(f"/threads/{thread}")
    expect(page.get_by_role("table")).to_have_count(3)
    expect(page.get_by_role("heading", name="Question 2", level=2)).to_be_in_viewport()

    planner.may_reply.clear()
    planner.will(plan=TOTALS, answer='Lima leads. <artifact identifier="totals" />')
    console.ask("And by city?")
    question = page.get_by_role("heading", name="And by city?", level=2)
    expect(question).to_be_in_viewport(ratio=1)
    planner.may_reply.set()
    expect(page.get_by_role("cell", name="Oslo")).to_be_in_viewport(ratio=1)
    expect(question).to_be_in_viewport(ratio=1)
