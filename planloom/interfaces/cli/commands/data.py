"""Looking at the sources directly, as a plan and the planner see them, and importing a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_rows
from planloom.interfaces.cli.terminal import Stream, counted, literal, shortened
from planloom.interfaces.cli.watcher import Watcher

if TYPE_CHECKING:
    from planloom.tools.catalog.records import TableInfo


@command("source")
def sql(
    cli: Invocation,
    query: Annotated[str, Argument(metavar="QUERY", help="One read-only query, in DuckDB's dialect.")],
) -> None:
    """Query the sources and the table artifacts.

    A file is NAME, a database's table is NAME.table, and an artifact is artifacts.identifier.
    """
    with Watcher(cli.terminal, cli.flags).watching("Querying"):
        rows = cli.engine.sql(query)
    cli.terminal.emit(rows)
    draw_rows(cli.terminal.out, rows)


@command("source")
def catalog(
    cli: Invocation,
    refresh: Annotated[bool, Option("--refresh", help="Read the sources again.")] = False,
) -> None:
    """Show the tables, columns and links that the planner knows."""
    with Watcher(cli.terminal, cli.flags).watching("Reading the sources"):
        known = cli.engine.catalog(refresh=refresh)
    terminal, out = cli.terminal, cli.terminal.out
    terminal.emit(known.to_dict())
    if not known.sources:
        terminal.note("No sources. Name one with --source NAME=PATH_OR_URL, or under [sources] in planloom.toml.")
    for source in known.sources:
        about = [source.kind, counted(len(source.tables), "table"), "writable" * source.writable, source.description]
        out.draw(literal(source.name, "bold cyan") + literal(f" ({', '.join(filter(None, about))})", "not bold"))
        if source.problem:
            terminal.warn(f"{source.name}: {source.problem}")
        for table in source.tables:
            _draw_table(out, table)
            if table.problem:
                terminal.warn(f"{table.sql_name}: {table.problem}")
        out.say()
    if known.relationships:
        out.say("Relationships", "bold cyan")
    for relationship in known.relationships:
        out.say(f"  {relationship.condition}")
    for warning in known.warnings:
        terminal.warn(warning)


def _draw_table(out: Stream, table: "TableInfo") -> None:
    size = "" if table.rows is None else f" ({counted(table.rows, 'row')})"
    out.say()
    out.draw(literal(table.sql_name, "bold") + literal(size, "not bold dim"))
    rows = [
        {
            "column": column.name,
            "type": column.type + (", key" if column.name in table.primary_key else ""),
            "examples": shortened(", ".join(map(str, column.values or column.samples)), 60),
        }
        for column in table.columns
    ]
    if rows:
        draw_rows(out, rows)


@command()
def import_artifact(
    cli: Invocation,
    identifier: Annotated[str, Argument(metavar="IDENTIFIER", help="The artifact's identifier.")],
    file: Annotated[str, Argument(metavar="FILE", help="A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file.")],
    title: Annotated[str | None, Option("--title", metavar="TEXT", help="The artifact's title.")] = None,
) -> None:
    """Store a file's table as an artifact of the workspace.

    One sheet of a workbook is book.xlsx#Sheet.
    """
    artifact = cli.engine.artifacts.put(identifier, Path(file), title=title)
    cli.terminal.emit(artifact.to_dict())
    rows = counted(artifact.row_count or 0, "row")
    cli.terminal.out.say(f"Imported {rows} as version {artifact.version} of {identifier}.")
