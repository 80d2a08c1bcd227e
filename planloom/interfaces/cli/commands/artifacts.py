"""Stored artifacts. A question's belong to its thread, so with no thread named the latest threads are looked in too."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom.errors import NotFoundError, UsageError, suggest
from planloom.interfaces.cli import views
from planloom.interfaces.cli.flags import THREAD
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import SCREEN_ROWS, draw_rows, local_time
from planloom.interfaces.cli.terminal import counted

if TYPE_CHECKING:
    from planloom import Artifact

Identifier = Annotated[str, Argument(metavar="IDENTIFIER", help="The artifact's identifier.")]
File = Annotated[Path, Argument(metavar="FILE", help="The file to write. One that exists is replaced.")]
Version = Annotated[int | None, Option("--version", metavar="N", help="Only this version.")]
FromRun = Annotated[str | None, Option("--run", metavar="RUN", help="The version that this run stored.")]


@command(*THREAD)
def list_artifacts(cli: Invocation) -> None:
    """List artifacts, newest first.

    With no thread named, those of the workspace and of the latest thread.
    """
    places = [cli.thread] if cli.thread else [None, *(thread.id for thread in cli.engine.threads.list(limit=1))]
    found = [artifact for place in places for artifact in cli.engine.artifacts.list(thread=place)]
    found.sort(key=lambda artifact: artifact.created, reverse=True)
    cli.terminal.emit([artifact.to_dict() for artifact in found])
    if not found:
        return cli.terminal.note("No artifacts.")
    rows = [
        {
            "identifier": artifact.identifier,
            "version": artifact.version,
            "kind": artifact.kind,
            "rows": artifact.row_count,
            "in": artifact.thread or "workspace",
            "title": artifact.title,
            "stored": local_time(artifact.created),
        }
        for artifact in found
    ]
    draw_rows(cli.terminal.out, rows)


@command(*THREAD)
def show(cli: Invocation, identifier: Identifier, version: Version = None) -> None:
    """Show an artifact.

    With no thread named, it is the workspace's or that of the latest thread that has one, whichever is newer.
    """
    artifact = _find(cli, identifier, version)
    if artifact.thread and not cli.thread:
        keep = cli.flags.command("artifacts", "keep", identifier)
        cli.terminal.note(f"From thread {artifact.thread}. To keep it for the workspace: {keep}")
    if cli.terminal.as_json:
        return cli.terminal.emit({**artifact.to_dict(), "rows": None if artifact.kind == "text" else artifact.rows()})
    out = cli.terminal.out
    views.draw_artifact(out, artifact, cli.flags, SCREEN_ROWS if out.is_terminal else artifact.row_count or 0)


@command()
def import_artifact(
    cli: Invocation,
    identifier: Identifier,
    file: Annotated[str, Argument(metavar="FILE", help="A CSV, JSON, Parquet or workbook file, packed or not.")],
    title: Annotated[str | None, Option("--title", metavar="TEXT", help="The artifact's title.")] = None,
) -> None:
    """Store a file's table as an artifact of the workspace.

    One sheet of a workbook is book.xlsx#Sheet, and likewise one table of a zip or CSV file that has several.
    """
    artifact = cli.engine.artifacts.put(identifier, Path(file), title=title)
    cli.terminal.emit(artifact.to_dict())
    rows = counted(artifact.row_count or 0, "row")
    cli.terminal.out.say(f"Imported {rows} as version {artifact.version} of {identifier}.")


@command(*THREAD)
def export(
    cli: Invocation,
    identifier: Identifier,
    file: File,
    version: Version = None,
    run: FromRun = None,
    excel: Annotated[bool, Option("--excel", help="Write a .csv file for Excel to open.")] = False,
    decimal: Annotated[
        str, Option("--decimal", metavar="MARK", help="With --excel. A comma gives semicolons too.")
    ] = ".",
) -> None:
    """Write an artifact to a file.

    A table goes as .csv, .json, .jsonl, .parquet or .xlsx, by the suffix, and a chart as .svg, .png or .json.
    The artifact is found as by `show`.
    """
    if run is not None and (version is not None or cli.thread):
        raise UsageError("--run names one version already. Leave out --version, --thread and --continue.")
    artifact = _find(cli, identifier, version) if run is None else _stored_by(cli, run, identifier)
    path = artifact.export(file, excel=excel, decimal=decimal)
    cli.terminal.emit({"exported": identifier, "version": artifact.version, "path": str(path)})
    origin = f" from thread {artifact.thread}" if artifact.thread else ""
    cli.terminal.out.say(f"Exported version {artifact.version} of {identifier}{origin} to {path}.")


@command(*THREAD)
def keep(cli: Invocation, identifier: Identifier, version: Version = None) -> None:
    """Copy a thread's artifact to the workspace.

    Every plan can then read it. With no thread named, it comes from the latest thread that has one.
    """
    thread = cli.thread
    if not thread and (latest := _in_latest_thread(cli, identifier)):
        thread = latest.thread
    artifact = cli.engine.artifacts.get(identifier, version=version, thread=thread)
    if artifact.thread:
        kept = cli.engine.artifacts.put(identifier, artifact)
        cli.terminal.out.say(f"Kept {identifier} from thread {thread} as the workspace's version {kept.version}.")
    else:
        kept = artifact
        cli.terminal.out.say(f"{identifier} is already the workspace's.")
    cli.terminal.emit(kept.to_dict())


@command(*THREAD)
def lineage(cli: Invocation, identifier: Identifier, version: Version = None) -> None:
    """Trace an artifact back to its sources.

    With no thread named, it is the workspace's or that of the latest thread that has one, whichever is newer.
    """
    thread = cli.thread or _newest_thread(cli, identifier)
    found = cli.engine.artifacts.lineage(identifier, version=version, thread=thread)
    cli.terminal.emit(found.to_dict())
    cli.terminal.out.write(f"{found}\n")


@command(*THREAD)
def delete(cli: Invocation, identifier: Identifier, version: Version = None) -> None:
    """Delete every version of an artifact, or one."""
    cli.engine.artifacts.delete(identifier, version=version, thread=cli.thread)
    cli.terminal.emit({"deleted": identifier, "version": version})
    cli.terminal.out.say(f"Deleted {f'version {version} of ' if version else ''}{identifier}.")


def _find(cli: Invocation, identifier: str, version: int | None) -> "Artifact":
    return cli.engine.artifacts.get(identifier, version=version, thread=cli.thread or _newest_thread(cli, identifier))


def _stored_by(cli: Invocation, run_id: str, identifier: str) -> "Artifact":
    stored = cli.engine.runs.get(run_id).raise_for_status().artifacts
    if identifier not in stored:
        hint = suggest(identifier, stored) or f" It stored: {', '.join(stored) or 'none'}."
        raise NotFoundError(f'{run_id} stored no artifact "{identifier}".{hint}')
    return stored[identifier]


def _newest_thread(cli: Invocation, identifier: str) -> str | None:
    """The thread to look in, or None for the workspace."""
    if (in_thread := _in_latest_thread(cli, identifier)) is None:
        return None
    with suppress(NotFoundError):
        if cli.engine.artifacts.get(identifier).created >= in_thread.created:
            return None
    return in_thread.thread


def _in_latest_thread(cli: Invocation, identifier: str) -> "Artifact | None":
    stored = (
        artifact for thread in cli.engine.threads.list() for artifact in cli.engine.artifacts.list(thread=thread.id)
    )
    return next((artifact for artifact in stored if artifact.identifier == identifier), None)
