"""Edits and switches are turns of their thread, and a decision applies only to what was on the screen."""

import socket
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from planloom.engine.jobs import commands
from tests.interfaces.console.browsing import PATIENCE_SECONDS, SEND_FIVE, done, second_tab, sign_in, waiting
from tests.support.samples import TOTALS
from tests.support.server import server_process
from tests.support.waiting import until

# Each action's arguments come from the last one's result, so none can be listed ahead.
CHAIN = 'last = 0\nfor _ in range({}):\n    last = send(f"after {{last}}")["id"]\n'
ASSUMING = '''"""Total the sales."""
how = param("how", "sum", choices=["sum", "max"], description="Whether a city's sales are added up")
# %% Work them out
sql = {"sum": "SELECT city, sum(amount) AS total", "max": "SELECT city, max(amount) AS total"}[how]
store_table_artifact("totals", "Sales by city", run_sql(f"{sql} FROM views.kept GROUP BY city ORDER BY city"))
'''
TABLE = '<artifact identifier="totals" />'


def edit(console, old, new):
    console.press("Edit as one file")
    source = console.page.get_by_label("Source")
    source.fill(source.input_value().replace(old, new))
    console.press("Run")


def test_an_edit_is_the_threads_latest_turn_and_the_one_that_is_saved(console, page, planner):
    engine = console.start(model=planner.model)
    planner.will(plan=TOTALS, answer=f"Added up. {TABLE}")
    console.visit(f"/threads/{engine.ask('Total the sales').thread}")
    console.press("Edit")
    planner.will(answer=f"The largest. {TABLE}")
    edit(console, "sum(", "max(")

    first, latest = page.locator(".turn").first, page.locator(".turn").last
    expect(latest.get_by_role("cell")).to_have_text(["Lima", "20", "Oslo", "7"])
    expect(latest.locator(".notice.info")).to_contain_text("What changed")
    expect(first).to_contain_text("A later turn takes its place")
    expect(page.get_by_role("button", name="Save")).to_have_count(1)
    console.press("Save")
    console.press("Save as…")
    page.get_by_label("Name").fill("totals")
    console.press("Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("totals")
    assert "max(amount)" in engine.plans.get("totals").source


@pytest.mark.parametrize("is_asked", [True, False], ids=["a question", "a run"])
def test_editing_what_waits_withdraws_its_approval(console, page, planner, mailbox, is_asked):
    engine = console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=SEND_FIVE, answer="Sent.")
    first = engine.ask("Remind them").runs[0] if is_asked else engine.run(SEND_FIVE)
    console.visit(f"/threads/{first.thread}" if is_asked else f"/runs/{first.id}")
    with second_tab(page) as stale:
        expect(waiting(stale)).to_have_count(5)
        console.press("Edit" if is_asked else "Edit and run again")
        edit(console, "Due", "Overdue")
        expect(waiting(page)).to_contain_text(["Overdue"] * 5)
        expect(waiting(page)).to_have_count(5)
        console.look(f"withdrawn-{is_asked}")
        console.press("Approve 5 actions")
        expect(done(page)).to_contain_text(["Overdue"] * 5)
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)

        stale.get_by_role("button", name="Approve 5 actions").click()
        expect(stale.get_by_role("main")).to_contain_text("An amendment took its place")
    assert mailbox.sent == list("abcde")


@pytest.mark.parametrize("command", [commands.Amend, commands.Ask])
def test_what_queued_work_will_withdraw_is_not_offered_for_approval(
    console, page, planner, mailbox, monkeypatch, command
):
    engine = console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=SEND_FIVE)
    console.visit(f"/threads/{engine.ask('Remind them').thread}")
    expect(waiting(page)).to_have_count(5)
    may_start, complete = threading.Event(), command.complete
    monkeypatch.setattr(
        command, "complete", lambda *given, **more: may_start.wait(PATIENCE_SECONDS) and complete(*given, **more)
    )
    planner.will(plan=SEND_FIVE.replace("Due", "Overdue"))
    try:
        if command is commands.Amend:
            console.press("Edit")
            edit(console, "Due", "Overdue")
        else:
            console.ask("Say that it is overdue")
            console.press("Withdraw it and ask")
        expect(page.locator(".working")).to_be_visible()
        assert page.get_by_role("button", name="Approve").count() == 0
        console.look(f"queued-{command.kind}")
    finally:
        may_start.set()
    expect(waiting(page)).to_contain_text(["Overdue"] * 5)
    assert mailbox.sent == []


