"""Noticing that a file has changed, without reading it."""

import time
from pathlib import Path
from typing import NamedTuple

# File times advance in ticks, so two writes within one tick can leave the same stamp.
_TICK_NS = 20_000_000


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int
    changed: int


def stamp(path: Path) -> Stamp:
    status = path.stat()
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def settled_stamp(path: Path) -> Stamp:
    """A stamp that no later write will share."""
    found = stamp(path)
    if 0 <= (age := time.time_ns() - found.changed) < _TICK_NS:
        time.sleep((_TICK_NS - age) / 1e9)
        return stamp(path)
    return found
