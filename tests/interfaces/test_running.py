from pathlib import Path

import pytest

from planloom.interfaces.cli.flags import Flags
from tests.support.files import sqlite_file
from tests.support.terminal import printed_command


def test_a_run_shows_its_steps_on_standard_error_and_its_results_on_standard_output(planloom):
    result = planloom("run", "totals.py", "--param", "least=15")
    assert result.status == 0
    assert result.out == "2 cities\n\nSales by city (totals, version 1)\ncity  total\n----  -----\nLima     20\n"
    assert "1/2 Add them up\n  2/2 Keep the large ones" in result.err
    assert "succeeded" in result.err and "0 model calls" in result.err
    assert "\x1b" not in result.err


def test_a_run_can_be_listed_shown_replayed_and_deleted(planloom):
    run = planloom("run", "totals.py", "--no-cache", "--json").json
    assert (run["status"], run["output"], run["params"]) == ("succeeded", "2 cities\n", {"least": 0})
    assert [each["id"] for each in planloom("runs", "list", "--json").json] == [run["id"]]
    assert "Total the sales." in planloom("runs", "list").out
    shown = planloom("runs", "show", run["id"]).out
    assert all(part in shown for part in ("least=0", "# %% Add them up", "run_sql", "2 cities"))
    Path("sales.csv").write_text("city,amount\n")
    replayed = planloom("replay", run["id"])
    assert replayed.status == 0 and "verified" in replayed.out
    assert planloom("runs", "delete", run["id"]).status == 0
    assert planloom("runs", "show", run["id"]).status == 2


def test_a_failed_run_gives_its_line_and_step_and_status_1(planloom):
    Path("bad.py").write_text("# %% Divide\nprint('so far', end='')\n1 / 0\n")
    result = planloom("run", "bad.py")
    assert (result.status, result.out) == (1, "so far\n")
    assert 'ZeroDivisionError at line 3 in step "Divide"' in result.err
    assert "site-packages" not in result.err


def test_a_failed_run_resumes_once_its_cause_is_mended(planloom):
    Path("reader.py").write_text("from planloom import tool\n@tool\ndef read() -> str:\n    return open('x').read()\n")
    Path("read.py").write_text("print(read())")
    run = planloom("run", "read.py", "--tools", "reader.py", "--json").json
    assert run["status"] == "failed"
    Path("x").write_text("mended")
    resumed = planloom("resume", run["id"], "--tools", "reader.py")
    assert (resumed.status, resumed.out) == (0, "mended\n")


def test_check_names_each_problem_by_file_and_line(planloom):
    Path("bad.py").write_text("x = 1\nimport socket\n")
    result = planloom("check", "bad.py")
    assert result.status == 1 and result.out.startswith("bad.py:2: ")
    assert [problem["line"] for problem in planloom("check", "bad.py", "--json").json] == [2]
    clean = planloom("check", "totals.py", "--json")
    assert (clean.status, clean.json) == (0, [])


def test_waiting_actions_give_status_3_and_a_command_that_goes_on(planloom):
    waiting = planloom("run", "remind.py", "--tools", "tools.py", "--workspace", "my work")
    assert waiting.status == 3 and not Path("sent.txt").exists()
    assert "remind(name='ada')\n  remind(name='bo')" in waiting.err
    approved = planloom(*printed_command(waiting, "approve"))
    assert (approved.status, waiting.out, approved.out) == (0, "starting\n", "finished\n")
    assert Path("sent.txt").read_text() == "ada\nbo\n"
    assert planloom(*printed_command(waiting, "approve")).status == 2
    assert Path("sent.txt").read_text() == "ada\nbo\n"


@pytest.mark.parametrize(("command", "status"), [("reject", "rejected"), ("cancel", "cancelled")])
def test_a_waiting_run_can_be_ended_without_acting(planloom, command, status):
    run = planloom("run", "remind.py", "--tools", "tools.py", "--json").json
    ended = planloom(command, run["id"], "--json")
    assert (ended.status, ended.json["status"]) == (0, status)
    assert not Path("sent.txt").exists()


def test_what_a_tool_prints_stays_out_of_the_json(planloom):
    result = planloom("run", "remind.py", "--tools", "tools.py", "--actions", "allow", "--json")
    assert result.json["status"] == "succeeded"
    assert "a tool's chatter" in result.err


def test_a_printed_command_holds_no_password():
    line = Flags(source=["crm=postgresql://me:hunter2@db/crm"]).command("approve", "r1")
    assert line == "planloom approve r1 --source 'crm=postgresql://me:***@db/crm'"


@pytest.mark.parametrize(
    ("words", "kind", "said"),
    [
        (["run", "absent.py"], "UsageError", "absent.py"),
        (["run", "totals.py", "--param", "lest=1"], "UsageError", 'Did you mean "least"?'),
        (["run", "totals.py", "--param", "least"], "UsageError", "NAME=VALUE"),
        (["run", "totals.py", "--source", "sqlite://me:hunter2@/crm?a=b"], "UsageError", "me:***@"),
        (["run", "totals.py", "--source", "a=x.csv", "--source", "a=y.csv"], "UsageError", '"a" twice'),
        (["run", "totals.py", "--tools", "absent.py"], "UsageError", "absent.py"),
        (["run", "totals.py", "--actions", "maybe"], "SettingsError", "'allow'"),
        (["run", "totals.py", "--continue"], "NotFoundError", "no thread to continue"),
        (["run", "totals.py", "--continue", "--thread", "t"], "UsageError", "only one"),
        (["run", "totals.py", "--parm", "a=1"], "UsageError", "--param"),
        (["rum"], "UsageError", "'run'"),
        (["ask", "Why?"], "SettingsError", "ANTHROPIC_API_KEY"),
        (["ask", "Why?", "--model", "antropic:x"], "SettingsError", '"anthropic:x"'),
        (["resume", "nothing"], "NotFoundError", "nothing"),
        (["artifacts", "show", "nothing"], "NotFoundError", "nothing"),
    ],
)
def test_bad_input_is_one_message_and_status_2(planloom, words, kind, said):
    plain, as_json = planloom(*words), planloom(*words, "--json")
    assert (plain.status, plain.out, as_json.status) == (2, "", 2)
    assert plain.err == f"Error: {as_json.json['error']['message']}\n"
    assert as_json.json["error"]["type"] == kind and said in plain.err


def test_a_workspace_that_did_not_exist_is_pointed_out_once(planloom):
    assert "new workspace" in planloom("runs", "list", "--workspace", "wrok").err
    assert "new workspace" not in planloom("runs", "list", "--workspace", "wrok").err


def test_a_list_of_values_is_shown_for_approval_a_row_to_a_line(planloom):
    sqlite_file(Path("books.sqlite"), "CREATE TABLE t (n)")
    Path("planloom.toml").write_text('[sources]\ndb = { url = "books.sqlite", writable = true }')
    Path("write.py").write_text("write_sql('INSERT INTO t VALUES (:n)', [{'n': n} for n in range(300)], source='db')")
    result = planloom("run", "write.py")
    lines = [line.strip() for line in (result.out + result.err).splitlines()]
    assert result.status == 3
    assert "# 300 rows" in " ".join(lines)
    assert [line for line in lines if line.startswith("{")] == [f"{{'n': {n}}}," for n in range(300)]