def test_a_pause_after_an_edit_shows_what_was_done_and_the_runs_warnings(console, page, mailbox):
    engine = console.start(tools=mailbox.tools)
    mailbox.broken = True
    plan = f"fetch()\ntry:\n    flaky()\nexcept Exception:\n    pass\n{SEND_FIVE}"
    console.visit(f"/editor?run={engine.run(plan, actions='allow').id}")
    edit(console, "abcde", "abcdef")
    expect(waiting(page)).to_have_count(1)
    expect(page.get_by_role("region", name="Already done: 5 actions")).to_be_visible()
    expect(done(page)).to_have_count(5)
    expect(page.locator(".notice.warn")).to_contain_text("the server is down")
    expect(page.locator(".decision")).to_contain_text("not fetched again")
    console.look("pause")
    console.press("Approve 1 action")
    expect(page.get_by_role("region", name="1 action was made")).to_be_visible()
    assert mailbox.sent == list("abcdef")

    page.get_by_label("Run options").click()
    console.press("Run it afresh")
    expect(page.get_by_role("dialog")).to_contain_text("it makes every action again")
    console.press("Run")
    expect(waiting(page)).to_have_count(6)


def test_a_rejection_from_an_old_page_is_refused(console, page, mailbox):
    engine = console.start(tools=mailbox.tools)
    run = engine.run(CHAIN.format(2))
    console.visit(f"/runs/{run.id}")
    expect(waiting(page)).to_contain_text(["after 0"])
    with second_tab(page) as other:
        other.get_by_role("button", name="Approve 1 action").click()
        expect(waiting(other)).to_contain_text(["after 1"])
    console.expect_refusal(409)
    console.press("Reject")
    expect(page.get_by_role("dialog")).to_be_visible()
    console.press("Reject")
    expect(page.locator("#toasts")).to_contain_text("nothing was done")
    expect(waiting(page)).to_contain_text(["after 1"])
    expect(done(page)).to_contain_text(["after 0"])
    assert engine.runs.get(run.id).status == "needs_approval"


def test_further_calls_are_allowed_up_to_a_number_which_is_recorded(console, page, mailbox):
    engine = console.start(tools=mailbox.tools)
    console.visit(f"/runs/{engine.run(CHAIN.format(6)).id}")
    page.get_by_label("Also allow up to").fill("3")
    console.press("Approve 1 action")
    expect(waiting(page)).to_contain_text(["after 4"])
    expect(page.get_by_role("region", name="Decisions")).to_contain_text("and up to 3 further calls")
    expect(page.get_by_label("Also allow up to")).to_have_value("")
    assert len(mailbox.sent) == 4


def test_one_click_switches_an_assumption_and_the_choice_is_kept_as_a_note(console, page, planner):
    engine = console.start(model=planner.model, views={"kept": "SELECT * FROM sales WHERE amount > 0"})
    planner.will(plan=ASSUMING, answer=f"Oslo sold 12. {TABLE}")
    console.visit(f"/threads/{engine.ask('How much does each city sell?').thread}")
    switch = page.get_by_role("group", name="Whether a city's sales are added up")
    expect(switch.get_by_role("button", pressed=True)).to_have_text("sum")
    console.press("Keep as a note")
    expect(page.locator("#toasts")).to_contain_text("Later questions start from this choice")

    asked = len(planner.requests)
    planner.will(answer=f"Oslo's largest sale was 7. {TABLE}")
    console.press("max")
    latest = page.locator(".turn").nth(1)
    expect(latest.get_by_role("cell")).to_have_text(["Lima", "20", "Oslo", "7"])
    expect(latest).to_contain_text("total is now 7, and was 12")
    expect(switch.get_by_role("button", pressed=True)).to_have_text(["max"])
    assert len(planner.requests) == asked + 1
    console.look("switch")
    console.press("Keep as a note")
    until(lambda: ['"max"' in note.text for note in engine.notes.list()] == [True])

    latest.get_by_role("link", name="views.kept").click()
    expect(page.get_by_role("region", name="views", exact=True)).to_contain_text("WHERE amount > 0")


