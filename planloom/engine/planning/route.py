"""Reads the fast model's choice of where a question goes. Any doubt sends it to the planner, which can do it all."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from planloom.engine.execution.functions import environment_of
from planloom.engine.planning.progress import Attempt
from planloom.engine.planning.reply import Move, cited_artifacts
from planloom.engine.plans.check import check
from planloom.engine.plans.params import resolve_params
from planloom.engine.session import Session
from planloom.errors import UsageError
from planloom.models import Reply

# A reply that fits the schema may still be filler. One that repeats this word has read the instructions.
CONFIRMATION = "certain"
_MOST_NAMES = 20
_LONGEST_NAME = 200


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_TEXT = {"type": "string"}
SCHEMA = _object(
    route={"type": "string", "enum": ["plan", "saved_plan", "clarify", "reply"]},
    tables={"type": "array", "items": _TEXT},
    tools={"type": "array", "items": _TEXT},
    saved_plan=_TEXT,
    params={"type": "array", "items": _object(name=_TEXT, value=_TEXT)},
    text=_TEXT,
    confirm=_TEXT,
)


class _Argument(BaseModel):
    name: str
    value: Any


class _Choice(BaseModel):
    """`SCHEMA` as it is read: a model that isn't held to it may leave out what its route doesn't use."""

    route: Literal["plan", "saved_plan", "clarify", "reply"]
    tables: list[str] = []
    tools: list[str] = []
    saved_plan: str = ""
    params: list[_Argument] = []
    text: str = ""
    confirm: str = ""


@dataclass(frozen=True)
class Route:
    """With neither a `conclusion` nor a `saved` plan, the planner takes over. `involved` names tables and tools."""

    involved: list[str] = field(default_factory=list)
    conclusion: Move | None = None
    saved: Attempt | None = None


def read_choice(reply: Reply) -> _Choice | None:
    if reply.stop_reason != "end_turn":
        return None
    try:
        return _Choice.model_validate_json(reply.text[reply.text.find("{") : reply.text.rfind("}") + 1])
    except ValidationError:
        return None


def read_route(session: Session, reply: Reply, thread: str | None) -> Route:
    if (choice := read_choice(reply)) is None:
        return Route()
    tools = [name for name in choice.tools if name in session.tools]
    involved = [name[:_LONGEST_NAME] for name in (*choice.tables[:_MOST_NAMES], *tools[:_MOST_NAMES])]
    text = choice.text.strip()
    if choice.confirm.strip().casefold() != CONFIRMATION:
        return Route(involved)
    if choice.route == "saved_plan":
        return Route(involved, saved=_saved(session, choice, thread))
    if choice.route == "clarify" and text:
        return Route(involved, Move("clarify", text))
    # A reply that involves data would be a guess.
    if choice.route == "reply" and text and not involved and not cited_artifacts(text):
        return Route(conclusion=Move("answer", text))
    return Route(involved)


def _saved(session: Session, choice: _Choice, thread: str | None) -> Attempt | None:
    """The chosen plan, if it exists, takes these parameters, and has not drifted."""
    params = {argument.name: argument.value for argument in choice.params}
    if (plan := {each.name: each for each in session.saved_plans.for_the_planner()}.get(choice.saved_plan)) is None:
        return None
    try:
        resolve_params(plan.params, params)
    except UsageError:
        return None
    if len(params) < len(choice.params) or check(environment_of(session), plan, thread=thread):
        return None
    return Attempt(plan.source, name=plan.name, version=plan.version, params=params)
