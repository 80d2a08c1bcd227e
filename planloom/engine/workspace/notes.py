"""One owner's kept notes: rules that are taught once, and that the planner is given from then on."""

import builtins
from dataclasses import dataclass
from datetime import datetime

from planloom.errors import NotFoundError, UsageError
from planloom.storage import Repositories
from planloom.storage.notes import NoteRow


@dataclass(frozen=True)
class Note:
    """A definition or a rule, in a person's own words."""

    id: str
    text: str
    created: datetime


class Notes:
    def __init__(self, repos: Repositories) -> None:
        self._repos = repos

    def add(self, text: str) -> Note:
        """Keeps a note. Adding the same words again gives back the note that has them."""
        return _note(self._repos.notes.add(_checked(text)))

    def update(self, note_id: str, text: str) -> Note:
        """Changes a note's words. It keeps its id and its place in the list."""
        if (row := self._repos.notes.change(note_id, _checked(text))) is None:
            raise _not_found(note_id)
        self._repos.scrub()
        return _note(row)

    def list(self) -> builtins.list[Note]:
        """The newest first."""
        return [_note(row) for row in self._repos.notes.all()]

    def delete(self, note_id: str) -> None:
        """Plans that were written under the note stay as they are."""
        if not self._repos.notes.remove(note_id):
            raise _not_found(note_id)
        self._repos.scrub()


def _checked(text: object) -> str:
    if not isinstance(text, str) or not text.strip():
        raise UsageError('A note is text, and not empty, such as "Revenue leaves out refunded orders".')
    return text.strip()


def _not_found(note_id: str) -> NotFoundError:
    return NotFoundError(f'No note "{note_id}". The list of notes gives their ids.')


def _note(row: NoteRow) -> Note:
    return Note(row.id, row.text, datetime.fromisoformat(row.created))
