"""Starting a workspace of one's own."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

from planloom.interfaces.cli import views
from planloom.interfaces.cli.commands.doctor import HOW_TO_GET_A_PLANNER
from planloom.interfaces.cli.invocation import Invocation, command

Folder = Annotated[Path | None, Argument(metavar="[DIR]", help="Where to write them, if not the current folder.")]


@command()
def init(cli: Invocation, folder: Folder = None) -> None:
    """Write a commented planloom.toml and a tools file.

    A file that is already there is left as it is.
    """
    from planloom.interfaces.starter import TOOLS_FILE, write_workspace

    flags, out = replace(cli.flags, workspace=folder or cli.flags.workspace), cli.terminal.out
    workspace = flags.workspace or Path()
    is_new = write_workspace(workspace)
    settings, tools = is_new
    check, ask = flags.command("doctor"), flags.command("ask", "Add a to-do: call the bank")
    if not all(is_new.values()):
        ask = flags.command("ask", "What data do you have?")
    cli.terminal.emit(
        {
            "workspace": str(workspace),
            "written": [str(path) for path in is_new if is_new[path]],
            "kept": [str(path) for path in is_new if not is_new[path]],
            "next": [check, ask],
        }
    )
    for path in is_new:
        out.say(f"Wrote {path}" if is_new[path] else f"Kept {path}, which was already there")
    if is_new[settings] != is_new[tools]:
        out.say(f'For plans to call the functions in {tools}, {settings} needs the line: tools = ["{TOOLS_FILE}"]')
    out.say()
    views.draw_commands(out, f"Name your data under [sources] in {settings}, then see what Planloom finds:", [check])
    views.draw_commands(out, f"To ask questions, {HOW_TO_GET_A_PLANNER}:", [ask])
