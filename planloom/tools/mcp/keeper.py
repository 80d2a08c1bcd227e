"""A script that runs a server's command, and ends it and its children if the host is killed.

Servers should exit when their input closes, but a busy one doesn't. Arguments: the host's pid, then the command.
"""

import os
import signal
import subprocess
import sys


def keep(host: int, command: list[str]) -> None:
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    # Only the server may hold the pipes, or the host would not see them close.
    os.close(0)
    os.close(1)
    while server.returncode is None and os.getppid() == host:
        try:
            server.wait(0.2)
        except subprocess.TimeoutExpired:
            continue
    server.kill()
    # The SDK starts this script as the leader of a new group, which therefore holds only what the server started.
    if os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    keep(int(sys.argv[1]), sys.argv[2:])
