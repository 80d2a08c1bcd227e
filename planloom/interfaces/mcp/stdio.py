"""Keeps standard input and output for the protocol alone."""

import os
import sys
from typing import NamedTuple, TextIO


class StandardStreams(NamedTuple):
    incoming: TextIO
    outgoing: TextIO


def take_standard_streams() -> StandardStreams:
    """From here on, this process and its children read nothing from standard input, and print to standard error.

    The SDK does the same only while it serves, and users' code also runs before that, on import, and after, at exit.
    """
    # Never closed: a thread may still be blocked on one when the process ends.
    incoming = os.fdopen(os.dup(0), encoding="utf-8", errors="replace", closefd=False)
    outgoing = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n", closefd=False)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(sys.stderr.fileno(), 1)
    return StandardStreams(incoming, outgoing)
