"""The limits on CPU and memory, which are enforced inside the worker's own process.

The kernel enforces both. Where it can, the worker first reports the limit with the plan's line and exits; a plan
that is stuck inside C is killed a little later, with no line.
"""

import math
import mmap
import resource
import signal
import sys
import time
from pathlib import Path
from types import FrameType
from typing import NoReturn

from planloom.sandbox import wire
from planloom.sandbox.records import KB, MB, Limits
from planloom.sandbox.wire import Kind
from planloom.sandbox.worker.faults import error_line
from planloom.sandbox.worker.link import Link, plan_line

_TICK_SECONDS = 0.05
# The kernel counts the time spent busy-waiting for results, so its limit has to leave room for that.
_WAITING_SHARE = 0.2
# Room to report that the memory has run out.
_RESERVE = 32 * MB
# Beyond these, a limit is as good as none, and would overflow the kernel's fields.
_MOST_SECONDS, _MOST_BYTES = 2**31, 2**60

# The plan's clocks are replaced; this one stays real.
_cpu_time = time.process_time


class Limiter:
    """Made before confinement, which hides /proc. Memory is counted from the size that the worker has then."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._reserve = mmap.mmap(-1, _RESERVE, flags=mmap.MAP_PRIVATE)
        self._address_space = _address_space()
        self._resident = _peak_resident()
        self._cpu_deadline = self._memory = math.inf
        _lower(resource.RLIMIT_CORE, 0)

    def start(self, limits: Limits) -> None:
        self._cpu_deadline = _cpu_time() + min(limits.cpu_seconds, _MOST_SECONDS)
        self._link.may_wait = min(limits.cpu_seconds, _MOST_SECONDS) * _WAITING_SHARE
        _lower(resource.RLIMIT_CPU, math.ceil(self._cpu_deadline + self._link.may_wait + 0.25))
        self._memory = min(limits.memory_mb * MB, _MOST_BYTES)
        if self._address_space:
            _lower(resource.RLIMIT_AS, self._address_space + int(self._memory))
        signal.signal(signal.SIGPROF, self._tick)
        signal.siginterrupt(signal.SIGPROF, False)
        # Where the kernel limits memory, nothing interrupts the plan before its CPU time is spent.
        first = min(limits.cpu_seconds, _MOST_SECONDS) if self._address_space else _TICK_SECONDS
        signal.setitimer(signal.ITIMER_PROF, max(first, 0.001), _TICK_SECONDS)

    def out_of_memory(self) -> NoReturn:
        """Ends the run on the MemoryError that is being handled."""
        # This comes first because it is the one thing that needs no memory.
        self._reserve.close()
        self._link.finish(wire.frame(Kind.LIMIT, b"memory_mb", error_line(sys.exception()) or 0))

    def _tick(self, _: int, frame: FrameType | None) -> None:
        if self._link.mid_frame:
            return
        if _cpu_time() - self._link.waited >= self._cpu_deadline:
            self._link.finish(wire.frame(Kind.LIMIT, b"cpu_seconds", plan_line(frame)))
        if not self._address_space and _peak_resident() - self._resident > self._memory:
            self._link.finish(wire.frame(Kind.LIMIT, b"memory_mb", plan_line(frame)))


def _lower(which: int, limit: int) -> None:
    """Sets a limit for good, keeping any stricter one that the host runs under."""
    _, ceiling = resource.getrlimit(which)
    if ceiling != resource.RLIM_INFINITY:
        limit = min(limit, ceiling)
    resource.setrlimit(which, (limit, limit))


def _address_space() -> int | None:
    """None on systems such as macOS, which don't enforce a limit on it either."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
    except OSError:
        return None


def _peak_resident() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else KB)
