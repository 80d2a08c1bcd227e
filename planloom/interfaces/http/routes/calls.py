"""The rows of a primitive's call, and a person's corrections to them."""

from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query
from pydantic import Field

from planloom.engine import internal
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.parameters import Id, Limit, Offset, page_of
from planloom.interfaces.http.shapes import BOOK, PAGE, PARAGRAPH, Body, Cut, Page, Shape

router = APIRouter(tags=["runs"])

_Like = Annotated[
    str | None,
    Query(max_length=1_000, description="Text to find among a match's candidates. If blank, the page's first input."),
]


def _candidate(index: str) -> Any:
    description = f"The candidate whose index is `{index}`. Only a match has it."
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Correction(Shape):
    id: str
    primitive: str
    instructions: str
    input: Any
    value: Any
    candidate: Any = _candidate("value")
    call_id: str
    row: int
    by: str | None
    created: datetime
    cut: Cut

    @classmethod
    def of(cls, correction: internal.Correction, size: int = PARAGRAPH) -> Self:
        fields, cut = vars(correction), Cuts()
        shown = {
            name: cut(name, fields.get(name), size, size) for name in ("instructions", "input", "value", "candidate")
        }
        return cls(**fields | shown, cut=cut.names)


class CorrectionPage(Page[Correction]):
    """Some of the corrections, which are `total` in all."""


class CallRow(Shape):
    """One row as its run had it. `answer` is null if the row or the call failed."""

    row: int
    input: Any
    answer: Any
    candidate: Any = _candidate("answer")
    error: str | None = Field(description="Why the plan got no answer for it.")
    corrected: bool
    learned: bool = Field(description="A classifier gave the label. Such rows come first, the least sure leading.")
    cut: Cut


class Candidate(Shape):
    index: int
    candidate: Any
    cut: Cut

    @classmethod
    def of(cls, index: int, candidate: Any) -> Self:
        cut = Cuts()
        return cls(index=index, candidate=cut("candidate", candidate, PARAGRAPH), cut=cut.names)


class CallRows(Page[CallRow]):
    primitive: str = Field(description="Its name, such as `classify`.")
    instructions: Any
    labels: list[str] | None = Field(description="What `classify` may answer.")
    corrections: dict[str, Correction] = Field(description="By row of this page, those that later runs will use.")
    allow_multiple: bool = Field(description="Whether an answer is a list of labels.")
    json_schema: Any = Field(description="What an answer of `extract` must fit.")
    closest: list[Candidate] | None = Field(
        None,
        description="With `like`, the candidates of a `match` that are spelled most like it.",
        exclude_if=lambda value: value is None,
    )
    cut: Cut


class CorrectBody(Body):
    value: Any = Field(description="One or more labels, a value that fits the schema, a summary, or a match's index.")
    row: int | None = Field(None, strict=True, ge=0, lt=2**31, description="From 0. A call of one row needs none.")


@router.get("/calls/{id}/rows")
def list_call_rows(caller: FullKey, id: Id, offset: Offset = 0, limit: Limit = 100, like: _Like = None) -> CallRows:
    """The inputs of a primitive's call, the answers that its plan received, and what may be answered."""
    arguments, rows = caller.internals.asked_in(id)
    items, part = [], rows[offset : offset + limit]
    standing = caller.internals.standing_corrections(arguments, part)
    for row, error in zip(part, caller.internals.row_errors(id, part), strict=True):
        cut = Cuts()
        given, answer = cut("input", row.input, PARAGRAPH), cut("answer", row.answer, 5 * PARAGRAPH, PARAGRAPH)
        shown = {"input": given, "answer": answer, "candidate": cut("candidate", vars(row).get("candidate"), PARAGRAPH)}
        marks = {"corrected": row.corrected, "learned": getattr(row, "learned", False)}
        items.append(CallRow(row=row.row, **shown, **marks, error=cut("error", error, PARAGRAPH), cut=cut.names))
    closest = None
    if like is not None and part:
        found = caller.internals.closest_candidates(arguments, like.strip() or part[0].input)
        closest = [Candidate.of(index, candidate) for index, candidate in found.items()]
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
        closest=closest,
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
