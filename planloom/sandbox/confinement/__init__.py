"""What keeps a worker away from everything but its calls.

`kernel` isolation is Landlock for files and seccomp for all else: neither is enough alone. `process` isolation is
an audit hook, which hostile code can get round. Each is prepared once in the warm parent, and entered by a worker
while it has one thread and before it has seen its plan.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from planloom.sandbox.confinement import audit, landlock, linux, places, seccomp
from planloom.sandbox.layout import system_places
from planloom.sandbox.records import Isolation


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


def prepare(isolation: Isolation, packages: Sequence[str], private: Iterable[str]) -> Callable[[], None]:
    """The function by which a worker confines itself. It may read Python's files and `packages`, less `private`."""
    wanted = (*sys.path, *packages, *system_places())
    listable = sorted({Path(place).resolve() for place in wanted if Path(place).exists()})
    hidden = [*map(Path, private), *places.variable_files(listable, [Path(package).resolve() for package in packages])]
    readable = [part for place in listable for part in places.without(place, hidden)]
    if isolation == "process":
        audit.strip_arrow()
        return lambda: sys.addaudithook(audit.guard(listable, readable))

    architecture = linux.architecture()
    assert architecture is not None
    ruleset, program = landlock.ruleset(listable, readable, landlock.version()), seccomp.program(architecture)

    def enter() -> None:
        linux.give_up_privileges()
        landlock.enter(ruleset)
        seccomp.enter(program)

    return enter
