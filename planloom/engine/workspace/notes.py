"""One owner's kept notes: rules that are taught once, and that the planner is given from then on."""

import builtins
from dataclasses import dataclass
from datetime import datetime

from planloom.engine.session import Scope
from planloom.errors import NotFoundError, UsageError
from planloom.storage import notes
from planloom.storage.notes import NoteRow


@dataclass(frozen=True)
class Note:
    """A definition or a rule, in a person's own words."""

    id: str
    text: str
    created: datetime


class Notes:
    def __init__(self, scope: Scope) -> None:
        self._database, self._owner = scope.store.database, scope.owner

    def add(self, text: str) -> Note:
        """Keeps a note. Adding the same words again gives back the note that has them."""
        if not isinstance(text, str) or not text.strip():
            raise UsageError('A note is text, and not empty, such as "Revenue leaves out refunded orders".')
        with self._database.write() as connection:
            return _note(notes.add(connection, self._owner, text.strip()))

    def list(self) -> builtins.list[Note]:
        """The newest first."""
        with self._database.read() as connection:
            return [_note(row) for row in notes.owned_by(connection, self._owner)]

    def delete(self, note_id: str) -> None:
        """Plans that were written under the note stay as they are."""
        with self._database.write() as connection:
            if not notes.remove(connection, self._owner, note_id):
                raise NotFoundError(f'No note "{note_id}". The list of notes gives their ids.')
        self._database.scrub()


def notes_of(scope: Scope) -> str:
    """The Engine's notes, then the kept ones from the oldest. Only a kept note's first line is unindented."""
    kept = ["\n  ".join(note.text.splitlines()) for note in reversed(Notes(scope).list())]
    return "\n".join([scope.notes.strip(), *kept]).strip()


def _note(row: NoteRow) -> Note:
    return Note(row.id, row.text, datetime.fromisoformat(row.created))
