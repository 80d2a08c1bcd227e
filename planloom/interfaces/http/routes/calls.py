"""The rows of a primitive's call, and a person's corrections to them."""

from datetime import datetime
from typing import Any, Self

from fastapi import APIRouter
from pydantic import Field

from planloom.engine import internal
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.parameters import Id, Limit, Offset, page_of
from planloom.interfaces.http.shapes import BOOK, PAGE, PARAGRAPH, Body, Cut, Page, Shape

router = APIRouter(tags=["runs"])


class Correction(Shape):
    id: str
    primitive: str
    instructions: str
    input: Any
    value: Any
    call_id: str
    row: int
    by: str | None
    created: datetime
    cut: Cut

    @classmethod
    def of(cls, correction: internal.Correction, size: int = PARAGRAPH) -> Self:
        fields, cut = vars(correction), Cuts()
        shown = {name: cut(name, fields[name], size, size) for name in ("instructions", "input", "value")}
        return cls(**fields | shown, cut=cut.names)


class CorrectionPage(Page[Correction]):
    """Some of the corrections, which are `total` in all."""


class CallRow(Shape):
    """One row as its run had it. `answer` is null if the row or the call failed."""

    row: int
    input: Any
    answer: Any
    corrected: bool
    cut: Cut


class CallRows(Page[CallRow]):
    primitive: str = Field(description="Its name, such as `classify`.")
    instructions: Any
    labels: list[str] | None = Field(description="What `classify` may answer.")
    corrections: dict[str, Correction] = Field(description="By row of this page, those that later runs will use.")
    allow_multiple: bool = Field(description="Whether an answer is a list of labels.")
    json_schema: Any = Field(description="What an answer of `extract` must fit.")
    cut: Cut


class CorrectBody(Body):
    value: Any = Field(description="A label, a list of labels, a value that fits the schema, or a summary.")
    row: int | None = Field(None, strict=True, ge=0, lt=2**31, description="From 0. A call of one row needs none.")


@router.get("/calls/{id}/rows")
def list_call_rows(caller: FullKey, id: Id, offset: Offset = 0, limit: Limit = 100) -> CallRows:
    """The inputs of a primitive's call, the answers that its plan received, and what may be answered."""
    arguments, rows = caller.internals.asked_in(id)
    items, part = [], rows[offset : offset + limit]
    standing = caller.internals.standing_corrections(arguments, [row.input for row in part])
    for row in part:
        cut = Cuts()
        given, answer = cut("input", row.input, PARAGRAPH), cut("answer", row.answer, 5 * PARAGRAPH, PARAGRAPH)
        items.append(CallRow(row=row.row, input=given, answer=answer, corrected=row.corrected, cut=cut.names))
    # A call that failed may have any arguments at all.
    cut, given = Cuts(), arguments.get("categories")
    labels = [label for label in given if isinstance(label, str)] if isinstance(given, list | dict) else None
    return CallRows(
        items=items,
        offset=offset,
        total=len(rows),
        primitive=arguments.primitive.name,
        instructions=cut("instructions", arguments.get("instructions"), PAGE),
        labels=cut("labels", labels, BOOK, BOOK),
        corrections={str(row.row): Correction.of(each) for row, each in zip(part, standing, strict=True) if each},
        allow_multiple=arguments.get("allow_multiple") is True,
        json_schema=cut("json_schema", arguments.get("json_schema"), PAGE, PAGE),
        cut=cut.names,
    )


@router.post("/calls/{id}/correct")
def correct_call(caller: FullKey, id: Id, body: CorrectBody) -> Correction:
    """Fixes one answer. Later runs use it, and this one still replays as it was."""
    return Correction.of(caller.engine.correct(id, body.value, row=body.row, by=caller.name), PAGE)


@router.get("/corrections")
def list_corrections(caller: FullKey, offset: Offset = 0, limit: Limit = 100) -> CorrectionPage:
    """The newest first."""
    return CorrectionPage(**page_of(caller.engine.corrections.list(), Correction.of, offset, limit))


@router.delete("/corrections/{id}", status_code=204)
def delete_correction(caller: FullKey, id: Id) -> None:
    """Later runs go back to the model's answer."""
    caller.engine.corrections.delete(id)
