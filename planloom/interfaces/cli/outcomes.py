"""Following a run or a question to its end, and reporting the outcome.

When it needs a decision, the command prompts on a terminal. Elsewhere it exits with status 3 and says how to resume.
"""

import getpass
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from planloom.interfaces.cli import views
from planloom.interfaces.cli.invocation import Invocation, Status
from planloom.interfaces.cli.review import Review, draw_price
from planloom.interfaces.cli.terminal import Stream, counted
from planloom.interfaces.cli.watcher import RunWatcher, Watcher
from planloom.text import age_in_words

if TYPE_CHECKING:
    from planloom import Answer, Call, Run

_MOST_DONE = 20


def approver(cli: Invocation) -> str | None:
    """The name that is recorded with a decision."""
    if cli.flags.by:
        return cli.flags.by
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return None


def approve(cli: Invocation, watcher: Watcher, run: "Run", further: int = 0) -> "Run":
    """Approve exactly the actions that `run` shows as pending."""
    calls = [call.id for call in run.pending]
    with watcher.watching():
        return cli.engine.approve(run.id, calls=calls, by=approver(cli), further=further, on_event=watcher)


def theirs_to_approve(cli: Invocation, run: "Run") -> list["Call"]:
    """Of another owner's run, only what waits for this user's role is shown at all."""
    return [call for call in run.pending if not (call.approver and is_own(cli, run))]


def is_own(cli: Invocation, run: "Run") -> bool:
    return run.requester == (cli.flags.owner or "")


def follow_run(cli: Invocation, watcher: RunWatcher, run: "Run") -> "Run":
    watcher.finish(run)
    while run.status == "needs_approval" and cli.terminal.can_ask and (decided := _decide(cli, watcher, run)):
        run = decided
        watcher.finish(run)
    return run


def report_run(cli: Invocation, watcher: Watcher, run: "Run") -> Status:
    if run.status == "succeeded":
        for artifact in run.artifacts.values():
            cli.terminal.out.say()
            views.draw_artifact(cli.terminal.out, artifact, cli.flags, beside=run.artifacts.values())
    return report_run_status(cli, watcher, run)


def report_run_status(cli: Invocation, watcher: Watcher, run: "Run") -> Status:
    terminal = cli.terminal
    terminal.err.say()
    for warning in run.warnings:
        watcher.warn(warning)
    views.draw_alerts(terminal.err, [run])
    views.draw_failure(terminal.err, run)
    views.draw_changes(terminal.err, run.changes)
    if run.status == "needs_approval":
        _say_how_to_decide(cli, run)
    elif run.status == "in_doubt" and is_own(cli, run):
        _say_how_to_resolve(cli, run)
    _say_what_was_reused(cli, [run])
    spent = f", {run.seconds:.1f} s, {views.usage_summary(run.usage)}" * is_own(cli, run)
    terminal.note(f"Run {run.id}: {status_label(run.status)}{spent}")
    if run.status in ("needs_approval", "in_doubt") or (run.status == "interrupted" and not is_own(cli, run)):
        return Status.WAITING
    return Status.DONE if run.status == "succeeded" else Status.FAILED


def follow_answer(cli: Invocation, watcher: Watcher, answer: "Answer", *, review: bool = False) -> "Answer":
    """`review` is passed on with the reply to a clarification, which is a new question."""
    terminal = cli.terminal
    while terminal.can_ask:
        if answer.status == "needs_clarification":
            if not (reply := terminal.prompt(f"{answer.text}\n>")):
                break
            with watcher.watching():
                answer = cli.engine.ask(reply, thread=answer.thread, review=review, on_event=watcher)
            continue
        if answer.status == "needs_review" and answer.plan:
            if (reviewed := Review(cli, watcher, answer, answer.plan).interact()) is None:
                break
            answer = reviewed
            continue
        if not answer.pending or not _decide(cli, watcher, answer.runs[-1]):
            break
        with watcher.watching():
            answer = cli.engine.continue_answer(answer.id, on_event=watcher)
    return answer


def report_answer(cli: Invocation, watcher: Watcher, answer: "Answer") -> Status:
    from planloom.engine.internal import CANCELLED

    terminal, flags = cli.terminal, cli.flags
    terminal.err.say()
    if answer.status == "failed" and answer.text.startswith(CANCELLED):
        terminal.err.say(answer.text)
    elif answer.status == "failed":
        terminal.error(answer.text)
    elif answer.status == "needs_approval" and answer.runs[-1].status == "in_doubt":
        _say_how_to_resolve(cli, answer.runs[-1])
    elif answer.status == "needs_approval":
        _say_how_to_decide(cli, answer.runs[-1])
    elif answer.status == "needs_review" and answer.plan:
        if not terminal.can_ask:
            views.draw_plan(terminal.out, answer.plan)
            draw_price(cli, watcher, answer)
        _say_how_to_review(cli, answer)
    else:
        views.draw_answer(terminal.out, answer, flags)
        terminal.err.say()
        views.draw_changes(terminal.err, answer.changes)
        views.draw_assumptions(terminal.err, answer, flags)
    if answer.status == "needs_clarification":
        views.draw_commands(terminal.err, "To reply:", [flags.command("ask", "YOUR REPLY", "--thread", answer.thread)])
    if answer.views:
        terminal.note(f"Views used: {', '.join(answer.views)}")
    views.draw_alerts(terminal.err, answer.runs[-1:])
    for warning in answer.warnings:
        watcher.warn(warning)
    _say_what_was_reused(cli, answer.runs)
    last_run = f", run {answer.runs[-1].id}" if answer.runs else ""
    terminal.note(f"Thread {answer.thread}{last_run}: {views.usage_summary(answer.usage)}")
    return {"answered": Status.DONE, "failed": Status.FAILED}.get(answer.status, Status.WAITING)


