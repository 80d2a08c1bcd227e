"""The frames that the host and a worker exchange over a stream socket.

A frame is a header (kind, the plan's line or 0, length) and a payload. A value is a TABLE frame of Arrow IPC for
each table in it, then one frame of MessagePack that refers to them by position. The two sides share no memory, so
nothing that the host has validated can change afterwards.
"""

import mmap
import select
import socket
import struct
from collections.abc import Callable
from enum import IntEnum

# Bound now, because a worker's `time` module is given a deterministic clock.
from time import monotonic
from typing import Any

from planloom.errors import PlanloomError
from planloom.values.serialization import SHAPES, Table, decode, encode

Buffer = bytes | memoryview

HEADER = struct.Struct("<BIQ")
_CHUNK = 64 * 1024
_BUSY_WAIT_SECONDS = 0.001
_MOST_SKIPPED = 128


class Kind(IntEnum):
    TABLE = 1
    # From the host.
    JOB = 2
    RESULT = 3
    FAILURE = 4
    # From the worker. Its first frame is STARTED or UNCONFINED, and its last DONE, FAULT or LIMIT.
    STARTED = 5
    UNCONFINED = 6
    STEP = 7
    OUTPUT = 8
    CALL = 9
    DONE = 10
    FAULT = 11
    LIMIT = 12


class ClosedError(PlanloomError):
    """The other side has gone."""


def frame(kind: Kind, payload: Buffer = b"", line: int = 0) -> list[Buffer]:
    """The pieces to send, in order. A large payload is not copied."""
    header = HEADER.pack(kind, line, len(payload))
    return [header + payload] if len(payload) <= _CHUNK else [header, payload]


def pack(kind: Kind, value: Any, line: int = 0) -> list[Buffer]:
    """The pieces of the frames that carry `value`."""
    tables: list[Table] = []

    def put(table: Table) -> bytes:
        tables.append(table)
        return b"%d %d" % (len(tables) - 1, SHAPES.index(table.shape))

    pieces = frame(kind, encode(value, put), line)
    if not tables:
        return pieces
    return [piece for table in tables for piece in _table_frame(table, line)] + pieces


def _table_frame(table: Table, line: int) -> list[Buffer]:
    first, *rest = pieces = table.ipc_pieces()
    return [HEADER.pack(Kind.TABLE, line, sum(map(len, pieces))) + first, *rest]


def unpack(payload: Buffer, tables: list[Buffer], arrive: Callable[[Table], Any]) -> Any:
    """The value that `pack` sent, with `arrive(table)` in place of each table."""
    # `pack` refers to each table once. More references would multiply it for free.
    unread = dict(enumerate(tables))

    def get(reference: bytes) -> Any:
        position, shape = map(int, reference.split())
        return arrive(Table.from_ipc(unread.pop(position), SHAPES[shape]))

    return decode(payload, get)


class Reader:
    """Reads frames in two steps, so that a length can be refused before its payload is read."""

    def __init__(self, receive_into: Callable[[memoryview], int]) -> None:
        self._receive_into = receive_into
        self._buffer = memoryview(bytearray(_CHUNK))
        self._start = self._end = 0

    def header(self) -> tuple[int, int, int]:
        return HEADER.unpack(self.payload(HEADER.size))

    def payload(self, size: int) -> Buffer:
        if size > _CHUNK:
            return self._large_payload(size)
        if (held := self._end - self._start) < size:
            self._buffer[:held] = self._buffer[self._start : self._end]
            self._start, self._end = 0, held
            while self._end < size:
                self._end += self._receive(self._buffer[self._end :])
        self._start += size
        return self._buffer[self._start - size : self._start].tobytes()

    def _large_payload(self, size: int) -> memoryview:
        # A private mapping is aligned for Arrow, and takes memory only as the bytes really arrive.
        try:
            whole = memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
        except (OSError, OverflowError) as error:
            raise MemoryError from error
        filled = self._end - self._start
        whole[:filled] = self._buffer[self._start : self._end]
        self._start = self._end = 0
        while filled < size:
            filled += self._receive(whole[filled:])
        return whole

    def _receive(self, into: memoryview) -> int:
        if count := self._receive_into(into):
            return count
        raise ClosedError


class BusyWait:
    """Polls a socket for a moment before its reader blocks on it.

    In a loop of quick calls, waking the other process costs more than all the rest of a call. Polling only pays
    while answers come at once, so each miss doubles the number of waits that skip it.
    """

    def __init__(self, channel: socket.socket) -> None:
        self._poller = select.poll()
        self._poller.register(channel, select.POLLIN)
        self._skip = self._penalty = 0

    def wait(self) -> float:
        """Returns, with the seconds spent, when there is something to read or the moment is over."""
        if self._skip:
            self._skip -= 1
            return 0
        start = now = monotonic()
        while not self._poller.poll(0):
            if (now := monotonic()) - start > _BUSY_WAIT_SECONDS:
                self._skip = self._penalty = min(2 * self._penalty + 1, _MOST_SKIPPED)
                return _BUSY_WAIT_SECONDS
        if now > start:
            self._penalty //= 2
        return now - start
