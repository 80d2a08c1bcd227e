"""Checking a plan, and saved plans."""

from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import Field

import planloom
from planloom.engine.internal import as_plan
from planloom.interfaces.http.auth import AnyKey, FullKey
from planloom.interfaces.http.json_values import MOST_ITEMS, Cuts
from planloom.interfaces.http.routes.parameters import NAME, Id, Limit, Offset, Version, page_of
from planloom.interfaces.http.shapes import LINE, PARAGRAPH, Body, Cut, Page, Plan, Shape

router = APIRouter(tags=["plans"])


class SaveBody(Body):
    source: str


class CheckBody(SaveBody):
    thread: Annotated[str | None, Field(description="The thread whose artifacts it may read.", **NAME)] = None


class Problem(Shape):
    line: int
    message: str


class Checked(Shape):
    problems: list[Problem]
    plan: Plan
    cut: Cut


class PlanSummary(Shape):
    """`goal` is the first line of the plan's, and `params` holds its parameters' names."""

    name: str | None
    version: int | None
    shared_by: str | None
    goal: str
    params: list[str]
    cut: Cut

    @classmethod
    def of(cls, plan: planloom.Plan) -> Self:
        cut = Cuts()
        goal, params = cut("goal", plan.goal.partition("\n")[0], LINE), cut("params", list(plan.params), PARAGRAPH)
        return cls(
            name=plan.name, version=plan.version, shared_by=plan.shared_by, goal=goal, params=params, cut=cut.names
        )


class PlanPage(Page[PlanSummary]):
    """Some of the saved plans, which are `total` in all."""


@router.post("/check")
def check_plan(caller: FullKey, body: CheckBody) -> Checked:
    """What would stop a plan, as far as can be told without running it, and the plan as prose."""
    plan, cut = as_plan(body.source), Cuts()
    found = cut.first("problems", caller.engine.check(plan, thread=body.thread), MOST_ITEMS)
    problems = [Problem(line=each.line, message=cut("problems", each.message, PARAGRAPH)) for each in found]
    return Checked(problems=problems, plan=Plan.of(plan), cut=cut.names)


@router.get("/plans")
def list_plans(
    caller: AnyKey, name: Annotated[str | None, Query(**NAME)] = None, offset: Offset = 0, limit: Limit = 200
) -> PlanPage:
    """The latest version of each saved plan, shared ones too, by name. With `name`, only that one, if there is one."""
    plans = [plan for plan in caller.engine.plans.list() if name in (None, plan.name)]
    return PlanPage(**page_of(plans, PlanSummary.of, offset, limit))


@router.get("/plans/{name}")
def get_plan(caller: AnyKey, name: Id, version: Version = None) -> Plan:
    """A saved plan."""
    return Plan.of(caller.engine.plans.get(name, version=version))


@router.get("/plans/{name}/versions")
def list_plan_versions(caller: AnyKey, name: Id, offset: Offset = 0, limit: Limit = 200) -> PlanPage:
    """The newest first."""
    return PlanPage(**page_of(caller.engine.plans.history(name), PlanSummary.of, offset, limit))


@router.put("/plans/{name}")
def save_plan(caller: FullKey, name: Id, body: SaveBody) -> Plan:
    """Stores a new version, unless the latest is the same. A plan with problems is refused."""
    return Plan.of(caller.engine.plans.save(name, body.source))


@router.delete("/plans/{name}", status_code=204)
def delete_plan(caller: FullKey, name: Id) -> None:
    """Deletes every version. Past runs keep their own copy of the source."""
    caller.engine.plans.delete(name)
