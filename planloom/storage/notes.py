"""Rows of the kept notes. An owner has each text once."""

import hashlib
from typing import NamedTuple

import sqlalchemy as sa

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
        digest = hashlib.sha256(" ".join(text.split()).encode(errors="surrogatepass")).hexdigest()
        with self.database.write() as connection:
            if same := connection.execute(_ROWS.where(notes.c.owner == self.owner, notes.c.digest == digest)).first():
                return NoteRow(*same)
            row = NoteRow(new_id("note"), text, timestamp())
            connection.execute(notes.insert().values(**row._asdict(), owner=self.owner, digest=digest))
        return row

    def all(self) -> list[NoteRow]:
        """The newest first."""
        query = _ROWS.where(notes.c.owner == self.owner).order_by(notes.c.number.desc())
        return [NoteRow(*row) for row in self.database.rows(query)]

    def remove(self, note_id: str) -> bool:
        """Whether there was one."""
        return self.database.change(notes.delete().where(notes.c.owner == self.owner, notes.c.id == str(note_id))) > 0
