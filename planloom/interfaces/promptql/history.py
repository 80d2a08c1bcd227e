"""The conversation that a client resends with every question, as turns."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from planloom.interfaces.promptql.wire import AssistantAction, Interaction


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
