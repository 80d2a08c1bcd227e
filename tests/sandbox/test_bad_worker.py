"""Whatever a worker sends to its host, or fails to, the run ends in a Fault."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planloom.sandbox import Sandbox
from planloom.sandbox.wire import HEADER, Kind
from planloom.values import Table, encode

SEND = """import os, stat, time
def is_socket(n):
    try: return stat.S_ISSOCK(os.fstat(n).st_mode)
    except OSError: return False
[channel] = filter(is_socket, range(256))
print("before")
os.write(channel, param("bytes"))
"""


def frame(kind, payload=b"", line=0):
    return HEADER.pack(kind, line, len(payload)) + payload


def call_with_table(reference):
    return frame(Kind.CALL, encode(["echo", [Table.of([{"a": 1}])], {}], lambda _: reference))


@pytest.fixture
def send(recorder, unguarded):
    def send(data, then="os._exit(0)", **limits):
        return recorder().run(Sandbox(imports=unguarded), SEND + then, params={"bytes": data}, **limits)

    return send


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x09\x00",
        frame(200),
        frame(Kind.RESULT),
        frame(Kind.STEP),
        frame(Kind.LIMIT, b"__class__"),
        frame(Kind.CALL, b"\xc1"),
        frame(Kind.CALL, b"\x91" * 50_000),
        frame(Kind.CALL, encode(["echo", [], {}]))[:-1],
        frame(Kind.CALL, encode(["undeclared", [], {}])),
        frame(Kind.CALL, encode(["echo", [], {1: 2}])),
        frame(Kind.FAULT, encode([1, 2, 3, 4])),
        HEADER.pack(Kind.FAULT, 0, 2**60),
        HEADER.pack(Kind.TABLE, 0, 2**29),
        call_with_table(b"0 0"),
        frame(Kind.TABLE, b"not Arrow") + call_with_table(b"0 0"),
    ],
    ids=lambda data: data[:20].hex(),
)
def test_bad_frames_end_the_run_and_reach_no_tool(send, data):
    host = send(data)
    assert (host.fault.type, host.printed, host.calls) == ("SandboxError", "before\n", [])


def test_a_vast_length_is_refused_before_it_is_read(send):
    assert "max_value_mb" in send(HEADER.pack(Kind.CALL, 0, 2**63)).fault.message


def test_a_false_line_or_failed_call_is_dropped(send):
    fault = send(frame(Kind.FAULT, encode(["E", "m", "", 0]), line=10**6)).fault
    assert (fault.type, fault.line, fault.failed_call) == ("E", None, None)


def test_a_worker_that_never_reads_its_result_cannot_hold_the_host(recorder, unguarded):
    host = recorder(big=lambda: bytes(2**23))
    params = {"bytes": frame(Kind.CALL, encode(["big", [], {}]))}
    host.run(Sandbox(imports=unguarded), SEND + "time.sleep(600)", params=params, wall_seconds=0.3)
    assert "wall_seconds" in host.fault.message


def test_a_crash_is_a_fault_that_keeps_the_output(send):
    host = send(b"", then="import ctypes\nctypes.string_at(0)")
    assert (host.fault.type, host.printed) == ("SandboxError", "before\n")
    assert "signal" in host.fault.message


def test_random_frames_never_raise_in_the_host(send):
    kinds = st.sampled_from([kind for kind in Kind if kind != Kind.DONE])

    @settings(max_examples=40)
    @given(st.lists(st.builds(frame, kinds, st.binary(max_size=30), st.integers(0, 20)), max_size=4))
    def holds(frames):
        assert send(b"".join(frames)).fault is not None

    holds()
