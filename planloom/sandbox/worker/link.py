"""The worker's side of the wire: the plan's calls, its output, and the frame that says how it ended.

Nothing printed waits in a buffer beyond the `print` that made it, so a crash or a kill loses none of it.
"""

import io
import os
import socket
import sys
import threading
from types import FrameType
from typing import Any, NoReturn

from planloom.errors import PrimitiveError, ToolError, UsageError
from planloom.sandbox import wire
from planloom.sandbox.policy import FILENAME
from planloom.sandbox.records import UNSENDABLE
from planloom.sandbox.wire import Buffer, ClosedError, Kind
from planloom.values import Table

# The attribute of a failed call's exception that holds the call's position in the run.
FAILED_CALL = "_failed_call"

_ERRORS = {"ToolError": ToolError, "PrimitiveError": PrimitiveError}
_MAX_HELD_PIECES = 1024
_EXCHANGE_FRAMES = 8


def plan_line(frame: FrameType | None) -> int:
    """The line of the innermost plan frame at or above `frame`, or 0."""
    while frame and frame.f_code.co_filename != FILENAME:
        frame = frame.f_back
    return (frame and frame.f_lineno) or 0


def _require_stack(frames: int) -> None:
    """A RecursionError between a call and its result would hand that result to the next call, so it comes now."""
    if frames:
        _require_stack(frames - 1)


class Link:
    def __init__(self, channel: socket.socket) -> None:
        channel.setblocking(True)
        self._channel = channel
        self._reader = wire.Reader(channel.recv_into)
        # Plans have no threads of their own, but a package that the setting `imports` admits may.
        self._lock = threading.RLock()
        self._calls = 0
        self._busy_wait = wire.BusyWait(channel)
        # CPU seconds spent busy-waiting for results, which are not the plan's, and the most that may be.
        self.waited = self.may_wait = 0.0
        self.mid_frame = False
        self.output = Output(self)

    def send(self, pieces: list[Buffer]) -> None:
        with self._lock:
            self.mid_frame = True
            try:
                for piece in pieces:
                    self._channel.sendall(piece)
            except OSError:
                os._exit(1)
            self.mid_frame = False

    def receive(self) -> tuple[int, Any]:
        tables: list[Buffer] = []
        try:
            while True:
                kind, _, size = self._reader.header()
                payload = self._reader.payload(size)
                if kind != Kind.TABLE:
                    break
                tables.append(payload)
        except (ClosedError, OSError):
            os._exit(1)
        return kind, wire.unpack(payload, tables, Table.open)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            pieces = wire.pack(Kind.CALL, [name, list(args), kwargs], plan_line(sys._getframe(2)))
        except UsageError as error:
            # The host is still sent the call, so that a plan that catches the failure can't hide it.
            refused = [name, [], {UNSENDABLE: f"In the arguments of {name}: {error}"}]
            pieces = wire.pack(Kind.CALL, refused, plan_line(sys._getframe(2)))
        _require_stack(_EXCHANGE_FRAMES)
        with self._lock:
            self.output.flush()
            position = self._calls
            self._calls += 1
            self.send(pieces)
            del pieces
            if self.waited < self.may_wait:
                self.waited += self._busy_wait.wait()
            kind, result = self.receive()
        if kind == Kind.RESULT:
            return result
        failure = _ERRORS[result[0]](result[1])
        setattr(failure, FAILED_CALL, position)
        raise failure

    def step(self) -> None:
        self.send(wire.frame(Kind.STEP))

    def finish(self, pieces: list[Buffer]) -> NoReturn:
        """Sends the last frame and exits, with no chance for the plan to intervene."""
        try:
            self.output.flush()
            self.send(pieces)
        finally:
            os._exit(0)


class Output(io.TextIOBase):
    """The plan's standard output and standard error."""

    encoding = "utf-8"

    def __init__(self, link: Link) -> None:
        self._link = link
        self._held: list[str] = []
        self._printing = False

    def writable(self) -> bool:
        return True

    def write(self, text: str, /) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self._held.append(text)
        if not self._printing or len(self._held) > _MAX_HELD_PIECES:
            self.flush()
        return len(text)

    def flush(self) -> None:
        if self._held:
            held, self._held = self._held, []
            if data := "".join(held).encode(errors="backslashreplace"):
                self._link.send(wire.frame(Kind.OUTPUT, data, plan_line(sys._getframe())))

    def print(self, *values: Any, **options: Any) -> None:
        """The builtin, sending what it writes in one frame rather than one for each word."""
        self._printing = True
        try:
            print(*values, **options)
        finally:
            self._printing = False
            self.flush()
