"""From a question to an answer, or to a plan."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from planloom.errors import UsageError
from planloom.interfaces.cli import outcomes, views
from planloom.interfaces.cli.flags import MODELS, REACH, THREAD
from planloom.interfaces.cli.invocation import Invocation, Status, command
from planloom.interfaces.cli.watcher import Watcher

Question = Annotated[str, Argument(metavar="QUESTION", help="What you want to know or to have done.")]


@command(*REACH, *MODELS, "actions", *THREAD)
def ask(
    cli: Invocation,
    question: Question,
    review: Annotated[bool, Option("--review", help="Show each plan, and wait before running it.")] = False,
) -> Status:
    """Answer a question by writing a plan and running it."""
    watcher = Watcher(cli.terminal, cli.flags)
    with watcher.watching():
        answer = cli.engine.ask(question, thread=cli.thread, review=review, on_event=watcher)
    answer = outcomes.follow_answer(cli, watcher, answer, review=review)
    cli.terminal.emit(answer.to_dict())
    return outcomes.report_answer(cli, watcher, answer)


@command(*REACH, *MODELS, *THREAD)
def plan(
    cli: Invocation,
    question: Question,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write the plan here.")] = None,
) -> None:
    """Write a plan for a question, without running it."""
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise UsageError(f"The plan can't be written to {output}. Name a file in a folder that exists.")
    with Watcher(cli.terminal, cli.flags).watching("Writing a plan"):
        written = cli.engine.plan(question, thread=cli.thread)
    if output is None:
        views.draw_plan(cli.terminal.out, written)
    else:
        try:
            output.write_text(written.source.rstrip("\n") + "\n", encoding="utf-8")
        except OSError as error:
            # It has been paid for.
            views.draw_plan(cli.terminal.err, written)
            raise UsageError(f"The plan above can't be written to {output}: {error.strerror}.") from None
        thread = ["--thread", cli.thread] if cli.thread else []
        views.draw_commands(
            cli.terminal.err, f"Wrote {output}. To run it:", [cli.flags.command("run", str(output), *thread)]
        )
    cli.terminal.emit(written.to_dict())
