"""Steering an answer or a run by editing its plan, or by switching an assumption."""

from pathlib import Path
from typing import Annotated

from typer import Option

from planloom.errors import UsageError
from planloom.interfaces.cli.commands.running import Params, RunOrAnswerId, finish_answer, finish_run
from planloom.interfaces.cli.flags import MODELS, SOURCES_AND_TOOLS, pairs
from planloom.interfaces.cli.invocation import Invocation, Status, command
from planloom.interfaces.cli.watcher import RunWatcher, Watcher


@command(*SOURCES_AND_TOOLS, *MODELS, "actions", "by")
def amend(
    cli: Invocation,
    amended: RunOrAnswerId,
    plan: Annotated[Path | None, Option("--plan", metavar="FILE", help="The edited plan.")] = None,
    param: Params = None,
    note: Annotated[bool, Option("--note", help="Also keep the choices given as notes, for later questions.")] = False,
) -> Status:
    """Run an edited plan, or other parameters, in place of an answer's or a run's.

    Whatever the original waited for is withdrawn, and no action that was completed is made again.
    """
    from planloom import Run

    params = pairs("--param", "NAME=VALUE", param)
    if plan is None and not params:
        raise UsageError("Give what is to change: --plan FILE, --param NAME=VALUE or both.")
    is_answer = amended.startswith("answer_")
    if note and not (is_answer and params):
        raise UsageError("--note keeps an answer's assumption. Give the answer's id, and the choice with --param.")
    printing = RunWatcher(cli.terminal, cli.flags)
    watcher = Watcher(cli.terminal, cli.flags) if is_answer else printing
    with watcher.watching():
        result = cli.engine.amend(amended, plan=plan, params=params or None, on_event=watcher)
    if isinstance(result, Run):
        return finish_run(cli, printing, result)
    chosen = [each for each in result.assumptions if note and each.name in params]
    for assumption in chosen:
        cli.terminal.note(f"The choice of {assumption.name} is kept as {cli.engine.notes.add(assumption.note).id}.")
    if note and not chosen:
        cli.terminal.warn("No note was kept, because none of those parameters has choices.")
    return finish_answer(cli, watcher, result)
