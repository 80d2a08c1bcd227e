"""What keeps a worker away from everything but its calls.

`kernel` isolation is Landlock for files and seccomp for all else: neither is enough alone. `process` isolation is
an audit hook, which hostile code can get round. Each is prepared once in the warm parent, and entered by a worker
while it has one thread and before it has seen its plan.
"""

import functools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from planloom.sandbox.confinement import audit, landlock, linux, seccomp
from planloom.sandbox.layout import system_paths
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
    wanted = (*sys.path, *packages, *system_paths())
    listable = sorted({Path(place).resolve() for place in wanted if Path(place).exists()})
    hidden = [*map(Path, private), *_env_files(listable, [Path(package).resolve() for package in packages])]
    readable = [part for place in listable for part in _without(place, hidden)]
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


def _env_files(places: Iterable[Path], packages: Iterable[Path]) -> list[Path]:
    """`.env` and its like: at the top of each place, and anywhere in the packages that the user edits."""
    found = [path for place in places if place.is_dir() for path in place.glob(".env*")]
    return found + [path for package in packages if package.is_dir() for path in package.rglob(".env*")]


def _without(place: Path, private: Collection[Path]) -> Iterator[Path]:
    """What is left of `place` without the private paths. All paths are resolved.

    Landlock can only grant, and a folder's grant covers all below it. So a folder that holds something private is
    replaced by its other entries.
    """
    inside = [path for path in private if path != place and path.is_relative_to(place)]
    if not inside:
        yield place
        return
    for entry in place.iterdir() if place.is_dir() else ():
        # Granting a link would grant whatever it points to.
        if entry not in inside and not entry.is_symlink():
            yield from _without(entry, inside)
