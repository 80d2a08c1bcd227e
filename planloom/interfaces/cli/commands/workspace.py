"""Creating a workspace, checking its set-up, cleaning it up and backing it up."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from planloom.extras import needs_extra
from planloom.interfaces.cli import views
from planloom.interfaces.cli.flags import MODELS, SOURCES_AND_TOOLS
from planloom.interfaces.cli.invocation import Invocation, Status, command
from planloom.interfaces.cli.program import runnable
from planloom.interfaces.cli.tables import draw_fields
from planloom.interfaces.cli.terminal import Stream, counted

HOW_TO_GET_A_PLANNER = "set ANTHROPIC_API_KEY, or pass --model (anthropic:ID, openai:ID or ollama:ID)"

Folder = Annotated[Path | None, Argument(metavar="[DIR]", help="Where to write them, if not the current folder.")]
Live = Annotated[
    bool, Option("--live", help="Also send the models one small request of each kind. Each costs under a cent.")
]
Cache = Annotated[bool, Option("--cache", help="Also clear the primitives' cache, which cost model calls.")]
OlderThan = Annotated[
    float | None,
    Option(metavar="DAYS", help="Also drop the recorded data of runs older than this. They can then not be replayed."),
]
NewBackup = Annotated[Path, Argument(metavar="PATH", help="A new or empty folder.")]
Backup = Annotated[Path, Argument(metavar="PATH", help="A folder that `planloom backup` wrote.")]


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
def doctor(cli: Invocation, live: Live = False) -> Status:
    """Show the isolation, models, sources and tools in use, and check the imports, roles and destinations.

    The exit status is 1 if a plan can't import a package that the setting `imports` names, if a role or a destination
    is wrong, or if a request of --live fails.
    """
    from planloom.engine.internal import Internals

    internals = Internals(cli.engine)
    found = cli.engine.diagnose(live=live) | (internals.problems() if cli.flags.role else {})
    roles, destinations = found.get("roles", {}), found.get("destinations", {})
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
            "imports": "\n".join(filter(None, [", ".join(found["imports"]) or "none added", found["import_problem"]])),
            "stats": "scipy, statsmodels and scikit-learn"
            if found["stats"]
            else "not installed\n" + needs_extra("A statistical test or model", "stats"),
            **{
                f"role {name}": "\n".join(problems) or f"ok\n{internals.context_notice(name)}".strip()
                for name, problems in roles.items()
            },
            **{
                f"destination {name}": "\n".join(problems) or "its URL is valid (nothing was sent)"
                for name, problems in destinations.items()
            },
        },
    )
    if live:
        _draw_live(cli.terminal.out, found["live"])
    is_wrong = found["import_problem"] or any(roles.values()) or any(destinations.values())
    has_failed = is_wrong or (live and not found["live"]["ok"])
    return Status.FAILED if has_failed else Status.DONE


def _draw_live(out: Stream, live: dict[str, Any]) -> None:
    """A message that several requests share is shown once."""
    fields, first_with = {}, dict[str, str]()
    for check in live["checks"]:
        first = first_with.setdefault(check["message"], check["kind"])
        said = f"as for {first}" if check["message"] and first != check["kind"] else check["message"]
        fields[check["kind"]] = f"{check['status']}: {said}" if said else check["status"]
    usage = live["usage"]
    cost = "at an unknown price" if usage["cost"] is None else f"${usage['cost']:.4f}"
    tokens = counted(usage["input_tokens"] + usage["output_tokens"], "token")
    out.say()
    draw_fields(out, fields | {"spent": f"{counted(usage['model_calls'], 'request')}, {tokens}, {cost}"})


@command()
def gc(cli: Invocation, cache: Cache = False, older_than: OlderThan = None) -> None:
    """Delete stored data that nothing refers to.

    It is safe while runs are in progress. --older-than never drops a current artifact, the record of an action, or
    work that waits. Without --owner, it applies to every owner's runs.
    """
    erased = cli.engine.gc(cache=cache, older_than=older_than)
    cli.terminal.emit(erased)
    if older_than is not None:
        cli.terminal.out.say(f"Dropped the recorded data of {counted(erased['runs'], 'run')}.")
    cli.terminal.out.say(f"Erased {counted(erased['files'], 'file')}, {erased['bytes']:,} bytes.")
    if cache:
        cli.terminal.out.say("Emptied the primitives' cache.")


@command()
def backup(cli: Invocation, path: NewBackup) -> None:
    """Copy the workspace's records and data to a new folder.

    The copy is of one moment, even while runs are in progress. It lacks planloom.toml, tools and sources.
    """
    copied = cli.engine.backup(path)
    cli.terminal.emit(copied)
    cli.terminal.out.say(f"Backed up {_contents(copied)} to {path}.")


@command()
def restore(cli: Invocation, path: Backup) -> None:
    """Fill an empty workspace from a backup."""
    copied = cli.engine.restore(path)
    cli.terminal.emit(copied)
    cli.terminal.out.say(f"Restored {_contents(copied)} from {path}.")
    cli.terminal.out.say(
        "The original may have gone on since the backup. So if work from the backup reaches an action, it stops in "
        "doubt: find out whether that happened, and resolve it."
    )


def _contents(copied: dict[str, int]) -> str:
    return f"{counted(copied['runs'], 'run')} and {counted(copied['files'], 'file')} ({copied['bytes']:,} bytes)"
