"""What crosses the wall, in which order, and how a failure is reported."""

import threading
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from planloom.errors import UsageError
from planloom.sandbox import CallRequest, Sandbox
from planloom.sandbox.records import UNSENDABLE
from planloom.values import Table


def test_a_call_carries_its_arguments_its_innermost_line_and_its_step(run):
    host = run("""
        def helper():
            return echo(value=(1, 2))
        # %% One
        echo("a")
        # %% Two
        assert helper() == [1, 2]
    """)
    assert host.fault is None
    assert host.calls == [CallRequest("echo", ["a"], {}, 4, 0), CallRequest("echo", [], {"value": [1, 2]}, 2, 1)]


def test_steps_output_and_calls_arrive_in_order(run):
    host = run('''
        # %% Above the docstring
        """Goal."""
        from __future__ import annotations
        print(__doc__, end="")
        # %% Empty
        # %% Decorated
        @echo(None) or (lambda function: function)
        def f(): ...
        print("b")
        # %% Last
    ''')
    assert host.events == [
        *[("step", 0), ("output", "Goal."), ("step", 1), ("step", 2)],
        *[("call", "echo"), ("output", "b\n"), ("step", 3)],
    ]


def test_values_keep_their_types_both_ways(recorder, level):
    moment = datetime(2024, 3, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    value = [None, True, 2**80, 0.1, "é", b"\0", Decimal("1.10"), date.min, moment, timedelta(1), UUID(int=5), {1: []}]
    host = recorder().run(Sandbox(level), "echo(echo(param('v')))", params={"v": value})
    assert repr(host.calls[1].args) == repr([value])


@pytest.mark.parametrize("rows", [0, 3, 200_000])
def test_tables_reach_the_host_as_tables_and_the_plan_opened(recorder, level, rows):
    host = recorder(as_rows=lambda table: table.shaped("rows")).run(
        Sandbox(level),
        f"""
        import pandas as pd, pyarrow as pa
        frame = pd.DataFrame({{"n": range({rows})}})
        back, arrow = echo([frame, pa.table({{"s": ["x"]}})])
        back.loc[back.n == 1, "n"] = -1
        print(type(back).__name__, len(back), arrow.to_pylist(), as_rows(frame.head(1)))
        """,
    )
    assert host.printed == f"DataFrame {rows} [{{'s': 'x'}}] {[{'n': 0}][:rows]}\n", host.fault
    table = host.calls[0].args[0][0]
    assert isinstance(table, Table)
    assert table.arrow["n"].to_pylist() == list(range(rows))


def test_a_value_that_cannot_cross_reaches_the_host_as_its_reason(recorder):
    host = recorder(echo=lambda **reason: None).run(Sandbox(), "echo(lambda: 1)")
    [call] = host.calls
    assert (call.args, call.line, list(call.kwargs)) == ([], 1, [UNSENDABLE])
    assert "echo" in call.kwargs[UNSENDABLE]


def test_dotted_names_and_aliases_make_namespaces(recorder):
    host = recorder(**{"executor.run_sql": str.upper}).run(
        Sandbox(),
        "executor.print(executor.run_sql('a'), executor.same('b'))",
        aliases={"executor.print": "print", "executor.same": "echo"},
    )
    assert host.printed == "A b\n"


def test_param_gives_the_resolved_value_and_refuses_another_name(run):
    host = run("print(param('limit', 10, type=int))\nparam('lim' + 't')", params={"limit": 3})
    assert host.printed == "3\n"
    assert 'Did you mean "limit"?' in host.fault.message


def test_a_plan_can_catch_both_kinds_of_failure(run):
    host = run("""
        for kind in (ToolError, PrimitiveError):
            try:
                fail(kind.__name__, "no")
            except kind as error:
                print(repr(error))
    """)
    assert (host.fault, host.printed) == (None, "ToolError('no')\nPrimitiveError('no')\n")


@pytest.mark.parametrize(
    ("handler", "failed_call"),
    [
        ("raise", 1),
        ("raise ValueError from error", 1),
        ("raise ValueError from None", 1),
        ("1 / 0", 1),
        ("fail('ToolError', 'again')", 2),
        ("pass\nraise ToolError('of its own')", None),
    ],
)
def test_a_fault_names_the_call_whose_failure_ended_the_run(run, handler, failed_call):
    source = f"echo()\ntry:\n    fail('ToolError', 'no')\nexcept ToolError as error:\n    {handler}"
    assert run(source).fault.failed_call == failed_call


def test_a_traceback_has_only_the_plans_frames_with_their_source(run):
    fault = run("""
        import json
        def load(text):
            return json.loads(text)
        # %% Load
        load("{")
    """).fault
    assert (fault.type, fault.line, fault.step) == ("JSONDecodeError", 3, 0)
    assert fault.traceback.splitlines()[:-1] == [
        "Traceback (most recent call last):",
        *['  File "<plan>", line 5, in <module>', '    load("{")'],
        *['  File "<plan>", line 3, in load', "    return json.loads(text)"],
    ]


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("def f(): f()\nf()", "RecursionError"),
        ("raise ValueError('\\ud800' * 10**6)", "ValueError"),
        ("class Odd(Exception):\n    def __str__(self): 1 / 0\nraise Odd", "Odd"),
        ("a, b = KeyError(), OSError()\na.__cause__, b.__cause__ = b, a\nraise a", "KeyError"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("exit(3)", "SystemExit"),
        ("exit('no rows')", "SystemExit"),
    ],
)
def test_an_awkward_exception_is_a_short_fault_that_can_be_stored(run, source, kind):
    fault = run(source).fault
    assert fault.type == kind
    assert len((fault.message + fault.traceback).encode()) < 300_000


