"""The Engine's records as the API gives them. `Run.of(record)` makes one, and may read the workspace.

Each has a bounded size, and its `cut` names the fields that lost something. A plan's source and the actions that wait
for approval are never cut, because a person acts on them.
"""

from datetime import datetime
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator

import planloom
from planloom.engine.internal import AnswerStatus, RunStatus, step_lines
from planloom.interfaces.http.json_values import Cuts, valid_text, whole

LINE, PARAGRAPH, PAGE, BOOK = 300, 4000, 100_000, 1_000_000
_MOST_ARTIFACTS = _MOST_COLUMNS = _MOST_DONE = 1000
_MOST_DECISIONS = 100

Cut = Annotated[list[str], Field(description="The fields that hold only their start.")]
Item = TypeVar("Item")


class Body(BaseModel):
    """What a request sends."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    @field_validator("*", mode="before")
    @classmethod
    def _writable(cls, value: Any) -> Any:
        return valid_text(value) if isinstance(value, str) else value


class Page(Shape, Generic[Item]):
    """Part of a list, which holds `total` items in all. Routes give a subclass, for its name in the schema."""

    items: list[Item]
    offset: int
    total: int


class Usage(Shape):
    """`cost` is in dollars, and null once a model with no known price has been called."""

    model_calls: int
    cache_hits: int
    input_tokens: int
    output_tokens: int
    cost: float | None

    @classmethod
    def of(cls, usage: planloom.Usage) -> Self:
        return cls.model_validate(usage, from_attributes=True)


class Param(Shape):
    """`type` is a Python type's name, or `object` for any value. `choices`, unless null, are all that it takes."""

    name: str
    type: str
    default: Any
    required: bool
    description: Any
    choices: list[Any] | None


class Plan(Shape):
    """`step_lines` holds the line of each step's `# %%`, counted from 1. A saved plan has a name and a version."""

    source: str
    goal: str
    steps: list[str]
    step_lines: list[int]
    params: dict[str, Param]
    reads: list[str]
    name: str | None
    version: int | None

    @classmethod
    def of(cls, plan: planloom.Plan) -> Self:
        params = (Param(**whole({**vars(param), "type": param.type.__name__})) for param in plan.params.values())
        return cls(
            source=plan.source,
            goal=plan.goal,
            steps=whole(plan.steps),
            step_lines=list(step_lines(plan)),
            params={param.name: param for param in params},
            reads=whole(plan.reads),
            name=plan.name,
            version=plan.version,
        )


class Column(Shape):
    """`type` is in Python's words, such as `int`, `Decimal` or `list[str]`."""

    name: str
    type: str


class ArtifactSummary(Shape):
    """`kind` is `table`, `text` or `chart`. One with no `version` was never published: select it by its run."""

    identifier: str
    title: str
    kind: str
    version: int | None
    digest: str
    run_id: str | None
    thread: str | None
    created: datetime
    row_count: int | None
    cut: Cut

    @classmethod
    def of(cls, artifact: planloom.Artifact) -> Self:
        return cls(**_artifact_fields(artifact, cut := Cuts(), LINE), cut=cut.names)


class Artifact(ArtifactSummary):
    """`text` is a text's, and `spec` a chart's Vega-Lite spec without its data."""

    columns: list[Column]
    text: str | None
    spec: dict[str, Any] | None

    @classmethod
    def of(cls, artifact: planloom.Artifact) -> Self:
        cut = Cuts()
        columns = cut.first("columns", list(artifact.columns.items()), _MOST_COLUMNS)
        return cls(
            **_artifact_fields(artifact, cut, PARAGRAPH),
            columns=[Column(name=cut("columns", name, PARAGRAPH), type=kind) for name, kind in columns],
            text=cut("text", artifact.text, BOOK),
            spec=cut("spec", artifact.spec, BOOK, BOOK),
            cut=cut.names,
        )


