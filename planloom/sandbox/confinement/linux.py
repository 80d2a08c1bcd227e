"""The Linux system calls that Python doesn't wrap."""

import ctypes
import functools
import os
import signal
import struct
import sys
from typing import Literal

Architecture = Literal["x86_64", "aarch64"]

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522


def architecture() -> Architecture | None:
    known: dict[str, Architecture] = {"x86_64": "x86_64", "aarch64": "aarch64"}
    return known.get(os.uname().machine) if sys.maxsize > 2**32 else None


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    """Calls the C library, passing integers at full width, as its variadic functions need."""
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = getattr(_libc(), function)(*words)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}({arguments[0]!r}) failed: {os.strerror(code)}")
    return result


def prctl(option: int, first: int, second: bytes | None = None) -> None:
    call("prctl", option, first, second, 0, 0)


def die_with_parent() -> None:
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def give_up_privileges() -> None:
    """Drops root's capabilities, with which a worker could raise its own limits, and any way to gain others."""
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # A system that pipes core dumps to a program ignores RLIMIT_CORE, and would keep the plan's data.
    prctl(_PR_SET_DUMPABLE, 0)
