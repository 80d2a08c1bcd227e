"""Notes: the rules and terms that an owner teaches the planner."""

from datetime import datetime
from typing import Self

from fastapi import APIRouter
from pydantic import Field

from planloom.engine import internal
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.parameters import Id, Limit, Offset, page_of
from planloom.interfaces.http.shapes import PAGE, Body, Cut, Page, Shape

router = APIRouter(tags=["notes"])


class NoteBody(Body):
    text: str = Field(max_length=PAGE, description="A rule, or what a term means.")


class Note(Shape):
    id: str
    text: str
    created: datetime
    cut: Cut

    @classmethod
    def of(cls, note: internal.Note) -> Self:
        cut = Cuts()
        return cls(id=note.id, text=cut("text", note.text, PAGE), created=note.created, cut=cut.names)


class NotePage(Page[Note]):
    """Some of the owner's notes, which are `total` in all."""

    shared: str = Field(description="The workspace's own notes, which every owner's planner reads. No route sets them.")
    cut: Cut


@router.get("/notes")
def list_notes(caller: FullKey, offset: Offset = 0, limit: Limit = 200) -> NotePage:
    """The newest first."""
    cut = Cuts()
    shared = cut("shared", caller.internals.shared_notes, PAGE)
    return NotePage(**page_of(caller.engine.notes.list(), Note.of, offset, limit), shared=shared, cut=cut.names)


@router.post("/notes")
def add_note(caller: FullKey, body: NoteBody) -> Note:
    """Keeps a note. The same words again give the note that has them."""
    return Note.of(caller.engine.notes.add(body.text))


@router.put("/notes/{id}")
def update_note(caller: FullKey, id: Id, body: NoteBody) -> Note:
    """Changes its words. It is a 409 if another note has them."""
    return Note.of(caller.engine.notes.update(id, body.text))


@router.delete("/notes/{id}", status_code=204)
def delete_note(caller: FullKey, id: Id) -> None:
    """Plans that were written under it stay as they are."""
    caller.engine.notes.delete(id)