class Call(Shape):
    """`kind` is `tool`, `action`, `sql`, `search`, `primitive` or `artifact`. `corrected` holds rows, from 0."""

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
            step=cut("step", call.step, PARAGRAPH),
            usage=Usage.of(call.usage),
            error=cut("error", call.error, PARAGRAPH),
            corrected=cut.first("corrected", call.corrected, 1000),
            doubts=cut("doubts", call.doubts, PAGE),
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


class Assumption(Shape):
    """A parameter with choices, on which an answer rests. Amend the answer to switch it."""

    name: str
    description: Any
    value: Any
    choices: list[Any]
    note: str = Field(description="Words for a note, so that later questions start from this choice.")


class _RunHead(Shape):
    id: str
    status: RunStatus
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
            artifacts=_summaries(run.artifacts, cut),
            pending=[Call.of(call) for call in run.pending],
            done=[Call.of(call) for call in cut.first("done", run.done, _MOST_DONE)],
            fetched=run.fetched,
            changes=cut("changes", run.changes, PAGE),
            call_count=run._count_calls(),
            warnings=cut("warnings", run.warnings, PAGE),
            decisions=decisions,
            seed=whole(run.seed),
            now=run.now,
            isolation=run.isolation,
            cut=cut.names,
        )


class Answer(Shape):
    """`text` is the answer, the question asked back, or why there is none. `pending` is whole."""

    id: str
    status: AnswerStatus
    interrupted: bool = Field(description="Whether it failed by being broken off, so that `continue` resumes it.")
    question: str
    text: str
    artifacts: dict[str, ArtifactSummary]
    plan: Plan | None
    assumptions: list[Assumption]
    amends: str | None = Field(description="The answer whose place it takes.")
    changes: list[str] = Field(description="What an amendment changed in the result.")
    runs: list[Run]
    pending: list[Call]
    warnings: list[str]
    views: list[str] = Field(description="The names of the views that its plans read.")
    usage: Usage
    thread: str
    cut: Cut

    @classmethod
    def of(cls, answer: planloom.Answer) -> Self:
        cut = Cuts()
        return cls(
            id=answer.id,
            status=answer.status,
            interrupted=answer._is_interrupted,
            question=cut("question", answer.question, PAGE),
            text=cut("text", answer.text, BOOK),
            artifacts=_summaries(answer.artifacts, cut),
            plan=None if answer.plan is None else Plan.of(answer.plan),
            assumptions=[Assumption(**whole({**vars(each), "note": each.note})) for each in answer.assumptions],
            amends=answer.amends,
            changes=cut("changes", answer.changes, PAGE),
            runs=[Run.of(run) for run in answer.runs],
            pending=[Call.of(call) for call in answer.pending],
            warnings=cut("warnings", answer.warnings, PAGE),
            views=answer.views,
            usage=Usage.of(answer.usage),
            thread=answer.thread,
            cut=cut.names,
        )


def shape_of(record: planloom.Run | planloom.Answer | planloom.Plan) -> Run | Answer | Plan:
    if isinstance(record, planloom.Run):
        return Run.of(record)
    return Answer.of(record) if isinstance(record, planloom.Answer) else Plan.of(record)


def _artifact_fields(artifact: planloom.Artifact, cut: Cuts, size: int) -> dict[str, Any]:
    names = ("identifier", "kind", "version", "digest", "run_id", "thread", "created", "row_count")
    return {name: getattr(artifact, name) for name in names} | {"title": cut("title", artifact.title, size)}


def _summaries(artifacts: dict[str, planloom.Artifact], cut: Cuts) -> dict[str, ArtifactSummary]:
    kept = cut.first("artifacts", list(artifacts.items()), _MOST_ARTIFACTS)
    return {identifier: ArtifactSummary.of(artifact) for identifier, artifact in kept}


def _run_fields(run: planloom.Run, cut: Cuts, size: int) -> dict[str, Any]:
    error = run.error and PlanError(**{name: cut("error", part, size) for name, part in vars(run.error).items()})
    fields = {name: getattr(run, name) for name in ("id", "status", "thread", "amends", "created", "seconds")}
    hidden = {"answer_id": run._answer_id, "exploration": run._is_probe}
    return {**fields, **hidden, "error": error, "usage": Usage.of(run.usage)}
