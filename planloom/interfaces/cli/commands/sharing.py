"""Giving work to other people: as a report, or by sharing a saved plan or a thread."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom.interfaces.cli.commands.plans import Name
from planloom.interfaces.cli.commands.threads import ThreadId
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_rows, local_time

if TYPE_CHECKING:
    from planloom.engine.internal import Share

_To = Annotated[str, Option("--to", metavar="ROLE|everyone", help="Who gets it.")]
_From = Annotated[str | None, Option("--from", metavar="ROLE|everyone", help="By default, all who have it.")]


@command()
def report(
    cli: Invocation,
    work_id: Annotated[str, Argument(metavar="RUN_OR_ANSWER", help="The id of a run or an answer.")],
    file: Annotated[Path, Argument(metavar="FILE", help="The file to write: .html or .xlsx.")],
) -> None:
    """Write a run or an answer as one page, or as one workbook."""
    written = cli.engine.report(work_id, file)
    cli.terminal.emit({"exported": work_id, "path": str(written)})
    cli.terminal.out.say(f"Wrote {written}.")


@command()
def list_shares(cli: Invocation) -> None:
    """List the plans and threads that you share, and those shared with you."""
    shares = cli.engine.shares()
    if cli.terminal.as_json:
        return cli.terminal.emit([each.to_dict() for each in shares])
    if not shares:
        return cli.terminal.note("Nothing is shared. See `planloom plans share` and `planloom threads share`.")
    rows = [
        {
            "kind": each.kind,
            "name": each.name,
            "owner": each.owner or "(the workspace)",
            "to": each.to,
            "since": local_time(each.created),
            "title": each.title if each.kind == "thread" else None,
        }
        for each in shares
    ]
    draw_rows(cli.terminal.out, rows)


@command()
def share_plan(cli: Invocation, name: Name, to: _To) -> None:
    """Let others read a saved plan, and run it with their own rights."""
    _say_shared(cli, cli.engine.plans.share(name, to))


@command()
def unshare_plan(cli: Invocation, name: Name, audience: _From = None) -> None:
    """Take a shared plan back."""
    cli.engine.plans.unshare(name, audience)
    _say_unshared(cli, name, audience)


@command()
def share_thread(cli: Invocation, thread_id: ThreadId, to: _To) -> None:
    """Let others read a thread. It shows them your rows."""
    _say_shared(cli, cli.engine.threads.share(thread_id, to))


@command()
def unshare_thread(cli: Invocation, thread_id: ThreadId, audience: _From = None) -> None:
    """Take a shared thread back."""
    cli.engine.threads.unshare(thread_id, audience)
    _say_unshared(cli, thread_id, audience)


def _say_shared(cli: Invocation, share: "Share") -> None:
    cli.terminal.emit(share.to_dict())
    cli.terminal.out.say(f"Shared {share.name}. {share.notice}")


def _say_unshared(cli: Invocation, name: str, audience: str | None) -> None:
    cli.terminal.emit({"unshared": name, "from": audience})
    cli.terminal.out.say(f"{name} is no longer shared{f' with {audience}' if audience else ''}.")
