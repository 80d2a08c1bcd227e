"""On the command line, a requester is told whom they wait for, and a manager decides."""

import csv
from pathlib import Path

import pytest

from tests.support.terminal import on_a_terminal, printed_command

ADA, MANAGER = ("--owner", "ada"), ("--owner", "mo", "--role", "manager")
TOOLS = ("--tools", "tools.py")


@pytest.fixture(autouse=True)
def _team(folder):
    with Path("planloom.toml").open("a") as file:
        file.write('[roles.manager]\n[approvals]\nremind = "manager"\n')


def waiting_id(planloom):
    return planloom("runs", "list", "--status", "needs_approval", "--json", *MANAGER).json[0]["id"]


def test_a_manager_lists_reads_and_approves_and_the_operator_exports_it(planloom):
    started = planloom("run", "remind.py", "--actions", "allow", *TOOLS, *ADA)
    run = waiting_id(planloom)
    assert started.status == 3 and 'in the role "manager" other than the requester' in started.err
    refused = planloom("approve", run, "--by", "mo", *TOOLS, *ADA)
    assert refused.status == 2 and "Approving" not in refused.err and not Path("sent.txt").exists()

    listed = planloom("runs", "list", "--status", "needs_approval", *MANAGER).out
    shown = planloom("runs", "show", run, *MANAGER).out
    assert "asked by" in listed and "ada" in listed
    assert "remind(name='bo')" in shown and "for name in" not in shown
    approved = planloom(*(word.replace("THEIR_NAME", "mo") for word in printed_command(started, "approve")))

    assert (approved.status, approved.out, Path("sent.txt").read_text()) == (0, "", "ada\nbo\n")
    assert "Approving 2 actions for ada" in approved.err
    assert "mo approved" in planloom("runs", "show", run, *ADA).out
    assert planloom("audit", "audit.csv", *MANAGER).status == 2
    assert planloom("audit", "audit.csv").status == 0
    [row] = csv.DictReader(Path("audit.csv").read_text().splitlines())
    assert (row["requester"], row["decided_by"], row["verdict"]) == ("ada", "mo", "approved")


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_a_managers_decision_finishes_a_question_without_showing_its_answer(planloom, replies, verb):
    replies += [f"<plan>\n{Path('remind.py').read_text()}</plan>", "<answer>That is settled.</answer>"]
    assert 'role "manager"' in planloom("ask", "Remind them", *TOOLS, *ADA).err

    decided = planloom(verb, waiting_id(planloom), *TOOLS, *MANAGER)

    assert decided.status == 0 and "settled" not in decided.out + decided.err
    thread = planloom("threads", "list", "--json", *ADA).json[0]["id"]
    assert "That is settled." in planloom("threads", "show", thread, *ADA).out


@pytest.mark.slow
def test_a_terminal_does_not_ask_the_requester_for_an_approval_that_is_not_theirs():
    status, shown = on_a_terminal(["run", "remind.py", *TOOLS, *ADA], "approve\n")

    assert (status, "Go ahead?" in shown, "remind" in shown and "manager" in shown) == (3, False, True)
    assert not Path("sent.txt").exists()
