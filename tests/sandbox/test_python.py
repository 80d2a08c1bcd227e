"""Ordinary Python prints in the sandbox what it prints in this interpreter."""

import contextlib
import io
import sys
import textwrap
import types

import pytest

from planloom.sandbox import PLAN_BUILTINS, Sandbox, allowed_imports, check

PROGRAMS = {
    "classes": """
        from dataclasses import dataclass, field, asdict
        import abc, enum, typing
        class Tier(enum.Enum):
            FREE = enum.auto()
        class Base(metaclass=abc.ABCMeta):
            def __init__(self): self._seen, self.__hidden = 0, 1
        class Child(Base):
            def __init__(self):
                super().__init__()
                self._seen += 2
        @dataclass(order=True, frozen=True, slots=True)
        class Row:
            n: "int"
            tags: list[str] = field(default_factory=list)
        total: int = 3
        print(Tier.FREE, vars(Child()), asdict(Row(1)), Row(1) < Row(2), typing.get_type_hints(Row), Row, __name__)
    """,
    "assignment": """
        calls = []
        def f(): calls.append(1); return 1, 2
        p = a, b = f()
        counts = {"k": [0, 1]}
        counts["k"][f()[0]] **= 3
        counts["k"][:1] += [9]
        del counts["k"][0]
        print(p, a, b, calls, counts, [y for x in range(3) if (y := x * b)], y)
    """,
    "control": """
        def counter():
            n = 0
            def bump():
                nonlocal n
                n += 1
                yield from range(n)
            return bump
        for value in ({"a": [1, 2, 3]}, 4.0, None):
            match value:
                case {"a": [first, *rest]}: print(first, rest)
                case float(real=x) if x > 1: print(x)
                case _: print(list(counter()()))
        else:
            print("done")
        async def answer(): return 42
        try: answer().send(None)
        except StopIteration as stop: print(stop.value)
    """,
    "exceptions": """
        import contextlib
        class Late(ValueError): pass
        def f():
            try: raise Late("x")
            except KeyError: print("no")
            except ValueError as error: return repr(error)
            else: print("no")
            finally: print("finally")
        print(f())
        with contextlib.suppress(ZeroDivisionError): 1 / 0
        try: raise ExceptionGroup("g", [KeyError(1), OSError(2)])
        except* KeyError as group: print(group.exceptions)
        except* OSError: print("os")
    """,
    "shadowing": """
        open, input, list, printed = 1, 2, 3, 4
        def f(eval, print=print): print(eval, getattr(eval, "x", None), sep="|")
        f(open + input + list + printed)
    """,
    "printing": """
        import contextlib, io, pprint, sys
        class Loud:
            def __str__(self):
                print("inside")
                return "loud"
        with contextlib.redirect_stdout(io.StringIO()) as captured: print("hidden")
        print("a", Loud(), "{0.real:>5} {k!r}".format(1, k="é"), "%05.1f" % 2, f"{1e6:,.0f} {captured.getvalue()=}")
        sys.stdout.write("raw\\r\\n"); pprint.pprint({"b": 1, "a": 2})
    """,
    "standard library": """
        import csv, hashlib, heapq, io, re, statistics, unicodedata
        from collections import *
        from datetime import datetime
        from decimal import Decimal
        from urllib import parse
        from xml.etree import ElementTree
        from zoneinfo import ZoneInfo
        print(datetime.strptime("3 Mar 2024", "%d %b %Y").replace(tzinfo=ZoneInfo("America/Lima")).strftime("%c %z"))
        print(list(csv.DictReader(io.StringIO("a,b\\n1,2"))), hashlib.sha256(b"a").hexdigest(), Decimal(1) / 3)
        print(statistics.stdev([1, 2, 4]), heapq.nsmallest(1, Counter("aab").items()), namedtuple("P", "x")(1))
        print(re.sub(r"(a)", r"\\1\\1", "ab"), parse.quote("a b"), "é".encode("cp1252"), unicodedata.name("é"))
        print(ElementTree.fromstring("<a b='c'/>").attrib, "\\N{EURO SIGN}".encode("shift_jis", "namereplace"))
    """,
    "pandas": """
        import io, numpy as np, pandas as pd
        frame = pd.read_csv(io.StringIO("k,n,t\\na,1,2024-01-05\\nb,2,2024-02-07\\na,,2024-02-09"), parse_dates=["t"])
        least = 1
        print(frame.query("n > @least"), frame.groupby("k").n.agg(["sum", "mean"]), frame.describe())
        print(frame.pivot_table(index="k", columns=frame.t.dt.month, values="n"), frame.merge(frame, on="k").shape)
        print(frame.set_index("t").n.resample("ME").sum(), frame.t.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
        print(frame.to_csv(), frame.to_json(date_format="iso"), frame.to_dict("records"), frame.k.str.upper())
        print(np.linalg.inv(np.eye(2) * 2), np.arange(6).mean(), np.polyfit([0, 1], [1, 3], 1).round(3))
    """,
    "arrow": """
        import datetime, io, pyarrow as pa, pyarrow.compute as pc, pyarrow.csv
        table = pyarrow.csv.read_csv(io.BytesIO(b"k,n\\na,1\\na,2\\nb,3\\n"))
        print(table.group_by("k").aggregate([("n", "sum")]).sort_by("k").to_pylist(), table.to_pandas())
        print(table.filter(pc.field("n") > 1).num_rows, table.join(table, "k", right_suffix="2").num_rows)
        print(pc.hour(pa.array([0], pa.timestamp("s", "Asia/Tokyo"))).to_pylist())
    """,
    "long chains": "x = 399\nif x == 0: pass\n"
    + "".join(f"elif x == {n}: print({n})\n" for n in range(1, 400))
    + f"print({' + '.join(['x'] * 400)})",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_prints_what_cpython_prints(recorder, level, name, monkeypatch):
    source = textwrap.dedent(PROGRAMS[name])
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))
    with contextlib.redirect_stdout(io.StringIO()) as expected:
        exec(source, vars(sys.modules["__main__"]))
    host = recorder().run(Sandbox(level), source)
    assert (check(source), host.fault) == ([], None)
    assert host.printed == expected.getvalue()


def test_every_allowed_module_imports_and_every_listed_builtin_exists(recorder, level):
    source = "\n".join([*(f"import {name}" for name in allowed_imports()), *PLAN_BUILTINS])
    assert recorder().run(Sandbox(level), source).fault is None


def test_a_plan_recurses_as_deep_as_a_script(run):
    assert run("def depth(n): return n and depth(n - 1)\ndepth(995)").fault is None


def test_calls_stay_in_step_after_running_out_of_stack_in_one(run):
    host = run("""
        def dive(n):
            assert echo(n) == n
            print(end=".")
            dive(n + 1)
        try: dive(0)
        except RecursionError: print(echo("level"))
    """)
    assert (host.fault, host.printed.lstrip(".")) == (None, "level\n")
