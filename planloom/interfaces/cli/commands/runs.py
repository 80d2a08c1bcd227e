"""Past runs."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from planloom.interfaces.cli import views
from planloom.interfaces.cli.commands.running import RunId
from planloom.interfaces.cli.flags import THREAD, Limit
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_fields, draw_rows, local_time
from planloom.interfaces.cli.terminal import Stream, shortened

if TYPE_CHECKING:
    from planloom import Run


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
    draw_rows(cli.terminal.out, rows)
    if len(runs) == limit:
        cli.terminal.note(f"These are the newest {limit:,}. --limit shows more.")


@command()
def show(cli: Invocation, run_id: RunId) -> None:
    """Show a run: its plan, calls, output and cost."""
    run, out = cli.engine.runs.get(run_id), cli.terminal.out
    if cli.terminal.as_json:
        return cli.terminal.emit(run.to_dict())
    draw_fields(
        out,
        {
            "run": run.id,
            "status": run.status,
            "started": f"{local_time(run.created)}, took {run.seconds:.1f} s",
            "thread": run.thread,
            "params": ", ".join(f"{name}={value!r}" for name, value in run.params.items()),
            "isolation": run.isolation,
            "usage": views.spending(run.usage),
            "artifacts": ", ".join(run.artifacts),
            "warnings": "\n".join(run.warnings),
            "error": str(run.error or ""),
        },
    )
    _heading(out, "Plan")
    views.draw_plan(out, run.plan)
    if run.calls:
        _heading(out, "Calls")
        _draw_calls(out, run)
    if run.output:
        _heading(out, "Output")
        out.write(run.output.rstrip("\n") + "\n")
    if run.pending:
        _heading(out, "Waiting for approval")
        views.draw_actions(out, run.pending)


@command()
def delete(cli: Invocation, run_id: RunId) -> None:
    """Delete a run and its journal."""
    cli.engine.runs.delete(run_id)
    cli.terminal.emit({"deleted": run_id})
    cli.terminal.out.say(f"Deleted run {run_id}.")


def _heading(out: Stream, text: str) -> None:
    out.say()
    out.say(text, "bold")


def _draw_calls(out: Stream, run: "Run") -> None:
    rows = [
        {
            "line": call.line,
            "call": call.name,
            "status": "cached" if call.cached else call.status,
            "ms": round(call.seconds * 1000),
            "arguments": shortened(", ".join(f"{name}={value!r}" for name, value in call.arguments.items()), 80),
        }
        for call in run.calls
    ]
    draw_rows(out, rows)
