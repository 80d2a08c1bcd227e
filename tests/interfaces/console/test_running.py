import threading
from pathlib import Path

import pyarrow as pa
from playwright.sync_api import expect

from planloom import action
from tests.interfaces.console.browsing import PATIENCE_SECONDS
from tests.support import learning
from tests.support.mailbox import MARK_SPAM, Mailbox
from tests.support.samples import TOTALS


def test_with_no_model_a_plan_is_written_run_edited_compared_and_replayed(console, page):
    engine = console.start()
    expect(page.get_by_text("export ANTHROPIC_API_KEY")).to_be_visible()
    console.press("Write a plan")
    console.press("Edit as one file")
    page.get_by_label("Source").fill(TOTALS.replace("run_sql", "run_sqll"))
    expect(page.get_by_text("1 problem")).to_be_visible()
    expect(page.locator(".faulty")).to_contain_text("run_sqll")
    page.get_by_label("Source").fill(TOTALS)
    expect(page.get_by_label("Least")).to_have_value("0")
    console.press("Run")
    expect(page.get_by_role("cell")).to_have_text(["Lima", "20", "Oslo", "12"])

    console.press("Edit and run again")
    code = page.get_by_label("Code of step 1")
    code.fill(code.input_value().replace("sum(", "max("))
    expect(page.locator(".diff .good")).to_contain_text(["max(amount)"])
    console.press("Run")
    console.press("See what changed since the earlier run")
    expect(page.locator("td del")).to_have_text("12")
    expect(page.locator("td ins")).to_have_text("7")
    assert engine.runs.list()[0].plan.source == TOTALS.replace("sum(", "max(")

    page.go_back()
    console.press("Replay")
    expect(page.get_by_text("The replay is identical")).to_be_visible()
    console.press("Sales by city")
    console.press("Version 1")
    page.reload()
    expect(page.get_by_role("cell")).to_have_text(["Lima", "20", "Oslo", "12"])
    page.get_by_role("region", name="Lineage").get_by_role("link", name="sales").click()
    expect(page.get_by_role("row", name="amount")).to_be_visible()


def test_editing_a_plans_words_and_steps_leaves_the_rest_as_written(console, page):
    engine = console.start()
    source = "# A note\n'''Old.'''\n\n\nx = '''\n# %% not a step\n'''\n#%% One\n\nprint(1)  \n\n\n# %% Two\nprint(2)"
    engine.plans.save("odd", source)
    console.visit("/editor?plan=odd")
    goal = 'Say """hi""" to C:\\new "'
    page.get_by_label("Goal and assumptions").fill(goal)
    console.press("Add a step")
    page.keyboard.type("Three")
    page.get_by_label("Code of step 3").press_sequentially("if x:\nprint(3)")
    console.press("Save as…")
    console.press("Save")
    expect(page.get_by_role("region", name="Changes since version 1")).to_be_visible()
    saved = engine.plans.get("odd")
    assert (saved.goal, saved.steps) == (goal, ["One", "Two", "Three"])
    assert source.partition("'''Old.'''")[2] in saved.source
    assert engine.run(saved).output == "1\n2\n3\n"


def test_a_saved_plan_runs_from_a_form_that_refuses_a_lossy_value(console, page):
    engine = console.start()
    declared = 'param("least", 0), param("loud", False), param("day", type=date), param("tags", ["a"])'
    engine.plans.save("report", f"from datetime import date\nprint([{declared}])")
    console.press("Plans")
    console.press("report")
    page.get_by_label("Least").fill("7.5")
    page.get_by_label("Loud").select_option("Yes")
    page.get_by_label("Day").fill("2025-01-31")
    console.expect_refusal(422)
    console.press("Run")
    expect(page.get_by_role("alert").filter(has_text="least")).to_contain_text("takes int")
    page.get_by_label("Least").fill(str(2**63 + 1))
    console.press("Run")
    expect(page.locator(".output")).to_have_text(f"[{2**63 + 1}, True, datetime.date(2025, 1, 31), ['a']]")


def test_a_run_from_elsewhere_is_found_and_approved_and_a_failed_one_is_resumed(console, page):
    mailbox = Mailbox()
    engine = console.start(tools=mailbox.tools)
    mailbox.broken = True
    engine.run(f"{MARK_SPAM}# %% Report\nprint(flaky())")
    page.reload()
    console.press("To approve 1")
    console.press("Move the spam away.")
    console.press("Approve 3 actions")
    expect(page.locator(".notice.bad")).to_contain_text("the server is down")
    expect(page.locator(".faulty")).to_have_text("print(flaky())")
    mailbox.broken = False
    console.press("Resume")
    expect(page.locator(".page-head")).to_contain_text("Succeeded")
    expect(page.get_by_role("link", name="To approve")).to_have_count(0)
    assert mailbox.marked == [1, 3, 5]


