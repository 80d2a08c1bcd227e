"""Processes and descriptors: shared while the host lives, and gone when it is."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest

from planloom.errors import SandboxError
from planloom.sandbox import Sandbox, pool
from tests.support.waiting import until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="processes are inspected through /proc"),
]

IDS = "import os\necho([os.getpid(), os.getppid()])\n"

HOST = """
import os, signal, sys
from planloom.sandbox import Program, Sandbox

signal.signal(signal.SIGINT, signal.default_int_handler)

class Host:
    def call(self, call): print(*call.args, flush=True)
    def output(self, text): print(text, end="", flush=True)
    def poll(self): pass

def run(source, imports=("os",)):
    fault = Sandbox(imports=imports).run(Program(source, ("tell",)), Host())
    assert fault is None, fault
"""


def living(session):
    """The processes of the session that a warm parent leads."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            state, _, _, its_session = (entry / "stat").read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(its_session) == session and state != "Z":
            found.append(int(entry.name))
    return found


def kill_ours(pid):
    """Kills a warm parent or a worker of this process, and nothing else: to `kill`, -1 means every process."""
    assert pid > 1
    assert b"worker/boot.py" in Path(f"/proc/{pid}/cmdline").read_bytes()
    leader = os.getsid(pid)
    assert int(Path(f"/proc/{leader}/stat").read_text().rpartition(")")[2].split()[1]) == os.getpid()
    os.kill(pid, signal.SIGKILL)


