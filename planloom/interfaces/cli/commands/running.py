"""Checking and running a plan, and carrying a run on."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom.interfaces.cli import outcomes, views
from planloom.interfaces.cli.flags import MODELS, REACH, THREAD, pairs
from planloom.interfaces.cli.invocation import Invocation, Status, command
from planloom.interfaces.cli.terminal import counted
from planloom.interfaces.cli.watcher import RunWatcher, Watcher

if TYPE_CHECKING:
    from planloom import Answer, Run

PlanFile = Annotated[Path, Argument(metavar="FILE", help="The plan's file.")]
RunId = Annotated[str, Argument(metavar="RUN", help="The run's id.")]
RunOrAnswerId = Annotated[str, Argument(metavar="RUN", help="A run's or an answer's id.")]


@command(*REACH)
def check(cli: Invocation, file: PlanFile) -> Status:
    """Find a plan's problems, without running it."""
    problems = cli.engine.check(file)
    cli.terminal.emit(problems)
    for problem in problems:
        cli.terminal.out.say(f"{file}:{problem.line}: {problem.message}")
    cli.terminal.note(f"{counted(len(problems), 'problem')} in {file}.")
    return Status.FAILED if problems else Status.DONE


@command(*REACH, *MODELS, "actions", *THREAD)
def run(
    cli: Invocation,
    file: PlanFile,
    param: Annotated[list[str] | None, Option("--param", metavar="NAME=VALUE", help="A parameter. Repeatable.")] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write the primitives' cache.")] = False,
) -> Status:
    """Run a plan."""
    params = pairs("--param", "NAME=VALUE", param)
    watcher = RunWatcher(cli.terminal, cli.flags)
    with watcher.watching():
        started = cli.engine.run(file, params=params, thread=cli.thread, cache=not no_cache, on_event=watcher)
    return _conclude(cli, watcher, started)


@command()
def replay(cli: Invocation, run_id: RunId) -> None:
    """Repeat a run from its journal, and verify the result.

    No tool, source or model is called, and nothing is changed.
    """
    watcher = RunWatcher(cli.terminal, cli.flags)
    with watcher.watching("Replaying"):
        replayed = cli.engine.replay(run_id)
    watcher.finish(replayed)
    cli.terminal.emit(replayed.to_dict())
    cli.terminal.out.say(views.verified(replayed), "green")


@command(*REACH, *MODELS)
def approve(cli: Invocation, run_id: RunId) -> Status:
    """Let a run make the actions that it waits on.

    If the run was for a question, the question is then answered.
    """
    waiting = cli.engine.runs.get(run_id)
    answer = _waiting_answer(cli, waiting)
    if waiting.pending:
        cli.terminal.err.say(f"Approving {counted(len(waiting.pending), 'action')}:")
        views.draw_actions(cli.terminal.err, waiting.pending)
    if answer is None:
        watcher = RunWatcher(cli.terminal, cli.flags, waiting.output)
        return _conclude(cli, watcher, outcomes.approve(cli, watcher, waiting))
    return _approve_for(cli, answer, waiting)


@command()
def reject(
    cli: Invocation,
    run_id: RunId,
    reason: Annotated[str | None, Option("--reason", metavar="TEXT", help="Why, for the record.")] = None,
) -> None:
    """End a run without making the actions that it waits on."""
    answer = _waiting_answer(cli, cli.engine.runs.get(run_id))
    rejected = cli.engine.reject(run_id, reason=reason, by=outcomes.person())
    cli.terminal.emit(rejected.to_dict())
    cli.terminal.out.say(f"Run {rejected.id} is rejected. The actions that waited were not made.")
    if answer:
        views.draw_commands(cli.terminal.err, "To go on with its question:", [cli.flags.command("resume", answer.id)])


@command(*REACH, *MODELS)
def resume(cli: Invocation, run_id: RunOrAnswerId) -> Status:
    """Carry on an interrupted or failed run.

    Given an answer's id, carry its question on. A plan that waits for review is then run.
    """
    if run_id.startswith("answer_"):
        return _resume_answer(cli, run_id)
    stopped = cli.engine.runs.get(run_id)
    watcher = RunWatcher(cli.terminal, cli.flags, stopped.output)
    with watcher.watching():
        resumed = cli.engine.resume(stopped.id, on_event=watcher)
    return _conclude(cli, watcher, resumed)


@command()
def cancel(cli: Invocation, run_id: RunOrAnswerId) -> None:
    """Stop a run or a question, even in another process."""
    cancelled = cli.engine.cancel(run_id)
    cli.terminal.emit(cancelled.to_dict())
    state = "asked to stop" if cancelled.status == "running" else outcomes.in_words(cancelled.status)
    cli.terminal.out.say(f"{cancelled.id}: {state}.")


def _conclude(cli: Invocation, watcher: RunWatcher, started: "Run") -> Status:
    ended = outcomes.follow_run(cli, watcher, started)
    if cli.terminal.as_json:  # Describing a run decodes all its calls.
        cli.terminal.emit(ended.to_dict())
    return outcomes.report_run(cli, watcher, ended)


def _waiting_answer(cli: Invocation, waiting: "Run") -> "Answer | None":
    answers = cli.engine.threads.get(waiting.thread).answers if waiting.thread else []
    return next((a for a in answers if a.status == "needs_approval" and a.runs[-1].id == waiting.id), None)


def _approve_for(cli: Invocation, answer: "Answer", waiting: "Run") -> Status:
    watcher = Watcher(cli.terminal, cli.flags)
    approved = outcomes.approve(cli, watcher, waiting)
    # If the model then fails, the person must still learn that the actions were made.
    cli.terminal.note(f"Run {approved.id}: {outcomes.in_words(approved.status)}. Going on with answer {answer.id}.")
    with watcher.watching():
        answer = cli.engine.continue_answer(answer.id, on_event=watcher)
    answer = outcomes.follow_answer(cli, watcher, answer)
    cli.terminal.emit({**cli.engine.runs.get(approved.id).to_dict(), "answer": answer.to_dict()})
    return outcomes.report_answer(cli, watcher, answer)


def _resume_answer(cli: Invocation, answer_id: str) -> Status:
    watcher = Watcher(cli.terminal, cli.flags)
    with watcher.watching():
        answer = cli.engine.continue_answer(answer_id, on_event=watcher)
    answer = outcomes.follow_answer(cli, watcher, answer)
    cli.terminal.emit(answer.to_dict())
    return outcomes.report_answer(cli, watcher, answer)
