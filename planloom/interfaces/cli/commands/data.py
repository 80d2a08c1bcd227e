"""Looking at the sources directly, as a plan and the planner see them."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_rows
from planloom.interfaces.cli.terminal import Stream, counted, literal
from planloom.interfaces.cli.watcher import Watcher
from planloom.text import shorten

if TYPE_CHECKING:
    from planloom.data.catalog import Catalog, ColumnInfo, TableInfo

_SLICE_CHARACTERS = 8000


@command("source", "role")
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


@command("source", "role")
def catalog(
    cli: Invocation,
    question: Annotated[
        str | None,
        Argument(metavar="[QUESTION]", help="Show what is relevant to this question, as the planner reads it."),
    ] = None,
    refresh: Annotated[bool, Option("--refresh", help="Read the sources again.")] = False,
) -> None:
    """Show the tables, columns and links that the planner knows."""
    from planloom.data.catalog import relevant

    with Watcher(cli.terminal, cli.flags).watching("Reading the sources"):
        known = cli.engine.catalog(refresh=refresh)
    terminal = cli.terminal
    if question is None:
        terminal.emit(known.to_dict())
        _draw_catalog(terminal.out, known)
    else:
        text = known.describe(question, _SLICE_CHARACTERS)
        tables = [table.sql_name for table in relevant(known, question)]
        terminal.emit({"question": question, "tables": tables, "description": text, "warnings": list(known.warnings)})
        for line in text.splitlines():
            terminal.out.say(line)
    if not known.sources:
        terminal.note("No sources. Name one with --source NAME=PATH_OR_URL, or under [sources] in planloom.toml.")
    for source in known.sources:
        for name, problem in [(source.name, source.problem), *((t.sql_name, t.problem) for t in source.tables)]:
            if problem:
                terminal.warn(f"{name}: {problem}")
    for warning in known.warnings:
        terminal.warn(warning)


def _draw_catalog(out: Stream, known: "Catalog") -> None:
    for source in known.sources:
        size = "can't be read" if source.problem else counted(len(source.tables), "table")
        about = [source.kind, size, "writable" * source.writable, source.description]
        out.draw(literal(source.name, "bold cyan") + literal(f" ({', '.join(filter(None, about))})", "not bold"))
        names, members = {table.sql_name for table in source.tables}, defaultdict(list)
        for table in source.tables:
            members[table.family].append(table.sql_name)
        for table in source.tables:
            if table.family not in names:
                _draw_table(out, table, members[table.sql_name])
        if source.skipped:
            out.say()
        for skipped in source.skipped:
            out.say(f"Not read: {skipped}", "yellow")
        out.say()
    if known.relationships:
        out.say("Relationships", "bold cyan")
    for relationship in known.relationships:
        out.say(f"  {relationship.condition} ({relationship.origin})")


def _traits(column: "ColumnInfo", is_key: bool) -> str:
    nulls = counted(column.nulls, "NULL") if column.nulls else ""
    cause = "" if column.text_because is None else f'because of "{shorten(column.text_because, 40)}"'
    return ", ".join(filter(None, [column.type, column.unit, "key" * is_key, nulls, cause]))


def _examples(column: "ColumnInfo") -> str:
    if column.range and not column.values:
        return " to ".join(map(str, column.range))
    return shorten(", ".join(map(str, column.values or column.samples)), 60)


def _draw_table(out: Stream, table: "TableInfo", members: list[str]) -> None:
    size = "" if table.row_count is None else f" ({counted(table.row_count, 'row')})"
    out.say()
    out.draw(literal(table.sql_name, "bold") + literal(size, "not bold dim"))
    if table.comment:
        out.say(table.comment)
    if table.sql:
        out.say(table.sql, "dim")
    if members:
        out.say(f"Its files are tables too: {', '.join(members)}", "dim")
    for note in table.notes:
        out.say(f"Note: {note}")
    for doubt in table.doubts:
        out.say(f"Doubt: {doubt}", "yellow")
    for advice in table._advice:
        out.say(f"Advice: {advice}", "yellow")
    has_comments = any(column.comment for column in table.columns)
    rows = [
        {
            "column": column.name,
            "type": _traits(column, column.name in table.primary_key),
            "examples": _examples(column),
            **({"comment": column.comment or ""} if has_comments else {}),
        }
        for column in table.columns
    ]
    if rows:
        draw_rows(out, rows)
