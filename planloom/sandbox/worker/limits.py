"""The limits on CPU and memory, which only the worker's own process can feel.

Each has two levels. At the first the worker reports the limit and the plan's line, and exits. The second is the
kernel's hard limit a little above, for a plan that is stuck inside C or has switched the first off.
"""

import contextlib
import math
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
from planloom.sandbox.worker.link import Link, plan_line

_TICK_SECONDS = 0.05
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
        self._address_space = _address_space()
        self._resident = _peak_resident()
        self._cpu_deadline = self._memory = math.inf
        _lower(resource.RLIMIT_CORE, 0, 0)

    def start(self, limits: Limits) -> None:
        self._cpu_deadline = _cpu_time() + min(limits.cpu_seconds, _MOST_SECONDS)
        hard_seconds = math.ceil(self._cpu_deadline + 0.5)
        _lower(resource.RLIMIT_CPU, hard_seconds, hard_seconds)
        self._memory = min(limits.memory_mb * MB, _MOST_BYTES)
        if self._address_space:
            size = self._address_space + int(self._memory)
            _lower(resource.RLIMIT_AS, size, size + _RESERVE)
        signal.signal(signal.SIGPROF, self._tick)
        signal.siginterrupt(signal.SIGPROF, False)
        # Where the kernel limits memory, nothing interrupts the plan before its CPU time is spent.
        first = min(limits.cpu_seconds, _MOST_SECONDS) if self._address_space else _TICK_SECONDS
        signal.setitimer(signal.ITIMER_PROF, max(first, 0.001), _TICK_SECONDS)

    def out_of_memory(self, line: int | None = None) -> NoReturn:
        with contextlib.suppress(OSError, ValueError, MemoryError):
            _, hard = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
        self._link.finish(wire.frame(Kind.LIMIT, b"memory_mb", line or 0))

    def _tick(self, _: int, frame: FrameType | None) -> None:
        if self._link.mid_frame:
            return
        if _cpu_time() >= self._cpu_deadline:
            self._link.finish(wire.frame(Kind.LIMIT, b"cpu_seconds", plan_line(frame)))
        if not self._address_space and _peak_resident() - self._resident > self._memory:
            self.out_of_memory(plan_line(frame))


def _lower(which: int, soft: int, hard: int) -> None:
    """Sets a limit, keeping any stricter one that the host runs under."""
    _, ceiling = resource.getrlimit(which)
    if ceiling != resource.RLIM_INFINITY:
        soft, hard = min(soft, ceiling), min(hard, ceiling)
    resource.setrlimit(which, (soft, hard))


def _address_space() -> int | None:
    """None on systems such as macOS, which don't enforce a limit on it either."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
    except OSError:
        return None


def _peak_resident() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else KB)
