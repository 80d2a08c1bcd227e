"""The entry point, and the table of commands. Running a command imports only its own module."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

from typer import Exit, Option, Typer, TyperException
from typer.main import get_command

from planloom.interfaces.cli.invocation import Status, fail
from planloom.interfaces.cli.program import runnable
from planloom.interfaces.cli.terminal import Terminal

_ABOUT = "A model writes a Python plan, a sandbox runs it, and every run replays. Start with `planloom demo`."

# In the order of --help. Each value is a function in `commands/`.
_COMMANDS = {
    "demo": "demo.demo",
    "init": "workspace.init",
    "doctor": "workspace.doctor",
    "ask": "asking.ask",
    "plan": "asking.plan",
    "revise": "asking.revise",
    "check": "running.check",
    "run": "running.run",
    "replay": "running.replay",
    "amend": "amending.amend",
    "approve": "running.approve",
    "reject": "running.reject",
    "resume": "running.resume",
    "cancel": "running.cancel",
    "resolve": "running.resolve",
    "correct": "corrections.correct",
    "report": "sharing.report",
    "shares": "sharing.list_shares",
    "sql": "data.sql",
    "catalog": "data.catalog",
    "eval": "evals.evaluate",
    "serve": "serve.serve",
    "mcp": "mcp.mcp",
    "audit": "runs.audit",
    "gc": "workspace.gc",
    "backup": "workspace.backup",
    "restore": "workspace.restore",
}
# Each group's help, and its subcommands.
_GROUPS = {
    "runs": (
        "Look at past runs.",
        {
            "list": "runs.list_runs",
            "show": "runs.show",
            "diff": "runs.diff",
            "export": "runs.export",
            "delete": "runs.delete",
        },
    ),
    "artifacts": (
        "Look at the tables and texts that runs have stored.",
        {
            "list": "artifacts.list_artifacts",
            "show": "artifacts.show",
            "import": "artifacts.import_artifact",
            "export": "artifacts.export",
            "keep": "artifacts.keep",
            "lineage": "artifacts.lineage",
            "delete": "artifacts.delete",
        },
    ),
    "plans": (
        "Save plans by name.",
        {
            "list": "plans.list_plans",
            "show": "plans.show",
            "save": "plans.save",
            "history": "plans.history",
            "share": "sharing.share_plan",
            "unshare": "sharing.unshare_plan",
            "delete": "plans.delete",
        },
    ),
    "schedules": (
        "Run saved plans at set times.",
        {
            "list": "schedules.list_schedules",
            "add": "schedules.add",
            "show": "schedules.show",
            "delete": "schedules.delete",
        },
    ),
    "corrections": (
        "Look at corrected answers.",
        {"list": "corrections.list_corrections", "delete": "corrections.delete"},
    ),
    "notes": (
        "Teach the planner a rule once.",
        {"list": "notes.list_notes", "add": "notes.add", "delete": "notes.delete"},
    ),
    "experiments": (
        "Look at past evals.",
        {"list": "evals.list_experiments", "show": "evals.show", "compare": "evals.compare", "delete": "evals.delete"},
    ),
    "keys": (
        "Keys for the server.",
        {"list": "keys.list_keys", "create": "keys.create", "revoke": "keys.revoke", "readmit": "keys.readmit"},
    ),
    "threads": (
        "Look at past questions.",
        {
            "list": "threads.list_threads",
            "show": "threads.show",
            "share": "sharing.share_thread",
            "unshare": "sharing.unshare_thread",
            "delete": "threads.delete",
        },
    ),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments is None:
        _set_up_process(words)
    try:
        return int(get_command(create_cli(words[0])).main(words, prog_name="planloom", standalone_mode=False))
    except TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else 'planloom'} --help`."
        fail(Terminal(as_json="--json" in words), "UsageError", f"{error.format_message()}\n{hint}")
        return Status.BAD_INPUT


def create_cli(wanted: str = "") -> Typer:
    """An app with only the `wanted` command or group. If there is none of that name, it has them all."""
    names = {*_COMMANDS, *_GROUPS}
    if wanted in names:
        names = {wanted}
    app = _group(runnable(_ABOUT), {name: path for name, path in _COMMANDS.items() if name in names})
    app.callback(context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100})(_global_flags)
    for name, (about, commands) in _GROUPS.items():
        if name in names:
            app.add_typer(_group(about, commands), name=name)
    return app


def _group(about: str, commands: dict[str, str]) -> Typer:
    group = Typer(help=about, add_completion=False, rich_markup_mode=None)
    for name, path in commands.items():
        group.command(name)(_import_command(path))
    return group


def _import_command(path: str) -> Callable[..., Status]:
    module, _, name = path.partition(".")
    function: Callable[..., Status] = getattr(importlib.import_module(f"{__package__}.commands.{module}"), name)
    return function


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        Terminal(as_json=False).out.say(f"planloom {version('planloom')}")
        raise Exit


def _global_flags(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declares the flags that come before any command."""


def _set_up_process(words: list[str]) -> None:
    """Process-wide settings, for when the command line is the whole program."""
    sys.set_int_max_str_digits(0)  # A value may be an integer of any size.
    if words[0] == "sql":
        # The collector would only walk the imported libraries, while they load and again at exit. Other commands
        # keep it, since it is what closes a file that a user's tool left open.
        gc.disable()
        atexit.register(gc.freeze)
    stdout = sys.__stdout__
    if "--json" in words and stdout is not None and sys.stdout is stdout:
        # What a tool's subprocess prints would otherwise end up in the JSON.
        sys.stdout = os.fdopen(os.dup(1), "w", encoding=stdout.encoding, errors=stdout.errors)
        os.dup2(2, 1)
