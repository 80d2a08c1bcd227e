"""The command line as a process of its own, on a pseudo-terminal."""

import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress

PLANLOOM = [sys.executable, "-m", "planloom"]


def on_a_terminal(words, typed, program=PLANLOOM):
    """The exit status and all that was shown, with `typed` waiting at the keyboard."""
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    environment = {**os.environ, "TERM": "xterm"}
    process = subprocess.Popen([*program, *words], stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux reports the other end's closing as an error.
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    return process.wait(), shown.decode()


def printed_command(result, name):
    (line,) = [line for line in result.err.splitlines() if line.strip().startswith(f"planloom {name} ")]
    return shlex.split(line)[1:]