def start_host(script, **options):
    command = [sys.executable, "-W", "error", "-c", HOST + textwrap.dedent(script)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture
def sandbox(unguarded):
    return Sandbox(imports=unguarded)


@pytest.fixture
def ids(recorder, sandbox):
    """Runs a plan, and gives the ids of its worker and of the parent."""
    return lambda sandbox=sandbox: recorder().run(sandbox, IDS).calls[0].args[0]


def test_sandboxes_share_a_parent_that_has_one_thread_and_each_run_has_its_own_worker(ids, sandbox, unguarded):
    worker, parent = ids()
    sandbox.close()
    next_worker, next_parent = ids(Sandbox(imports=reversed(unguarded)))
    assert next_parent == parent
    assert next_worker != worker
    assert len(list(Path(f"/proc/{parent}/task").iterdir())) == 1


def test_many_threads_run_at_once_and_leave_only_the_parent_and_its_spare(recorder, sandbox, ids):
    _, parent = ids()
    descriptors = set(Path("/proc/self/fd").iterdir())
    with ThreadPoolExecutor(8) as threads:
        hosts = list(threads.map(lambda n: recorder().run(sandbox, f"print(echo({n})); 1 / ({n} % 2)"), range(24)))
    assert [(host.printed, host.fault is None) for host in hosts] == [(f"{n}\n", n % 2 == 1) for n in range(24)]
    assert len(list(Path("/proc/self/fd").iterdir())) <= len(descriptors)
    assert until(lambda: len(living(parent)) == 2)


def test_the_worker_is_dead_by_the_time_the_hosts_exception_arrives(recorder, sandbox):
    def stop(ids):
        raise KeyboardInterrupt(ids[0])

    with pytest.raises(KeyboardInterrupt) as raised:
        recorder(echo=stop).run(sandbox, IDS)
    assert not Path(f"/proc/{raised.value.args[0]}").exists()


def test_a_dead_spare_is_replaced(ids):
    worker, parent = ids()
    assert until(lambda: len(living(parent)) == 2 and worker not in living(parent))
    [spare] = set(living(parent)) - {parent}
    kill_ours(spare)
    assert ids()[1] == parent


def test_a_dead_parent_fails_the_run_in_progress_and_is_restarted(recorder, sandbox, ids):
    host = recorder(echo=lambda ids: kill_ours(ids[1])).run(sandbox, IDS + "while True: pass")
    parent = host.calls[0].args[0][1]
    assert host.fault.type == "SandboxError"
    assert ids()[1] != parent
    assert until(lambda: not living(parent))


def test_closing_ends_the_runs_in_progress_and_refuses_more(recorder, sandbox):
    assert recorder(echo=sandbox.close).run(sandbox, "echo()\nwhile True: pass").fault.type == "SandboxError"
    with pytest.raises(SandboxError, match="closed"):
        recorder().run(sandbox, "pass")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_no_process_outlives_a_host_that_is_stopped(ending):
    with start_host("run('import os; tell(os.getppid()); sum(range(10**12))')") as host:
        parent = int(host.stdout.readline())
        before = living(parent)
        host.send_signal(ending)
    assert len(before) >= 2
    assert until(lambda: not living(parent))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_no_process_outlives_an_engine_that_is_stopped(ending, tmp_path):
    with start_host(f"""
        from planloom import Engine, tool
        @tool
        def tell(pid: int) -> None:
            "Prints."
            print(pid, flush=True)
        with Engine({str(tmp_path)!r}, tools=[tell], imports=["os"]) as engine:
            engine.run("import os; tell(os.getppid()); sum(range(10**12))")
    """) as host:
        parent = int(host.stdout.readline())
        before = living(parent)
        host.send_signal(ending)
    assert len(before) >= 2
    assert until(lambda: not living(parent))


def test_a_forked_host_gets_its_own_parent_and_both_exit_cleanly():
    with start_host("""
        where = "import os; tell(os.getppid())"
        run(where)
        if os.fork() == 0:
            run(where)
            sys.exit()
        os.wait()
        run(where)
    """) as host:
        printed, errors = host.communicate()
    first, forked, last = map(int, printed.split())
    assert (host.returncode, errors) == (0, "")
    assert first == last != forked
    assert living(first) == living(forked) == []


def test_making_a_sandbox_starts_and_loads_nothing_and_warming_does_not_delay_exit():
    with start_host("""
        sandbox = Sandbox()
        try: os.wait()
        except ChildProcessError: print("no child", {"pandas", "numpy", "pyarrow"} & set(sys.modules))
        sandbox.warm()
        print(os.waitpid(-1, os.WNOHANG))
    """) as host:
        assert host.communicate() == ("no child set()\n(0, 0)\n", "")


def test_an_admitted_package_is_importable_but_the_users_files_beside_it_are_not(tmp_path):
    (tmp_path / "rates").mkdir()
    (tmp_path / "rates" / "__init__.py").write_text("")
    (tmp_path / "rates" / "late.py").write_text("VAT = 20")
    for name in ("statistics", "pandas", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("import sys; sys.flags.no_site and sys.exit('imported')")
    plan = f"""
import io, pandas, statistics, rates.late
print(statistics.mean([rates.late.VAT]), pandas.Series([1]).sum())
try: io.open({str(tmp_path / "pandas.py")!r})
except PermissionError: print("unreadable")
"""
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    with start_host(f"run({plan!r}, ['rates'])", cwd=tmp_path, env=environment) as host:
        assert host.communicate() == ("20 1\nunreadable\n", "")


def test_a_package_that_is_missing_or_broken_is_named(recorder, tmp_path, monkeypatch):
    with pytest.raises(SandboxError, match='"no_such_package", which is not installed'):
        recorder().run(Sandbox(imports=["no_such_package"]), "pass")
    (tmp_path / "broken_package.py").write_text("raise RuntimeError('it is broken')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SandboxError, match="RuntimeError: it is broken"):
        recorder().run(Sandbox(imports=["broken_package"]), "pass")


def test_sent_sockets_stay_open_until_the_parent_has_them(recorder, sandbox, ids):
    """macOS may flush a socket whose only reference is in flight."""
    parent = ids()[1]
    assert parent > 1 and parent in living(parent)
    with mock.patch.object(socket, "send_fds", wraps=socket.send_fds) as send, ExitStack() as stack:
        os.kill(parent, signal.SIGSTOP)
        stack.callback(os.kill, parent, signal.SIGCONT)
        stack.callback(pool.take(sandbox.isolation, sandbox._imports, sandbox._exposed).close)
        sent = {path: path.readlink() for path in (Path(f"/proc/self/fd/{each}") for each in send.call_args.args[2])}
    assert recorder().run(sandbox, "pass").fault is None
    assert not any(path.exists() and path.readlink() == target for path, target in sent.items())
