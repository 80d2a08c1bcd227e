"""Runs an edited plan, or the same plan with other parameters, in the place of an earlier run."""

from collections.abc import Mapping
from typing import Any

from planloom.engine.execution import runner
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.options import OnEvent, Options
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.storage.runs import RunRow
from planloom.values import decode


def amend_run(
    session: Session,
    amended: RunRow,
    run_id: str,
    source: str | None,
    params: Mapping[str, Any],
    on_event: OnEvent | None,
) -> Run:
    config = RunConfig(**amended.terms)
    session = session.resuming(config.access, amended.id)
    plan, values = amended_run(amended, source, params)
    options = Options(session.tightened(config.actions), config.timezone, config.cache, on_event=on_event)
    thread, intent = amended.thread, amended.intent
    return runner.start(
        session, plan, options, run_id=run_id, params=values, thread=thread, intent=intent, amends=amended.id
    )


def amended_run(row: RunRow, source: str | None, params: Mapping[str, Any]) -> tuple[Plan, dict[str, Any]]:
    config = RunConfig(**row.terms)
    return amended(
        Plan(row.source, name=config.plan_name, version=config.plan_version), decode(row.params), source, params
    )


def amended(
    plan: Plan, values: Mapping[str, Any], source: str | None, params: Mapping[str, Any]
) -> tuple[Plan, dict[str, Any]]:
    """The new plan and its parameters. A value holds until another is given, or the edit declares it differently."""
    new = plan if source in (None, plan.source) else Plan(str(source))
    kept = {}
    for name, value in values.items():
        before, after = plan.params.get(name), new.params.get(name)
        is_alike = before and after and (before.default, before.type) == (after.default, after.type)
        if is_alike and after and (not after.choices or value in after.choices):
            kept[name] = value
    return new, runner.checked_params(new, {**kept, **params})
