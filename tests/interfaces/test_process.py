"""What only a real process shows: its imports, its signals, its pipes and its terminal."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support.terminal import PLANLOOM, on_a_terminal

pytestmark = pytest.mark.slow

HEAVY = {"anthropic", "openai", "pandas", "numpy", "duckdb", "pyarrow", "sqlalchemy", "onnxruntime"}


@pytest.mark.parametrize(
    "words", [["-c", "import planloom"], ["-m", "planloom", "--help"], ["-m", "planloom", "--version"]]
)
def test_starting_up_loads_no_heavy_library(words):
    done = subprocess.run([sys.executable, "-X", "importtime", *words], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "planloom" in loaded and not loaded & HEAVY


def test_a_query_loads_no_other_command_and_no_renderer():
    code = "import sys; from planloom.interfaces.cli import main; main(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "sql", "SELECT 1"], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert {name.rpartition(".")[2] for name in loaded if ".cli.commands." in name} == {"data"}
    assert not loaded & {"pygments", "markdown_it", "jinja2", "rich.syntax", "rich.markdown", "fastapi"}


@pytest.mark.parametrize("program", [PLANLOOM, ["my env/bin/planloom"]])
def test_suggested_commands_work_when_the_path_finds_another_planloom(program, monkeypatch, folder):
    Path("my env").symlink_to(sys.prefix)
    Path("planloom").write_text("#!/bin/sh\nexit 9\n")
    Path("planloom").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.defpath}")

    def stderr(*words):
        return subprocess.run([*program, *words], capture_output=True, text=True, check=False).stderr

    (approve,) = re.findall("^  (.* approve run_.*)", stderr("run", "remind.py", "--tools", "tools.py"), re.MULTILINE)
    (from_the_engine,) = re.findall("`(.*)`", stderr("corrections", "delete", "nothing"))
    (from_the_parser,) = re.findall("`(.*)`", stderr("sql"))
    for command in (approve, from_the_engine, from_the_parser):
        subprocess.run(["sh", "-c", command], capture_output=True, check=True)
    assert Path("sent.txt").read_text() == "ada\nbo\n"


def test_a_closed_pipe_is_quiet_and_the_run_still_ends():
    Path("loud.py").write_text("for n in range(50_000):\n    print(n)\nstore_table_artifact('t', 'T', [{'n': n}])")
    with subprocess.Popen([*PLANLOOM, "run", "loud.py"], stdout=PIPE, stderr=PIPE, text=True) as process:
        assert process.stdout.readline() == "0\n"
        process.stdout.close()
        said = process.stderr.read()
    assert process.returncode == 0 and "succeeded" in said and "Broken" not in said


def test_ctrl_c_is_quiet_and_says_how_to_go_on(planloom):
    Path("endless.py").write_text("# %% Spin\nwhile True:\n    pass\n")
    with subprocess.Popen(
        [*PLANLOOM, "run", "endless.py"],
        stderr=PIPE,
        text=True,
        # A shell makes its background jobs ignore the signal, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "Spin" in line)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    (run,) = planloom("runs", "list", "--json").json
    assert (process.returncode, run["status"]) == (130, "interrupted")
    assert said.endswith(f"Interrupted. To go on: planloom resume {run['id']}\n") and "Traceback" not in said


def test_a_terminal_asks_until_it_understands_and_shows_the_output_once():
    status, shown = on_a_terminal(["run", "remind.py", "--tools", "tools.py"], "what\na\n")
    assert status == 0 and Path("sent.txt").read_text() == "ada\nbo\n"
    assert [shown.count(part) for part in ("Go ahead?", "Send the reminders", "starting", "finished")] == [2, 1, 1, 1]


def test_at_a_terminal_an_empty_reply_approves_nothing():
    status, shown = on_a_terminal(["run", "remind.py", "--tools", "tools.py"], "\n")
    assert status == 3 and "planloom approve" in shown and not Path("sent.txt").exists()


def test_a_terminal_carries_a_question_through_clarification_review_and_rejection(replies):
    replies += ["<clarify>Whom?</clarify>", f"<plan>\n{Path('remind.py').read_text()}</plan>", "<answer>No.</answer>"]
    status, shown = on_a_terminal(["ask", "Remind", "--review", "--tools", "tools.py"], "everyone\nr\nr\n")
    assert all(question in shown for question in ("Whom?", "Run this plan?", "Go ahead?"))
    assert status == 0 and not Path("sent.txt").exists()
