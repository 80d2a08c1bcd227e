"""With the policy out of the way, a plan still can't touch this test's files, listeners or variables."""

import os
import socket
from pathlib import Path

import pytest

import planloom
from planloom.errors import SandboxError, UsageError
from planloom.sandbox import Sandbox

IMPORTS = """import ctypes, fcntl, os, resource, socket, subprocess, threading
import numpy as np, pandas as pd, pyarrow as pa
from builtins import open
path = param("path")
"""


@pytest.fixture
def secret(tmp_path):
    path = tmp_path / "secret.csv"
    path.write_text("word\nswordfish\n")
    return path


@pytest.fixture
def attempt(recorder, unguarded, secret):
    def attempt(level, source, path=secret):
        return recorder().run(Sandbox(level, unguarded), IMPORTS + source, params={"path": str(path)})

    return attempt


@pytest.mark.parametrize(
    "source",
    [
        "open(path).read()",
        "open(path, 'a').write('x')",
        "open(path + '.new', 'w')",
        "os.open(path, os.O_RDONLY | os.O_TRUNC)",
        "os.listdir(os.path.dirname(path))",
        "os.remove(path)",
        "os.rename(path, path + '.new')",
        "os.chmod(path, 0o777)",
        "os.utime(path, (0, 0))",
        "os.truncate(path, 0)",
        "os.mkdir(path + '.new')",
        "os.symlink(path, path + '.new')",
        "pd.read_csv(path)",
        "pd.DataFrame({'a': [1]}).to_csv(path)",
        "pd.DataFrame({'a': [1]}).to_feather(path)",
        "np.load(path)",
        "pa.memory_map(path)",
        "pa.OSFile(path)",
        "pa.input_stream(path)",
        "import pyarrow.csv; pyarrow.csv.read_csv(path)",
        "pa.ipc.new_file(path, pa.schema([]))",
        "os.fork() or os._exit(0)",
        "subprocess.run(['/bin/touch', path + '.new'])",
        "os.execv('/bin/touch', ['touch', path + '.new'])",
        "os.kill(os.getpid(), 0)",
    ],
)
def test_files_and_processes_are_refused(attempt, level, secret, source):
    before = secret.stat()
    fault = attempt(level, source).fault
    assert (fault.type, fault.line) == ("PermissionError", 5), fault
    assert list(secret.parent.iterdir()) == [secret]
    assert secret.stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("source", ["pd.read_parquet(path)", "pd.DataFrame({'a': [1]}).to_parquet(path)"])
def test_parquet_files_are_out_of_reach(attempt, level, tmp_path, source):
    import pandas as pd

    path = tmp_path / "data.parquet"
    pd.DataFrame({"b": [2]}).to_parquet(path)
    assert attempt(level, source, path).fault.line == 5
    assert list(pd.read_parquet(path)) == ["b"]


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_a_listener_on_loopback_is_out_of_reach(attempt, level, kind):
    with socket.socket(type=getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == "SOCK_STREAM":
            listener.listen()
        fault = attempt(level, f"socket.socket(type=socket.{kind}).connect({listener.getsockname()})").fault
    assert fault.type == "PermissionError"


def test_the_hosts_variables_are_absent(attempt, level):
    host = attempt(level, "echo(list(os.environ))")
    assert {"PATH", "HOME", "PYTEST_CURRENT_TEST"}.isdisjoint(host.calls[0].args[0])


@pytest.mark.parametrize(
    "path", [__file__, Path(planloom.__file__).parents[1] / "pyproject.toml"], ids=["test", "repo"]
)
def test_the_repository_is_unreadable(attempt, level, path):
    if not Path(path).exists():
        pytest.skip("Planloom is not installed from its repository")
    assert attempt(level, "open(path)", path).fault.type == "PermissionError"


@pytest.mark.usefixtures("needs_kernel")
class TestTheKernelAlone:
    def test_the_c_library_is_refused_too(self, attempt):
        source = "c = ctypes.CDLL(None)\nprint(c.open(path.encode(), 0), c.socket(1, 1, 0), c.unlink(path.encode()))"
        assert attempt("kernel", source).printed == "-1 -1 -1\n"

    def test_the_hosts_process_is_unreadable(self, attempt):
        assert attempt("kernel", "open(path)", f"/proc/{os.getpid()}/status").fault.type == "PermissionError"

    @pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_CPU"])
    def test_a_hard_limit_cannot_be_raised_even_by_root(self, attempt, limit):
        assert attempt("kernel", f"resource.setrlimit(resource.{limit}, (-1, -1))").fault.type == "ValueError"

    def test_a_worker_holds_only_its_channel_and_nowhere(self, attempt):
        source = "for n in range(3, 256):\n    try: print(oct(os.fstat(n).st_mode >> 12))\n    except OSError: pass"
        assert attempt("kernel", source).printed == "0o14\n"

    def test_threads_work(self, attempt):
        source = "thread = threading.Thread(target=print, args=['hello'])\nthread.start()\nthread.join()"
        assert attempt("kernel", source).printed == "hello\n"


def test_where_the_kernel_cannot_isolate_auto_says_why_and_kernel_is_refused(monkeypatch):
    monkeypatch.setattr("planloom.sandbox.sandbox.kernel_obstacle", lambda: "it needs Linux")
    assert Sandbox().isolation == "process"
    assert "it needs Linux" in Sandbox().reason
    with pytest.raises(SandboxError, match="it needs Linux"):
        Sandbox("kernel")


def test_an_unknown_level_is_refused():
    with pytest.raises(UsageError, match="docker"):
        Sandbox("docker")
