"""What these routes need and `Engine` doesn't offer. Nothing else in this package reaches behind it.

A client names no thread, so a thread is found by its history. After each reply, the answer's key is set to a
bookmark: the digest of the conversation as the client now holds it. A bookmark is taken once, by whichever server
gets the next question, so two branches of a conversation never share a thread.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from planloom import Answer, Engine
from planloom.engine import planning
from planloom.engine.execution.history import last_plan_run
from planloom.engine.options import Options
from planloom.engine.planning.answers import thread_store
from planloom.engine.planning.progress import Progress
from planloom.interfaces.promptql.history import Turn, digest_of
from planloom.storage import runs
from planloom.storage.database import timestamp
from planloom.storage.threads import add_past_answer, add_thread
from planloom.text_budget import clip

# A few more than the planner is ever shown, so that it is told that there are older ones.
_KEPT_TURNS = 32
_OUTCOME_CHARACTERS = 1_000
_IMPORTED = "A PromptQL client sent this turn as its history. Nothing was run for it in this thread."


@dataclass(frozen=True)
class Bookmark:
    thread: str
    replied: datetime


def start_thread(engine: Engine, title: str, turns: Sequence[Turn] = ()) -> str:
    """A new thread, which holds the latest of `turns` as its earlier questions."""
    scope = engine._scope
    with scope.store.database.write() as connection:
        thread = add_thread(connection, scope.owner, title, id=f"thread_{uuid4().hex}")
        for turn in turns[-_KEPT_TURNS:]:
            progress = Progress("deny", scope.settings.timezone, text=_reply(turn), warnings=[_IMPORTED])
            status = "answered" if turn.actions else "failed"
            add_past_answer(connection, scope.owner, thread, turn.question, status, progress.to_state())
    return thread


def uuid_of(thread: str) -> UUID:
    return UUID(thread.removeprefix("thread_"))


def leave_bookmark(engine: Engine, answer_id: str, turns: Sequence[Turn]) -> None:
    thread_store(engine._scope).give_key(answer_id, f"{_prefix(turns)}{timestamp()} {answer_id}")


def take_bookmark(engine: Engine, turns: Sequence[Turn]) -> Bookmark | None:
    """The thread that ends with just these turns. Where two do, nothing says which is the client's, so neither is."""
    if not (taken := thread_store(engine._scope).take_key(prefix := _prefix(turns))):
        return None
    thread, key = taken
    return Bookmark(thread, datetime.fromisoformat(key.removeprefix(prefix).split()[0]))


def has_run_a_plan(engine: Engine, thread: str) -> bool:
    return last_plan_run(engine._scope, thread) is not None


def ask(engine: Engine, question: str, thread: str, instructions: str, turns: Sequence[Turn], **options: Any) -> Answer:
    """No run is made up for a plan that the client only reports, so the latest goes with the question."""
    code = next((turn.last_program.code for turn in reversed(turns) if turn.last_program), None)
    scope, chosen = engine._scope, Options.of(options, engine.settings)
    return planning.ask(
        scope, question, chosen, thread=thread, review=False, instructions=instructions, earlier_plan=code or ""
    )


def require_planner(engine: Engine) -> None:
    """Raises what `ask` would with no model, before a thread is made for nothing."""
    engine._scope.models.planner()


def primitives_model(engine: Engine) -> str:
    return engine._scope.models.fast.id


def artifacts_read(engine: Engine, run_id: str) -> list[str]:
    """From the journal, which also knows those that a query named."""
    with engine._scope.store.database.read() as connection:
        reads = [read for entry in runs.get_entries(connection, run_id) for read in entry.note("reads", ())]
    return list(dict.fromkeys(read["artifact"] for read in reads if "artifact" in read))


def _prefix(turns: Sequence[Turn]) -> str:
    return f"promptql{digest_of(turns)}"


def _reply(turn: Turn) -> str:
    parts = [action.message for action in turn.actions if action.message]
    if program := turn.last_program:
        outcomes = {"The plan printed": program.code_output, "The plan failed": program.code_error}
        parts += [f"{what}:\n{clip(text, _OUTCOME_CHARACTERS)}" for what, text in outcomes.items() if text]
    return "\n\n".join(parts) or "The question got no reply."
