"""How things came to be: what changed between two runs, and where an artifact came from."""

from typing import Annotated

from typer import Argument

from planloom.interfaces.cli.commands.artifacts import Identifier, Version, newest_place
from planloom.interfaces.cli.flags import THREAD
from planloom.interfaces.cli.invocation import Invocation, command

_STYLES = {"  +": "green", "  -": "red", "  ~": "yellow"}


@command()
def diff(
    cli: Invocation,
    a: Annotated[str, Argument(metavar="RUN_A", help="The earlier run's id.")],
    b: Annotated[str, Argument(metavar="RUN_B", help="The later run's id.")],
) -> None:
    """Show what changed between two runs, and why."""
    found = cli.engine.runs.diff(a, b)
    cli.terminal.emit(found.to_dict())
    for line in str(found).split("\n"):
        cli.terminal.out.say(line, _STYLES.get(line[:3], "") if line.startswith(" ") else "bold")


@command(*THREAD)
def lineage(cli: Invocation, identifier: Identifier, version: Version = None) -> None:
    """Trace an artifact back to its sources.

    With no thread named, it is the workspace's or that of the latest thread that has one, whichever is newer.
    """
    thread = cli.thread or newest_place(cli, identifier)
    found = cli.engine.artifacts.lineage(identifier, version=version, thread=thread)
    cli.terminal.emit(found.to_dict())
    cli.terminal.out.write(f"{found}\n")
