"""The bodies of the requests for long work. Each gives the command that its job is to run."""

from typing import Annotated, Any, Self

from pydantic import AwareDatetime, Field, StrictBool, model_validator

from planloom.engine.internal import Actions, Options, as_plan, commands, stricter
from planloom.interfaces.http.auth import KeyHolder
from planloom.interfaces.http.errors import Refusal
from planloom.interfaces.http.shapes import Body
from planloom.values import plain

Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


def require_no_looser(caller: KeyHolder, actions: Actions | None) -> None:
    allowed = caller.engine.settings.actions
    if actions and stricter(actions, allowed) != actions:
        message = f'This server has actions set to "{allowed}", and a request can\'t loosen that to "{actions}".'
        raise Refusal(403, "Forbidden", message)


class _Options(Body):
    thread: Name | None = None
    actions: Actions | None = Field(None, description="It may be stricter than the server's setting, never looser.")
    cache: StrictBool = Field(True, description="False neither reads nor writes the primitives' cache.")
    now: AwareDatetime | None = Field(None, description="The plan's clock, with a zone.")
    timezone: Name | None = None

    def _options(self, caller: KeyHolder, key: str | None) -> Options:
        require_no_looser(caller, self.actions)
        chosen = {name: getattr(self, name) for name in ("actions", "cache", "now", "timezone")}
        return Options.of({**chosen, "key": key}, caller.engine.settings)


class AskBody(_Options):
    question: str
    review: StrictBool = Field(False, description="Stop before running a plan.")

    def command(self, caller: KeyHolder, key: str | None) -> commands.Ask:
        return commands.Ask(self.question, self.review, self._options(caller, key), thread=self.thread)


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

    def command(self, caller: KeyHolder, key: str | None) -> commands.StartRun:
        if caller.saved_plans_only and (self.name is None or self.thread is not None):
            raise Refusal(403, "Forbidden", "This key can only run saved plans. Give a name, and no source or thread.")
        options, engine = self._options(caller, key), caller.engine
        plan = as_plan(self.source or "") if self.name is None else engine.plans.get(self.name, version=self.version)
        return commands.StartRun(plan, self.params, self.seed, options, thread=self.thread)


class PlanBody(Body):
    question: str
    thread: Name | None = None

    def command(self) -> commands.WritePlan:
        return commands.WritePlan(self.question, thread=self.thread)


class ReviseBody(Body):
    source: str
    feedback: str | None = Field(None, description="With none, the code is brought in line with the plan's prose.")
    thread: Name | None = None

    def command(self) -> commands.Revise:
        return commands.Revise(as_plan(self.source).source, self.feedback, thread=self.thread)


class ContinueBody(Body):
    source: str | None = Field(default=None, description="An edit of the plan that waits for review.")

    def command(self, answer_id: str) -> commands.Continue:
        return commands.Continue(self.source and as_plan(self.source).source, answer_id=answer_id)


class AmendBody(Body):
    """Give an edited `source`, other `params`, or both."""

    source: str | None = None
    params: dict[str, Any] | None = Field(None, description="Those that are left out keep their values.")

    def command(self, amended: str) -> commands.Amend:
        return commands.Amend(amended, self.source and as_plan(self.source).source, self.params)


class ApproveBody(Body):
    calls: list[str] = Field(description="The ids of the pending calls that were reviewed: all of them.")
    further: int = Field(0, strict=True, ge=0, lt=2**31, description="How many more calls of these actions to allow.")

    def command(self, caller: KeyHolder, run_id: str) -> commands.Approve:
        return commands.Approve(self.calls, self.further, by=caller.name, run_id=run_id)


class ResolveBody(Body):
    happened: StrictBool = Field(description="True records `result`, and false makes the call now.")
    result: Any = None

    def command(self, caller: KeyHolder, run_id: str) -> commands.Resolve:
        return commands.Resolve(self.happened, plain(self.result), by=caller.name, run_id=run_id)


class RejectBody(Body):
    calls: list[str] | None = Field(None, description="If these are not the pending calls, nothing is rejected.")
    reason: str | None = None
