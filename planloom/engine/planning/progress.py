"""How far a question has come: all that another process needs to resume it, in a form that is stored as JSON."""

import base64
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from planloom.engine.caller import Access
from planloom.engine.options import OnEvent, Options
from planloom.engine.plans.plan import Plan
from planloom.engine.settings import Actions
from planloom.models import Usage
from planloom.values import decode, encode


@dataclass(frozen=True)
class Attempt:
    """One plan. With neither `problems` nor a `run`, it has yet to start.

    A saved plan has a `name` and a `version`. `params` are as the router gave them, before conversion. An
    amendment has the id of the run that it `amends`, and its parameters `encoded`, so that they keep their types.
    """

    source: str
    problems: list[str] = field(default_factory=list)
    run: str | None = None
    edited: bool = False
    name: str | None = None
    version: int | None = None
    params: dict[str, Any] = field(default_factory=dict)
    amends: str | None = None
    encoded: str | None = None

    @classmethod
    def amending(cls, run_id: str | None, plan: Plan, values: dict[str, Any]) -> "Attempt":
        encoded = base64.b64encode(encode(values)).decode()
        return cls(plan.source, edited=True, name=plan.name, version=plan.version, amends=run_id, encoded=encoded)

    @property
    def values(self) -> dict[str, Any]:
        return decode(base64.b64decode(self.encoded)) if self.encoded else self.params

    @property
    def plan(self) -> Plan:
        return Plan(self.source, name=self.name, version=self.version)

    @property
    def is_ready(self) -> bool:
        return not self.problems and self.run is None


@dataclass(frozen=True)
class Finding:
    """What came of one exploration. `artifacts` are identifiers."""

    goal: str
    report: str
    artifacts: list[str]


@dataclass(frozen=True)
class Citation:
    """The version of an artifact that an answer points at."""

    identifier: str
    version: int | None
    thread: str | None


@dataclass
class Progress:
    """`spent` is the cost of all but the runs: each keeps its own, which may grow in another process.

    `involved` are the tables and tools that the router named, and None until the question has been routed.
    `instructions` and `earlier_plan` come with the question, from a client that keeps the conversation itself.

    An amendment has the id of the answer that it `amends` and of their `intent`; `queued` are its plans that run after
    the last attempt. `withdrawn` says what superseded a question while it waited.
    """

    actions: Actions
    timezone: str
    cache: bool = True
    now: str | None = None
    review: bool = False
    access: Access | None = None
    attempts: list[Attempt] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    latest_run: str | None = None
    spent: Usage = field(default_factory=Usage)
    text: str = ""
    citations: list[Citation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    involved: list[str] | None = None
    instructions: str = ""
    earlier_plan: str = ""
    amends: str | None = None
    intent: str | None = None
    queued: list[Attempt] = field(default_factory=list)
    withdrawn: str = ""

    @classmethod
    def new(cls, options: Options, *, review: bool = False) -> "Progress":
        now = options.now.isoformat() if options.now else None
        return cls(options.actions, options.timezone, options.cache, now, review)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Progress":
        nested: dict[str, Any] = {
            "attempts": [Attempt(**each) for each in state["attempts"]],
            "queued": [Attempt(**each) for each in state.get("queued", ())],
            "findings": [Finding(**each) for each in state["findings"]],
            "citations": [Citation(**each) for each in state["citations"]],
            "spent": Usage(**state["spent"]),
        }
        return cls(**(state | nested))

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    def run_options(self, on_event: OnEvent | None) -> Options:
        now = datetime.fromisoformat(self.now) if self.now else None
        return Options(self.actions, self.timezone, self.cache, now, on_event)
