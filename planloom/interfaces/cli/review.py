"""A person's review of a plan before it runs: read it, edit it, give feedback, then run or cancel.

What runs is what was last shown. Every change is in a file before anything can fail, and the files are removed only
once the plan has run.
"""

import ast
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from planloom.display.diff import patch
from planloom.errors import PlanloomError, UsageError, redact
from planloom.interfaces.cli import views
from planloom.interfaces.cli.invocation import Invocation
from planloom.interfaces.cli.terminal import Stream, literal
from planloom.interfaces.cli.watcher import Watcher

if TYPE_CHECKING:
    from planloom import Answer, Plan

_MENU = ["run", "edit", "feedback", "show code", "cancel", "later"]
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def file_text(plan: "Plan") -> str:
    return plan.source.rstrip("\n") + "\n"


def draw_diff(out: Stream, before: "Plan", after: "Plan", names: tuple[str, str] = ("before", "after")) -> None:
    for line in patch(file_text(before), file_text(after), names):
        if out.is_terminal:
            out.say(line, _DIFF_STYLES.get(line[0], ""))
        else:  # Rich would expand tabs, and the diff would no longer apply.
            out.write(line + "\n")


def draw_price(cli: Invocation, watcher: Watcher, answer: "Answer", edited: "Plan | None" = None) -> None:
    """What the plan under review would spend. The review goes on if that can't be told."""
    from planloom.engine.internal import Internals

    try:
        with watcher.watching("Rehearsing"):
            estimate = Internals(cli.engine).estimate_review(answer.id, edited)
    except PlanloomError as error:
        return cli.terminal.warn(f"Its cost could not be estimated. {redact(str(error))}")
    if estimate:
        views.draw_estimate(cli.terminal.err, estimate, cli.engine)


