"""Limits and confinement, as someone who uses an Engine meets them."""

import sys
import threading
import time
from pathlib import Path

import pytest

from planloom import tool

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")


@tool
def wait(seconds: float = 0, padding: str = "") -> None:
    """Waits."""
    time.sleep(seconds)


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("source", "setting", "amount"),
    [
        ("while True: pass", "cpu_seconds", 0.1),
        ("import time; time.sleep(600)", "wall_seconds", 1),
        ("bytearray(2**30)", "memory_mb", 64),
        ("while True: print('x' * 1000)", "max_output_mb", 0.1),
        ("wait(0, 'x' * 2**21)", "max_value_mb", 1),
        ("while True: wait()", "max_calls", 3),
        ("x = 1\n" * 500, "max_source_kb", 1),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_limit_is_named_and_the_engine_carries_on_with_nothing_left(make_engine, level, source, setting, amount):
    make_engine(isolation=level).run("pass")
    engine = make_engine(tools=[wait], isolation=level, **{setting: amount})
    engine.run("pass")
    threads, descriptors = set(threading.enumerate()), len(list(Path("/proc/self/fd").iterdir()))
    run = engine.run(source)
    assert (run.status, run.error.type, run.isolation) == ("failed", "LimitError", level)
    assert setting in run.error.message
    assert engine.run("print(1)").output == "1\n"
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
    assert set(threading.enumerate()) <= threads
    assert len(list(Path("/proc/self/fd").iterdir())) <= descriptors


def test_waiting_on_a_tool_is_not_cpu(make_engine):
    assert make_engine(tools=[wait], cpu_seconds=0.2).run("wait(0.4)").status == "succeeded"


def test_a_tool_that_hangs_ends_at_the_wall_limit(make_engine):
    release = threading.Event()

    @tool
    def hang() -> None:
        """Hangs."""
        release.wait(60)

    run = make_engine(tools=[hang], wall_seconds=0.5).run("hang()")
    release.set()
    assert "wall_seconds" in run.error.message


@linux_only
def test_a_flood_of_threads_ends_the_run(make_engine, unguarded):
    source = """import threading, time
threading.stack_size(2**16)
for _ in range(300): threading.Thread(target=time.sleep, args=[30]).start()
time.sleep(30)"""
    assert "more than 256 threads" in make_engine(imports=unguarded).run(source).error.message


def test_auto_warns_when_it_falls_back_and_the_diagnosis_says_why(make_engine, monkeypatch):
    monkeypatch.setattr("planloom.sandbox.sandbox.kernel_obstacle", lambda: "it needs Linux")
    engine = make_engine()
    assert "it needs Linux" in engine.run("pass").warnings[0]
    assert "it needs Linux" in engine.diagnose()["isolation_reason"]
    assert make_engine(isolation="process").run("pass").warnings == []


def test_the_users_files_inside_a_readable_package_stay_unreadable(make_engine, level, tmp_path, monkeypatch):
    package = tmp_path / "shop_rules"
    private = [package / ".env", package / "deep/.env.local", package / "sales.csv", package / "work/notes.txt"]
    private.append(tmp_path / ".env")
    for path in (*private, package / "__init__.py", package / "deep/late.py"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("a = 1\n")
    (package / "link").symlink_to(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    engine = make_engine(package / "work", sources={"sales": private[2]}, imports=["shop_rules"], isolation=level)
    source = f"""import io, shop_rules.deep.late
for path in {list(map(str, private))}:
    try: io.open(path)
    except PermissionError: print("no", end=" ")"""
    assert engine.run(source).raise_for_status().output == "no " * 5
