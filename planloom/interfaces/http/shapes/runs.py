"""A run, with its calls and its decisions."""

from dataclasses import asdict
from datetime import datetime
from typing import Any, Self

from pydantic import Field

import planloom
from planloom.engine.internal import RunStatus
from planloom.interfaces.http.json_values import Cuts, whole
from planloom.interfaces.http.shapes.artifacts import ArtifactSummary, summaries
from planloom.interfaces.http.shapes.base import LINE, PAGE, PARAGRAPH, Cut, Shape, Usage
from planloom.interfaces.http.shapes.plans import Plan

_MOST_DONE = 1000
_MOST_DECISIONS = 100


class AgreementAudit(Shape):
    """Of `rows` drawn at random, the model `disagreed` on so many. `agreement` is a lower bound for the whole call."""

    rows: int
    disagreed: int
    agreement: float


class Learning(Shape):
    """How many rows the model was `asked` about, and how many have a `learned` label. If none has, `reason` is why."""

    min_agreement: float
    asked: int
    learned: int
    audits: list[AgreementAudit]
    reason: str | None
    summary: str = Field(description="The same, in words.")


class Call(Shape):
    """`kind` is `tool`, `action`, `sql`, `search`, `primitive`, `artifact` or `alert`. `corrected` counts from 0."""

    id: str
    name: str
    kind: str
    arguments: dict[str, Any]
    status: str
    step: str | None
    line: int | None
    cached: bool
    seconds: float
    usage: Usage
    error: str | None
    corrected: list[int]
    doubts: list[str]
    approver: str | None = Field(description="While it is pending, the role in which a second person must approve it.")
    learning: Learning | None = Field(description="For a call with `min_agreement`.")
    cut: Cut

    @classmethod
    def of(cls, call: planloom.Call) -> Self:
        cut = Cuts()
        if call.status == "pending":
            arguments = whole(call.arguments)
        else:
            # Each has its own allowance, so that a long one doesn't hide the next.
            given = cut.first("arguments", list(call.arguments.items()), 25)
            arguments = {cut("arguments", name, LINE): cut("arguments", value, PARAGRAPH) for name, value in given}
        return cls(
            **{name: getattr(call, name) for name in ("id", "name", "kind", "status", "line", "cached", "seconds")},
            arguments=arguments,
            approver=call.approver,
            step=cut("step", call.step, PARAGRAPH),
            usage=Usage.of(call.usage),
            error=cut("error", call.error, PARAGRAPH),
            corrected=cut.first("corrected", call.corrected, 1000),
            doubts=cut("doubts", call.doubts, PAGE),
            learning=Learning(**asdict(call.learning), summary=str(call.learning)) if call.learning else None,
            cut=cut.names,
        )


class PlanError(Shape):
    """Why a run failed. `step` is the step's prose."""

    type: str
    message: str
    line: int | None
    step: str | None
    traceback: str


class Decision(Shape):
    """`verdict` is `approved`, `rejected`, `happened`, `did_not_happen`, or `withdrawn` by an amendment."""

    verdict: str
    calls: list[str]
    by: str | None
    reason: str | None
    at: datetime
    further: int = Field(description="How many more calls of the approved actions were allowed.")
    role: str | None = Field(description="That in which a second person decided.")


class _RunHead(Shape):
    id: str
    status: RunStatus
    requester: str = Field(description="Its owner. If that is not you, it holds only what your decision needs.")
    thread: str | None
    answer_id: str | None = Field(description="The question that it was run for.")
    amends: str | None = Field(description="The run whose place it takes.")
    exploration: bool = Field(description="Whether it was a planner's look at the data, which never acts.")
    error: PlanError | None
    usage: Usage
    created: datetime
    seconds: float
    cut: Cut


class RunSummary(_RunHead):
    """`goal` is the first line of its plan's. `name` and `version` are a saved plan's."""

    goal: str
    name: str | None
    version: int | None
    params: dict[str, Any]

    @classmethod
    def of(cls, run: planloom.Run) -> Self:
        cut, plan = Cuts(), run.plan
        goal = cut("goal", plan.goal.partition("\n")[0], LINE)
        fields = _run_fields(run, cut, LINE) | {"params": cut("params", run.params, LINE)}
        return cls(**fields, goal=goal, name=plan.name, version=plan.version, cut=cut.names)


class Run(_RunHead):
    """One execution of a plan. `pending` holds every action that waits for approval, whole."""

    plan: Plan
    params: dict[str, Any]
    output: str
    artifacts: dict[str, ArtifactSummary]
    pending: list[Call]
    done: list[Call] = Field(
        description="While it waits, the actions made by it and the runs that it repairs or amends."
    )
    fetched: dict[str, datetime] = Field(description="While it waits, when it first called each tool.")
    changes: list[str] = Field(description="What an amendment changed in the result.")
    call_count: int
    warnings: list[str]
    alerts: list[str]
    decisions: list[Decision]
    seed: int | str
    now: datetime
    isolation: str

    @classmethod
    def of(cls, run: planloom.Run) -> Self:
        cut = Cuts()
        decisions = [
            Decision(**vars(each) | {name: cut("decisions", vars(each)[name], PAGE) for name in ("calls", "reason")})
            for each in cut.first("decisions", run.decisions, _MOST_DECISIONS)
        ]
        return cls(
            **_run_fields(run, cut, PAGE),
            plan=Plan.of(run.plan),
            params=cut("params", run.params, PAGE, PAGE),
            output=cut("output", run.output, PAGE),
            artifacts=summaries(run.artifacts, cut),
            pending=[Call.of(call) for call in run.pending],
            done=[Call.of(call) for call in cut.first("done", run.done, _MOST_DONE)],
            fetched=run.fetched,
            changes=cut("changes", run.changes, PAGE),
            call_count=run._count_calls(),
            warnings=cut("warnings", run.warnings, PAGE),
            alerts=cut("alerts", run.alerts, PAGE),
            decisions=decisions,
            seed=whole(run.seed),
            now=run.now,
            isolation=run.isolation,
            cut=cut.names,
        )


def _run_fields(run: planloom.Run, cut: Cuts, size: int) -> dict[str, Any]:
    error = run.error and PlanError(**{name: cut("error", part, size) for name, part in vars(run.error).items()})
    fields = {name: getattr(run, name) for name in ("id", "status", "thread", "amends", "created", "seconds")}
    hidden = {"answer_id": run._answer_id, "exploration": run._is_probe}
    return {**fields, **hidden, "requester": run.requester, "error": error, "usage": Usage.of(run.usage)}
