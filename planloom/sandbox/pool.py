"""Starts and stops the warm parents and their workers.

There is one parent for each configuration in a process, and it always has a spare worker waiting. Lifetimes depend
on sockets, never on process ids. When the host closes a worker's exit socket, the parent kills that worker and sends
back how it ended. When the control socket closes, it kills them all and exits. The kernel closes both, however the
host dies.

macOS may flush a socket whose only reference is in flight, so the host keeps its copies of those that it sends until
the parent has acknowledged them.
"""

import atexit
import contextlib
import json
import math
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from planloom.errors import SandboxError
from planloom.sandbox import layout
from planloom.sandbox.records import Isolation

_BOOT = Path(__file__).absolute().parent / "worker" / "boot.py"
_EXIT_SECONDS = 5

_lock = threading.RLock()
_parents: dict[tuple[Isolation, tuple[str, ...], tuple[str, ...]], "_Parent"] = {}
_workers: set["Worker"] = set()


@dataclass(frozen=True)
class Exit:
    """How a worker ended. A negative code is a signal."""

    code: int
    cpu_seconds: float
    too_many_threads: bool


class Worker:
    """A process that runs one plan. It may not have been forked yet: what is sent to it waits."""

    def __init__(self, parent: "_Parent") -> None:
        self.parent = parent
        with contextlib.ExitStack() as ours:
            self.channel, channel = socket.socketpair()
            ours.enter_context(self.channel)
            ours.enter_context(channel)
            self._exit_socket, exit_socket = socket.socketpair()
            ours.enter_context(self._exit_socket)
            ours.enter_context(exit_socket)
            # If the parent is dead, the channel reads as closed, and whoever uses it finds out then.
            with contextlib.suppress(ConnectionError):
                socket.send_fds(parent.control, [b"w"], [channel.fileno(), exit_socket.fileno()])
            parent.requests += 1
            self._number, self._sent = parent.requests, (channel, exit_socket)
            ours.pop_all()
        _workers.add(self)

    def is_received(self, seconds: float = 0) -> bool:
        """Whether the parent has the sockets, or is dead. Until this has said so, they can't read as closed."""
        with _lock:
            if self.parent.acknowledged() >= self._number:
                self._close_sent()
                return True
            (poller := select.poll()).register(self.parent.control, select.POLLIN)
        poller.poll(1000 * seconds)
        return False

    def kill(self) -> None:
        """Asks the parent to kill the worker. Any thread may call it."""
        with _lock, contextlib.suppress(OSError):
            self._exit_socket.shutdown(socket.SHUT_WR)

    def wait(self) -> Exit | None:
        """Kills the worker and waits until it has gone. None if its parent is not there to say how."""
        self.kill()
        if not self.is_received():  # Then it has no plan, and a parent that is still starting would be slow to answer.
            return None
        try:
            self._exit_socket.settimeout(_EXIT_SECONDS)
            report = self._exit_socket.recv(256)
        except OSError:
            return None
        return Exit(*json.loads(report)) if report else None

    def close(self) -> None:
        with _lock:
            _workers.discard(self)
            self.channel.close()
            self._exit_socket.close()
            self._close_sent()

    def _close_sent(self) -> None:
        for each in self._sent:
            each.close()


class _Parent:
    def __init__(self, isolation: Isolation, imports: tuple[str, ...], private: tuple[str, ...]) -> None:
        settings = {
            "isolation": isolation,
            "imports": imports,
            "private": private,
            "folders": layout.package_folders(),
            "external": layout.external_packages(imports),
        }
        with contextlib.ExitStack() as ours:
            self._log = ours.enter_context(tempfile.TemporaryFile())
            self.control, theirs = socket.socketpair()
            ours.enter_context(self.control)
            self.control.setblocking(True)
            with theirs:
                # Its own session keeps the terminal's Ctrl-C for the host, which decides what that means.
                self.process = subprocess.Popen(
                    [sys.executable, "-S", "-P", str(_BOOT), json.dumps(settings)],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=self._log,
                    cwd="/",
                    env=layout.environment(),
                    start_new_session=True,
                )
            ours.pop_all()
        self.spare: Worker | None = None
        self._last_error = ""
        self.requests = self._bytes_read = 0

    def acknowledged(self) -> float:
        """How many requests have arrived, and infinity once no more can. The caller has the lock."""
        try:
            while said := self.control.recv(4096, socket.MSG_DONTWAIT):
                self._bytes_read += len(said)
        except BlockingIOError:
            return self._bytes_read - 1  # The first says that it is serving.
        except OSError:
            pass
        return math.inf

    def last_error(self) -> str:
        """The last line that the parent wrote to standard error."""
        with _lock:
            if not self._log.closed:
                lines = os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace").strip().splitlines()
                self._last_error = lines[-1] if lines else ""
            return self._last_error

    def stop(self) -> None:
        """Ends the parent and its workers, and waits for that."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self.control.shutdown(socket.SHUT_WR)
            self.acknowledged()
            # If it is still importing it has no workers, and needn't finish.
            if self._bytes_read:
                self.process.wait(_EXIT_SECONDS)
        if self.process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.last_error()
        self.release()

    def release(self) -> None:
        if self.spare:
            self.spare.close()
        self.control.close()
        self._log.close()


def warm(isolation: Isolation, imports: tuple[str, ...], private: tuple[str, ...]) -> "_Parent":
    """Starts the parent and its spare if they are missing, without waiting for either."""
    with _lock:
        parent = _parents.get((isolation, imports, private))
        try:
            if parent is None or parent.process.poll() is not None:
                if parent:
                    _parents.pop((isolation, imports, private)).stop()
                parent = _parents[isolation, imports, private] = _Parent(isolation, imports, private)
            parent.spare = parent.spare or Worker(parent)
        except OSError as error:
            raise SandboxError(f"The sandbox could not start: {error}.") from error
        return parent


def take(isolation: Isolation, imports: tuple[str, ...], private: tuple[str, ...]) -> Worker:
    """The spare, which is now the caller's to close. The next one is forked while it works."""
    with _lock:
        parent = warm(isolation, imports, private)
        worker, parent.spare = parent.spare, None
        assert worker is not None
        # Short of descriptors, this run can still go ahead, and the next one reports it.
        with contextlib.suppress(OSError):
            parent.spare = Worker(parent)
        return worker


def _stop_all() -> None:
    with _lock:
        while _parents:
            _parents.popitem()[1].stop()


def _disown_all() -> None:
    """In a forked host, whose copies of the sockets would keep the original's workers alive."""
    global _lock
    _lock = threading.RLock()
    for parent in _parents.values():
        parent.release()
        # It is not this process's child, so there is nothing to wait for.
        parent.process.returncode = 0
    _parents.clear()
    for worker in list(_workers):
        worker.close()


atexit.register(_stop_all)
os.register_at_fork(before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(), after_in_child=_disown_all)
