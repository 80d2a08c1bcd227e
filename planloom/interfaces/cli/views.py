"""Printing plans, artifacts, answers and other records."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.table import Column, Table
from rich.text import Text

from planloom.display.text import visible, with_artifacts
from planloom.interfaces.cli.program import runnable
from planloom.interfaces.cli.tables import draw_rows
from planloom.interfaces.cli.terminal import Stream, counted, literal

if TYPE_CHECKING:
    from planloom import Answer, Artifact, Call, Engine, Plan, Run, Usage
    from planloom.engine.internal import Estimate
    from planloom.interfaces.cli.flags import Flags

_PREVIEW_ROWS = 20
_CODE_STYLES = {"comment": "dim", "string": "green", "constant": "yellow", "keyword": "magenta", "callee": "cyan"}


def draw_plan(out: Stream, plan: "Plan") -> None:
    source = plan.source.rstrip("\n")
    if not out.is_terminal:
        return out.write(source + "\n")
    from planloom.display.highlight import spans  # Pygments is slow to import.

    code = Text.assemble(*((text, _CODE_STYLES.get(kind, "")) for text, kind in spans(visible(source))))
    listing = Table.grid(Column(justify="right", style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for number, line in enumerate(code.split(allow_blank=True), 1):
        line.expand_tabs(4)
        listing.add_row(f"{number:3}", line)
    out.draw(listing)


def draw_artifact(
    out: Stream, artifact: "Artifact", flags: "Flags", rows: int = _PREVIEW_ROWS, beside: Iterable["Artifact"] = ()
) -> None:
    """A chart's rows are left out if a table that is drawn `beside` it has them."""
    version = f", version {artifact.version}" if artifact.version else ""
    out.draw(literal(artifact.title, "bold") + literal(f" ({artifact.identifier}{version})", "not bold dim"))
    if artifact.text is not None:
        out.write(artifact.text.rstrip("\n") + "\n")
    elif not out.quiet:
        if table := next((each for each in beside if _is_chart_of(artifact, each)), None):
            said = f"This is a chart of {table.identifier}. To draw it:"
        else:
            said = "This is a chart's data. To draw it:"
            draw_rows(out, artifact.head(rows), columns=list(artifact.columns), total=artifact.row_count)
        if artifact.kind == "chart" and artifact.version:
            words = ["artifacts", "export", artifact.identifier, f"{artifact.identifier}.svg"]
            words += ["--version", str(artifact.version), *(["--thread", artifact.thread] if artifact.thread else [])]
            draw_commands(out, said, [flags.command(*words)])


def _is_chart_of(chart: "Artifact", table: "Artifact") -> bool:
    if (chart.kind, table.kind) != ("chart", "table") or chart.row_count != table.row_count:
        return False
    names = list(chart.columns)
    return {*names} <= {*table.columns} and chart.to_arrow().equals(table.to_arrow().select(names))


def draw_answer(out: Stream, answer: "Answer", flags: "Flags") -> None:
    """The text, with each artifact that it points at drawn in place."""
    pieces = list(with_artifacts(answer.text, answer.artifacts))
    for number, piece in enumerate(pieces):
        if number:
            out.say()
        if isinstance(piece, str):
            out.prose(literal(piece))
        else:
            draw_artifact(out, piece, flags, beside=[each for each in pieces if not isinstance(each, str)])


def draw_actions(out: Stream, calls: Sequence["Call"]) -> None:
    """Every action with all its arguments: a person must not approve what they were not shown."""
    for call in calls:
        arguments = ", ".join(f"{name}={_argument(value)}" for name, value in call.arguments.items())
        failure = f" failed: {call.error}" if call.error else ""
        out.draw(Text.assemble("  ", literal(call.name, "bold"), literal(f"({arguments}){failure}")))


def _argument(value: object) -> str:
    """Rows, such as the values of a `write_sql`, are counted and given a line each."""
    if not (isinstance(value, list) and len(value) > 1 and all(isinstance(row, dict) for row in value)):
        return repr(value)
    return "\n".join([f"[  # {len(value):,} rows", *(f"    {row!r}," for row in value), "  ]"])


def draw_changes(out: Stream, changes: Sequence[str]) -> None:
    if changes:
        out.say("What changed:", "bold")
    for change in changes:
        out.prose(literal(f"  {change}"))


def draw_assumptions(out: Stream, answer: "Answer", flags: "Flags") -> None:
    """Each with the commands that switch it."""
    from planloom.values import jsonable, to_json

    for each in answer.assumptions:
        others = [jsonable(choice) for choice in each.choices if choice != each.value]
        typed = [choice if isinstance(choice, str) else to_json(choice) for choice in others]
        commands = [flags.command("amend", answer.id, "--param", f"{each.name}={text}") for text in typed]
        about = f" ({str(each.description).rstrip('.')})" if each.description else ""
        draw_commands(out, f"It assumes {each.name} = {to_json(each.value)}{about}. To switch:", commands)


def draw_failure(out: Stream, run: "Run") -> None:
    if run.error is None:
        return
    if run.error.traceback:
        out.say(run.error.traceback.rstrip("\n"), "dim")
    out.draw(Text.assemble(("Error: ", "bold red"), literal(runnable(str(run.error)))))


def draw_commands(out: Stream, heading: str, commands: Sequence[str]) -> None:
    out.prose(literal(heading))
    for command in commands:
        out.say(f"  {runnable(command)}", "cyan")


def draw_estimate(out: Stream, estimate: "Estimate", engine: "Engine") -> None:
    out.say(f"It would take {'at least' if estimate.lower_bound else 'about'} {usage_summary(estimate)}.")
    for reason in estimate.reasons:
        out.prose(literal(f"  {reason}"))
    if not estimate.input_tokens:  # The embedded model's calls count toward no limit.
        return
    for name, needed in {"max_model_calls": estimate.model_calls, "max_cost": estimate.cost or 0}.items():
        if (limit := getattr(engine.settings, name)) is not None and needed > limit:
            out.say(f"That passes the setting {name}, which is {limit:,}, so the run would fail.")


def usage_summary(usage: "Usage | Estimate") -> str:
    parts = [counted(usage.model_calls, "model call")]
    if usage.cache_hits:
        parts.append(counted(usage.cache_hits, "cache hit"))
    if usage.input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    if usage.cost is None:
        parts.append("cost unknown")
    elif usage.cost:
        parts.append(f"${usage.cost:,.2f}" if usage.cost >= 1 else f"${max(usage.cost, 0.0001):.4f}")
    return ", ".join(parts)


def draw_alerts(stream: Stream, runs: Iterable["Run"]) -> None:
    for alert in (alert for run in runs for alert in run.alerts):
        stream.say(f"Alert: {alert}", "bold yellow")


def replay_summary(replayed: "Run") -> str:
    calls = counted(len(replayed.calls), "recorded call")
    return f"Replay verified: the same output and {counted(len(replayed.artifacts), 'artifact')}, from {calls}."
