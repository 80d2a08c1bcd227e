"""The command line is driven as a user drives it: in a folder of its own, with a model on the other end of a socket."""

import json
import os
import sysconfig
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from planloom.interfaces.cli import main
from tests.support.samples import REMIND, TOOLS, TOTALS


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder: a workspace with one source, a file of tools and two plans."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)
    Path("planloom.toml").write_text('router = false\n[sources]\nsales = "sales.csv"\n')
    Path("sales.csv").write_text("city,amount\nOslo,5\nLima,20\nOslo,7\n")
    Path("tools.py").write_text(TOOLS)
    Path("remind.py").write_text(REMIND)
    Path("totals.py").write_text(TOTALS)
    return tmp_path


@pytest.fixture
def planloom(capsys):
    def call(*words):
        status = main(words)
        return Result(status, *capsys.readouterr())

    return call


@pytest.fixture
def replies(monkeypatch):
    """A list of the planner's next replies, served over Chat Completions on loopback."""
    script = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            choice = {"message": {"role": "assistant", "content": script.pop(0)}, "finish_reason": "stop"}
            body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 20_000, "completion_tokens": 50}})
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        monkeypatch.setenv("PLANLOOM_MODEL", "openai:scripted")
        monkeypatch.setenv("PLANLOOM_PRICES", '{"openai:scripted": {"input": 2, "output": 10}}')
        yield script
        server.shutdown()
