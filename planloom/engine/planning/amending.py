"""An amendment as a turn of its thread: the answer's plans run again with the edit, and one model call rewords it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from planloom import cancellation
from planloom.engine.execution.amending import amended
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.intent import Intent
from planloom.engine.planning import descriptions
from planloom.engine.planning.answers import is_being_answered, runs_of
from planloom.engine.planning.assumptions import basis, values_of
from planloom.engine.planning.progress import Attempt, Progress
from planloom.engine.planning.reply import Move, read_reply
from planloom.engine.planning.templates import render
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import ConflictError, LimitError, ModelError, NotFoundError, SettingsError, UsageError
from planloom.models import Meter, Request
from planloom.storage.threads import AnswerRow
from planloom.text_budget import clip
from planloom.values import to_json

_OUTPUT_CHARACTERS = 4_000
_TEXT_CHARACTERS = 6_000


def amendment(
    session: Session, row: AnswerRow, run_id: str | None, source: str | None, params: Mapping[str, Any]
) -> Progress:
    """The state in which an amendment of this answer starts. `run_id` names another of its plans than the last."""
    if is_being_answered(session, row):
        raise ConflictError(f"{row.id} is still being answered. Wait for it, or cancel it.")
    old = Progress.from_state(row.state)
    attempts = [*old.attempts, *old.queued]
    if run_id in (ran := [attempt.run for attempt in attempts]) and run_id:
        attempts = attempts[: ran.index(run_id) + 1]
    if not attempts and source is None:
        raise UsageError(f"{row.id} has no plan whose parameters could be changed. Give a plan.")
    runs = runs_of(attempts, RunHistory(session.repos).summary)
    *earlier, last = basis(attempts, old, runs) or [Attempt("")]
    plans = [*((each, None) for each in earlier), (last, source)]
    theirs = {name: param for each in earlier for name, param in each.plan.params.items()}
    new = []
    for attempt, edit in plans:
        declared = (attempt.plan if edit is None else replace(attempt, source=edit).plan).params
        # A name that no plan declares is left to the last one, which refuses it.
        given = {
            name: value
            for name, value in params.items()
            if name in declared or (attempt is last and name not in theirs)
        }
        plan, values = amended(attempt.plan, values_of(attempt, runs), edit, given)
        new.append(Attempt.amending(attempt.run if attempt.run in runs else None, plan, values))
    return Progress(
        session.tightened(old.actions),
        old.timezone,
        old.cache,
        old.now,
        access=old.access,
        attempts=new[:1],
        queued=new[1:],
        instructions=old.instructions,
        amends=row.id,
        intent=old.intent or row.id,
    )


def withdraw(session: Session, thread: str, intent: str, successor: str) -> None:
    """Ends whatever the intent waits for. Call it in the transaction that stores the amendment."""
    for row in session.repos.answers.unfinished(thread):
        if intent in (row.id, row.state.get("intent")):
            if is_being_answered(session, row):
                raise ConflictError(f"{row.id} is still being answered. Wait for it, or cancel it.")
            session.repos.answers.withdraw(row, "An amendment took its place.")
    Intent(session.repos, intent).withdraw(successor)


def reworded(session: Session, row: AnswerRow, progress: Progress, runs: Sequence[Run], meter: Meter) -> str:
    """The answer that the amended plans give. With no usable reply from the model, it is their result as it stands."""
    try:
        model = session.services.models.planner()
        move = read_reply(session.services.dispatcher.complete(model, _request(session, row, progress, runs), meter))
        cancellation.check()
        if isinstance(move, Move) and move.kind == "answer":
            return move.text
    except (ModelError, SettingsError, LimitError, UsageError):
        cancellation.check()
    progress.warnings.append("The model did not reword the answer, so this is the amended plan's result as it stands.")
    printed = clip("".join(run.output for run in runs).strip(), _OUTPUT_CHARACTERS)
    fence = "`" * max(3, printed.count("`") + 1)
    shown = dict.fromkeys(f'<artifact identifier="{name}" />' for run in runs for name in run.artifacts)
    return "\n\n".join([f"{fence}\n{printed}\n{fence}"] * bool(printed) + [*shown]) or "The amended plan ran."


def _request(session: Session, row: AnswerRow, progress: Progress, runs: Sequence[Run]) -> Request:
    try:
        earlier = session.repos.answers.get(str(progress.amends))
        text = earlier.state["text"] if earlier.status == "answered" else ""
    except NotFoundError:
        text = ""
    parameters = [
        f"{name} = {to_json(value)}. {run.plan.params[name].description or ''}".strip()
        for run in runs
        for name, value in run.params.items()
    ]
    made = {name: artifact for run in runs for name, artifact in run.artifacts.items()}
    actions = [call for run in runs for call in run.calls if call.kind == "action"]
    prompt = render(
        "reword.jinja",
        question=row.question,
        instructions=progress.instructions,
        earlier=clip(text, _TEXT_CHARACTERS),
        source=clip(runs[-1].plan.source.rstrip(), _TEXT_CHARACTERS),
        parameters=clip("\n".join(parameters), 2_000),
        changes=clip("\n".join(change for run in runs for change in run.changes), 2_000),
        output=clip("".join(run.output for run in runs).rstrip(), _OUTPUT_CHARACTERS),
        artifacts=descriptions.previews(list(made.values())[::-1], 10_000),
        trouble=clip("\n".join(line for run in runs for line in descriptions.trouble(run)), 2_000),
        acted=descriptions.calls(
            [(f"{call.name} ({call.status})", to_json(call.arguments)) for call in actions], 200, 2_000
        ),
    )
    return Request("plan", render("reword_system.jinja"), prompt)
