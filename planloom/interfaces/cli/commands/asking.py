"""From a question to an answer or to a plan, and from feedback to a better plan."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom.errors import ConflictError, PlanloomError, UsageError, redact
from planloom.interfaces.cli import outcomes, views
from planloom.interfaces.cli.flags import MODELS, SOURCES_AND_TOOLS, THREAD
from planloom.interfaces.cli.invocation import Invocation, Status, command
from planloom.interfaces.cli.review import draw_diff, file_text
from planloom.interfaces.cli.watcher import Watcher

if TYPE_CHECKING:
    from planloom import Answer, Plan

Question = Annotated[str, Argument(metavar="QUESTION", help="What you want to know or to have done.")]


@command(*SOURCES_AND_TOOLS, *MODELS, "actions", *THREAD, "role")
def ask(
    cli: Invocation,
    question: Question,
    review: Annotated[
        bool, Option("--review", help="Read, edit or give feedback on each plan before it runs.")
    ] = False,
    save: Annotated[
        str | None, Option("--save", metavar="NAME", help="Once answered, save a plan that does the whole job.")
    ] = None,
) -> Status:
    """Answer a question by writing a plan and running it."""
    if save is not None:
        from planloom.engine.internal import require_name

        require_name(save)
    watcher = Watcher(cli.terminal, cli.flags)
    with watcher.watching():
        answer = cli.engine.ask(question, thread=cli.thread, review=review, on_event=watcher)
    answer = outcomes.follow_answer(cli, watcher, answer, review=review)
    status = outcomes.report_answer(cli, watcher, answer)
    if save is None:
        cli.terminal.emit(answer.to_dict())
        return status
    saved = _save(cli, watcher, answer, save)
    cli.terminal.emit({**answer.to_dict(), "saved": saved.to_dict() if saved else None})
    return Status.FAILED if status == Status.DONE and saved is None else status


@command(*SOURCES_AND_TOOLS, *MODELS, *THREAD)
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
            output.write_text(file_text(written), encoding="utf-8")
        except OSError as error:
            # It has been paid for.
            views.draw_plan(cli.terminal.err, written)
            raise UsageError(f"The plan above can't be written to {output}: {error.strerror}.") from None
        thread = ["--thread", cli.thread] if cli.thread else []
        views.draw_commands(
            cli.terminal.err, f"Wrote {output}. To run it:", [cli.flags.command("run", str(output), *thread)]
        )
    cli.terminal.emit(written.to_dict())


@command(*SOURCES_AND_TOOLS, *MODELS, *THREAD)
def revise(
    cli: Invocation,
    file: Annotated[Path, Argument(metavar="FILE", help="The plan's file.")],
    feedback: Annotated[str | None, Argument(metavar="FEEDBACK", help="What should change.")] = None,
    note: Annotated[bool, Option("--note", help="Also keep the feedback as a note.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write here, and leave the plan's file alone.")
    ] = None,
) -> None:
    """Change a plan to fit your feedback, and show the diff.

    With no feedback, bring the code in line with the goal and steps as you have edited them.
    """
    from planloom.engine.internal import as_plan

    if note and not (feedback and feedback.strip()):
        raise UsageError("--note keeps the feedback, and there is none. Give it after the file's name.")
    before, target, terminal = as_plan(file), output or file, cli.terminal
    _require_replaceable(target)
    with Watcher(terminal, cli.flags).watching("Revising the plan"):
        revised = cli.engine.revise(before, feedback, thread=cli.thread)
    is_changed = file_text(revised) != file_text(before)
    try:
        if output is None and as_plan(file) != before:
            raise ConflictError(f"{file} was edited in the meantime, so the plan above was not written. Revise again.")
        if is_changed or output:
            _replace(target, file_text(revised))
    except PlanloomError:
        views.draw_plan(terminal.err, revised)  # It has been paid for.
        raise
    draw_diff(terminal.out, before, revised, (str(file), str(target)))
    if not is_changed:
        terminal.note("The planner changed nothing.")
    if is_changed or output:
        thread = ["--thread", cli.thread] if cli.thread else []
        views.draw_commands(
            terminal.err, f"Wrote {target}. To run it:", [cli.flags.run_command(str(target), revised, *thread)]
        )
    kept = cli.engine.notes.add(feedback).id if note and feedback else None
    if kept:
        terminal.note(f"The feedback is kept as {kept}.")
    terminal.emit({**revised.to_dict(), "changed": is_changed, "note": kept})


def _save(cli: Invocation, watcher: Watcher, answer: "Answer", name: str) -> "Plan | None":
    """A failure is reported and not raised, so that the answer is still given."""
    if answer.status != "answered":
        cli.terminal.warn(f'Nothing was saved as "{name}", because the question is not answered.')
        return None
    whole = None
    try:
        with watcher.watching("Writing a plan to save"):
            whole = cli.engine.plan_from(answer)
        saved = cli.engine.plans.save(name, whole)
    except PlanloomError as error:
        if whole:
            views.draw_plan(cli.terminal.err, whole)
        cli.terminal.error(f'Nothing was saved as "{name}". {redact(str(error))}')
        return None
    heading = f"Saved {name}, version {saved.version}. To run it:"
    views.draw_commands(cli.terminal.err, heading, [cli.flags.run_command(name, saved)])
    return saved


def _require_replaceable(file: Path) -> None:
    try:
        fits = file.is_file() if file.exists() else file.parent.is_dir()
    except OSError:
        fits = False
    if not fits:
        raise UsageError(
            f"The plan can't be written to {file}. With -o, name an ordinary file in a folder that exists."
        )


def _replace(file: Path, text: str) -> None:
    """All or nothing. A link stays a link, and the file keeps its permissions."""
    real = Path(os.path.realpath(file))
    draft = real.with_name(f".planloom-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as stream:
            if real.exists():
                shutil.copymode(real, draft)
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(real)
    except OSError as error:
        raise UsageError(f"The plan above can't be written to {file}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
