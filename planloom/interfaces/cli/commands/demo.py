"""The whole idea in one command: a workspace, a plan, its result and a verified replay."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from planloom.errors import PlanloomError
from planloom.evals.tickets import QUESTION, Helpdesk
from planloom.interfaces.cli import outcomes, views
from planloom.interfaces.cli.commands.workspace import HOW_TO_GET_A_PLANNER
from planloom.interfaces.cli.flags import MODELS
from planloom.interfaces.cli.invocation import Invocation, Status, command
from planloom.interfaces.cli.program import runnable
from planloom.interfaces.cli.terminal import literal
from planloom.interfaces.cli.watcher import RunWatcher, Watcher
from planloom.interfaces.demo import PLAN_FILE, write_workspace

if TYPE_CHECKING:
    from planloom import Answer, Run


@command(*MODELS)
def demo(
    cli: Invocation,
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Where to write it: planloom-demo, by default.")
    ] = None,
) -> Status:
    """Rank synthetic support tickets in a new workspace.

    With a model configured, it plans from the question. With none, it runs the plan that ships with Planloom and
    classifies with the embedded model.
    """
    folder = folder or cli.flags.workspace or Path("planloom-demo")
    helpdesk, out = write_workspace(folder), cli.terminal.out
    cli.flags = replace(cli.flags, workspace=folder)
    out.prose(literal(QUESTION, "bold"))
    out.prose(
        literal(f"{folder} holds {len(helpdesk.tickets)} synthetic tickets in one database and billing in another.")
    )
    models = cli.engine.diagnose()
    answer = None
    if models["model"]:
        out.prose(literal(f"{models['model']} writes the plan from the question.\n"))
        answer, status = _plan_from_the_question(cli)
        run = answer.runs[-1] if answer.runs else None
    else:
        classifier = "the embedded model" if models["fast_model"].startswith("local") else models["fast_model"]
        out.prose(
            literal(
                "No language model is configured, so no plan is being written: this one ships with Planloom, "
                f"and {classifier} classifies the tickets.\n"
            )
        )
        run, status = _run_the_shipped_plan(cli, folder / PLAN_FILE)
    replayed = _verify(cli, run, helpdesk) if run and status is Status.DONE else None
    pictures = _draw_charts(cli, run, folder) if run and replayed else []
    cli.terminal.emit(
        {
            "workspace": str(folder),
            "model": models["model"],
            "answer": answer and answer.to_dict(),
            "run": run and run.to_dict(),
            "replayed": replayed is not None,
            "charts": [str(path) for path in pictures],
        }
    )
    if answer is None:
        out.say(f"The plan's code is in {folder / PLAN_FILE}")
    elif run:
        out.say(runnable(f"To read the plan's code: {cli.flags.command('runs', 'show', run.id)}"))
    if replayed:
        _suggest(cli, replayed, folder / PLAN_FILE, answer)
    return status


def _plan_from_the_question(cli: Invocation) -> tuple["Answer", Status]:
    watcher = Watcher(cli.terminal, cli.flags)
    with watcher.watching():
        answer = cli.engine.ask(QUESTION, on_event=watcher)
    answer = outcomes.follow_answer(cli, watcher, answer)
    return answer, outcomes.report_answer(cli, watcher, answer)


def _run_the_shipped_plan(cli: Invocation, path: Path) -> tuple["Run", Status]:
    from planloom import Plan

    plan = Plan(path.read_text(encoding="utf-8-sig", errors="replace"))
    watcher = RunWatcher(cli.terminal, cli.flags)
    with watcher.watching():
        run = cli.engine.run(plan, on_event=watcher)
    run = outcomes.follow_run(cli, watcher, run)
    for artifact in run.artifacts.values():
        if run.status == "succeeded" and artifact.kind != "chart":  # A chart is saved as a picture instead.
            cli.terminal.out.say()
            views.draw_artifact(cli.terminal.out, artifact, cli.flags)
    return run, outcomes.report_run_status(cli, watcher, run)


def _verify(cli: Invocation, run: "Run", helpdesk: Helpdesk) -> "Run":
    with Watcher(cli.terminal, cli.flags).watching("Replaying"):
        replayed = cli.engine.replay(run.id)
    truth = ", ".join(str(ticket.id) for ticket in helpdesk.ranking()[:5])
    cli.terminal.out.say(views.replay_summary(replayed), "green")
    cli.terminal.out.say(f"For comparison, the generator's own top five: {truth}.")
    return replayed


def _draw_charts(cli: Invocation, run: "Run", folder: Path) -> list[Path]:
    pictures = []
    for chart in (artifact for artifact in run.artifacts.values() if artifact.kind == "chart"):
        try:
            pictures.append(chart.export(folder / f"{chart.identifier}.svg"))
        except PlanloomError as error:
            cli.terminal.note(str(error))  # The run's result stands without its picture.
        else:
            cli.terminal.out.say(f"The chart is drawn in {pictures[-1]}")
    return pictures


def _suggest(cli: Invocation, run: "Run", plan: Path, answer: "Answer | None") -> None:
    line, out = cli.flags.command, cli.terminal.out
    commands = [
        line("runs", "show", run.id),
        *(line("artifacts", "show", identifier) for identifier in list(run.artifacts)[:1]),
        line("replay", run.id),
        line("run", str(plan), "--param", "top=10"),
        line("sql", "SELECT * FROM billing.projects LIMIT 5"),
    ]
    if answer:
        commands.append(line("ask", "Which of them have paid us the most?", "--continue"))
    out.say()
    views.draw_commands(out, "Try next:", commands)
    if not answer:
        out.prose(literal(f"To have a model write the plan, {HOW_TO_GET_A_PLANNER}, and run the demo again."))
