"""Past runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom.interfaces.cli import trace, views
from planloom.interfaces.cli.commands.running import RunId
from planloom.interfaces.cli.flags import THREAD, Limit
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.outcomes import is_own, list_pending, say_who_approves
from planloom.interfaces.cli.tables import draw_fields, draw_rows, local_time
from planloom.interfaces.cli.terminal import Stream

if TYPE_CHECKING:
    from planloom import Run

_DIFF_STYLES = {"  +": "green", "  -": "red", "  ~": "yellow"}


@command(*THREAD)
def list_runs(
    cli: Invocation,
    status: Annotated[str | None, Option("--status", metavar="STATUS", help="Only these, e.g. needs_approval.")] = None,
    limit: Limit = 50,
) -> None:
    """List runs, newest first."""
    runs = cli.engine.runs.list(thread=cli.thread, status=status, limit=limit)
    if cli.terminal.as_json:
        return cli.terminal.emit([run.to_dict() for run in runs])
    if not runs:
        return cli.terminal.note("No runs.")
    rows = [
        {"run": run.id, "status": run.status, "started": local_time(run.created), "goal": run.plan.goal.split("\n")[0]}
        for run in runs
    ]
    if not all(is_own(cli, run) for run in runs):
        rows = [row | {"asked by": run.requester or "the operator"} for row, run in zip(rows, runs, strict=True)]
    draw_rows(cli.terminal.out, rows)
    if len(runs) == limit:
        cli.terminal.note(f"These are the newest {limit:,}. --limit shows more.")


@command()
def show(cli: Invocation, run_id: RunId) -> None:
    """Show a run: its plan, its calls and cost by step, its decisions and its output."""
    run, out = cli.engine.runs.get(run_id), cli.terminal.out
    if cli.terminal.as_json:
        return cli.terminal.emit(run.to_dict())
    if not is_own(cli, run):
        return _show_request(cli, run)
    draw_fields(
        out,
        {
            "run": run.id,
            "status": run.status,
            "saved plan": run.plan.name and f"{run.plan.name}@{run.plan.version}",
            "started": f"{local_time(run.created)}, took {run.seconds:.1f} s",
            "thread": run.thread,
            "params": ", ".join(f"{name}={value!r}" for name, value in run.params.items()),
            "isolation": run.isolation,
            "artifacts": ", ".join(run.artifacts),
            "alerts": "\n".join(run.alerts),
            "warnings": "\n".join(run.warnings),
            "error": str(run.error or ""),
        },
    )
    _heading(out, "Plan")
    views.draw_plan(out, run.plan)
    _heading(out, "Trace")
    trace.draw_steps(out, run)
    if run.decisions:
        _heading(out, "Decisions")
        trace.draw_decisions(out, run)
    if run.output:
        _heading(out, "Output")
        out.write(run.output.rstrip("\n") + "\n")
    if run.pending:
        _heading(out, "Waiting for approval")
        views.draw_actions(out, run.pending)
        say_who_approves(out, run)
    return None


def _show_request(cli: Invocation, run: "Run") -> None:
    """Another owner's run, which waits for this user's role."""
    out = cli.terminal.out
    fields = {"run": run.id, "asked by": run.requester or "the operator", "started": local_time(run.created)}
    draw_fields(out, fields | {"goal": run.plan.goal, "warnings": "\n".join(run.warnings)})
    out.say()
    list_pending(out, run)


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
        cli.terminal.out.say(line, _DIFF_STYLES.get(line[:3], "") if line.startswith(" ") else "bold")


@command()
def export(
    cli: Invocation, run_id: RunId, file: Annotated[Path, Argument(metavar="FILE", help="The bundle to write.")]
) -> None:
    """Write a run as one file that replays anywhere.

    The file holds the data that the run read.
    """
    written = cli.engine.runs.export(run_id, file)
    cli.terminal.emit({"exported": run_id, "path": str(written)})
    cli.terminal.out.say(f"Wrote {written}. It holds the data that the run read, so share it with care.")


@command()
def delete(cli: Invocation, run_id: RunId) -> None:
    """Delete a run and its journal."""
    cli.engine.runs.delete(run_id)
    cli.terminal.emit({"deleted": run_id})
    cli.terminal.out.say(f"Deleted run {run_id}.")


@command()
def audit(
    cli: Invocation, file: Annotated[Path, Argument(metavar="FILE", help="The .csv or .json file to write.")]
) -> None:
    """Export who asked for each run and who decided, for all owners."""
    written = cli.engine.audit(file)
    cli.terminal.emit({"path": str(written)})
    cli.terminal.out.say(f"Wrote {written}. It holds the arguments of every owner's actions, so share it with care.")


def _heading(out: Stream, text: str) -> None:
    out.say()
    out.say(text, "bold")
