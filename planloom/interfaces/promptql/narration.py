"""Puts a question's progress, and a run's ending, in PromptQL's terms."""

import shlex
from collections import Counter
from collections.abc import Callable

from planloom import Engine, Event, Run
from planloom.engine.internal import second_person_notice
from planloom.interfaces.promptql.schemas import ActionChunk, AssistantAction, joined


class Narrator:
    """Each plan is one action, and the answer is the message of the last. Exploring is not shown."""

    def __init__(self, engine: Engine, send: Callable[[ActionChunk], None]) -> None:
        self._engine, self._send = engine, send
        self._sent: list[ActionChunk] = []
        self._plans = 0
        self._is_run_due = False
        self._run_id: str | None = None

    def observe(self, event: Event) -> None:
        data = event.data
        if event.type == "plan_written":
            self._plans += 1
            steps = "\n".join(f"{number}. {step}" for number, step in enumerate(data["steps"], 1))
            prose = "\n\n".join(part for part in (data["goal"], steps) if part)
            self._add(plan=prose, code=data["source"], code_error="\n".join(data["problems"]))
            self._is_run_due = not data["problems"]
        elif event.type == "run_started" and self._is_run_due:
            self._is_run_due, self._run_id = False, event.run_id
            # Besides leading to the record, the id makes this history unlike any other conversation's.
            self._add(plan=f"\n\nRun: {event.run_id}")
        elif event.run_id == self._run_id and event.type == "output":
            self._add(code_output=data["text"])
        elif event.run_id == self._run_id and event.type == "run_finished" and data["status"] == "failed":
            self._add(code_error=str(self._engine.runs.get(event.run_id).error))

    def conclude(self, message: str) -> list[AssistantAction]:
        """Sends the last word, and gives the whole reply."""
        self._add(message=message)
        return joined(self._sent)

    def _add(self, **texts: str) -> None:
        if given := {name: text for name, text in texts.items() if text}:
            self._sent.append(ActionChunk.model_validate({"index": max(self._plans - 1, 0), **given}))
            self._send(self._sent[-1])


def why_unfinished(run: Run, owner: str) -> str:
    """For a run that has not succeeded. PromptQL has no approvals, so one that waits says where a person decides."""
    target = f"{run.id} --owner {shlex.quote(owner)}" if owner else run.id
    if run.status == "needs_approval":
        counts = Counter(call.name for call in run.pending)
        actions = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
        words = [
            f"Run {run.id} waits for approval of these actions, which have not been made: {actions}.",
            second_person_notice(run.pending),
            f"A person approves or rejects it in the console, or in a terminal with `planloom approve {target}`."
            * any(call.approver is None for call in run.pending),
        ]
        return " ".join(filter(None, words))
    if run.status == "in_doubt":
        return (
            f"An action of run {run.id} may or may not have happened. "
            f"A person settles that in the console, or in a terminal with `planloom resolve {target}`."
        )
    return str(run.error) if run.error else f"Run {run.id} did not finish. Its status is {run.status}."
