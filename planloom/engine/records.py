"""What the Engine's calls give back. Records are snapshots, and stay usable after the Engine closes."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from planloom.artifacts import Artifact
from planloom.data import Doubt
from planloom.engine.plans.plan import Plan
from planloom.errors import RunError
from planloom.models import Usage
from planloom.primitives import Learning
from planloom.values import jsonable, to_json

RunStatus = Literal[
    "running", "succeeded", "failed", "needs_approval", "rejected", "cancelled", "interrupted", "in_doubt"
]
AnswerStatus = Literal["answered", "needs_clarification", "needs_review", "needs_approval", "failed"]


@dataclass(frozen=True)
class PlanError:
    """Why a run failed. `step` is the step's prose, and `traceback` holds only the plan's own frames."""

    type: str
    message: str
    line: int | None = None
    step: str | None = None
    traceback: str = field(default="", repr=False)

    def __str__(self) -> str:
        line = f" at line {self.line}" if self.line else ""
        step = f' in step "{self.step}"' if self.step else ""
        return f"{self.type}{line}{step}: {self.message}"


@dataclass(frozen=True)
class Call:
    """One call that a plan made, or waits to make.

    `kind` is `tool`, `action`, `sql`, `search`, `primitive`, `artifact` or `alert`. `status` is `succeeded` or
    `failed`; `pending`, `approved` or `rejected` for an action not made; `started` for one with no known outcome; or
    `stopped` for the call at which a limit, a denial or a cancellation ended the run.
    """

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
    # The rows, counted from 0, whose answers are a person's corrections.
    corrected: list[int]
    # Each doubt about what it read. The run's warnings have one line for each kind of them.
    doubts: list[str] = field(default_factory=list)
    # While it is pending, the role in which a second person must approve it.
    approver: str | None = None
    # For a call with `min_agreement`: who labelled how many rows, and what its audits found.
    learning: Learning | None = None


@dataclass(frozen=True)
class Decision:
    """A person's verdict on some of a run's actions.

    It is `approved`, `rejected`, `happened`, `did_not_happen`, or `withdrawn` by an amendment. `further` is how many
    more calls of the approved actions were allowed with it. `role` is that in which a second person decided. In a
    workspace with roles or approvals, `by` is a user's own name as an owner, whatever name they gave.
    """

    verdict: str
    calls: list[str]
    by: str | None
    reason: str | None
    at: datetime
    further: int = 0
    role: str | None = None


@dataclass(frozen=True)
class Assumption:
    """A parameter with choices, on which an answer rests. `amend` switches it to another."""

    name: str
    description: str | None
    value: Any
    choices: list[Any]

    @property
    def note(self) -> str:
        """Words for `engine.notes.add`, so that later questions start from this choice."""
        about = f" ({self.description.rstrip('.')})" if isinstance(self.description, str) else ""
        return f"Unless a question says otherwise, take {self.name}{about} to be {to_json(self.value)}."


@dataclass(frozen=True)
class Run:
    """One execution of a plan.

    An amendment has the id of the run that it `amends` and, once it has succeeded, its `changes` to the result. While
    a run waits for approval, `fetched` says when it first called each tool, whose results are not fetched again.
    `requester` is its owner: empty for the Engine itself, and None in a bundle.
    """

    id: str
    status: RunStatus
    plan: Plan = field(repr=False)
    params: dict[str, Any]
    output: str = field(repr=False)
    error: PlanError | None
    artifacts: dict[str, Artifact] = field(repr=False)
    warnings: list[str]
    usage: Usage
    seed: int
    now: datetime
    thread: str | None
    isolation: str
    created: datetime = field(repr=False)
    seconds: float = field(repr=False)
    decisions: list[Decision] = field(repr=False)
    _answer_id: str | None = field(repr=False)
    _is_probe: bool = field(repr=False)
    _load_calls: Callable[[], list[Call]] = field(repr=False, compare=False)
    _load_pending: Callable[[], list[Call]] = field(repr=False, compare=False)
    _load_doubts: Callable[[], list[Doubt]] = field(repr=False, compare=False)
    _count_calls: Callable[[], int] = field(repr=False, compare=False)
    _load_done: Callable[[], list[Call]] = field(default=list, repr=False, compare=False)
    amends: str | None = field(default=None, repr=False)
    changes: list[str] = field(default_factory=list, repr=False)
    fetched: dict[str, datetime] = field(default_factory=dict, repr=False)
    _model: str = field(default="", repr=False)
    requester: str | None = field(default=None, repr=False)
    _approvers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The messages that its plan gave to `alert`.
    alerts: list[str] = field(default_factory=list, repr=False, kw_only=True)

    @cached_property
    def calls(self) -> list[Call]:
        """In the order made. There may be very many, so they are decoded when first asked for."""
        return self._with_approvers(self._load_calls())

    @cached_property
    def pending(self) -> list[Call]:
        """The actions that wait for approval."""
        return self._with_approvers(self._load_pending()) if self.status == "needs_approval" else []

    @cached_property
    def done(self) -> list[Call]:
        """While it waits for approval, the actions made by it, and by the runs that it repairs or amends."""
        return self._load_done()

    def raise_for_status(self) -> "Run":
        """This run if it succeeded; otherwise raises `RunError`."""
        if self.status == "succeeded":
            return self
        raise RunError(f"Run {self.id} has status {self.status}" + (f". {self.error}" if self.error else "."))

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values. Artifacts are described, without their rows."""
        return _described(self, calls=self.calls, pending=self.pending, done=self.done)

    def _with_approvers(self, calls: list[Call]) -> list[Call]:
        if not self._approvers:
            return calls
        return [replace(c, approver=self._approvers.get(c.name)) if c.status == "pending" else c for c in calls]

    def _repr_html_(self) -> str:
        from planloom.display import notebook

        return notebook.html("run", run=self)


