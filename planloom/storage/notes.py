"""Rows of the kept notes. An owner has each text once."""

import hashlib
from typing import NamedTuple

import sqlalchemy as sa

from planloom.storage.database import new_id, timestamp
from planloom.storage.schema import notes


class NoteRow(NamedTuple):
    id: str
    text: str
    created: str


_ROWS = sa.select(*(notes.c[name] for name in NoteRow._fields))


def add(connection: sa.Connection, owner: str, text: str) -> NoteRow:
    """The new note, or the one that already has these words."""
    digest = hashlib.sha256(" ".join(text.split()).encode(errors="surrogatepass")).hexdigest()
    if same := connection.execute(_ROWS.where(notes.c.owner == owner, notes.c.digest == digest)).first():
        return NoteRow(*same)
    row = NoteRow(new_id("note"), text, timestamp())
    connection.execute(notes.insert().values(**row._asdict(), owner=owner, digest=digest))
    return row


def owned_by(connection: sa.Connection, owner: str) -> list[NoteRow]:
    """The newest first."""
    query = _ROWS.where(notes.c.owner == owner).order_by(notes.c.number.desc())
    return [NoteRow(*row) for row in connection.execute(query)]


def remove(connection: sa.Connection, owner: str, note_id: str) -> bool:
    """Whether there was one."""
    named = notes.c.id == str(note_id)
    return connection.execute(notes.delete().where(notes.c.owner == owner, named)).rowcount > 0
