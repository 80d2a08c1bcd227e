"""The service unit. No systemd runs here, so its system call filter is applied as systemd does it, with libseccomp."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.interfaces.deploying.page import block, setting
from tests.support import server
from tests.support.programs import program

pytestmark = pytest.mark.slow

# Its first argument is the calls to allow, and the rest a command. Loading a filter also sets no_new_privs.
FILTERED = """
import ctypes, errno, os, sys
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(library.seccomp_init(0x00050000 | errno.EPERM))
for name in sys.argv[1].split():
    library.seccomp_rule_add(rules, 0x7FFF0000, library.seccomp_syscall_resolve_name(name.encode()), 0)
assert library.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""
CHART = """
spec = {"mark": "bar", "encoding": {"y": {"field": "total", "type": "quantitative"}}}
store_chart_artifact("chart", "Sums", spec, run_sql("SELECT 1 + 1 AS total"))
"""


def system_calls(names):
    for name in names:
        if name.startswith("@"):
            listed = subprocess.check_output([program("systemd-analyze"), "syscall-filter", name], text=True)
            yield from system_calls(line.strip() for line in listed.splitlines()[1:] if "#" not in line and line)
        else:
            yield name


def filtered(names):
    return [sys.executable, "-c", FILTERED, " ".join(system_calls(names)), *server.PLANLOOM]


def test_systemd_finds_nothing_wrong_with_it(tmp_path):
    unit = tmp_path / "planloom.service"
    unit.write_text(block("ini", "[Service]", {"/opt/planloom/bin/planloom": sys.executable}))
    checked = subprocess.run([program("systemd-analyze"), "verify", "--man=no", unit], capture_output=True, text=True)
    assert (checked.returncode, [line for line in checked.stderr.splitlines() if "planloom" in line]) == (0, [])


def test_plans_are_confined_by_the_kernel_under_its_filter(folder, monkeypatch):
    assert setting("SystemCallErrorNumber") == "EPERM"
    monkeypatch.setenv(*setting("Environment").split("="))
    monkeypatch.setattr(server, "PLANLOOM", filtered(setting("SystemCallFilter").split()))
    with server.server_process(*shlex.split(setting("ExecStart"))[2:], "--port=0") as running:
        run = running.client.post("/v1/runs?wait=true", json={"source": CHART}).json()["result"]
        assert (run["error"], run["isolation"]) == (None, "kernel")
        assert running.client.get("/v1/artifacts/chart/chart").text.startswith("<svg")
        assert running.client.put("/v1/artifacts/a?filename=a.csv", content="a\n1\n").json()["row_count"] == 1


def test_under_a_filter_that_forbids_confinement_the_server_does_not_start(folder):
    allowed = [name for name in system_calls(["@system-service"]) if "landlock" not in name]
    environment = os.environ | dict([setting("Environment").split("=")])
    command = [*filtered(allowed), "serve", "--port=0"]
    refused = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (refused.returncode != 0, "Landlock" in refused.stderr) == (True, True), refused.stderr
