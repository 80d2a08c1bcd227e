"""Rows of the kept notes. An owner has each text once."""

import hashlib
from typing import NamedTuple

import sqlalchemy as sa

from planloom.errors import ConflictError
from planloom.storage.database import Repository, new_id, timestamp
from planloom.storage.schema import notes


class NoteRow(NamedTuple):
    id: str
    text: str
    created: str


_ROWS = sa.select(*(notes.c[name] for name in NoteRow._fields))


class NoteRepository(Repository):
    def add(self, text: str) -> NoteRow:
        """The new note, or the one that already has these words."""
        digest = _digest(text)
        with self.database.write() as connection:
            if same := connection.execute(_ROWS.where(notes.c.owner == self.owner, notes.c.digest == digest)).first():
                return NoteRow(*same)
            row = NoteRow(new_id("note"), text, timestamp())
            connection.execute(notes.insert().values(**row._asdict(), owner=self.owner, digest=digest))
        return row

    def change(self, note_id: str, text: str) -> NoteRow | None:
        """None if there is no such note."""
        owned, digest = notes.c.owner == self.owner, _digest(text)
        with self.database.write() as connection:
            if not (found := connection.execute(_ROWS.where(owned, notes.c.id == str(note_id))).first()):
                return None
            others = _ROWS.where(owned, notes.c.digest == digest, notes.c.id != found.id)
            if same := connection.execute(others).first():
                raise ConflictError(f"Another note, {same.id}, already has these words. Delete one of the two.")
            connection.execute(notes.update().where(owned, notes.c.id == found.id).values(text=text, digest=digest))
        return NoteRow(found.id, text, found.created)

    def all(self) -> list[NoteRow]:
        """The newest first."""
        query = _ROWS.where(notes.c.owner == self.owner).order_by(notes.c.number.desc())
        return [NoteRow(*row) for row in self.database.rows(query)]

    def remove(self, note_id: str) -> bool:
        """Whether there was one."""
        return self.database.change(notes.delete().where(notes.c.owner == self.owner, notes.c.id == str(note_id))) > 0


def _digest(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode(errors="surrogatepass")).hexdigest()
