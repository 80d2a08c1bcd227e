"""Landlock: a worker may read the given places, and do nothing else to any file.

Every right that the kernel's version knows is withheld. What older versions can't withhold (truncation, TCP,
signals, device ioctls) the seccomp filter refuses on all of them.
"""

import os
import struct
from collections.abc import Iterable
from pathlib import Path

from planloom.sandbox.confinement import linux

# The same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_BENEATH = 1
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3
# How many file rights there are, from each version on.
_FILE_RIGHTS = {1: 13, 2: 14, 3: 15, 5: 16}


def version() -> int:
    """The kernel's Landlock ABI, or 0."""
    try:
        return linux.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def ruleset(listable: Iterable[Path], readable: Iterable[Path], abi: int) -> int:
    """A descriptor for `enter`, made with only what this version of Landlock knows."""
    files = (1 << max(count for since, count in _FILE_RIGHTS.items() if since <= abi)) - 1
    tcp = 0b11 if abi >= 4 else 0
    abstract_sockets_and_signals = 0b11 if abi >= 6 else 0
    # An older kernel accepts the longer structure, as long as the fields that it doesn't know are zero.
    handled = struct.pack("QQQ", files, tcp, abstract_sockets_and_signals)
    descriptor = linux.call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    grants = [(path, _READ_DIR) for path in listable if path.is_dir()] + [(path, _READ_FILE) for path in readable]
    for path, right in grants:
        place = os.open(path, os.O_PATH)
        try:
            rule = struct.pack("=Qi", right, place)
            linux.call("syscall", _ADD_RULE, descriptor, _PATH_BENEATH, rule, 0)
        finally:
            os.close(place)
    return descriptor


def enter(descriptor: int) -> None:
    linux.call("syscall", _RESTRICT_SELF, descriptor, 0)
    os.close(descriptor)
