"""Serving an assistant over MCP."""

import os
import re
import shlex
import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from planloom.errors import UsageError
from planloom.extras import needs_extra
from planloom.interfaces.cli.flags import MODELS, SOURCES_AND_TOOLS, THREAD, Flags, pairs
from planloom.interfaces.cli.invocation import Invocation, command

_RELATIVE_URL = re.compile(r"((?:sqlite|duckdb)[\w+]*:///)([^/].*)")


@command(*SOURCES_AND_TOOLS, *MODELS, "actions", *THREAD, "role")
def mcp(cli: Invocation) -> None:
    """Let an assistant be the planner, over MCP on standard input and output.

    Its actions wait for a person, unless this command itself has --actions allow.
    """
    if find_spec("mcp") is None:
        raise UsageError(needs_extra("`planloom mcp`", "mcp"))
    if cli.flags.json:
        raise UsageError("Standard output carries the protocol here, so `planloom mcp` takes no --json.")
    from planloom.interfaces.mcp.stdio import take_standard_streams

    streams = take_standard_streams()  # Before any file of tools is loaded: it may print.
    from planloom.interfaces.mcp.connection import Connection, latest_thread
    from planloom.interfaces.mcp.server import serve

    if cli.flags.owner:
        cli.warn_without_role("connection")
    actions = cli.engine.settings.actions
    if actions == "allow" and cli.flags.actions != "allow":
        actions = "ask"
        cli.terminal.note("The assistant's actions wait for approval. Only --actions allow on this command lifts that.")
    # An assistant's own thread has no question, so the other commands' --continue passes it over.
    own = latest_thread(cli.engine) if cli.flags.latest and not cli.flags.thread else None
    serve(Connection(cli.engine, actions, own or cli.thread, partial(_command, _from_anywhere(cli.flags))), streams)


def _from_anywhere(flags: Flags) -> Flags:
    """A person's terminal is not in the folder where the client started this process."""
    sources = pairs("--source", "NAME=PATH_OR_URL", flags.source)
    return replace(
        flags,
        workspace=(flags.workspace or Path()).resolve(),
        source=[f"{name}={_absolute(place)}" for name, place in sources.items()],
        tools=[Path(_absolute(str(path))) for path in flags.tools or ()],
    )


def _absolute(place: str) -> str:
    if relative := _RELATIVE_URL.fullmatch(place):
        return relative[1] + _absolute(relative[2])
    return place if "://" in place else str(Path(os.path.expanduser(place)).absolute())  # noqa: PTH111 (Path's can raise)


def _command(flags: Flags, *words: str) -> str:
    """With the program's whole path: a client's configuration needs no environment to be active, nor should this."""
    script = Path(sys.argv[0])
    program = [str(script.absolute())] if script.name == "planloom" else [sys.executable, "-m", "planloom"]
    return shlex.join(program) + flags.command(*words).removeprefix("planloom")
