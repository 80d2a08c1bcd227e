"""The warm parent: forks a worker on request, kills it when its exit socket closes, and reports how it ended.

It never sees a plan or any data, so there is nothing of one run for the next to inherit.
"""

import contextlib
import gc
import json
import os
import selectors
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from planloom.sandbox import confinement
from planloom.sandbox.allowed import allowed_imports
from planloom.sandbox.confinement import linux
from planloom.sandbox.layout import START_UP_VARIABLES
from planloom.sandbox.records import MAX_THREADS, Isolation
from planloom.sandbox.worker.preload import preload

_WATCH_SECONDS = 0.05


def serve(isolation: Isolation, imports: list[str], external_packages: list[str], private: list[str]) -> NoReturn:
    gc.disable()
    preload(imports)
    from planloom.sandbox.worker import execution

    for name in START_UP_VARIABLES:
        os.environ.pop(name, None)
    sys.dont_write_bytecode = True
    confine, allowed = confinement.prepare(isolation, external_packages, private), allowed_imports(imports)
    execution.prepare(allowed)
    _Parent(lambda channel: execution.work(channel, confine, allowed)).serve()


class _Parent:
    def __init__(self, work: Callable[[socket.socket], NoReturn]) -> None:
        self._work = work
        self._control = socket.socket(fileno=os.dup(0))
        self._exit_sockets: dict[int, socket.socket] = {}
        self._over_thread_limit: set[int] = set()
        self._sigchld_reader, self._sigchld_writer = socket.socketpair()
        self._sigchld_writer.setblocking(False)
        signal.set_wakeup_fd(self._sigchld_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Ignored and blocked signals are inherited from whatever started the host.
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        # poll, unlike epoll and kqueue, has no kernel object that a worker would share.
        self._selector = selectors.PollSelector()
        self._selector.register(self._control, selectors.EVENT_READ, self._fork)
        self._selector.register(self._sigchld_reader, selectors.EVENT_READ, self._reap)

    def serve(self) -> NoReturn:
        try:
            self._control.send(b"s")
            while True:
                # One event at a time, because handling one can close the socket of another.
                # A lone worker is the spare, which needs no watching.
                if events := self._selector.select(_WATCH_SECONDS if len(self._exit_sockets) > 1 else None):
                    events[0][0].data()
                self._count_threads()
        except (EOFError, ConnectionError):
            pass
        finally:
            for pid in self._exit_sockets:
                os.kill(pid, signal.SIGKILL)
            for pid in self._exit_sockets:
                os.waitpid(pid, 0)
        os._exit(0)

    def _fork(self) -> None:
        request, descriptors, _, _ = socket.recv_fds(self._control, 1, 2)
        if not request:
            raise EOFError
        self._control.send(b"a")
        if len(descriptors) < 2:
            print("it has too many open files; raise `ulimit -n`.", file=sys.stderr)
            for descriptor in descriptors:
                os.close(descriptor)
            return
        channel, exit_socket = (socket.socket(fileno=descriptor) for descriptor in descriptors)
        parent = os.getpid()
        with channel:
            try:
                pid = os.fork()
            except OSError as error:
                print(f"it can't make another process ({error.strerror}).", file=sys.stderr)
                exit_socket.close()
                return
            if pid == 0:
                try:
                    exit_socket.close()
                    self._detach(parent)
                    self._work(channel)
                finally:
                    os._exit(1)
        self._exit_sockets[pid] = exit_socket
        self._selector.register(exit_socket, selectors.EVENT_READ, lambda: self._kill(pid))

    def _detach(self, parent: int) -> None:
        """In a new worker: closes everything that is the parent's or another worker's."""
        if sys.platform == "linux":
            linux.die_with_parent()
        if os.getppid() != parent:
            os._exit(1)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for held in (self._control, self._sigchld_reader, self._sigchld_writer, *self._exit_sockets.values()):
            held.close()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for standard in (0, 1, 2):
            os.dup2(nowhere, standard)
        os.close(nowhere)

    def _count_threads(self) -> None:
        """RLIMIT_NPROC can't do this: it counts all of a user's processes, and doesn't bind root."""
        for pid in self._exit_sockets:
            with contextlib.suppress(OSError):
                # A folder has two links, and one more for each folder in it.
                if Path(f"/proc/{pid}/task").stat().st_nlink - 2 > MAX_THREADS:
                    self._over_thread_limit.add(pid)
                    os.kill(pid, signal.SIGKILL)

    def _kill(self, pid: int) -> None:
        # The id is still this worker's: it can't be reused until `_reap` has waited for it.
        self._selector.unregister(self._exit_sockets[pid])
        os.kill(pid, signal.SIGKILL)

    def _reap(self) -> None:
        self._sigchld_reader.recv(4096)
        while self._exit_sockets:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if pid == 0:
                return
            too_many_threads = pid in self._over_thread_limit
            self._over_thread_limit.discard(pid)
            if exit_socket := self._exit_sockets.pop(pid, None):
                with contextlib.suppress(KeyError):
                    self._selector.unregister(exit_socket)
                with exit_socket, contextlib.suppress(OSError):
                    exit_socket.send(
                        json.dumps(
                            [os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, too_many_threads]
                        ).encode()
                    )
