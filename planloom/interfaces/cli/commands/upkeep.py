"""Looking after a workspace."""

from typing import Annotated

from typer import Option

from planloom.interfaces.cli.invocation import Invocation, command

Cache = Annotated[bool, Option("--cache", help="Also forget the primitives' answers, which were paid for.")]


@command()
def gc(cli: Invocation, cache: Cache = False) -> None:
    """Erase stored data that nothing refers to.

    It is safe while runs are going.
    """
    erased = cli.engine.gc(cache=cache)
    cli.terminal.emit(erased)
    cli.terminal.out.say(f"Erased {erased['files']:,} file{'s' * (erased['files'] != 1)}, {erased['bytes']:,} bytes.")
    if cache:
        cli.terminal.out.say("Emptied the primitives' cache.")
