"""The baseline: a loop of calls and their results, with every result in the model's context.

It has the planner's model, catalog, notes, SQL, search and read-only tools. It has no code, artifacts or primitives.
Each call is made as a one-line probe, so it is validated and journaled as a plan's is, and can never be an action.
"""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from planloom import cancellation
from planloom.engine.internal import Engine, Internals, Plan, render, require_question
from planloom.errors import UsageError, suggest, without_advice
from planloom.evals.scoring import Outcome
from planloom.models import Meter, Request
from planloom.models.protocol import TOO_LONG, declined
from planloom.text_budget import most_relevant, relevant_rules
from planloom.values import jsonable, to_json

MAX_TURNS = 40
MAX_UNUSABLE = 3
# Characters of one result. The model's window is meant to be the limit that binds, and this only a backstop.
MAX_OBSERVATION = 400_000
_LEAST_OBSERVATION = 500
# For each of the catalog, the notes and the tools: no less than the planner is given.
_SECTION = 24_000

_CALL = re.compile(r"<call>(.*?)</call>", re.DOTALL)
_ANSWER = re.compile(r"<answer>(.*)</answer>", re.DOTALL)
_ROWS = re.compile(r"<rows>(.*)</rows>", re.DOTALL)
_INVENTED_OBSERVATION = re.compile(r"(?<=</call>)\s*(?:<observation|Observation\b).*", re.DOTALL)
_FENCE = re.compile(r"\A\s*```(?:json)?|```\s*\Z")


@dataclass(frozen=True)
class Transcript:
    """What came of a question. With no answer, the outcome's text says why."""

    outcome: Outcome
    run_ids: list[str]
    is_answered: bool


@dataclass(frozen=True)
class _Turn:
    """A reply, with the results of its calls or the reason why it was not used."""

    reply: str
    observations: Sequence[str] = ()
    fault: str = ""


def react(engine: Engine, question: str, meter: Meter) -> Transcript:
    """Answers by calling tools in context."""
    require_question(question)
    return _Loop(engine, question, meter).run()


