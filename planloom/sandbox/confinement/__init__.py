"""What keeps a worker away from everything but its calls.

`kernel` isolation is Landlock for files and seccomp for all else: neither is enough alone. `process` isolation is
an audit hook, which hostile code can get round. Each is prepared once in the warm parent, and entered by a worker
while it has one thread and before it has seen its plan.
"""

import functools
import os
import sys
import zoneinfo
from collections.abc import Callable, Iterable
from pathlib import Path

from planloom.sandbox.confinement import audit, landlock, linux, seccomp
from planloom.sandbox.records import Isolation

# Extension modules that are imported late link against these.
_SHARED_LIBRARIES = ("/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64")


@functools.cache
def kernel_obstacle() -> str | None:
    """Why this machine has no kernel isolation, or None if it has."""
    if sys.platform != "linux":
        return "it needs Linux"
    if linux.architecture() is None:
        return f"it needs 64-bit Python on x86-64 or aarch64, and this is {os.uname().machine}"
    if landlock.version() == 0:
        return "Landlock (Linux 5.13 and later) is absent, switched off or blocked by the container"
    if not seccomp.available():
        return "this kernel has no seccomp filters"
    return None


def prepare(isolation: Isolation, packages: Iterable[str]) -> Callable[[], None]:
    """The function by which a forked worker confines itself. It may go on reading Python's files and `packages`."""
    places = (*sys.path, *packages, *zoneinfo.TZPATH, *_SHARED_LIBRARIES, f"{sys.base_prefix}/lib")
    readable = sorted({Path(place).resolve() for place in places if Path(place).exists()})
    if isolation == "process":
        audit.strip_arrow()
        return lambda: sys.addaudithook(audit.guard(readable))

    ruleset, program = landlock.ruleset(readable), seccomp.program()

    def enter() -> None:
        linux.give_up_privileges()
        landlock.enter(ruleset)
        seccomp.enter(program)

    return enter
