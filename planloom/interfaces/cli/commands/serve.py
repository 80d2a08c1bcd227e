"""`planloom serve`."""

import gc
import ipaddress
import logging
import os
import secrets
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from planloom.errors import SettingsError, UsageError, redact
from planloom.extras import needs_extra
from planloom.interfaces.cli.flags import MODELS, SOURCES_AND_TOOLS
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.terminal import Terminal
from planloom.interfaces.http.limits import Limits, Proxy

_SHORTEST_KEY = 16


@command(*SOURCES_AND_TOOLS, *MODELS, "actions")
def serve(
    cli: Invocation,
    host: Annotated[str, Option("--host", metavar="HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="PORT", min=0, max=65535, help="0 takes any free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="A name under which browsers reach the server. Repeatable."),
    ] = None,
    workers: Annotated[int, Option("--workers", metavar="N", min=1, help="Jobs that run at once.")] = Limits.workers,
    max_queued: Annotated[
        int, Option("--max-queued", metavar="N", min=0, help="Jobs of each owner that may wait.")
    ] = Limits.max_queued,
    max_body_mb: Annotated[
        float, Option("--max-body-mb", metavar="MB", help="The size of a request.")
    ] = Limits.max_body_mb,
    max_upload_mb: Annotated[
        float, Option("--max-upload-mb", metavar="MB", help="The size of an upload.")
    ] = Limits.max_upload_mb,
    keep_jobs_days: Annotated[
        float, Option("--keep-jobs-days", metavar="DAYS", help="How long a finished job and its events are kept.")
    ] = Limits.keep_jobs_days,
    stop_seconds: Annotated[
        float, Option("--stop-seconds", metavar="SECONDS", help="How long stopping waits for actions to finish.")
    ] = Limits.stop_seconds,
    user_header: Annotated[
        str, Option("--user-header", metavar="NAME", help="The header in which the proxy names the user.")
    ] = Proxy.user_header,
    groups_header: Annotated[
        str, Option("--groups-header", metavar="NAME", help="The header in which it lists their groups.")
    ] = Proxy.groups_header,
) -> None:
    """Serve the HTTP API and the console.

    The key is PLANLOOM_API_KEY. Without one, a key is made for this start, and printed as a sign-in link.
    PLANLOOM_PROXY_SECRET turns on single sign-on, from a proxy that sends it.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise UsageError(needs_extra("`planloom serve`", "server"))
    from planloom.interfaces.server import Server, listen

    hosts = tuple(name.lower() for name in (*(allow_host or ()), host))
    proxy = _proxy(user_header, groups_header)
    limits = Limits(workers, max_queued, max_body_mb, max_upload_mb, hosts, keep_jobs_days, stop_seconds, proxy)
    given = _secret("PLANLOOM_API_KEY", unset="to have one made")
    key = given or secrets.token_urlsafe(32)
    _require_isolation(cli)
    with listen(host, port) as listener, _logging(cli.terminal):
        address, port = listener.getsockname()[:2]
        server = Server(cli.engine, key, limits, lambda: _announce(cli.terminal, address, port, None if given else key))
        gc.freeze()  # Or each full collection would hold every request up, to walk the imported libraries again.
        # uvicorn raises a signal again once it has stopped, for whichever handler was there before its own.
        before = {number: signal.signal(number, server.handle_exit) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            server.run([listener])
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    if not server.is_idle:
        cli.terminal.warn("Some work had not stopped. A run that was inside an action will be in doubt.")
        sys.stderr.flush()
        # Closing the Engine would fail those runs. Left as a crash leaves them, the next start takes them up.
        os._exit(0)


def _secret(variable: str, unset: str) -> str | None:
    """It has no flag, because every user of the machine can read a command line."""
    secret = os.environ.get(variable, "").strip()
    if secret and (len(secret) < _SHORTEST_KEY or not (secret.isascii() and secret.isprintable())):
        raise SettingsError(
            f"{variable} needs at least {_SHORTEST_KEY} characters, all of them printable ASCII. "
            f"Make one with `openssl rand -hex 24`, or unset it {unset}."
        )
    return secret or None


def _proxy(user_header: str, groups_header: str) -> Proxy | None:
    if secret := _secret("PLANLOOM_PROXY_SECRET", unset="to do without single sign-on"):
        return Proxy(secret, user_header, groups_header)
    if (user_header, groups_header) != (Proxy.user_header, Proxy.groups_header):
        raise SettingsError("Headers are believed only from a proxy that proves itself. Set PLANLOOM_PROXY_SECRET.")
    return None


def _require_isolation(cli: Invocation) -> None:
    from planloom.engine.internal import Internals

    facts = Internals(cli.engine).in_force()
    if facts["isolation"] != "kernel" and cli.engine.settings.isolation != "process":
        raise SettingsError(
            f"The server runs the plans that its clients send. {facts['isolation_reason']} "
            'If you trust everyone who will have a key, set isolation to "process", as in PLANLOOM_ISOLATION=process.'
        )


def _announce(terminal: Terminal, host: str, port: int, made_key: str | None) -> None:
    bound = ipaddress.ip_address(host)
    if not bound.is_loopback:
        terminal.warn(
            f"The server listens on {host}, beyond this machine, and has no TLS: keys and data cross the network "
            "unencrypted. Put it behind a proxy that adds TLS."
        )
    reachable = ({4: "127.0.0.1", 6: "::1"}[bound.version]) if bound.is_unspecified else host
    url = f"http://[{reachable}]:{port}" if bound.version == 6 else f"http://{reachable}:{port}"
    link = made_key and f"{url}/#key={made_key}"
    terminal.emit({"url": url, "host": host, "port": port, "key": made_key, "sign_in": link})
    terminal.out.say(f"Planloom is serving at {url}. Ctrl-C stops it.")
    terminal.out.say(f"Sign in: {link}" if link else "Sign in with the key in PLANLOOM_API_KEY.")


@contextmanager
def _logging(terminal: Terminal) -> Iterator[None]:
    """A client is told nothing of an unexpected error, so its traceback has to be here."""
    handler = _Tracebacks(terminal)
    logs = [logging.getLogger(name) for name in ("planloom", "uvicorn.error")]
    for log in logs:
        log.addHandler(handler)
    try:
        yield
    finally:
        for log in logs:
            log.removeHandler(handler)


class _Tracebacks(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__(logging.ERROR)
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info and record.exc_info[1]
        self._terminal.err.say(redact("".join(traceback.format_exception(cause)) if cause else record.getMessage()))
