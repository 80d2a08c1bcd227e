"""Past questions, by thread."""

from typing import Annotated

from typer import Argument

from planloom.interfaces.cli import views
from planloom.interfaces.cli.flags import Limit
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.outcomes import status_label
from planloom.interfaces.cli.tables import draw_rows, local_time

ThreadId = Annotated[str, Argument(metavar="THREAD", help="The thread's id.")]


@command()
def list_threads(cli: Invocation, limit: Limit = 50) -> None:
    """List threads, latest first."""
    threads = cli.engine.threads.list(limit=limit)
    if cli.terminal.as_json:
        return cli.terminal.emit([thread.to_dict() for thread in threads])
    if not threads:
        return cli.terminal.note("No threads.")
    rows = [{"thread": thread.id, "updated": local_time(thread.updated), "title": thread.title} for thread in threads]
    draw_rows(cli.terminal.out, rows)
    if len(threads) == limit:
        cli.terminal.note(f"These are the latest {limit:,}. --limit shows more.")


@command()
def show(cli: Invocation, thread_id: ThreadId) -> None:
    """Show a thread's questions and answers."""
    thread, out = cli.engine.threads.get(thread_id), cli.terminal.out
    if cli.terminal.as_json:
        return cli.terminal.emit(thread.to_dict())
    if thread.shared_by is not None:
        owner = thread.shared_by or "the workspace's operator"
        out.say(f"Shared by {owner}, read-only. It shows the rows that {owner} can see.", "bold")
    for answer in thread.answers:
        out.say(f"> {answer.question}", "bold")
        views.draw_answer(out, answer, cli.flags)
        runs = "".join(f", run {run.id}" for run in answer.runs)
        out.say(f"Answer {answer.id}: {status_label(answer.status)}{runs}, {views.usage_summary(answer.usage)}", "dim")
        out.say()


@command()
def delete(cli: Invocation, thread_id: ThreadId) -> None:
    """Delete a thread, with its answers and artifacts."""
    cli.engine.threads.delete(thread_id)
    cli.terminal.emit({"deleted": thread_id})
    cli.terminal.out.say(f"Deleted thread {thread_id}.")
