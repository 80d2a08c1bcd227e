"""The commands by name, and the entry point."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

from typer import Exit, Option, Typer, TyperException
from typer.main import get_command

from planloom.interfaces.cli.commands import (
    artifacts,
    asking,
    corrections,
    data,
    demo,
    doctor,
    evals,
    history,
    init,
    keys,
    mcp,
    notes,
    plans,
    running,
    runs,
    serve,
    threads,
    upkeep,
)
from planloom.interfaces.cli.invocation import Status, fail
from planloom.interfaces.cli.terminal import Terminal


def _group(about: str, commands: dict[str, Callable[..., Status]]) -> Typer:
    group = Typer(help=about, add_completion=False, rich_markup_mode=None)
    for name, function in commands.items():
        group.command(name)(function)
    return group


app = _group(
    "A model writes a Python plan, a sandbox runs it, and every run replays. Start with `planloom demo`.",
    {
        "demo": demo.demo,
        "init": init.init,
        "doctor": doctor.doctor,
        "ask": asking.ask,
        "plan": asking.plan,
        "revise": asking.revise,
        "check": running.check,
        "run": running.run,
        "replay": running.replay,
        "approve": running.approve,
        "reject": running.reject,
        "resume": running.resume,
        "cancel": running.cancel,
        "resolve": running.resolve,
        "correct": corrections.correct,
        "sql": data.sql,
        "catalog": data.catalog,
        "eval": evals.evaluate,
        "serve": serve.serve,
        "mcp": mcp.mcp,
        "gc": upkeep.gc,
    },
)
app.add_typer(
    _group(
        "Look at past runs.",
        {"list": runs.list_runs, "show": runs.show, "diff": history.diff, "export": runs.export, "delete": runs.delete},
    ),
    name="runs",
)
app.add_typer(
    _group(
        "Look at the tables and texts that runs have stored.",
        {
            "list": artifacts.list_artifacts,
            "show": artifacts.show,
            "import": data.import_artifact,
            "export": artifacts.export,
            "keep": artifacts.keep,
            "lineage": history.lineage,
            "delete": artifacts.delete,
        },
    ),
    name="artifacts",
)
app.add_typer(
    _group(
        "Save plans by name.",
        {
            "list": plans.list_plans,
            "show": plans.show,
            "save": plans.save,
            "history": plans.history,
            "delete": plans.delete,
        },
    ),
    name="plans",
)
app.add_typer(
    _group("Look at corrected answers.", {"list": corrections.list_corrections, "delete": corrections.delete}),
    name="corrections",
)
app.add_typer(
    _group("Teach the planner a rule once.", {"list": notes.list_notes, "add": notes.add, "delete": notes.delete}),
    name="notes",
)
app.add_typer(
    _group(
        "Look at past evals.",
        {"list": evals.list_experiments, "show": evals.show, "compare": evals.compare, "delete": evals.delete},
    ),
    name="experiments",
)
app.add_typer(
    _group("Keys for the server.", {"list": keys.list_keys, "create": keys.create, "revoke": keys.revoke}), name="keys"
)
app.add_typer(
    _group("Look at past questions.", {"list": threads.list_threads, "show": threads.show, "delete": threads.delete}),
    name="threads",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        Terminal(as_json=False).out.say(f"planloom {version('planloom')}")
        raise Exit


@app.callback(context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100})
def _planloom(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Holds the flags that come before any command."""


def _own_the_process(words: list[str]) -> None:
    sys.set_int_max_str_digits(0)  # A value may be an integer of any size.
    stdout = sys.__stdout__
    if "--json" in words and stdout is not None and sys.stdout is stdout:
        # What a tool's subprocess prints would otherwise land in the JSON.
        sys.stdout = os.fdopen(os.dup(1), "w", encoding=stdout.encoding, errors=stdout.errors)
        os.dup2(2, 1)


def main(arguments: Sequence[str] | None = None) -> int:
    """Carry out one command line, and give its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        _own_the_process(words)
    try:
        return int(get_command(app).main(words or ["--help"], prog_name="planloom", standalone_mode=False))
    except TyperException as error:
        context = getattr(error, "ctx", None)
        cure = f"See `{context.command_path if context else 'planloom'} --help`."
        message = error.format_message()
        fail(Terminal(as_json="--json" in words), "UsageError", f"{message}\n{cure}")
        return Status.BAD_INPUT
