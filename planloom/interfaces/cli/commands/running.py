"""Checking and running a plan, and continuing a run that has stopped."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from planloom.errors import ConflictError, NotFoundError, UsageError
from planloom.interfaces.cli import outcomes, views
from planloom.interfaces.cli.flags import MODELS, SOURCES_AND_TOOLS, THREAD, pairs
from planloom.interfaces.cli.invocation import Invocation, Status, command
from planloom.interfaces.cli.terminal import counted
from planloom.interfaces.cli.watcher import RunWatcher, Watcher

if TYPE_CHECKING:
    from planloom import Answer, Plan, Run

FileOrName = Annotated[
    str, Argument(metavar="FILE_OR_SAVED_NAME", help="A plan's file, or a saved plan as NAME or NAME@VERSION.")
]
Params = Annotated[list[str] | None, Option("--param", metavar="NAME=VALUE", help="A parameter. Repeatable.")]
RunId = Annotated[str, Argument(metavar="RUN", help="The run's id.")]
RunOrAnswerId = Annotated[str, Argument(metavar="RUN", help="A run's or an answer's id.")]


@command(*SOURCES_AND_TOOLS, *THREAD)
def check(cli: Invocation, plan: FileOrName) -> Status:
    """Find a plan's problems, without running it."""
    problems = cli.engine.check(_find_plan(cli, plan), thread=cli.thread)
    cli.terminal.emit(problems)
    for problem in problems:
        cli.terminal.out.say(f"{plan}:{problem.line}: {problem.message}")
    cli.terminal.note(f"{counted(len(problems), 'problem')} in {plan}.")
    return Status.FAILED if problems else Status.DONE


@command(*SOURCES_AND_TOOLS, *MODELS, "actions", *THREAD, "role")
def run(
    cli: Invocation,
    plan: FileOrName,
    param: Params = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write the primitives' cache.")] = False,
    key: Annotated[
        str | None, Option("--key", metavar="KEY", help="An idempotency key: repeating it reports the same run.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what it would spend on the model. Only its queries and tools are called.")
    ] = False,
) -> Status:
    """Run a plan."""
    found = _find_plan(cli, plan)
    params = pairs("--param", "NAME=VALUE", param)
    watcher = RunWatcher(cli.terminal, cli.flags)
    if dry_run:
        with watcher.watching("Rehearsing"):
            estimate = cli.engine.estimate(found, params=params, thread=cli.thread, cache=not no_cache)
        cli.terminal.emit(estimate.to_dict())
        views.draw_estimate(cli.terminal.out, estimate, cli.engine)
        return Status.DONE
    with watcher.watching():
        started = cli.engine.run(found, params=params, thread=cli.thread, cache=not no_cache, key=key, on_event=watcher)
    return finish_run(cli, watcher, started)


@command()
def replay(
    cli: Invocation,
    recorded: Annotated[str, Argument(metavar="RUN_OR_BUNDLE", help="A run's id, or a file from `runs export`.")],
) -> None:
    """Repeat a run from its journal, and verify the result.

    No tool, source or model is called, and nothing is changed.
    """
    watcher = RunWatcher(cli.terminal, cli.flags)
    with watcher.watching("Replaying"):
        replayed = cli.engine.replay(recorded)
    watcher.finish(replayed)
    if cli.terminal.as_json:
        cli.terminal.emit(replayed.to_dict())
    cli.terminal.out.say(views.replay_summary(replayed), "green")


@command(*SOURCES_AND_TOOLS, *MODELS, "by", "role")
def approve(
    cli: Invocation,
    run_id: RunId,
    further: Annotated[
        int, Option("--further", metavar="N", min=0, help="Also allow up to N more calls of these actions in this run.")
    ] = 0,
) -> Status:
    """Approve a run's pending actions, and resume it.

    If the run was for a question, the question is then answered.
    """
    waiting = cli.engine.runs.get(run_id)
    if theirs := outcomes.theirs_to_approve(cli, waiting):
        whose = "" if outcomes.is_own(cli, waiting) else f" for {waiting.requester or 'the operator'}"
        cli.terminal.err.say(f"Approving {counted(len(theirs), 'action')}{whose}:")
        views.draw_actions(cli.terminal.err, theirs)
    return _decide_and_continue(cli, waiting, lambda watcher: outcomes.approve(cli, watcher, waiting, further))


