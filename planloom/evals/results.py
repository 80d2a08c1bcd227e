"""What an eval gives back. Records are snapshots, and stay usable after the Engine closes."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from planloom.models import Usage


@dataclass(frozen=True)
class Exchange:
    """One request to a model, with its reply or the reason that there was none."""

    model: str
    purpose: str
    system: str = field(repr=False)
    prompt: str
    schema: dict[str, Any] | None = field(repr=False)
    reply: str | None
    error: str | None


@dataclass(frozen=True)
class Trial:
    """One repeat of one case. `peak_context` is the characters of the longest request to the planner."""

    passed: bool
    diff: list[Any]
    metrics: dict[str, Any]
    answer: Any = field(repr=False)
    error: str | None
    usage: Usage
    seconds: float
    peak_context: int
    plan: str | None = field(repr=False)
    run_ids: list[str]


@dataclass(frozen=True)
class CaseResult(Trial):
    """A case over all its `repeats`. What was spent is their sum; the rest is the first failed one's, if any."""

    id: str
    repeats: list[Trial] = field(repr=False)
    # None with a single repeat.
    repeatable: bool | None


@dataclass(frozen=True)
class Experiment:
    """One eval of a suite. `cases` holds those that have ended: fewer than `total`, if it was interrupted."""

    name: str
    suite: str
    strategy: str
    repeat: int
    models: dict[str, str | None]
    prompts: str = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    scorers: list[str] = field(repr=False)
    created: datetime = field(repr=False)
    seconds: float
    total: int
    cases: list[CaseResult] = field(repr=False)

    @property
    def passed(self) -> int:
        return sum(case.passed for case in self.cases)

    @property
    def finished(self) -> bool:
        return len(self.cases) == self.total

    @property
    def usage(self) -> Usage:
        return sum((case.usage for case in self.cases), Usage())

    @property
    def repeatability(self) -> float | None:
        """The share of cases whose repeats all gave the same answer. None with a single repeat."""
        verdicts = [case.repeatable for case in self.cases if case.repeatable is not None]
        return sum(verdicts) / len(verdicts) if verdicts else None

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        summary = {"passed": self.passed, "finished": self.finished, "repeatability": self.repeatability}
        described = {"name": self.name, **summary, "usage": asdict(self.usage), **asdict(self)}
        cases = [{"id": case["id"], **case} for case in described["cases"]]
        return described | {"created": self.created.isoformat(), "cases": cases}


@dataclass(frozen=True)
class Comparison:
    """The ids of cases, by what became of them. `changed` gives each condition that differs, before and after."""

    before: str
    after: str
    fixed: list[str]
    broken: list[str]
    still_failing: list[str]
    added: list[str]
    removed: list[str]
    changed: dict[str, list[Any]]

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        return asdict(self)
