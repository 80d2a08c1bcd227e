"""Creating a workspace, checking its set-up and cleaning it up."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from planloom.interfaces.cli import views
from planloom.interfaces.cli.flags import MODELS, SOURCES_AND_TOOLS
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.program import runnable
from planloom.interfaces.cli.tables import draw_fields

HOW_TO_GET_A_PLANNER = "set ANTHROPIC_API_KEY, or pass --model (anthropic:ID, openai:ID or ollama:ID)"

Folder = Annotated[Path | None, Argument(metavar="[DIR]", help="Where to write them, if not the current folder.")]
Cache = Annotated[bool, Option("--cache", help="Also clear the primitives' cache, which cost model calls.")]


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
            "next": [runnable(check), runnable(ask)],
        }
    )
    for path in is_new:
        out.say(f"Wrote {path}" if is_new[path] else f"Kept {path}, which was already there")
    if is_new[settings] != is_new[tools]:
        out.say(f'For plans to call the functions in {tools}, {settings} needs the line: tools = ["{TOOLS_FILE}"]')
    out.say()
    views.draw_commands(out, f"Name your data under [sources] in {settings}, then see what Planloom finds:", [check])
    views.draw_commands(out, f"To ask questions, {HOW_TO_GET_A_PLANNER}:", [ask])


@command(*SOURCES_AND_TOOLS, *MODELS)
def doctor(cli: Invocation) -> None:
    """Show the isolation, models, sources and tools in use."""
    found = cli.engine.diagnose()
    cli.terminal.emit(found)
    draw_fields(
        cli.terminal.out,
        {
            "planloom": found["version"],
            "python": found["python"],
            "workspace": str(found["workspace"]),
            "database": found["database"],
            "blobs": found["blobs"],
            "isolation": "\n".join(filter(None, [found["isolation"], found["isolation_reason"]])),
            "model": found["model"]
            or f"none, so plans run but questions can't be asked\nTo ask, {HOW_TO_GET_A_PLANNER}.",
            "fast model": found["fast_model"],
            "sources": ", ".join(found["sources"]) or "none",
            "tools": ", ".join(found["tools"]) or "none",
        },
    )


@command()
def gc(cli: Invocation, cache: Cache = False) -> None:
    """Delete stored data that nothing refers to.

    It is safe while runs are in progress.
    """
    erased = cli.engine.gc(cache=cache)
    cli.terminal.emit(erased)
    cli.terminal.out.say(f"Erased {erased['files']:,} file{'s' * (erased['files'] != 1)}, {erased['bytes']:,} bytes.")
    if cache:
        cli.terminal.out.say("Emptied the primitives' cache.")