@pytest.mark.parametrize("ending", ["exit()", "quit(0)", "import sys; sys.exit(0)", "raise SystemExit"])
def test_exiting_with_no_error_is_success(run, ending):
    host = run(f"print('before')\n{ending}\nprint('after')")
    assert (host.fault, host.printed) == (None, "before\n")


def test_a_refused_plan_runs_no_line_and_names_the_step(run):
    host = run("print('ran')\n# %% One\n# %% Two\nimport os")
    assert (host.fault.type, host.fault.line, host.fault.step, host.events) == ("PolicyError", 4, 1, [])


def test_warnings_and_standard_error_are_output(run):
    host = run("import sys, warnings\nprint('a', file=sys.stderr)\nwarnings.warn('careful')")
    assert host.printed == "a\nUserWarning at line 3: careful\n"


@pytest.mark.parametrize("method", ["call", "step", "output", "poll"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_an_exception_in_the_host_propagates_and_the_plan_cannot_catch_it(recorder, method, error):
    def interrupt(*_):
        raise error

    host = recorder()
    setattr(host, method, interrupt)
    with pytest.raises(error):
        host.run(Sandbox(), "# %%\ntry:\n    print(1); echo()\n    while True: pass\nfinally:\n    print('caught')")
    assert "caught" not in host.printed


def test_output_arrives_while_the_plan_still_computes_and_on_the_callers_thread(recorder):
    def output(text):
        raise InterruptedError(text, threading.current_thread())

    host = recorder()
    host.output = output
    with pytest.raises(InterruptedError) as raised:
        host.run(Sandbox(), "print('working', end='')\nsum(range(10**12))")
    assert raised.value.args == ("working", threading.current_thread())


def test_a_host_may_run_another_plan_inside_a_call(recorder):
    sandbox = Sandbox()
    host = recorder(nested=lambda source: recorder().run(sandbox, source).printed)
    assert host.run(sandbox, "print(nested('print(6 * 7)'), end='')").printed == "42\n"


@pytest.mark.parametrize("clock", [{"timezone": "Mars/Olympus"}, {"timezone": "../x"}, {"now": datetime(2024, 1, 1)}])
def test_a_bad_clock_is_the_callers_error(run, clock):
    with pytest.raises(UsageError, match="time zone"):
        run("pass", **clock)