class Review:
    """The review of one plan, on a terminal."""

    def __init__(self, cli: Invocation, watcher: Watcher, answer: "Answer", plan: "Plan") -> None:
        self._cli, self._watcher, self._answer = cli, watcher, answer
        self._terminal, self._err = cli.terminal, cli.terminal.err
        self._proposed = self._plan = plan
        self._draft: Path | None = None

    def interact(self) -> "Answer | None":
        """The answer after the plan has run or the question is cancelled, or None if the person postpones it."""
        self._draw_outline()
        try:
            while (choice := self._terminal.choose("Run this plan?", _MENU)) != "later":
                try:
                    if ended := self._execute(choice):
                        return ended
                except PlanloomError as error:
                    if not self._is_waiting():
                        raise
                    self._terminal.error(redact(str(error)))
            return None
        finally:
            self._keep_or_discard_draft()

    def _execute(self, choice: str) -> "Answer | None":
        if choice == "cancel":
            self._cli.engine.cancel(self._answer.id)
            return self._stored_answer()
        if choice == "edit":
            self._edit()
            return None
        # An editor that returns at once may have saved since, and the person must see that first.
        if self._load_edit():
            return None
        if choice == "feedback":
            self._ask_for_feedback()
        elif choice == "show code":
            views.draw_plan(self._err, self._plan)
        return self._run() if choice == "run" else None

    def _run(self) -> "Answer":
        edited = self._plan if self._is_changed() else None
        with self._watcher.watching():
            answer = self._cli.engine.continue_answer(self._answer.id, plan=edited, on_event=self._watcher)
        if len(answer.runs) > len(self._answer.runs) and answer.runs[len(self._answer.runs)].status == "succeeded":
            self._discard_drafts()
        return answer

    def _edit(self) -> None:
        draft = self._draft or self._write_draft()
        editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
        try:
            # Standard output may be a pipe, and the editor needs the screen.
            ended = subprocess.run([*shlex.split(editor), str(draft)], stdout=self._err.file, check=False)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise UsageError(
                f'The editor "{editor}" can\'t be started: {reason}. Set VISUAL or EDITOR, or edit {draft} elsewhere.'
            ) from None
        if ended.returncode:
            self._terminal.warn(f"The editor ended with status {ended.returncode}.")
        if not self._load_edit():
            self._terminal.note("Nothing was changed.")

    def _load_edit(self) -> bool:
        """Load and show what was saved in the draft since it was last read, if anything was."""
        from planloom.engine.internal import as_plan

        before = self._plan
        if self._draft is None or file_text(saved := as_plan(self._draft)) == file_text(before):
            return False
        self._plan = saved
        self._draw_change(before)
        if _only_prose_differs(before, saved):
            self._err.say("You changed only the prose, so the plan still does what it did.", "yellow")
            if self._terminal.choose("Revise the code to match?", ["yes", "no"]) == "yes":
                self._revise(None)
        return True

    def _ask_for_feedback(self) -> None:
        if not (feedback := self._terminal.prompt("What should change?")):
            return
        self._revise(feedback)
        if self._terminal.choose("Keep this feedback as a note for later questions?", ["yes", "no"]) == "yes":
            self._terminal.note(f"Kept as {self._cli.engine.notes.add(feedback).id}.")

    def _revise(self, feedback: str | None) -> None:
        before = self._plan
        with self._watcher.watching("Revising the plan"):
            revised = self._cli.engine.revise(before, feedback, thread=self._answer.thread)
        if file_text(revised) == file_text(before):
            return self._terminal.note("The planner changed nothing.")
        self._plan = revised
        self._draw_change(before)
        self._write_draft()

    def _draw_change(self, before: "Plan") -> None:
        draw_diff(self._err, before, self._plan)
        self._draw_outline()
        for problem in self._cli.engine.check(self._plan, thread=self._answer.thread):
            self._terminal.warn(f"Line {problem.line}: {problem.message}")

    def _draw_outline(self) -> None:
        goal, _, assumptions = self._plan.goal.partition("\n")
        self._err.say()
        self._err.prose(literal(goal or "The plan states no goal.", "bold"))
        if assumptions.strip():
            self._err.prose(literal(assumptions.strip("\n")))
        for number, step in enumerate(self._plan.steps, 1):
            self._err.prose(Text.assemble((f"  {number}. ", "cyan"), literal(step)))
        if not self._plan.steps:  # There would be nothing to judge it by.
            views.draw_plan(self._err, self._plan)
        self._err.say()
        draw_price(self._cli, self._watcher, self._answer, self._plan if self._is_changed() else None)

    def _write_draft(self) -> Path:
        """A new file each time, so that a revision never overwrites what the person typed."""
        earlier, self._draft = self._draft, None
        try:
            folder = earlier.parent if earlier else Path(tempfile.mkdtemp(prefix="planloom-review-"))
            draft = folder / f"plan-{len(list(folder.glob('plan-*.py'))) + 1}.py"
            draft.write_text(file_text(self._plan), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"The plan can't be written to a temporary file: {error.strerror}. Set TMPDIR.") from None
        self._draft = draft
        return draft

    def _discard_drafts(self) -> None:
        if self._draft:
            shutil.rmtree(self._draft.parent, ignore_errors=True)
            self._draft = None

    def _keep_or_discard_draft(self) -> None:
        if self._draft is None:
            return
        if _contains(self._draft, self._proposed) and not self._draft.with_name("plan-2.py").exists():
            return self._discard_drafts()
        self._err.say(f"Your version of the plan is in {self._draft}")
        if self._is_waiting():
            resume = self._cli.flags.command("resume", self._answer.id, "--plan", str(self._draft))
            views.draw_commands(self._err, "To run your version:", [resume])

    def _is_changed(self) -> bool:
        return file_text(self._plan) != file_text(self._proposed)

    def _is_waiting(self) -> bool:
        stored = self._stored_answer()
        return stored.status == "needs_review" and len(stored.runs) == len(self._answer.runs)

    def _stored_answer(self) -> "Answer":
        answers = self._cli.engine.threads.get(self._answer.thread).answers
        return next(answer for answer in answers if answer.id == self._answer.id)


def _contains(file: Path, plan: "Plan") -> bool:
    try:
        return file.read_text(encoding="utf-8") == file_text(plan)
    except (OSError, UnicodeError):
        return False


def _only_prose_differs(before: "Plan", after: "Plan") -> bool:
    code = _code(after)
    return bool(code) and code == _code(before) and (before.goal, before.steps) != (after.goal, after.steps)


def _code(plan: "Plan") -> list[str]:
    """The statements, without the docstring, comments or layout. There are none if the source doesn't parse."""
    from planloom.engine.internal import syntax_tree

    tree = syntax_tree(plan)
    return [ast.dump(statement) for statement in tree.body[ast.get_docstring(tree) is not None :]]
