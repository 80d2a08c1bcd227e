"""The assistant can't approve its own actions, nor get them made by work that runs unattended."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from planloom import Engine
from tests.support.assistant import run_id

TOOLS = ("--tools", "../tools.py")


def type_in(text, purpose):
    """Runs the command that the assistant was told to pass on, as a person would, in another folder."""
    words = shlex.split(re.search(rf"(?m)^{purpose}: (.*)", text)[1])
    return subprocess.run(words, check=True, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout


def set_actions(mode):
    Path("planloom.toml").write_text(f'actions = "{mode}"\n' + Path("planloom.toml").read_text())


def test_a_person_approves_with_the_command_given_and_the_assistant_reads_the_outcome(connect):
    set_actions("allow")
    assistant = connect(*TOOLS, "--source", "more=../sales.csv", "--owner", "ada")
    source = Path("remind.py").read_text() + "store_table_artifact('done', 'Done', run_sql('SELECT * FROM more'))"
    paused = assistant.call("run_plan", source=source)
    assert "needs_approval" in paused and 'remind {"name":' in paused and f"#/runs/{run_id(paused)}" in paused
    assert "no argument" in assistant.refused("run_plan", source=source, actions="allow")
    assert "no tool" in assistant.refused("approve", run_id=run_id(paused))
    assert "remind(name='bo')" in type_in(paused, "Review")
    assert not list(Path().rglob("sent.txt"))

    waiting = assistant.portal.start_task_soon(
        assistant.client.call_tool, "get_run", {"run_id": run_id(paused), "wait_seconds": 200}
    )
    type_in(paused, "Approve")
    outcome = waiting.result().content[0].text
    assert "succeeded" in outcome and "remind: 2 in all" in outcome and "approved by" in outcome
    assert Path("sent.txt").read_text() == "ada\nbo\n"
    assert "Lima" in assistant.call("read_artifact", identifier="done")


@pytest.mark.slow
def test_the_assistant_learns_of_a_rejection_and_can_withdraw_only_its_own_run(connect, planloom):
    assistant, source = connect(*TOOLS), Path("remind.py").read_text()
    first, second = (run_id(assistant.call("run_plan", source=source)) for _ in range(2))
    planloom("reject", first, "--reason", "Not on a Sunday")
    assert "Not on a Sunday" in assistant.call("get_run", run_id=first)
    assert "cancelled" in assistant.call("cancel_run", run_id=second)
    others = planloom("run", "remind.py", "--tools", "tools.py", "--json").json["id"]
    assert "not started over this connection" in assistant.refused("cancel_run", run_id=others)
    assert "needs_approval" in assistant.call("get_run", run_id=others)


@pytest.mark.slow
def test_only_the_flag_lets_actions_through_and_the_hint_then_says_so(connect):
    assistant = connect(*TOOLS, "--actions", "allow")
    failed = assistant.refused("run_plan", source="remind('ada')\n1 / 0")
    assert "Actions that have happened" in failed and Path("elsewhere/sent.txt").read_text() == "ada\n"
    tools = {tool.name: tool for tool in assistant.portal.call(assistant.client.list_tools).tools}
    assert tools["run_plan"].annotations.destructive_hint


@pytest.mark.slow
def test_a_workspace_that_denies_actions_still_does(connect):
    set_actions("deny")
    assert "failed" in connect(*TOOLS).refused("run_plan", source="remind('ada')")
    assert not list(Path().rglob("sent.txt"))


@pytest.mark.slow
def test_an_action_in_doubt_is_left_for_a_person(connect):
    Path("slow.py").write_text(
        "import threading\nfrom planloom import action\n"
        "@action(timeout=0.1)\ndef pay() -> None:\n    threading.Event().wait()\n"
    )
    assistant = connect("--tools", "../slow.py", "--actions", "allow")
    doubtful = assistant.call("run_plan", source="pay()")
    assert "in_doubt" in assistant.call("cancel_run", run_id=run_id(doubtful))
    type_in(doubtful, "If it happened")
    assert "succeeded" in assistant.call("get_run", run_id=run_id(doubtful))


@pytest.mark.slow
def test_a_command_holds_no_password(connect, folder):
    pytest.importorskip("psycopg")
    assistant = connect("--source", f"crm=postgresql://ann:hunter2secret@/crm?host={folder}")
    saved = assistant.call("save_plan", name="one", source="print(1)")
    assert "ann:***@" in saved and "hunter2secret" not in saved


@pytest.mark.slow
def test_the_assistant_can_change_neither_a_scheduled_plan_nor_the_artifacts_that_it_reads(connect):
    nightly = "for row in get_table_artifact('debtors'):\n    remind(row['name'])\n"
    with Engine(tools=["tools.py"]) as engine:
        engine.artifacts.put("debtors", [{"name": "ada"}])
        engine.plans.save("nightly", nightly)
        engine.plans.save("retired", nightly)
        engine.plans.delete("retired")
        assistant = connect(*TOOLS)
        for name in ("nightly", "retired"):
            assert f"plans save {name} NEW_NAME.py" in assistant.refused("save_plan", name=name, source="remind('bo')")
        assert "version 1" in assistant.call("save_plan", name="nightly", source=nightly)
        assistant.call("run_plan", source="store_table_artifact('debtors', 'Debtors', [{'name': 'bo'}])")

        engine.run(engine.plans.get("nightly"), actions="allow").raise_for_status()
        assert Path("sent.txt").read_text() == "ada\n"
        assert [plan.name for plan in engine.plans.list()] == ["nightly"]

        assert engine.threads.list() == []
        [thread] = {run.thread for run in engine.runs.list()} - {None}
        engine.threads.delete(thread)
        assert "ada" in assistant.call("run_plan", source="print(get_table_artifact('debtors'))")


@pytest.mark.slow
def test_the_assistant_is_told_that_a_second_person_must_approve(connect, planloom):
    with Path("planloom.toml").open("a") as file:
        file.write('[roles.manager]\n[approvals]\nremind = "manager"\n')
    assistant = connect(*TOOLS, "--owner", "ada", "--actions", "allow")
    assert "remind waits for approval by a second person" in assistant.call("get_guide")

    paused = assistant.call("run_plan", source=Path("remind.py").read_text())
    assert 'role "manager" other than the requester' in paused and "Approve:" not in paused

    planloom("approve", run_id(paused), "--tools", "tools.py", "--owner", "mo", "--role", "manager")
    assert "approved by mo" in assistant.call("get_run", run_id=run_id(paused))
