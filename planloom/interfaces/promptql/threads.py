"""The conversation that a client resends with every question, and the thread that holds it.

A client names no thread, so a thread is found by its history. After each reply, the answer's key is set to a
bookmark: the digest of the conversation as the client now holds it. A bookmark is taken once, by whichever server
gets the next question, so two branches of a conversation never share a thread.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from uuid import UUID, uuid4

from planloom.engine.internal import Internals, PastTurn
from planloom.interfaces.promptql.schemas import AssistantAction, Interaction
from planloom.text_budget import clip

# A few more than the planner is ever shown, so that it is told that there are older ones.
_KEPT_TURNS = 32
_OUTCOME_CHARACTERS = 1_000
_IMPORTED = "A PromptQL client sent this turn as its history. Nothing was run for it in this thread."


@dataclass(frozen=True)
class Turn:
    """A turn with no actions is a question that got no reply."""

    question: str
    actions: Sequence[AssistantAction]

    @property
    def last_program(self) -> AssistantAction | None:
        return next((action for action in reversed(self.actions) if action.code), None)


def earlier_turns(interactions: Sequence[Interaction]) -> list[Turn]:
    """All but the new question. Hasura's client lists a question bare, then again with its reply: that is one turn."""
    return [
        Turn(this.user_message.text, this.assistant_actions or [])
        for this, following in pairwise(interactions)
        if this.assistant_actions or this.user_message.text != following.user_message.text
    ]


def digest_of(turns: Sequence[Turn]) -> str:
    """The same whether a client keeps an empty field as null or as empty text."""
    said = [[turn.question, *([text or "" for _, text in action] for action in turn.actions)] for turn in turns]
    return hashlib.sha256(json.dumps(said).encode()).hexdigest()


@dataclass(frozen=True)
class Bookmark:
    thread: str
    replied: datetime


def start_thread(internals: Internals, title: str, turns: Sequence[Turn] = ()) -> str:
    """A new thread, which holds the latest of `turns` as its earlier questions."""
    past = [
        PastTurn(turn.question, "answered" if turn.actions else "failed", _reply(turn), _IMPORTED)
        for turn in turns[-_KEPT_TURNS:]
    ]
    return internals.threads.add(title, past, id=f"thread_{uuid4().hex}")


def uuid_of(thread: str) -> UUID:
    return UUID(thread.removeprefix("thread_"))


def leave_bookmark(internals: Internals, answer_id: str, turns: Sequence[Turn]) -> None:
    internals.threads.give_key(answer_id, f"{_prefix(turns)}{datetime.now(UTC).isoformat()} {answer_id}")


def take_bookmark(internals: Internals, turns: Sequence[Turn]) -> Bookmark | None:
    """The thread that ends with just these turns. Where two do, nothing says which is the client's, so neither is."""
    if not (taken := internals.threads.take_key(prefix := _prefix(turns))):
        return None
    thread, key = taken
    return Bookmark(thread, datetime.fromisoformat(key.removeprefix(prefix).split()[0]))


def _prefix(turns: Sequence[Turn]) -> str:
    return f"promptql{digest_of(turns)}"


def _reply(turn: Turn) -> str:
    parts = [action.message for action in turn.actions if action.message]
    if program := turn.last_program:
        outcomes = {"The plan printed": program.code_output, "The plan failed": program.code_error}
        parts += [f"{what}:\n{clip(text, _OUTCOME_CHARACTERS)}" for what, text in outcomes.items() if text]
    return "\n\n".join(parts) or "The question got no reply."
