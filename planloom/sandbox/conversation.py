"""The host's side of one run.

The worker may be hostile. Every length is checked before it is read and every message before it is used, no wait
on the worker outlasts a tick, and the limits on time, output, calls and values are kept here, out of its reach.
"""

import bisect
import contextlib
import signal
import socket
import sys
import time
from typing import Any

from planloom.errors import LimitError, SandboxError, with_advice
from planloom.sandbox import wire
from planloom.sandbox.decode_budget import DecodeBudget
from planloom.sandbox.pool import Worker
from planloom.sandbox.records import KB, MAX_THREADS, MB, CallRequest, Failure, Fault, Host, Program, limit_message
from planloom.sandbox.wire import Buffer, ClosedError, Kind

_TICK_SECONDS = 0.04
_START_SECONDS = 300
# Short, because another thread may read the acknowledgement that this one waits for.
_RECEIPT_SECONDS = 0.005
_MAX_REPORT = MB
_WORTH_RELEASING = 16 * MB
# What a table costs the host however small it is, so that a flood of empty ones meets the limit too.
_TABLE_OVERHEAD = KB
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class NotStartedError(SandboxError):
    """The worker died before any of the plan ran, so another can take the program."""


class _Ended(Exception):
    """Unwinds to `run`. It is private so that nothing that a Host raises can be mistaken for it."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Conversation:
    def __init__(self, worker: Worker, program: Program, host: Host) -> None:
        self._worker, self._program, self._host, self._limits = worker, program, host, program.limits
        self._channel = worker.channel
        self._channel.settimeout(_TICK_SECONDS)
        self._reader = wire.Reader(self._receive_into)
        self._busy_wait = wire.BusyWait(self._channel)
        self._functions = frozenset(program.functions)
        self._last_line = program.source.count("\n") + program.source.count("\r") + 1
        self._started = self._out_of_time = False
        self._next_tick = 0.0
        self._deadline = time.monotonic() + _START_SECONDS
        self._step: int | None = None
        self._line: int | None = None
        self._calls = self._printed = self._incoming = 0
        self._failed_calls: set[int] = set()
        self._tables: list[Buffer] = []
        self._output: list[Buffer] = []

    def run(self) -> Fault | None:
        self._start()
        try:
            fault = self._serve()
        except _Ended as ended:
            self._worker.wait()
            fault = ended.fault
        except ClosedError:
            fault = self._explain_exit()
        self._deliver_output()
        return fault

    def _start(self) -> None:
        fields = {**vars(self._program), "limits": vars(self._limits)}
        while not self._worker.is_received(_RECEIPT_SECONDS):
            self._tick()
        try:
            self._send(wire.pack(Kind.JOB, fields))
            kind, _, size = self._reader.header()
            report = bytes(self._reader.payload(size))
        except ClosedError:
            raise NotStartedError from None
        if kind != Kind.STARTED:
            raise SandboxError(f"The sandbox could not confine its process: {report.decode()}")
        self._started = True
        self._deadline = time.monotonic() + self._limits.wall_seconds

    def _serve(self) -> Fault | None:
        while True:
            kind, line, size = self._reader.header()
            self._line = line if 0 < line <= self._last_line else None
            if kind == Kind.OUTPUT:
                self._read_output(size)
            elif kind == Kind.CALL:
                self._answer(self._read_call(self._read_value(size)))
            elif kind == Kind.TABLE:
                self._incoming += _TABLE_OVERHEAD
                self._tables.append(self._read_value(size))
            elif kind == Kind.STEP and size == 0:
                self._next_step()
            elif kind == Kind.DONE and size == 0:
                return self._limit("wall_seconds") if self._out_of_time else None
            elif kind == Kind.FAULT and size <= _MAX_REPORT:
                return self._read_fault(self._reader.payload(size))
            elif kind == Kind.LIMIT and size <= _MAX_REPORT:
                return self._read_limit(self._reader.payload(size))
            else:
                raise _Ended(self._protocol_error("an unknown frame"))

    def _next_step(self) -> None:
        step = 0 if self._step is None else self._step + 1
        if step >= len(self._program.step_lines):
            raise _Ended(self._protocol_error("a step that the plan doesn't have"))
        self._deliver_output()
        self._step = step
        self._host.step(step)

    def _read_output(self, size: int) -> None:
        room = self._limits.max_output_mb * MB - self._printed
        self._printed += size
        self._output.append(self._reader.payload(int(min(size, room))))
        if size > room:
            raise _Ended(self._limit("max_output_mb"))

    def _deliver_output(self) -> None:
        text = b"".join(self._output).decode(errors="replace")
        self._output.clear()
        if text:
            self._host.output(text)

    def _read_value(self, size: int) -> Buffer:
        self._incoming += size
        if self._incoming > self._limits.max_value_mb * MB:
            raise _Ended(self._limit("max_value_mb"))
        try:
            return self._reader.payload(size)
        except MemoryError:
            raise _Ended(self._protocol_error("a value larger than this machine can hold")) from None

    def _read_call(self, payload: Buffer) -> CallRequest:
        tables, self._tables, self._incoming = self._tables, [], 0
        match self._decode(payload, tables):
            case [str(name), list(args), dict(kwargs)] if name in self._functions and all(
                type(keyword) is str for keyword in kwargs
            ):
                return CallRequest(name, args, kwargs, self._line, self._step)
        raise _Ended(self._protocol_error("a malformed call"))

    def _answer(self, call: CallRequest) -> None:
        if self._out_of_time:
            raise _Ended(self._limit("wall_seconds"))
        if self._calls >= self._limits.max_calls:
            raise _Ended(self._limit("max_calls"))
        if self._output:
            self._deliver_output()
        result = self._host.call(call)
        if isinstance(result, Failure):
            self._failed_calls.add(self._calls)
            pieces = wire.pack(Kind.FAILURE, [result.type, result.message])
        else:
            pieces = wire.pack(Kind.RESULT, result)
        self._calls += 1
        if (size := sum(map(len, pieces))) > self._limits.max_value_mb * MB:
            raise _Ended(self._limit("max_value_mb"))
        if time.monotonic() > self._deadline:
            raise _Ended(self._limit("wall_seconds"))
        self._send(pieces)
        if size > _WORTH_RELEASING and (arrow := sys.modules.get("pyarrow")):
            # The worker has the table now. Arrow's allocator would keep the host's copy's memory for later.
            del result, pieces
            arrow.default_memory_pool().release_unused()
        self._busy_wait.wait()

    def _read_fault(self, payload: Buffer) -> Fault:
        match self._decode(payload, []):
            case [str(kind), str(message), str(traceback), None | int() as call]:
                failed_call = int(call) if call in self._failed_calls else None
                return Fault(kind, message, self._line, self._failed_step(), traceback, failed_call)
        raise _Ended(self._protocol_error("a malformed error"))

    def _failed_step(self) -> int | None:
        if self._step is not None or self._line is None:
            return self._step
        # A plan that is refused reaches no step, but the refused line lies in one.
        steps_before = bisect.bisect_right(self._program.step_lines, self._line)
        return steps_before - 1 if steps_before else None

    def _read_limit(self, payload: Buffer) -> Fault:
        if payload not in (b"cpu_seconds", b"memory_mb"):
            raise _Ended(self._protocol_error("an unknown limit"))
        return self._limit(bytes(payload).decode())

    def _decode(self, payload: Buffer, tables: list[Buffer]) -> Any:
        budget = DecodeBudget(self._limits.memory_mb * MB)
        try:
            budget.admit_packed(payload)
            for table in tables:
                budget.admit_stream(table)
            return wire.unpack(payload, tables, budget.admit_boxed)
        except LimitError:
            raise _Ended(self._limit("memory_mb")) from None
        except Exception as error:
            # No Host code runs in here, so whatever went wrong was caused by the worker's bytes.
            raise _Ended(self._protocol_error(f"a value that can't be read ({error})")) from None

    def _send(self, pieces: list[Buffer]) -> None:
        for piece in pieces:
            while piece:
                self._tick()
                try:
                    sent = self._channel.send(piece, _NO_SIGPIPE)
                except TimeoutError:
                    continue
                except OSError:
                    # The worker's last frames, still to be read, say why it exited.
                    return
                piece = b"" if sent == len(piece) else memoryview(piece)[sent:]

    def _receive_into(self, buffer: memoryview) -> int:
        while True:
            self._tick()
            try:
                return self._channel.recv_into(buffer)
            except TimeoutError:
                continue
            except OSError:
                return 0

    def _tick(self) -> None:
        now = time.monotonic()
        if now < self._next_tick:
            return
        self._next_tick = now + _TICK_SECONDS / 2
        self._deliver_output()
        self._host.poll()
        if now <= self._deadline or self._out_of_time:
            return
        if not self._started:
            raise SandboxError(f"The sandbox did not start within {_START_SECONDS} seconds.")
        self._out_of_time = True
        self._worker.wait()
        # Reading goes on to the end of what the worker had printed, and no further.
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def _explain_exit(self) -> Fault:
        self._line = None
        if self._out_of_time:
            return self._limit("wall_seconds")
        exited = self._worker.wait()
        if exited is None:
            return self._fault("SandboxError", "The sandbox was stopped while the plan ran. Run the plan again.")
        if exited.too_many_threads:
            return self._fault("LimitError", f"The plan started more than {MAX_THREADS} threads. Use fewer.")
        if exited.cpu_seconds >= self._limits.cpu_seconds:
            return self._limit("cpu_seconds")
        how = f"signal {-exited.code}, {signal.strsignal(-exited.code)}" if exited.code < 0 else f"status {exited.code}"
        died = f"The plan's process died ({how}). It was killed, or a library crashed, as some do when out of memory."
        return self._fault("SandboxError", with_advice(died, "The setting memory_mb limits its memory."))

    def _limit(self, setting: str) -> Fault:
        return self._fault("LimitError", limit_message(self._limits, setting))

    def _protocol_error(self, what: str) -> Fault:
        return self._fault("SandboxError", f"The plan's process sent {what}, and was stopped.")

    def _fault(self, kind: str, message: str) -> Fault:
        return Fault(kind, message, self._line, self._step)