def test_an_action_in_doubt_is_resolved_with_its_result(console, page):
    release, paid = threading.Event(), []

    @action(timeout=0.2)
    def pay(amount: int) -> int:
        paid.append(amount)
        release.wait(PATIENCE_SECONDS)
        return 1

    run = console.start(tools=[pay]).run("print(pay(40))", actions="allow")
    release.set()
    console.visit(f"/runs/{run.id}")
    expect(page.get_by_role("list", name="Actions")).to_contain_text("40")
    console.press("It happened")
    page.get_by_label("What it returned").fill(str(2**60 + 1))
    console.press("Record and continue")
    expect(page.locator(".output")).to_have_text(str(2**60 + 1))
    assert paid == [40]


def test_a_label_corrected_in_the_trace_is_used_by_the_next_run(console, page, planner):
    engine = console.start(model=planner.model)
    run = engine.run('print(primitives_classify("Which team?", ["It crashes", "Charged twice"], ["bug", "billing"]))')
    console.visit(f"/runs/{run.id}")
    console.press("Trace (1)")
    console.press("Review answers")
    console.press("Correct row 1")
    page.get_by_label("Label").select_option("billing")
    console.press("Save the correction")
    console.press("Run it again")
    expect(page.get_by_text("The check finds no problems")).to_be_visible()
    console.press("Run")
    expect(page.locator(".output")).to_have_text("['bug', 'billing']")


def test_learned_labels_are_reviewed_from_the_least_sure(console, page, monkeypatch):
    learning.use_word_encoder(monkeypatch)
    engine = console.start(model=learning.Teacher().model)
    run = engine.run(learning.plan(learning.messages(600), then=""))
    first = engine.corrections.rows(run.calls[0].id)[0]
    console.visit(f"/runs/{run.id}")
    console.press("Trace (1)")
    page.get_by_text("Learned", exact=True).click()
    expect(page.locator(".trace")).to_contain_text(str(run.calls[0].learning))
    console.press("Review answers")
    expect(page.locator("tbody tr").first).to_contain_text(f"{first.input}{first.answer}Learned")
    console.look("learned")
    console.press(f"Correct row {first.row}")
    console.press("Save the correction")
    expect(page.locator("tbody tr").first).to_contain_text("Corrected from the next run")


def test_a_million_rows_page_sort_and_download(console, page):
    engine = console.start()
    numbers = range(1_000_000)
    engine.artifacts.put("big", pa.table({"n": numbers, "shuffled": [n * 7 % 1_000_000 for n in numbers]}))
    console.visit("/artifacts/big")
    first = page.locator("tbody tr").first.get_by_role("cell")
    expect(page.get_by_text("1–25 of 1,000,000 rows")).to_be_visible()
    console.press("Last page")
    expect(first.first).to_have_text("999975")
    page.get_by_role("spinbutton").fill("20001")
    page.keyboard.press("Enter")
    expect(first.first).to_have_text("500000")
    console.press("shuffled")
    console.press("shuffled")
    expect(first).to_have_text(["142857", "999999"])
    expect(page.locator("tbody tr")).to_have_count(25)

    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as download:
        console.press("CSV")
    assert download.value.suggested_filename == "big.csv"
    assert Path(download.value.path()).read_bytes().count(b"\n") == 1_000_001


def test_a_threads_table_is_kept_its_runs_are_compared_and_the_thread_is_deleted(console, page, planner):
    engine = console.start(model=planner.model)
    planner.will(plan=TOTALS, answer='<artifact identifier="totals" />')
    thread = engine.ask("Total the sales").thread
    console.visit(f"/runs/{engine.run(TOTALS, params={'least': 15}, thread=thread).id}")
    console.press("Compare")
    expect(page.get_by_role("dialog")).to_be_visible()
    console.press("Compare")
    expect(page.get_by_role("row", name="Removed")).to_contain_text("Oslo")

    console.press("Before")
    page.get_by_label("Artifact options").click()
    console.press("Keep for the workspace")
    expect(page.get_by_role("region", name="Lineage")).to_contain_text("a kept copy")
    console.visit(f"/threads/{thread}")
    page.get_by_label("Thread options").click()
    console.press("Delete the thread")
    console.press("Delete")
    expect(page.get_by_text("No threads yet")).to_be_visible()
    assert engine.artifacts.get("totals").row_count == 2