class _Loop:
    def __init__(self, engine: Engine, question: str, meter: Meter) -> None:
        self._engine, self._question, self._meter = engine, question, meter
        self._internals = Internals(engine)
        self._tools = self._internals.description.tools(with_actions=False)
        self._turns: list[_Turn] = []
        self._run_ids: list[str] = []

    def run(self) -> Transcript:
        model, system, room = self._internals.models.planner(), self._system(), MAX_OBSERVATION
        while len(self._turns) < MAX_TURNS:
            cancellation.check()
            request = Request("plan", system, self._prompt(room))
            reply = self._internals.dispatcher.complete(model, request, self._meter)
            if reply.stop_reason == "refusal":
                return self._unanswered(declined(model, reply))
            if reply.stop_reason == TOO_LONG:
                longest = max((len(each) for turn in self._turns for each in turn.observations), default=0)
                room = min(room, longest) * 2 // 3
                if room < _LEAST_OBSERVATION:
                    return self._unanswered(f'The conversation is too long for the window of model "{model.id}".')
                continue
            move = self._take(reply.text)
            if isinstance(move, Outcome):
                return Transcript(move, self._run_ids, is_answered=True)
            if move.fault and reply.stop_reason != "end_turn":
                move = replace(move, fault="The reply was cut off. Write a shorter one.")
            self._turns.append(move)
            if sum(bool(turn.fault) for turn in self._turns[-MAX_UNUSABLE:]) == MAX_UNUSABLE:
                return self._unanswered(f"No usable reply came in {MAX_UNUSABLE} tries. {move.fault}")
        return self._unanswered(f"No answer was reached in {MAX_TURNS} turns.")

    def _unanswered(self, reason: str) -> Transcript:
        return Transcript(Outcome(reason, {}), self._run_ids, is_answered=False)

    def _system(self) -> str:
        workspace, question = self._internals.description, self._question
        folders = workspace.folders(question, _SECTION // 4)
        return render(
            "react.jinja",
            catalog=f"{self._engine.catalog().describe(question, _SECTION).strip()}\n\n{folders}".strip(),
            notes=relevant_rules(workspace.notes(), question, _SECTION, "notes"),
            tools=most_relevant(list(self._tools.values()), question, _SECTION, "tools"),
            now=datetime.now(ZoneInfo(self._engine.settings.timezone)),
        )

    def _prompt(self, room: int) -> str:
        turns = [replace(turn, observations=[_cut(each, room) for each in turn.observations]) for turn in self._turns]
        return render("react_turns.jinja", question=self._question, turns=turns, turns_left=MAX_TURNS - len(turns))

    def _take(self, text: str) -> Outcome | _Turn:
        """Calls come before an answer beside them, which was written without their results."""
        text = _INVENTED_OBSERVATION.sub("", text)
        if calls := list(_CALL.finditer(text)):
            return _Turn(text[: calls[-1].end()], [self._observe(call[1]) for call in calls])
        try:
            return _read_answer(text)
        except UsageError as error:
            return _Turn(text, fault=str(error))

    def _observe(self, call: str) -> str:
        cancellation.check()
        try:
            plan = _as_plan(call, ["run_sql", "search", *self._tools])
        except UsageError as error:
            return f"Error: {error}"
        run = self._internals.probe(plan, self._meter)
        self._run_ids.append(run.id)
        if run.status != "succeeded":
            return f"Error: {run.error.message if run.error else f'The call was {run.status}.'}"
        result = jsonable(self._internals.runs.results(run.id)[0])
        return "\n".join([*(f"Warning: {without_advice(warning)}" for warning in run.warnings), _shown(result)])


def _as_plan(call: str, names: Collection[str]) -> Plan:
    """Only a known name and JSON values get into the source, so the model can't write code."""
    match _read_json(call, "The call"):
        case {"tool": str(name), **rest} if rest.keys() <= {"arguments"}:
            arguments = rest.get("arguments", {})
        case _:
            raise UsageError('A call is {"tool": NAME, "arguments": {...}}, with no other keys.')
    if name not in names:
        raise UsageError(f'There is no tool "{name}".{suggest(name, names)}')
    if not isinstance(arguments, dict):
        raise UsageError('"arguments" is an object, from each argument\'s name to its value.')
    return Plan(f'"""Call {name} for the baseline."""\n\n{name}(**{arguments!r})\n')


def _read_answer(text: str) -> Outcome:
    if not (answer := _ANSWER.search(text)):
        raise UsageError("The reply has no <call> and no <answer>. Write one, and close its tag.")
    prose = _ROWS.sub("", answer[1]).strip()
    if not (table := _ROWS.search(text)):
        if "<rows>" in text:
            raise UsageError("The <rows> tag is not closed.")
        return Outcome(prose, {})
    rows = _read_json(table[1], "What is in <rows>")
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise UsageError("<rows> holds a JSON list with an object for each row.")
    return Outcome(prose, {"answer": rows})


def _read_json(text: str, what: str) -> Any:
    try:
        # Not strict, since SQL is often written over several lines.
        return json.loads(_FENCE.sub("", text), strict=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{what} is not valid JSON: {error}.") from None


def _shown(value: Any) -> str:
    """A table's column names are written once, so that the baseline pays no more tokens than it must."""
    if not isinstance(value, list):
        return to_json(value)
    count = f"{len(value):,} {'row' if len(value) == 1 else 'rows'}"
    if value and all(isinstance(row, dict) and list(row) == list(value[0]) for row in value):
        lines = (to_json(list(row.values())) for row in value)
        return "\n".join([f"{count}, with the columns {to_json(list(value[0]))}", *lines])
    return "\n".join([count, *map(to_json, value)])


def _cut(observation: str, room: int) -> str:
    """At the end of a row, unless that would waste most of the room."""
    if len(observation) <= room:
        return observation
    end = observation.rfind("\n", room // 2, room)
    kept = observation[: room if end < 0 else end]
    missing = len(observation) - len(kept)
    return f"{kept}\n[Cut: {missing:,} more characters are not shown. Ask for less, or for the rest in pages.]"