@command(*SOURCES_AND_TOOLS, *MODELS, "by", "role")
def reject(
    cli: Invocation,
    run_id: RunId,
    reason: Annotated[str | None, Option("--reason", metavar="TEXT", help="Why, for the record.")] = None,
) -> None:
    """Reject a run's pending actions, and end it.

    If the run was for another owner's question, the question then goes on.
    """
    answer = _waiting_answer(cli, cli.engine.runs.get(run_id))
    rejected = cli.engine.reject(run_id, reason=reason, by=outcomes.approver(cli))
    cli.terminal.emit(rejected.to_dict())
    cli.terminal.out.say(f"Run {rejected.id} is rejected. The actions that waited were not made.")
    if answer:
        views.draw_commands(cli.terminal.err, "To resume its question:", [cli.flags.command("resume", answer.id)])


@command(*SOURCES_AND_TOOLS, *MODELS)
def resume(
    cli: Invocation,
    run_id: RunOrAnswerId,
    plan: Annotated[
        Path | None, Option("--plan", metavar="FILE", help="Run this in place of the plan that waits for review.")
    ] = None,
) -> Status:
    """Resume an interrupted or failed run.

    Given an answer's id, resume its question. A plan that waits for review is then run.
    """
    if run_id.startswith("answer_"):
        return _resume_answer(cli, run_id, plan)
    if plan:
        raise UsageError(f"--plan goes with an answer that waits for review. To run the file: planloom run {plan}")
    stopped = cli.engine.runs.get(run_id)
    watcher = RunWatcher(cli.terminal, cli.flags, stopped.output)
    if stopped.status == "in_doubt":  # Ctrl-C says to resume, even if it interrupted an action.
        return finish_run(cli, watcher, stopped)
    with watcher.watching():
        resumed = cli.engine.resume(stopped.id, on_event=watcher)
    return finish_run(cli, watcher, resumed)


@command(*SOURCES_AND_TOOLS, *MODELS, "by")
def resolve(
    cli: Invocation,
    run_id: RunId,
    happened: Annotated[bool, Option("--happened", help="The action took place. It is not called again.")] = False,
    not_happened: Annotated[bool, Option("--not-happened", help="It did not take place. It is called now.")] = False,
    result: Annotated[
        str | None, Option("--result", metavar="JSON", help="With --happened: what the action would have returned.")
    ] = None,
) -> Status:
    """Record whether the action in doubt happened, and resume.

    With neither flag, a terminal asks. If the run was for a question, the question is then answered.
    """
    if happened and not_happened:
        raise UsageError("--happened and --not-happened contradict each other. Give only one.")
    if result is not None and not happened:
        raise UsageError("--result is what an action that happened returned. Give it only with --happened.")
    value, in_doubt = _parsed(result), cli.engine.runs.get(run_id)
    if in_doubt.status != "in_doubt":
        raise ConflictError(f"{run_id} has no action in doubt: its status is {in_doubt.status}.")
    if not (happened or not_happened):
        if not cli.terminal.can_ask:
            return finish_run(cli, RunWatcher(cli.terminal, cli.flags, in_doubt.output), in_doubt)
        outcomes.list_in_doubt(cli, in_doubt)
        choice = cli.terminal.choose("Did it happen?", ["yes", "no (make it now)", "later"])
        if choice == "later":
            cli.terminal.note(f"Run {run_id} is still in doubt.")
            return Status.WAITING
        if happened := choice == "yes":
            value = _parsed(cli.terminal.prompt("What did it return, as JSON? Leave it empty for nothing:") or None)

    def settle(watcher: Watcher) -> "Run":
        with watcher.watching():
            by = outcomes.approver(cli)
            return cli.engine.resolve(run_id, happened=happened, result=value, by=by, on_event=watcher)

    return _decide_and_continue(cli, in_doubt, settle)


