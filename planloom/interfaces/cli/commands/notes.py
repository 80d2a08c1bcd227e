"""Notes: the rules and terms that the planner is taught once."""

import textwrap
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from planloom.interfaces.cli.invocation import Invocation, command

if TYPE_CHECKING:
    from planloom.engine.internal import Note


@command()
def list_notes(cli: Invocation) -> None:
    """List the notes that have been kept."""
    notes = [_to_dict(note) for note in cli.engine.notes.list()]
    if cli.terminal.as_json:
        return cli.terminal.emit(notes)
    if not notes:
        return cli.terminal.note('No notes. Add one with `planloom notes add "TEXT"`.')
    # Not a table, which would cut a long rule short.
    for note in notes:
        cli.terminal.out.say(f"{note['id']}  {note['created']:%Y-%m-%d}", "dim")
        cli.terminal.out.say(textwrap.indent(note["text"], "  "))


@command()
def add(cli: Invocation, text: Annotated[str, Argument(metavar="TEXT", help="A rule, or what a term means.")]) -> None:
    """Keep a note, for the planner to read when it is relevant."""
    note = cli.engine.notes.add(text)
    cli.terminal.emit(_to_dict(note))
    cli.terminal.out.say(f"Kept as {note.id}.")


@command()
def delete(cli: Invocation, note_id: Annotated[str, Argument(metavar="NOTE", help="The note's id.")]) -> None:
    """Delete a note. Plans that were written with it stay as they are."""
    cli.engine.notes.delete(note_id)
    cli.terminal.emit({"deleted": note_id})
    cli.terminal.out.say(f"Deleted {note_id}.")


def _to_dict(note: "Note") -> dict[str, Any]:
    return {"id": note.id, "text": note.text, "created": note.created}
