"""Passing a limit ends the run, names the setting, keeps the output, and can't be caught."""

import time

import pytest

from planloom.sandbox import Sandbox


def assert_limit(host, setting):
    assert host.fault.type == "LimitError", host.fault
    assert setting in host.fault.message


@pytest.mark.parametrize(
    ("statement", "setting", "amount", "line"),
    [
        ("while True: pass", "cpu_seconds", 0.1, 5),
        ("time.sleep(600)", "wall_seconds", 0.3, None),
        ("bytearray(2**40)", "memory_mb", 64, 5),
        ("[str(n) * 50 for n in range(10**7)]", "memory_mb", 32, 5),
        ("np.ones(10**8)", "memory_mb", 64, 5),
        ("pa.allocate_buffer(10**9)", "memory_mb", 64, 5),
        ("while True: print('x' * 1000)", "max_output_mb", 0.1, 5),
        ("echo('x' * 2**21)", "max_value_mb", 1, 5),
        ("echo([pa.table({'n': np.arange(100_000)})] * 2)", "max_value_mb", 1, 5),
        ("while True: echo()", "max_calls", 5, 5),
    ],
)
def test_a_plan_cannot_catch_a_limit(recorder, level, statement, setting, amount, line):
    host = recorder().run(
        Sandbox(level),
        f"""
        import time, numpy as np, pyarrow as pa
        # %% Too much
        print("before", end="")
        try:
            {statement}
        except BaseException:
            print("caught")
        finally:
            print("caught")
        """,
        **{setting: amount},
    )
    assert_limit(host, setting)
    assert (host.fault.step, host.fault.line) == (0, line)
    assert host.printed.rstrip("x\n") == "before" or setting == "max_output_mb"
    assert "caught" not in host.printed


@pytest.mark.parametrize(
    "source",
    [
        "bytearray(2**40)",
        "try: bytearray(2**40)\nexcept MemoryError: pass",
        "try: bytearray(2**40)\nexcept* Exception: pass",
        "import contextlib\nwith contextlib.suppress(Exception): bytearray(2**40)",
        "def f():\n    try: bytearray(2**40)\n    finally: return\nf()",
        "def f():\n    try: 1 / 0\n    except Exception: bytearray(2**40)\n    finally: return\nf()",
        "def f():\n    try: pass\n    except Exception: pass\n    else: bytearray(2**40)\n    finally: return\nf()",
        "rows = None\nwhile True: rows = (rows, 1.5)",
    ],
)
def test_no_way_of_handling_errors_hides_the_memory_limit(run, source):
    assert_limit(run(source, memory_mb=16), "memory_mb")


def test_the_memory_limit_counts_only_what_the_plan_adds(run):
    assert run("import pandas\nx = bytearray(40 * 2**20)", memory_mb=64).fault is None


def test_the_cpu_limit_ends_a_plan_that_is_stuck_inside_c(run):
    host = run("print('before')\nsum(range(10**12))", cpu_seconds=0.1)
    assert_limit(host, "cpu_seconds")
    assert host.printed == "before\n"
    assert host.polls > 5


def test_waiting_on_the_host_is_wall_time_and_not_cpu(recorder):
    assert recorder(wait=time.sleep).run(Sandbox(), "wait(0.3)", cpu_seconds=0.2).fault is None
    late = recorder(wait=time.sleep).run(Sandbox(), "wait(0.3)\necho()", wall_seconds=0.2)
    assert_limit(late, "wall_seconds")
    assert [call.name for call in late.calls] == ["wait"]


def test_output_is_kept_up_to_its_limit(run):
    assert run("print('x' * 2**21)", max_output_mb=1).printed == "x" * 2**20
    assert run("print('x' * 2**20, end='')", max_output_mb=1).fault is None


def test_exactly_max_calls_are_made(run):
    assert run("for _ in range(3): echo()", max_calls=3).fault is None
    assert len(run("for _ in range(4): echo()", max_calls=3).calls) == 3


def test_a_result_is_held_to_the_value_limit_too(recorder):
    assert_limit(recorder(big=lambda: bytes(2**21)).run(Sandbox(), "big()", max_value_mb=1), "max_value_mb")


def test_a_source_over_its_limit_is_not_run(run):
    assert_limit(run("echo()\n" * 200, max_source_kb=1), "max_source_kb")


def test_limits_may_be_endless(run):
    settings = ("cpu_seconds", "wall_seconds", "memory_mb", "max_output_mb", "max_value_mb", "max_source_kb")
    host = run("print(echo(1))", **dict.fromkeys(settings, float("inf")))
    assert (host.fault, host.printed) == (None, "1\n")