@command()
def cancel(cli: Invocation, run_id: RunOrAnswerId) -> None:
    """Stop a run or a question, even in another process."""
    cancelled = cli.engine.cancel(run_id)
    cli.terminal.emit(cancelled.to_dict())
    state = "asked to stop" if cancelled.status == "running" else outcomes.status_label(cancelled.status)
    cli.terminal.out.say(f"{cancelled.id}: {state}.")


def _find_plan(cli: Invocation, word: str) -> "Plan | Path":
    # A pipe, such as /dev/stdin, is a plan's file too. Unlike Path's, these tests never raise.
    if os.path.exists(word) and not os.path.isdir(word):  # noqa: PTH110, PTH112
        return Path(word)
    pinned = re.fullmatch(r"(.+)@([0-9]{1,9})", word)
    name, version = (pinned[1], int(pinned[2])) if pinned else (word, None)
    plans = cli.engine.plans
    try:
        return plans.get(name, version=version)
    except (NotFoundError, UsageError) as error:
        raise UsageError(f'"{word}" is neither a file nor a saved plan. {error}') from None


def _parsed(result: str | None) -> Any:
    try:
        return None if result is None else json.loads(result)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The result is not JSON ({error}). Text goes in double quotes, as in '\"sent\"'.") from None


def finish_run(cli: Invocation, watcher: RunWatcher, started: "Run") -> Status:
    ended = outcomes.follow_run(cli, watcher, started)
    if cli.terminal.as_json:  # Describing a run decodes all its calls.
        cli.terminal.emit(ended.to_dict())
    return outcomes.report_run(cli, watcher, ended)


def _waiting_answer(cli: Invocation, waiting: "Run") -> "Answer | None":
    answers = cli.engine.threads.get(waiting.thread).answers if waiting.thread else []
    return next((a for a in answers if a.status == "needs_approval" and a.runs[-1].id == waiting.id), None)


def _decide_and_continue(cli: Invocation, waiting: "Run", decide: Callable[[Watcher], "Run"]) -> Status:
    """Apply a decision, then follow the run to its end, and its question if it has one."""
    if (answer := _waiting_answer(cli, waiting)) is None:
        printing = RunWatcher(cli.terminal, cli.flags, waiting.output)
        return finish_run(cli, printing, decide(printing))
    watcher = Watcher(cli.terminal, cli.flags)
    decided = decide(watcher)
    # If the model then fails, the person must still learn that the actions were made.
    cli.terminal.note(f"Run {decided.id}: {outcomes.status_label(decided.status)}. Resuming answer {answer.id}.")
    with watcher.watching():
        answer = cli.engine.continue_answer(answer.id, on_event=watcher)
    answer = outcomes.follow_answer(cli, watcher, answer)
    cli.terminal.emit({**cli.engine.runs.get(decided.id).to_dict(), "answer": answer.to_dict()})
    return outcomes.report_answer(cli, watcher, answer)


def _resume_answer(cli: Invocation, answer_id: str, edited: Path | None) -> Status:
    watcher = Watcher(cli.terminal, cli.flags)
    with watcher.watching():
        answer = cli.engine.continue_answer(answer_id, plan=edited, on_event=watcher)
    return finish_answer(cli, watcher, answer)


def finish_answer(cli: Invocation, watcher: Watcher, answer: "Answer") -> Status:
    answer = outcomes.follow_answer(cli, watcher, answer)
    cli.terminal.emit(answer.to_dict())
    return outcomes.report_answer(cli, watcher, answer)