def test_a_switch_gives_its_result_although_the_model_fails(console, page, planner):
    engine = console.start(model=planner.model, views={"kept": "FROM sales"})
    planner.will(plan=ASSUMING, answer=f"Oslo sold 12. {TABLE}")
    console.visit(f"/threads/{engine.ask('How much does each city sell?').thread}")
    # With no reply scripted, the model raises.
    console.press("max")
    latest = page.locator(".turn").nth(1)
    expect(latest.get_by_role("cell")).to_have_text(["Lima", "20", "Oslo", "7"])
    expect(latest).to_contain_text("The model did not reword the answer")
    expect(latest).not_to_contain_text("Oslo sold 12")


def test_an_amendment_that_fails_after_its_actions_shows_both(console, page, planner, mailbox):
    engine = console.start(model=planner.model, tools=mailbox.tools)
    planner.will(plan=SEND_FIVE)
    console.visit(f"/threads/{engine.ask('Remind them').thread}")
    console.press("Edit")
    edit(console, '"Due"})', '"Due"})\nprint(1 / 0)')
    console.press("Approve 5 actions")
    latest = page.locator(".turn").nth(1)
    expect(latest.locator(".notice.bad")).to_contain_text("ZeroDivisionError")
    expect(done(latest)).to_have_count(5)
    console.look("failed-amendment")


HANGING_TOOLS = """
import time
from pathlib import Path
from planloom import action

@action
def pay(name: str) -> None:
    with Path("paid.txt").open("a") as paid:
        print(name, file=paid)
    while name == "bo":
        time.sleep(0.1)
"""


def test_an_approval_outlasts_a_restart_before_it_and_a_crash_during_it(console, page, replies):
    Path("tools.py").write_text(HANGING_TOOLS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = ("--tools=tools.py", f"--port={free.getsockname()[1]}")
    for refusal in ("ERR_CONNECTION", "ERR_INCOMPLETE", "ERR_EMPTY"):
        console.expect_refusal(refusal)
    paid = Path("paid.txt")

    with server_process(*flags) as server:
        replies += ['<plan>for name in ("ada", "bo", "cy"):\n    pay(name)</plan>', "<answer>All are paid.</answer>"]
        sign_in(page, server.client)
        console.ask("Pay them")
        expect(waiting(page)).to_have_count(3)
    console.press("Approve 3 actions")
    expect(page.get_by_text("The connection to the server is lost")).to_be_visible()

    with server_process(*flags):
        expect(page.get_by_text("The connection to the server is lost")).to_be_hidden()
        expect(page.locator("#toasts")).to_be_empty()
        assert not paid.exists()
        console.press("Approve 3 actions")
        until(lambda: paid.exists() and "bo" in paid.read_text())

    with server_process(*flags):
        expect(page.get_by_text("An action may or may not have happened")).to_be_visible()
        expect(waiting(page)).to_contain_text(["bo"])
        expect(done(page)).to_contain_text(["ada", "Outcome unknown"])
        console.look("in-doubt")
        console.press("It happened")
        console.press("Record and continue")
        expect(page.get_by_text("All are paid.")).to_be_visible()
        expect(page.get_by_role("region", name="3 actions were made")).to_be_visible()
        page.goto("about:blank")
    assert paid.read_text().split() == ["ada", "bo", "cy"]
