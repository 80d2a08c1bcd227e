"""Evals, and the experiments that they leave."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom import evals
from planloom.errors import NotFoundError
from planloom.interfaces.cli import views
from planloom.interfaces.cli.flags import MODELS, SOURCES_AND_TOOLS, Limit
from planloom.interfaces.cli.invocation import Invocation, Status, command
from planloom.interfaces.cli.program import runnable
from planloom.interfaces.cli.tables import draw_fields, draw_rows, local_time
from planloom.interfaces.cli.terminal import Stream, counted

if TYPE_CHECKING:
    from planloom import Event
    from planloom.evals.results import Exchange, Experiment, Trial

Name = Annotated[str, Argument(metavar="NAME", help="The experiment's name.")]


@command(*SOURCES_AND_TOOLS, *MODELS)
def evaluate(
    cli: Invocation,
    suite: Annotated[Path, Argument(metavar="SUITE", help="A JSON Lines file of cases.")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The experiment's name. An earlier one is resumed.")
    ] = None,
    strategy: Annotated[
        str, Option("--strategy", metavar="plan|react", help="Answer by plans, or by in-context tool calling.")
    ] = "plan",
    repeat: Annotated[
        int, Option("--repeat", metavar="N", min=1, help="Run each case N times, with the cache off.")
    ] = 1,
) -> Status:
    """Score plans and questions against known answers.

    No action is ever made. The exit status is 1 if a case fails.
    """

    def show_event(event: "Event") -> None:
        data = event.data
        if event.type == "case_finished":
            return cli.terminal.note(f"{data['case']}: {_verdict(data['passed'])}")
        kept = f", and {counted(data['kept'], 'result')} kept from before" if data["kept"] else ""
        cli.terminal.note(f"Experiment {data['name']}: {data['to_run']:,} to run{kept}.")

    experiment = evals.evaluate(
        suite, engine=cli.engine, name=name, strategy=strategy, repeat=repeat, on_event=show_event
    )
    cli.terminal.emit(experiment.to_dict())
    _draw_results(cli, experiment)
    return Status.DONE if experiment.passed == experiment.total else Status.FAILED


@command()
def list_experiments(cli: Invocation, limit: Limit = 50) -> None:
    """List experiments, newest first."""
    experiments = evals.Experiments(cli.engine).list()[:limit]
    if cli.terminal.as_json:
        return cli.terminal.emit([experiment.to_dict() for experiment in experiments])
    if not experiments:
        return cli.terminal.note("No experiments.")
    rows = [
        {
            "experiment": each.name,
            "started": local_time(each.created),
            "strategy": each.strategy,
            "model": each.models["model"] or each.models["fast_model"],
            "passed": f"{each.passed} of {each.total}" + ("" if each.finished else ", unfinished"),
        }
        for each in experiments
    ]
    draw_rows(cli.terminal.out, rows)
    if len(experiments) == limit:
        cli.terminal.note(f"These are the newest {limit:,}. --limit shows more.")


@command()
def show(
    cli: Invocation,
    name: Name,
    case: Annotated[str | None, Argument(metavar="[CASE]", help="A case's id.")] = None,
) -> None:
    """Show an experiment, or one case with its runs, prompts and replies."""
    if case is not None:
        return _show_case(cli, name, case)
    experiment = evals.Experiments(cli.engine).get(name)
    cli.terminal.emit(experiment.to_dict())
    fields = {
        "experiment": experiment.name,
        "suite": experiment.suite,
        "started": local_time(experiment.created),
        "strategy": experiment.strategy,
        **experiment.models,
        "prompts": experiment.prompts,
        "settings": ", ".join(f"{setting}={json.dumps(value)}" for setting, value in experiment.settings.items()),
        "scorers": ", ".join(experiment.scorers),
    }
    draw_fields(cli.terminal.out, fields)
    cli.terminal.out.say()
    _draw_results(cli, experiment)


@command()
def compare(
    cli: Invocation,
    before: Annotated[str, Argument(metavar="BEFORE", help="The earlier experiment.")],
    after: Annotated[str, Argument(metavar="AFTER", help="The later one.")],
) -> None:
    """List the cases fixed and broken between two experiments."""
    experiments, out = evals.Experiments(cli.engine), cli.terminal.out
    comparison = experiments.compare(before, after)
    cli.terminal.emit(comparison.to_dict())
    for name in (before, after):
        out.say(f"{name}: {_summary(experiments.get(name))}")
    out.say()
    fields = {
        "fixed": ", ".join(comparison.fixed) or "none",
        "broken": ", ".join(comparison.broken) or "none",
        "still failing": ", ".join(comparison.still_failing),
        "added": ", ".join(comparison.added),
        "removed": ", ".join(comparison.removed),
        "changed": "\n".join(f"{name}: {old} to {new}" for name, (old, new) in comparison.changed.items()),
    }
    draw_fields(out, fields)


@command()
def delete(cli: Invocation, name: Name) -> None:
    """Delete an experiment, with its runs, prompts and replies."""
    evals.Experiments(cli.engine).delete(name)
    cli.terminal.emit({"deleted": name})
    cli.terminal.out.say(f"Deleted experiment {name}.")


def _show_case(cli: Invocation, name: str, case_id: str) -> None:
    experiments, out = evals.Experiments(cli.engine), cli.terminal.out
    exchanges = experiments.exchanges(name, case_id)
    case = next((each for each in experiments.get(name).cases if each.id == case_id), None)
    if case is None:
        raise NotFoundError(f'The case "{case_id}" has not ended. Run the eval again with --name {name}.')
    if cli.terminal.as_json:
        return cli.terminal.emit({**asdict(case), "exchanges": [list(map(asdict, each)) for each in exchanges]})
    for number, (trial, made) in enumerate(zip(case.repeats, exchanges, strict=True), 1):
        which = f", repeat {number}" if case.repeats[1:] else ""
        out.say(f"{case.id}{which}: {_verdict(trial.passed)}", "bold")
        _draw_findings(out, trial)
        out.say(f"  {views.usage_summary(trial.usage)}, {trial.seconds:.1f} s", "dim")
        for run_id in trial.run_ids:
            out.say(f"  {runnable(cli.flags.command('runs', 'show', run_id))}")
        _draw_exchanges(out, made)
        if (missing := trial.usage.model_calls - len(made)) > 0:
            out.say(f"Not recorded: {counted(missing, 'call')}, past the size limit or to the embedded model.", "dim")
        out.say()


def _draw_results(cli: Invocation, experiment: "Experiment") -> None:
    out = cli.terminal.out
    for case in experiment.cases:
        varies = ", and its repeats differ" if case.repeatable is False else ""
        out.say(f"{case.id}: {_verdict(case.passed)}{varies}", "green" if case.passed else "bold red")
        _draw_findings(out, case)
        if not case.passed:
            trace = cli.flags.command("experiments", "show", experiment.name, case.id)
            out.say(f"  Trace: {runnable(trace)}", "dim")
    out.say()
    out.say(_summary(experiment), "bold")


def _draw_findings(out: Stream, trial: "Trial") -> None:
    from planloom.evals.scoring import describe_diff

    for line in [*(trial.error or "").splitlines(), *describe_diff(trial.diff)]:
        out.say(f"  {line}")
    for name, value in trial.metrics.items():
        by_field = value if isinstance(value, dict) else {"": value}
        if shown := ", ".join(f"{field} {_format_metric(each)}".strip() for field, each in by_field.items()):
            out.say(f"  {name}: {shown}", "dim")


def _draw_exchanges(out: Stream, exchanges: list["Exchange"]) -> None:
    first_with: dict[str, int] = {}
    for number, exchange in enumerate(exchanges, 1):
        out.say()
        out.say(f"Request {number}: {exchange.purpose}, to {exchange.model}", "bold")
        first = first_with.setdefault(exchange.system, number)
        parts = {
            "System": exchange.system if first == number else f"As in request {first}.",
            "Prompt": exchange.prompt,
            "Reply": exchange.reply,
            "Error": exchange.error,
        }
        for heading, text in parts.items():
            if text is not None:
                out.say(heading, "dim")
                out.write(text.rstrip("\n") + "\n")


def _summary(experiment: "Experiment") -> str:
    waiting = "" if experiment.finished else f", and {experiment.total - len(experiment.cases):,} not yet run"
    share = experiment.repeatability
    repeats = "" if share is None else f" Repeatability {share:.0%} over {experiment.repeat} repeats."
    spent = f"{views.usage_summary(experiment.usage)}, {experiment.seconds:.1f} s."
    return f"{experiment.passed:,} of {counted(experiment.total, 'case')} passed{waiting}.{repeats} {spent}"


def _verdict(passed: bool) -> str:
    return "passed" if passed else "failed"


def _format_metric(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