@dataclass(frozen=True)
class Answer:
    """What came of one question. `text` is the answer, the question asked back, or why there is none.

    An amendment has the id of the answer that it `amends`, and its `changes` to the result.
    """

    id: str
    status: AnswerStatus
    question: str
    text: str
    artifacts: dict[str, Artifact] = field(repr=False)
    plan: Plan | None = field(repr=False)
    runs: list[Run] = field(repr=False)
    pending: list[Call]
    warnings: list[str]
    usage: Usage
    thread: str
    _is_interrupted: bool = field(repr=False)
    assumptions: list[Assumption] = field(default_factory=list, repr=False)
    amends: str | None = field(default=None, repr=False)
    changes: list[str] = field(default_factory=list, repr=False)
    # The names of the declared views that its plans read, directly or through another.
    views: list[str] = field(default_factory=list, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values. Artifacts are described, without their rows."""
        return _described(self)

    def _repr_html_(self) -> str:
        from planloom.display import notebook

        return notebook.html("answer", answer=self)


@dataclass(frozen=True)
class Estimate:
    """What a plan would spend on the model. Tokens are reckoned from lengths, and `cost` is None with no known price.

    A `lower_bound` has `reasons` why the plan may spend more.
    """

    model_calls: int
    cache_hits: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    lower_bound: bool
    reasons: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        return asdict(self)


@dataclass(frozen=True)
class Event:
    """A moment in a run or a question, as given to `on_event`. The first one's `run_id` is what `cancel` takes."""

    type: str
    run_id: str
    step: str | None = None
    data: Mapping[str, Any] = field(default_factory=dict)


def _described(record: Run | Answer, **more: Any) -> dict[str, Any]:
    def describe(value: Any) -> Any:
        if isinstance(value, Run | Plan | Artifact):
            return value.to_dict()
        if isinstance(value, list):
            return [describe(item) for item in value]
        if isinstance(value, dict) and any(isinstance(item, Artifact) for item in value.values()):
            return {name: describe(item) for name, item in value.items()}
        return jsonable(value)

    fields = {name: getattr(record, name) for name in record.__dataclass_fields__ if not name.startswith("_")}
    return {name: describe(value) for name, value in (fields | more).items()}
