"""The server's stored keys. Without --owner, `list` and `revoke` reach every owner's."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from planloom.errors import UsageError
from planloom.interfaces.cli import views
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_rows, local_time

if TYPE_CHECKING:
    from planloom.engine.internal import Key

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@command()
def list_keys(cli: Invocation) -> None:
    """List keys, newest first: every owner's, or those of --owner."""
    from planloom.engine.internal import Internals

    found = [_described(key) for key in Internals(cli.engine).keys.find(cli.flags.owner)]
    if cli.terminal.as_json:
        return cli.terminal.emit(found)
    if not found:
        return cli.terminal.note("No keys. Make one with `planloom keys create NAME`.")
    rows = [
        {
            "key": key["id"],
            "name": "(single sign-on)" if key["single_sign_on"] else key["name"],
            "owner": key["owner"] or "(the workspace)",
            "role": key["role"],
            "reach": "saved plans" if key["saved_plans_only"] else "full",
            "made": local_time(key["created"]),
            "expires": key["expires"] and local_time(key["expires"]),
            "revoked": key["revoked"] and local_time(key["revoked"]),
        }
        for key in found
    ]
    draw_rows(cli.terminal.out, rows)


@command("role")
def create(
    cli: Invocation,
    name: Annotated[
        str | None, Argument(metavar="NAME", help="Who holds it. Their approvals are recorded under this name.")
    ] = None,
    saved_plans_only: Annotated[
        bool, Option("--saved-plans-only", help="Let it do nothing but run saved plans and read those runs.")
    ] = False,
    expires: Annotated[
        str | None,
        Option("--expires", metavar="WHEN", help="When it stops working: after 90d, 12h or 30m, or at a date or time."),
    ] = None,
) -> None:
    """Make a key for --owner, or for the workspace's own records. It is shown only once.

    NAME is the owner's if it is left out. With --role and no --owner, NAME is the owner too.
    """
    from planloom.engine.internal import Internals

    if (name := cli.flags.owner if name is None else name) is None:
        raise UsageError("Say who holds the key: `planloom keys create NAME`.")
    end = None if expires is None else _moment(expires)
    if cli.flags.role is not None and cli.flags.owner is None:
        cli.flags = replace(cli.flags, owner=name)
        cli.terminal.note(f'Its owner is "{name}". Give all of one person\'s keys the same --owner.')
    internals = Internals(cli.engine)
    caller = internals.caller
    key, secret = internals.keys.create(
        caller.owner, name, saved_plans_only=saved_plans_only, role=caller.role, expires=end
    )
    cli.warn_without_role("key")
    if caller.role and (lack := internals.context_notice(caller.role)):
        cli.terminal.warn(lack)
    if cli.terminal.as_json:
        return cli.terminal.emit({**_described(key), "key": secret})
    # The key is alone on standard output, for KEY=$(planloom keys create NAME).
    cli.terminal.out.say(secret)
    whose = f'the records of "{key.owner}"' if key.owner else "the workspace's own records"
    until = f", until {local_time(end)}" if end else ""
    said = f"Copy this key now: it can't be shown again. It is for {whose}{until}. To revoke it:"
    views.draw_commands(cli.terminal.err, said, [cli.flags.command("keys", "revoke", key.id)])


@command()
def revoke(
    cli: Invocation, key_id: Annotated[str, Argument(metavar="KEY_ID", help="The key's id, from `keys list`.")]
) -> None:
    """Revoke a key and end its sessions, at once, on every running server."""
    from planloom.engine.internal import Internals

    key = Internals(cli.engine).keys.revoke(cli.flags.owner, key_id)
    cli.terminal.emit(_described(key))
    cli.terminal.out.say(f'Revoked {key.id}, the key of "{key.name}".')


@command()
def readmit(
    cli: Invocation, key_id: Annotated[str, Argument(metavar="KEY_ID", help="Their id, from `keys list`.")]
) -> None:
    """Let a person who was revoked use single sign-on again."""
    from planloom.engine.internal import Internals

    key = Internals(cli.engine).keys.readmit_person(cli.flags.owner, key_id)
    cli.terminal.emit(_described(key))
    cli.terminal.out.say(f'"{key.owner}" can sign in again.')


def _moment(when: str) -> datetime:
    """A date means its first moment. With no offset, it is in this machine's time zone, as the list is."""
    now = datetime.now(UTC)
    try:
        if span := re.fullmatch(r"([0-9]+) ?([smhdw])", when.strip()):
            moment = now + timedelta(**{_UNITS[span[2]]: int(span[1])})
        else:
            moment = datetime.fromisoformat(when.strip()).astimezone(UTC)
        moment.astimezone()  # The list has to show it.
    except (ValueError, OverflowError):
        raise UsageError(
            f'--expires is a span such as 90d, 12h or 30m, or a time such as 2030-01-31T18:00Z, not "{when}".'
        ) from None
    if moment <= now:
        raise UsageError(f"--expires {when} is not in the future, so the key would never work.")
    return moment


def _described(key: "Key") -> dict[str, Any]:
    moments = {name: vars(key)[name] for name in ("created", "revoked", "expires")}
    return vars(key) | {name: text and datetime.fromisoformat(text) for name, text in moments.items()}
