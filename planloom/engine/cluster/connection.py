"""This process's one connection to Ray, which its Engines share. One that the host program made is left to it.

Ray starts a cluster with its own defaults if it is called while unconnected, so every call goes through `connected`.
"""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

from planloom import background, forks
from planloom.errors import SandboxError, SettingsError, UsageError, redact
from planloom.extras import needs_extra

CLOSED = "This Engine is closed, or Ray has been shut down, so it runs no more plans. Make a new one."

_REACH_SECONDS = 5
_lock = threading.RLock()
# The Engines that use the connection, and the thread that made it, if it is ours.
_users: set[object] = set()
_owned: "_ConnectionThread | None" = None
_is_inherited = False


def is_inherited() -> bool:
    """Whether this process was forked from one that was connected. Ray can neither go on nor start again in it."""
    return _is_inherited


def _disown() -> None:
    global _lock, _is_inherited
    _lock = threading.RLock()
    if _owned is not None or _users:
        _is_inherited = True
        forks.abandon(library()._private.worker.global_worker)
        forks.abandon_library(library().shutdown)


os.register_at_fork(after_in_child=_disown)


def library() -> Any:
    try:
        import ray
    except ImportError:
        raise SettingsError(needs_extra('runner = "ray"', "ray")) from None
    return ray


def join(user: object, address: str | None) -> None:
    """Connects, unless this process has. With no address anywhere, it starts a cluster on this machine."""
    global _owned
    with _lock:
        if not library().is_initialized():
            if _owned is not None:
                _owned.release()
            _owned = None
            _owned = _ConnectionThread(address or os.environ.get("RAY_ADDRESS") or "local")
        _users.add(user)


def leave(user: object) -> None:
    """The last to leave ends the connection, and the cluster if that was started here."""
    global _owned
    with _lock:
        _users.discard(user)
        if not _users and _owned is not None:
            _owned.release()
            _owned = None


@contextmanager
def connected() -> Iterator[Any]:
    """Ray, which stays connected within the block."""
    with _lock:
        if not (ray := library()).is_initialized():
            raise UsageError(CLOSED)
        yield ray


def send(method: Any, *arguments: Any) -> Future[Any]:
    """Calls an actor's method, without waiting."""
    with connected():
        reply: Future[Any] = method.remote(*arguments).future()
    return reply


def on_node(node_id: str, *, or_elsewhere: bool = False) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node_id, soft=or_elsewhere)


@contextmanager
def on_loopback() -> Iterator[None]:
    """While a cluster starts, keeps it from listening or calling beyond this machine."""
    library()
    with ExitStack() as changes:
        # Ray's switch for one-machine clusters. Without it, Ray swaps 127.0.0.1 for the machine's public address.
        variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        changes.enter_context(mock.patch.dict(os.environ, variables))
        changes.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # With the dashboard and usage reports both off, this process would still ask three clouds' metadata
        # addresses where it is, and do nothing else. Ray has no option that leaves it out.
        changes.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        yield


class _ConnectionThread:
    """Connects from a thread that lasts as long as the connection.

    Ray's processes die with the thread that started them, and on the main thread it would take over SIGTERM.
    """

    def __init__(self, address: str) -> None:
        self._released = threading.Event()
        made: Future[None] = Future()
        self._ended = background.start_service(partial(self._keep, address, made), "ray")
        try:
            made.result()
        except BaseException:
            self._released.set()
            raise

    def release(self) -> None:
        self._released.set()
        self._ended.result()

    def _keep(self, address: str, made: Future[None]) -> None:
        try:
            _connect(address)
        except BaseException as error:
            made.set_exception(error)
            return
        made.set_result(None)
        self._released.wait()
        library().shutdown()


def _connect(address: str) -> None:
    # What workers print stays in their logs, because standard output may be one JSON value.
    init = partial(library().init, address, log_to_driver=False, logging_level=logging.ERROR, _skip_env_hook=True)
    if address not in ("local", "auto"):
        _require_reachable(address)
    try:
        if address == "local":
            with on_loopback():
                init(include_dashboard=False, _node_ip_address="127.0.0.1")
        else:
            init()
    except Exception as error:
        failed = "A local Ray cluster could not start" if address == "local" else f"Ray at {address} can't be joined"
        raise SandboxError(redact(f"{failed}: {error}")) from error


def _require_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise SettingsError(
            f'ray_address is "{redact(address)}". Give the head node\'s HOST:PORT, or "auto", on a machine that is '
            "one of the cluster's nodes."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), _REACH_SECONDS).close()
    except OSError as error:
        raise SandboxError(
            f"No Ray cluster answers at {address}: {error}. Start it, or check ray_address and RAY_ADDRESS."
        ) from None
