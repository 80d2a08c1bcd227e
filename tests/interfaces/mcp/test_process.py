"""Progress, cancellation, and what the process does with its streams and when its client goes."""

import json
import queue
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from planloom import Engine

AWKWARD = """
import atexit, os, subprocess, sys, time
from planloom import tool

print("noise on import")
os.write(1, b"noise on the descriptor\\n")
subprocess.run([sys.executable, "-c", "import sys; sys.stdin.read()"])
atexit.register(print, "noise at exit")

@tool
def noisy() -> str:
    print("noise in a tool")
    subprocess.run([sys.executable, "-c", "import sys; print('noise in a child', sys.stdin.read())"])
    return "read " + repr(sys.stdin.read())

@tool
async def block() -> None:
    while not os.path.exists(os.path.join(os.path.dirname(__file__), "go")):
        time.sleep(0.02)
"""
BLOCKED = "# %% Get ready\nprint('ready')\n# %% Wait\nblock()\nprint('went on')"


@pytest.fixture(autouse=True)
def awkward(folder):
    Path("awkward.py").write_text(AWKWARD)


@pytest.mark.slow
def test_a_run_reports_its_steps_holds_up_nothing_and_is_cancelled_with_its_request(connect):
    assistant, news = connect("--tools", "../awkward.py"), queue.Queue()

    async def hear(progress, total, message):
        news.put((progress, message))

    call = partial(assistant.client.call_tool, progress_callback=hear)
    request = assistant.portal.start_task_soon(call, "run_plan", {"source": BLOCKED, "wait_seconds": 200})
    heard = [news.get(timeout=200) for _ in range(4)]
    assert [progress for progress, _ in heard] == [1, 2, 3, 4]
    assert [message for _, message in heard[1:]] == ["Step 1 of 2: Get ready", "Step 2 of 2: Wait", "Calling block"]
    run_id = re.search(r"run_\w+", heard[0][1])[0]
    assert f"{run_id}: running" in assistant.call("get_run", run_id=run_id)
    request.cancel()
    assert f"{run_id}: cancelled" in assistant.call("get_run", run_id=run_id, wait_seconds=200)


@pytest.mark.slow
def test_runs_outlast_their_requests_up_to_a_limit(connect):
    assistant = connect("--tools", "../awkward.py")
    started = [assistant.call("run_plan", source=BLOCKED, wait_seconds=0) for _ in range(8)]
    first, second = (re.search(r"(run_\w+): running", text)[1] for text in started[:2])
    assert "8 runs are going already" in assistant.refused("run_plan", source="print(1)")
    assistant.call("cancel_run", run_id=first)
    assert "cancelled" in assistant.call("get_run", run_id=first, wait_seconds=200)
    Path("go").touch()
    assert "went on" in assistant.call("get_run", run_id=second, wait_seconds=200)


@pytest.mark.slow
def test_standard_output_is_only_the_protocol_and_the_server_ends_with_its_client():
    words = [sys.executable, "-m", "planloom", "mcp", "--tools", "awkward.py"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, text=True, **pipes) as server:

        def send(method, params, **more):
            print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}), file=server.stdin)
            server.stdin.flush()
            return json.loads(server.stdout.readline()) if more else None

        client = {"name": "test", "version": "1"}
        hello = send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=1)
        assert hello["result"]["serverInfo"]["name"] == "planloom"
        send("notifications/initialized", {})
        ran = send("tools/call", {"name": "run_plan", "arguments": {"source": "print(noisy())"}}, id=2)
        assert "read ''" in ran["result"]["content"][0]["text"]
        send("tools/call", {"name": "run_plan", "arguments": {"source": BLOCKED, "wait_seconds": 0}}, id=3)
        rest, errors = server.communicate(timeout=200)
    assert (server.returncode, rest) == (0, "")
    assert errors.count("noise") == 5 and "Traceback" not in errors
    with Engine() as engine:
        assert [run.status for run in engine.runs.list()] == ["cancelled", "succeeded"]


@pytest.mark.slow
def test_bad_settings_end_the_command_before_it_serves():
    words = [sys.executable, "-m", "planloom", "mcp", "--tools", "missing.py"]
    ended = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (ended.returncode, ended.stdout) == (2, "") and "missing.py" in ended.stderr


def test_a_missing_extra_is_named(planloom, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = planloom("mcp")
    assert result.status == 2 and 'needs the "mcp" extra' in result.err
