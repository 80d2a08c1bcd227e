"""Everything, besides its plan and parameters, that is fixed when a run first starts."""

import functools
import importlib.metadata
import platform
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from planloom.artifacts.staging import Replaced
from planloom.engine.caller import LIMITS, Access
from planloom.engine.plans.plan import Plan, step_lines
from planloom.engine.settings import Actions, Settings
from planloom.sandbox import Limits, Program


@dataclass(frozen=True)
class RunConfig:
    """It is stored as JSON, so a new field needs a default."""

    seed: int
    now: str
    timezone: str
    actions: Actions
    cache: bool
    # The functions that the plan may call, each with its kind. A replay has no tools to ask.
    functions: dict[str, str]
    access: Access
    model: str
    versions: dict[str, str] = field(default_factory=dict)
    # An exploration by the planner, which never acts.
    probe: bool = False
    plan_name: str | None = None
    plan_version: int | None = None
    # The id of the run that it amends, and the artifacts in which it takes that run's place.
    amends: str | None = None
    replaced: dict[str, Replaced] = field(default_factory=dict)


def program_for(plan: Plan, params: dict[str, Any], config: RunConfig, settings: Settings) -> Program:
    return Program(
        source=plan.source,
        functions=tuple(config.functions),
        aliases={"executor.print": "print"},
        params=params,
        step_lines=step_lines(plan),
        seed=config.seed,
        now=datetime.fromisoformat(config.now),
        timezone=config.timezone,
        limits=Limits(**{name: getattr(settings, name) for name in LIMITS if hasattr(Limits, name)}),
    )


@functools.cache
def library_versions() -> dict[str, str]:
    """Of whatever can change a plan's result between two machines."""
    names = ("planloom", "pandas", "numpy", "pyarrow", "duckdb")
    return {"python": platform.python_version(), **{name: importlib.metadata.version(name) for name in names}}
