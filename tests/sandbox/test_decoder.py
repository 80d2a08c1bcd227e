"""No bytes from a worker raise in the host, or become more there than the run's memory."""

import os
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planloom import action, tool
from planloom.sandbox.wire import HEADER, Kind
from planloom.values import Table, encode

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "60"))
SEND = """import os, stat
echo, store_table_artifact
def is_socket(n):
    try: return stat.S_ISSOCK(os.fstat(n).st_mode)
    except OSError: return False
[channel] = filter(is_socket, range(256))
os.write(channel, param("data", b""))
os.read(channel, 1) if param("wait", True) else None
os._exit(0)
"""
ROW = {"n": 1, "s": "é", "l": [{"a": 1.5}], "t": datetime(2024, 1, 1, tzinfo=UTC), "d": Decimal("1.5"), "m": 1}
SAMPLE = bytes(Table.of([ROW, {**ROW, "m": "a", "n": None}]).to_ipc())
BOXED = pa.schema([pa.field("a", pa.large_binary(), metadata={"planloom.boxed": "mixed"})])


@tool
def echo(value: object) -> int:
    """Takes anything."""
    return 1


def frame(kind, payload):
    return HEADER.pack(kind, 0, len(payload)) + payload


def stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def call(data, name="echo", shape=0, copies=1):
    table = Table.of([{"a": 1}])
    arguments = [[table] * copies] if name == "echo" else ["kept", "Kept", table]
    return frame(Kind.TABLE, data) + frame(Kind.CALL, encode([name, arguments, {}], lambda _: b"0 %d" % shape))


def column(array, **options):
    return call(stream(pa.table({"a": array}), **options))


def packed(argument):
    return frame(Kind.CALL, b"\x93\xa4echo\x91" + argument + b"\x80")


@pytest.fixture
def send(make_engine, unguarded):
    engine = make_engine(tools=[echo], imports=unguarded, memory_mb=32)
    return lambda data, wait=True: engine.run(SEND, params={"data": data, "wait": wait})


REFUSED = {
    "empty dicts": (lambda: packed(encode([{}] * 10**6)), "memory_mb"),
    "false lengths": (lambda: packed(b"\xdd\x00\x01\x00\x00" * 500 + bytes(2**16)), "can't be read"),
    "compressed": (lambda: column(pa.repeat(0, 10**6), compression="zstd"), "compressed"),
    "dictionary": (lambda: column(pa.array(["a"]).dictionary_encode()), "not plain data"),
    "run-end": (lambda: column(pa.RunEndEncodedArray.from_arrays([10**6], ["a"])), "no worker sends"),
    "views": (lambda: column(pa.array(["a"], pa.string_view())), "no worker sends"),
    "nulls": (lambda: column(pa.nulls(9_000_000)), "memory_mb"),
    "null lists": (lambda: column(pa.ListArray.from_arrays([0, 10**7], pa.nulls(10**7))), "memory_mb"),
    "one table twice": (lambda: call(SAMPLE, copies=2), "can't be read"),
    "bad cell": (lambda: call(stream(pa.table([[b"\xc1"]], schema=BOXED))), "can't be read"),
    "vast cell": (lambda: call(stream(pa.table([[encode([{}] * 10**6)]], schema=BOXED))), "memory_mb"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_could_expand_is_refused_and_reaches_no_tool(send, case):
    make, reason = REFUSED[case]
    run = send(make())
    assert (run.status, run.calls) == ("failed", [])
    assert reason in run.error.message


@pytest.mark.parametrize("data", [call(SAMPLE), packed(encode("語" * 10**6))], ids=["table", "text"])
def test_honest_values_arrive(send, data):
    assert [made.status for made in send(data).calls] == ["succeeded"]


@pytest.mark.parametrize("zone", [None, "No/Where"])
def test_a_cell_that_python_cannot_hold_fails_the_call(make_engine, unguarded, zone):
    source = SEND.replace("os.read(channel, 1)", "print(os.read(channel, 500))")
    data = column(pa.array([2**62], pa.timestamp("us", zone)))
    run = make_engine(tools=[echo], imports=unguarded).run(source, params={"data": data})
    assert "ToolError" in run.output
    assert "no form for" in run.output


@pytest.mark.parametrize("depth", [400, 505, 1000])
@pytest.mark.parametrize("mark", [tool, action])
def test_deep_nesting_never_raises(make_engine, unguarded, mark, depth):
    @mark
    def echo(value: object) -> None:
        """Takes anything."""

    engine = make_engine(tools=[echo], imports=unguarded, actions="allow")
    assert engine.run(SEND, params={"data": packed(b"\x91" * depth + b"\x01")}).status == "failed"


@st.composite
def damaged(draw, data):
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data)


@pytest.mark.slow
def test_damaged_calls_fail_the_run_and_never_raise(send):
    tables = st.builds(call, damaged(SAMPLE), st.sampled_from(["echo", "store_table_artifact"]), st.integers(0, 2))
    whole = tables | damaged(encode(ROW)).map(packed)
    broken = damaged(call(SAMPLE)) | st.integers(0, len(SAMPLE)).map(lambda size: call(SAMPLE)[:size])

    @settings(max_examples=EXAMPLES)
    @given(st.tuples(whole, st.just(True)) | st.tuples(broken, st.just(False)))
    def holds(case):
        assert send(*case).status == "failed"

    holds()
