"""Schedules. Without --owner, `list`, `show` and `delete` reach every owner's."""

from collections import Counter
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from planloom.interfaces.cli.flags import pairs
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_fields
from planloom.interfaces.cli.terminal import counted

if TYPE_CHECKING:
    from planloom.engine.internal import Actions, Delivery, Occurrence, Schedule

Id = Annotated[str, Argument(metavar="SCHEDULE", help="The schedule's id.")]


@command("actions", "role")
def add(
    cli: Invocation,
    plan: Annotated[str, Argument(metavar="NAME[@VERSION]", help="A saved plan; by default its latest version.")],
    cron: Annotated[str, Option("--cron", metavar="EXPRESSION", help='When: "0 7 * * MON" is Mondays at 7:00.')],
    timezone: Annotated[
        str | None, Option("--timezone", metavar="ZONE", help="Such as Europe/Paris. By default, the setting.")
    ] = None,
    param: Annotated[list[str] | None, Option("--param", metavar="NAME=VALUE", help="A parameter. Repeatable.")] = None,
    to: Annotated[
        list[str] | None, Option("--to", metavar="DESTINATION", help="A name in [destinations]. Repeatable.")
    ] = None,
    only_alerts: Annotated[
        bool, Option("--only-alerts", help="Send a run that succeeds only if it raised an alert.")
    ] = False,
) -> None:
    """Have `planloom serve` run a saved plan at set times, and send its report."""
    name, _, version = plan.rpartition("@")
    is_pinned = bool(name) and version.isdecimal()
    schedule = cli.engine.schedules.add(
        name if is_pinned else plan,
        cron,
        timezone=timezone,
        params=pairs("--param", "NAME=VALUE", param),
        to=to or (),
        only_alerts=only_alerts,
        version=int(version) if is_pinned else None,
        actions=cast("Actions | None", cli.flags.actions),
    )
    cli.terminal.emit(schedule.to_dict())
    cli.terminal.out.say(f"Added {schedule.id}. It is first due at {_time(schedule.next_due)}.")
    if cli.flags.owner:
        cli.warn_without_role("schedule")
    if schedule.actions == "allow":
        cli.terminal.warn("--actions can't loosen the server's setting. To let an action go ahead, use [approvals].")
    cli.terminal.note("It runs while `planloom serve` is running on this workspace.")


@command()
def list_schedules(cli: Invocation) -> None:
    """List schedules, with their last run and any message that failed: every owner's, or those of --owner."""
    found = cli.engine.schedules.list()
    if cli.terminal.as_json:
        return cli.terminal.emit([each.to_dict() for each in found])
    if not found:
        return cli.terminal.note('No schedules. Add one with `planloom schedules add NAME --cron "0 7 * * *"`.')
    # Not a table, which would cut the reason for a failure short.
    for schedule in found:
        troubled = (each for past in schedule.history[1:] for each in past.deliveries if each.status != "superseded")
        earlier = Counter(_delivery(each) for each in troubled if each.error)
        lines = "\n".join(line if count == 1 else f"{line} ({count} times)" for line, count in earlier.items())
        last = "".join(map(_occurrence, schedule.history[:1]))
        draw_fields(cli.terminal.out, {**_fields(schedule), "last": last, "earlier": lines})
        cli.terminal.out.say()


@command()
def show(cli: Invocation, schedule_id: Id) -> None:
    """Show a schedule's latest runs, and what became of each message."""
    schedule = cli.engine.schedules.get(schedule_id)
    if cli.terminal.as_json:
        return cli.terminal.emit(schedule.to_dict())
    draw_fields(cli.terminal.out, {**_fields(schedule), "history": "\n".join(map(_occurrence, schedule.history))})


@command()
def delete(cli: Invocation, schedule_id: Id) -> None:
    """Delete a schedule, with any message that it has yet to send. Its runs stay."""
    cli.engine.schedules.delete(schedule_id)
    cli.terminal.emit({"deleted": schedule_id})
    cli.terminal.out.say(f"Deleted {schedule_id}.")


def _fields(schedule: "Schedule") -> dict[str, str | None]:
    return {
        "schedule": schedule.id,
        "owner": schedule.owner + (f" ({schedule.role})" if schedule.role else ""),
        "plan": schedule.plan + (f"@{schedule.version}" if schedule.version else ""),
        "params": ", ".join(f"{name}={value}" for name, value in schedule.params.items()),
        "actions": schedule.actions,
        "when": f"{schedule.cron} in {schedule.timezone}",
        "to": ", ".join(schedule.to) + (", only alerts and trouble" if schedule.only_alerts else ""),
        "next": _time(schedule.next_due),
    }


def _occurrence(past: "Occurrence") -> str:
    missed = past.missed and f"after {counted(past.missed, 'missed time')}"
    head = "  ".join(each for each in (_time(past.due), past.status.replace("_", " "), past.run_id, missed) if each)
    return "\n  ".join([head, *filter(None, [past.error]), *map(_delivery, past.deliveries)])


def _delivery(delivery: "Delivery") -> str:
    line = f"{delivery.event} to {delivery.destination}: "
    if not delivery.error or delivery.status == "superseded":
        return line + delivery.status
    retry = f" The next is at {_time(delivery.next_attempt)}." if delivery.next_attempt else " It is given up."
    return f"{line}failed after {counted(delivery.attempts, 'attempt')}. {delivery.error}{retry}"


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M %Z}" if moment else "never"
