"""In the console, a second person has an inbox, and the requester is told whom they wait for."""

import pytest
from playwright.sync_api import expect

from planloom.engine.internal import Internals
from tests.interfaces.console.browsing import sign_in
from tests.support.team import REFUNDS, SECRET, Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def ada(console, shop, planner):
    return console.serve(**shop.arguments(model=planner.model)).as_user("<b>ada</b>", role="sales")


def sign_in_as(console, owner, role):
    sign_in(console.page, console.client, Internals(console.engine).keys.create(owner, "a laptop", role=role)[1])


def test_a_manager_finds_a_request_sees_only_that_and_approves_it(console, page, ada, shop, planner):
    planner(f"<plan>\n{REFUNDS}</plan>", f"<answer>{SECRET}</answer>")
    answer = ada.ask("Can we refund them?")
    sign_in_as(console, "mo", "manager")

    page.get_by_role("link", name="To approve").first.click()
    expect(page.get_by_role("table")).to_contain_text("Asked by <b>ada</b>")
    console.look("inbox")
    console.press("Refund the damaged orders.")
    expect(page.get_by_role("region", name="Request")).to_contain_text("Can we refund them?")
    expect(page.get_by_role("list", name="Actions").get_by_role("listitem")).to_have_count(2)
    assert SECRET not in page.content()
    console.look("request")
    console.press("Approve 2 actions")

    expect(page.get_by_role("main")).to_contain_text("The run has finished.")
    assert SECRET not in page.content() and len(shop.made) == 2
    assert ada.threads.get(answer.thread).answers[0].text == SECRET
    console.press("Back to the list")
    expect(page.get_by_role("heading", name="Nothing here")).to_be_visible()


def test_a_manager_rejects_with_a_reason_and_is_told_when_another_was_quicker(console, page, ada, shop):
    first, second = ada.run(REFUNDS), ada.run(REFUNDS)
    sign_in_as(console, "mo", "manager")
    console.visit(f"/runs/{first.id}")
    console.press("Reject")
    page.get_by_label("Reason (optional)").fill("Too late.")
    console.press("Reject")
    expect(page.get_by_text("Rejected. The actions were not made.").first).to_be_visible()
    assert ada.runs.get(first.id).decisions[0].reason == "Too late."

    console.visit(f"/runs/{second.id}")
    expect(page.get_by_role("button", name="Approve 2 actions")).to_be_visible()
    console.engine.as_user("max", role="manager").reject(second.id)
    console.expect_refusal(409)
    console.expect_refusal(404)
    console.press("Approve 2 actions")

    expect(page.get_by_text("Someone else may have decided").first).to_be_visible()
    assert shop.made == []


def test_a_requester_approves_only_their_own_actions_and_sees_who_decided_the_rest(console, page, ada, shop):
    run = ada.run("mail('Sorry')\nrefund(1)")
    sign_in_as(console, "<b>ada</b>", "sales")
    console.visit(f"/runs/{run.id}")
    expect(page.get_by_role("region", name="1 action waits for a second person")).to_contain_text('role "manager"')
    console.look("mixed")

    console.press("Approve 1 action")
    expect(page.get_by_role("region", name="Already done: 1 action")).to_be_visible()
    expect(page.get_by_role("button", name="Approve 1 action")).to_have_count(0)
    assert shop.made == [("mail", "Sorry")]

    console.engine.as_user("mo", role="manager").approve(run.id)
    page.reload()
    expect(page.get_by_role("region", name="Decisions")).to_contain_text("By moAs manager")


def test_the_operator_downloads_the_audit(console, page, ada):
    run = ada.run("refund(1)")
    sign_in(page, console.client)
    console.visit("/runs")

    with page.expect_download() as download:
        console.press("Export the audit")
    assert run.id in download.value.path().read_text()
