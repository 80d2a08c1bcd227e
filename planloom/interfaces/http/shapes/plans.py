"""A plan and its parameters."""

from typing import Any, Self

from pydantic import Field

import planloom
from planloom.engine.internal import step_lines
from planloom.interfaces.http.json_values import whole
from planloom.interfaces.http.shapes.base import Shape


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
    shared_by: str | None = Field(description="The owner of a saved plan that is someone else's.")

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
            shared_by=plan.shared_by,
        )