def status_label(status: str) -> str:
    return status.replace("_", " ")


def list_in_doubt(cli: Invocation, run: "Run") -> None:
    cli.terminal.err.say("The run stopped inside an action, which may or may not have happened:", "yellow")
    views.draw_actions(cli.terminal.err, [call for call in run.calls if call.status == "started"])


def _decide(cli: Invocation, watcher: Watcher, run: "Run") -> "Run | None":
    """The run after the person's decision, or None if they postpone it, or it is not theirs to make."""
    if not (theirs := theirs_to_approve(cli, run)):
        return None
    cli.terminal.err.say()
    list_pending(cli.terminal.err, run)
    for warning in run.warnings:
        watcher.warn(warning)
    names = sorted({call.name for call in theirs})
    is_repeated = any(call.name in names for call in run.done) and bool(run.decisions)
    choice = cli.terminal.choose("Go ahead?", ["approve", *["further calls too"] * is_repeated, "reject", "later"])
    if choice == "reject":
        return cli.engine.reject(run.id, calls=[call.id for call in run.pending], by=approver(cli))
    if choice == "further calls too":
        count = cli.terminal.prompt(f"How many more calls of {', '.join(names)} may it make unasked?") or ""
        return (
            approve(cli, watcher, run, int(count)) if re.fullmatch("[0-9]{1,9}", count) else _decide(cli, watcher, run)
        )
    return approve(cli, watcher, run) if choice == "approve" else None


def say_who_approves(out: Stream, run: "Run") -> None:
    from planloom.engine.internal import second_person_notice

    if notice := second_person_notice(run.pending):
        out.say(notice, "yellow")


def list_pending(out: Stream, run: "Run") -> None:
    if done := run.done:
        out.say(f"Already done, {counted(len(done), 'action')}{', ending with' * (len(done) > _MOST_DONE)}:")
        views.draw_actions(out, done[-_MOST_DONE:])
    out.say(f"The plan waits for approval of {counted(len(run.pending), 'action')}:", "yellow")
    views.draw_actions(out, run.pending)
    say_who_approves(out, run)
    for name, at in run.fetched.items():
        out.say(f"It uses what {name} gave {age_in_words((datetime.now(UTC) - at).total_seconds())} ago.", "dim")


def _say_what_was_reused(cli: Invocation, runs: Sequence["Run"]) -> None:
    """Counts only the runs: the planner's own calls are never reused."""
    if reused := sum(run.usage.cache_hits for run in runs):
        calls = sum(run.usage.model_calls for run in runs)
        paid = counted(calls, "new model call") if calls else "no model call"
        cli.terminal.err.say(f"The plan reused {counted(reused, 'earlier result')} and paid for {paid}.")


def _say_how_to_review(cli: Invocation, answer: "Answer") -> None:
    for heading, words in {
        "The plan has not run. To run it as the planner wrote it": ["resume", answer.id],
        "To run an edited copy": ["resume", answer.id, "--plan", "FILE"],
        "To cancel": ["cancel", answer.id],
    }.items():
        _suggest(cli, heading, [cli.flags.command(*words)])


def _say_how_to_decide(cli: Invocation, run: "Run") -> None:
    if not run.pending and not is_own(cli, run):
        return cli.terminal.err.say("The rest of it waits for someone else.")
    theirs = theirs_to_approve(cli, run)
    if not (cli.terminal.can_ask and (theirs or not run.pending)):
        list_pending(cli.terminal.err, run)
    if theirs or not run.pending:
        _suggest(cli, "To go on, one of these", [cli.flags.command(verb, run.id) for verb in ("approve", "reject")])
    for role in dict.fromkeys(call.approver for call in run.pending if call.approver and is_own(cli, run)):
        command = replace(cli.flags, owner="THEIR_NAME", role=role).command("approve", run.id)
        _suggest(cli, "They find it in their console, or give this", [command])
    return None


def _say_how_to_resolve(cli: Invocation, run: "Run") -> None:
    list_in_doubt(cli, run)
    commands = [cli.flags.command("resolve", run.id, finding) for finding in ("--happened", "--not-happened")]
    _suggest(cli, "Find out, then give one of these. The second makes the action now", commands)


def _suggest(cli: Invocation, heading: str, commands: list[str]) -> None:
    masked = " (put the password in place of ***)" if "***" in commands[0] else ""
    views.draw_commands(cli.terminal.err, f"{heading}{masked}:", commands)
