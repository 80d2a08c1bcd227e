"""Sharing a thread and a plan, reading them as a colleague, and downloading a report."""

from playwright.sync_api import expect

from planloom.engine.internal import Internals
from tests.interfaces.console.browsing import sign_in

ROLES = {"sales": {"sources": []}, "manager": {}}
CITIES = '"""List the cities."""\nstore_table_artifact("cities", "Cities", [{"city": "Oslo"}])\n'


def enter(console, owner, role):
    _, key = Internals(console.engine).keys.create(owner, owner, role=role)
    console.page.goto("about:blank")
    sign_in(console.page, console.client, key)
    return console.engine.as_user(owner, role=role)


def share(console, menu, what, to):
    console.page.get_by_label(menu).click()
    console.press(f"Share the {what}")
    console.page.get_by_label("Share with").select_option(to)


def test_a_thread_is_shared_read_by_a_colleague_and_taken_back(console, page, script):
    console.serve(model=script.model, roles=ROLES)
    ada = enter(console, "ada", "manager")
    script(f"<plan>\n{CITIES}</plan>", '<answer>These: <artifact identifier="cities"/></answer>')
    thread = ada.ask("Which cities?").thread
    ada.run("store_text_artifact('remark', 'A remark', 'Cold')", thread=thread)
    console.visit(f"/threads/{thread}")
    share(console, "Thread options", "thread", "sales")
    expect(page.get_by_text("They will see your rows")).to_be_visible()
    console.look("sharing")
    console.press("Share")
    expect(page.locator("#toasts")).to_contain_text("can read this thread")

    enter(console, "bo", "sales")
    console.visit("/threads")
    console.press("Which cities?")
    expect(page.get_by_role("heading", name="Shared by ada")).to_be_visible()
    expect(page.get_by_role("cell", name="Oslo")).to_be_visible()
    expect(page.get_by_text("Cold", exact=True)).to_be_visible()
    expect(page.locator(".composer")).to_have_count(0)
    console.look("shared-thread")
    page.get_by_text("Report", exact=True).first.click()
    with page.expect_download() as report:
        page.get_by_role("button", name="Report as a page").first.click()
    assert "the rows that ada can see" in report.value.path().read_text()

    enter(console, "ada", "manager")
    console.visit(f"/threads/{thread}")
    share(console, "Thread options", "thread", "sales")
    console.press("Take it back from sales")
    expect(page.get_by_text('The role "sales" has it')).to_have_count(0)
    assert ada.shares() == []


def test_a_shared_plan_is_marked_and_runs_for_its_reader(console, page):
    console.serve(roles=ROLES)
    enter(console, "ada", "manager").plans.save("cities", CITIES)
    console.visit("/plans/cities")
    share(console, "Plan options", "plan", "everyone")
    console.press("Share")
    expect(page.locator("#toasts")).to_contain_text("their own rights")

    bo = enter(console, "bo", "sales")
    console.visit("/plans")
    expect(page.get_by_text("Shared by ada")).to_be_visible()
    console.press("cities")
    expect(page.get_by_text("It runs with your own rights")).to_be_visible()
    expect(page.get_by_label("Plan options")).to_have_count(0)
    console.press("Run")
    expect(page.get_by_role("cell", name="Oslo")).to_be_visible()
    page.get_by_label("Run options").click()
    with page.expect_download() as report:
        console.press("Report as a workbook")
    assert report.value.suggested_filename == f"{bo.runs.list()[0].id}.xlsx"
