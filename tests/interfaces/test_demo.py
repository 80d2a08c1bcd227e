import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from planloom import FunctionModel
from planloom.interfaces.demo import write_workspace
from tests.support.terminal import on_a_terminal

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.usefixtures("embedded_model")
def test_with_no_model_the_demo_says_so_finds_the_top_five_and_suggests_commands_that_work(planloom):
    result = planloom("demo")
    assert result.status == 0, result.err
    assert "No language model is configured" in result.out and "the embedded model classifies" in result.out
    assert "Classify each ticket" in result.err and "verified" in result.out
    assert "code is in planloom-demo/urgent_tickets.py" in result.out and "# %%" not in result.out
    found = ", ".join(re.findall(r"^  (\d{4})  ", result.out, re.MULTILINE))
    assert f"own top five: {found}." in result.out
    suggested = [shlex.split(line) for line in re.findall("^  planloom (.*)", result.out, re.MULTILINE)]
    assert [planloom(*words).status for words in suggested if words[0] != "ask"] == [0, 0, 0, 0, 0]
    assert ">Open tickets by category<" in Path("planloom-demo/categories.svg").read_text()


@pytest.mark.usefixtures("embedded_model")
def test_off_the_path_the_demo_fits_a_screen_and_every_command_can_be_pasted(monkeypatch):
    Path(".venv-demo").symlink_to(sys.prefix)
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("TTY_INTERACTIVE", "0")  # No spinner, whose lines are erased again.
    status, shown = on_a_terminal(["demo"], "", program=[".venv-demo/bin/planloom"])
    lines = re.sub(r"\x1b\[[0-9;]*m", "", shown).splitlines()
    assert status == 0 and len(lines) <= 42, shown
    commands = [line for line in lines if "--workspace" in line]
    assert len(commands) == 5
    for command in commands:
        pasted = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=False)
        assert pasted.returncode == 0, (command, pasted.stderr)


def test_with_a_model_the_demo_plans_from_the_question(planloom, replies, monkeypatch):
    monkeypatch.setenv("PLANLOOM_ROUTER", "false")
    replies += ['<plan>print(run_sql("SELECT count(*) AS n FROM support.tickets"))</plan>', "<answer>50.</answer>"]
    shown = planloom("demo", "here", "--json").json
    assert (shown["model"], shown["run"]["output"], shown["replayed"]) == ("openai:scripted", "[{'n': 50}]\n", True)


def test_given_the_true_categories_the_shipped_plan_ranks_every_ticket_exactly(make_engine):
    helpdesk = write_workspace(Path("demo"))

    def truth(request):
        (category,) = {ticket.category for ticket in helpdesk.tickets if ticket.subject in request.prompt}
        return json.dumps(dict.fromkeys(request.schema["properties"], category))

    run = make_engine("demo", model=FunctionModel(truth)).run(Path("demo/urgent_tickets.py"), params={"top": 40})
    ranked = [row["ticket"] for row in run.raise_for_status().artifacts["urgent_tickets"].rows()]
    assert ranked == [ticket.id for ticket in helpdesk.ranking()]


def test_a_second_demo_keeps_edits_and_restores_what_is_missing():
    write_workspace(Path("demo"))
    Path("demo/urgent_tickets.py").write_text("# mine")
    Path("demo/billing.sqlite").unlink()
    write_workspace(Path("demo"))
    assert Path("demo/urgent_tickets.py").read_text() == "# mine" and Path("demo/billing.sqlite").exists()


@pytest.mark.parametrize("place", [".", "sales.csv"])
def test_the_demo_leaves_other_peoples_files_alone(planloom, folder, place):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert planloom("demo", place).status == 2
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.usefixtures("embedded_model")
def test_the_intents_example_labels_its_messages(planloom):
    result = planloom("run", str(EXAMPLES / "plans/intents.py"), "--source", f"messages={EXAMPLES / 'messages.csv'}")
    assert result.out.startswith("8 of 8 labels are right"), result.err


@pytest.mark.usefixtures("embedded_model")
def test_the_inbox_example_flags_its_two_scams(planloom):
    planloom("run", str(EXAMPLES / "plans/flag_scams.py"), "--tools", str(EXAMPLES / "inbox.py"), "--actions", "allow")
    assert Path("spam.txt").read_text() == "m1\nm3\n"
