"""The bodies of the requests for work. Each becomes an `Order`, unless it can be refused without being queued."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, Field, StrictBool, model_validator

from planloom.engine.admission import Admission
from planloom.engine.jobs.commands import answer_turn, options_of, run_turn, stricter
from planloom.engine.plans.plan import as_plan
from planloom.engine.settings import Actions
from planloom.errors import UsageError
from planloom.interfaces.http.access import Caller
from planloom.interfaces.http.errors import Refusal
from planloom.interfaces.http.shapes import Body
from planloom.storage.runs import RunRow
from planloom.values import plain

Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


@dataclass(frozen=True)
class Order:
    """What a job is to do. `request` is JSON, and holds all that another server would need."""

    request: dict[str, Any]
    run_id: str | None = None
    answer_id: str | None = None
    thread: str | None = None
    turn: str | None = None


class _Options(Body):
    thread: Name | None = None
    actions: Actions | None = Field(None, description="It may be stricter than the server's setting, never looser.")
    cache: StrictBool = Field(True, description="False neither reads nor writes the primitives' cache.")
    now: AwareDatetime | None = Field(None, description="The plan's clock, with a zone.")
    timezone: Name | None = None

    def _options(self, caller: Caller, key: str | None) -> dict[str, Any]:
        allowed = caller.engine.settings.actions
        if self.actions and stricter(self.actions, allowed) != self.actions:
            message = (
                f'This server has actions set to "{allowed}", and a request can\'t loosen that to "{self.actions}".'
            )
            raise Refusal(403, "Forbidden", message)
        chosen = {"actions": self.actions or allowed, "cache": self.cache, "timezone": self.timezone, "key": key}
        return {**chosen, "now": self.now and self.now.isoformat()}


class AskBody(_Options):
    question: str
    review: StrictBool = Field(False, description="Stop before running a plan.")

    def order(self, caller: Caller, key: str | None) -> Order:
        request = {"question": self.question, "review": self.review, "options": self._options(caller, key)}
        Admission(caller.engine).ask(self.question, self.thread, self.review, options_of(caller.engine, request))
        return Order(request, thread=self.thread)


class RunBody(_Options):
    """Give a plan's `source`, or a saved plan's `name`."""

    source: str | None = None
    name: Name | None = None
    version: int | None = Field(None, strict=True, ge=1, lt=2**31)
    params: dict[str, Any] | None = Field(None, description="Each is converted to the type that the plan declares.")
    seed: int | None = Field(None, strict=True, ge=0, lt=2**63)

    @model_validator(mode="after")
    def _names_one_plan(self) -> Self:
        if (self.source is None) == (self.name is None):
            raise ValueError("Give either source or name")
        if self.name is None and self.version is not None:
            raise ValueError("A version goes with a saved plan's name")
        return self

    def order(self, caller: Caller, key: str | None) -> Order:
        if caller.saved_plans_only and (self.name is None or self.thread is not None):
            raise Refusal(403, "Forbidden", "This key can only run saved plans. Give a name, and no source or thread.")
        options, engine = self._options(caller, key), caller.engine
        plan = as_plan(self.source or "") if self.name is None else engine.plans.get(self.name, version=self.version)
        named = {"source": plan.source, "name": plan.name, "version": plan.version}
        request = {"plan": named, "params": self.params, "seed": self.seed, "options": options}
        Admission(engine).run(plan, self.params or {}, self.thread, self.seed, options_of(engine, request))
        return Order(request, thread=self.thread)


class PlanBody(Body):
    question: str
    thread: Name | None = None

    def order(self, caller: Caller) -> Order:
        Admission(caller.engine).plan(self.question, self.thread)
        return Order({"question": self.question}, thread=self.thread)


class ReviseBody(Body):
    source: str
    feedback: str | None = Field(None, description="With none, the code is brought in line with the plan's prose.")
    thread: Name | None = None

    def order(self, caller: Caller) -> Order:
        Admission(caller.engine).revise(as_plan(self.source), self.feedback, self.thread)
        return Order({"source": self.source, "feedback": self.feedback}, thread=self.thread)


class ContinueBody(Body):
    source: str | None = Field(default=None, description="An edit of the plan that waits for review.")

    def order(self, caller: Caller, answer_id: str) -> Order:
        edited = None if self.source is None else as_plan(self.source)
        record = Admission(caller.engine).continue_answer(answer_id, edited)
        review = answer_turn(record) if record.status == "needs_review" else None
        return Order({"source": self.source, "review": review}, answer_id=record.id, thread=record.thread, turn=review)


class ApproveBody(Body):
    calls: list[str] = Field(description="The ids of the pending calls that were reviewed: all of them.")

    def order(self, caller: Caller, run_id: str) -> Order:
        return _decision(Admission(caller.engine).approve(run_id, self.calls), caller, calls=self.calls)


class ResolveBody(Body):
    happened: StrictBool = Field(description="True records `result`, and false makes the call now.")
    result: Any = None

    def order(self, caller: Caller, run_id: str) -> Order:
        row = Admission(caller.engine).decide(run_id, "resolved", ["in_doubt"])
        if self.result is not None and not self.happened:
            raise UsageError("An action that did not happen has no result. Leave result out.")
        return _decision(row, caller, happened=self.happened, result=plain(self.result))


def resume_order(caller: Caller, run_id: str) -> Order:
    return _decision(Admission(caller.engine).decide(run_id, "resumed", ["interrupted", "failed"]), caller)


def replay_order(caller: Caller, run_id: str) -> Order:
    # Only a stored run's id gets as far as `Engine.replay`, which would also take a path.
    row = Admission(caller.engine).replay(run_id)
    return Order({}, run_id=row.id, thread=row.thread)


def plan_from_order(caller: Caller, answer_id: str) -> Order:
    record = Admission(caller.engine).plan_from(answer_id)
    return Order({}, answer_id=record.id, thread=record.thread)


def _decision(row: RunRow, caller: Caller, **request: Any) -> Order:
    request |= {"by": caller.name, "decisions": len(row.decisions)}
    return Order(request, run_id=row.id, thread=row.thread, turn=run_turn(row))
