"""Saved plans and their versions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from planloom.interfaces.cli import views
from planloom.interfaces.cli.flags import SOURCES_AND_TOOLS
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_rows

if TYPE_CHECKING:
    from planloom import Plan
    from planloom.engine.internal import Param

Name = Annotated[str, Argument(metavar="NAME", help="The saved plan's name.")]


@command()
def list_plans(cli: Invocation) -> None:
    """List saved plans, with their parameters."""
    _draw_plans(cli, cli.engine.plans.list())


@command()
def show(
    cli: Invocation,
    name: Annotated[str, Argument(metavar="NAME[@VERSION]", help="The saved plan; by default its latest version.")],
) -> None:
    """Show a saved plan's parameters and source."""
    bare, _, version = name.rpartition("@")
    plans, out = cli.engine.plans, cli.terminal.out
    plan = plans.get(bare, version=int(version)) if bare and version.isdecimal() else plans.get(name)
    if cli.terminal.as_json:
        return cli.terminal.emit(plan.to_dict())
    # Only the source goes to stdout, so that it can be redirected to a file and edited.
    cli.terminal.note(f"{plan.name}, version {plan.version}" + (f", shared by {by}" if (by := _sharer(plan)) else ""))
    for param in plan.params.values():
        cli.terminal.note(f"  {_declaration(param)}  {param.description or ''}".rstrip())
    views.draw_plan(out, plan)


@command(*SOURCES_AND_TOOLS)
def save(cli: Invocation, name: Name, file: Annotated[Path, Argument(metavar="FILE", help="The plan's file.")]) -> None:
    """Check a plan, and save it as the next version of a name."""
    known = {(plan.name, plan.version) for plan in cli.engine.plans.list() if plan.shared_by is None}
    plan = cli.engine.plans.save(name, file)
    cli.terminal.emit(plan.to_dict())
    is_new = (name, plan.version) not in known
    said = f"Saved {name}, version {plan.version}." if is_new else f"{name} is unchanged, at version {plan.version}."
    views.draw_commands(cli.terminal.out, f"{said} To run it:", [cli.flags.run_command(name, plan)])


@command()
def history(cli: Invocation, name: Name) -> None:
    """List a saved plan's versions, latest first."""
    _draw_plans(cli, cli.engine.plans.history(name))


@command()
def delete(cli: Invocation, name: Name) -> None:
    """Delete every version of a saved plan. Its past runs stay."""
    cli.engine.plans.delete(name)
    cli.terminal.emit({"deleted": name})
    cli.terminal.out.say(f"Deleted the saved plan {name}.")


def _draw_plans(cli: Invocation, plans: list["Plan"]) -> None:
    if cli.terminal.as_json:
        return cli.terminal.emit([plan.to_dict() for plan in plans])
    if not plans:
        return cli.terminal.note("No saved plans. Save one with `planloom plans save NAME FILE`.")
    has_shared = any(plan.shared_by is not None for plan in plans)
    rows = [
        {
            "plan": plan.name,
            "version": plan.version,
            **({"shared by": _sharer(plan)} if has_shared else {}),
            "parameters": ", ".join(map(_declaration, plan.params.values())),
            "goal": plan.goal.partition("\n")[0],
        }
        for plan in plans
    ]
    draw_rows(cli.terminal.out, rows)


def _sharer(plan: "Plan") -> str | None:
    return "(the workspace)" if plan.shared_by == "" else plan.shared_by


def _declaration(param: "Param") -> str:
    typed = param.name if param.type is object else f"{param.name}: {param.type.__name__}"
    if param.choices:
        typed = (
            f"{param.name}: {' | '.join(repr(each) if isinstance(each, str) else str(each) for each in param.choices)}"
        )
    default = repr(param.default) if isinstance(param.default, str) else param.default
    return typed if param.required else f"{typed} = {default}"
