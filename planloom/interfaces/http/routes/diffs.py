"""What changed from one run to another."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter
from pydantic import Field

from planloom.engine.internal import diff_records as records
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.parameters import Id
from planloom.interfaces.http.shapes import LINE, PAGE, PARAGRAPH, Cut, Shape

router = APIRouter(tags=["runs"])

_MOST_ARTIFACTS = 50


class RowChange(Shape):
    """`before` and `after` hold only the cells that differ."""

    key: dict[str, Any]
    before: dict[str, Any]
    after: dict[str, Any]


class TableDiff(Shape):
    """Counts are exact, and rows are samples. With no `key`, no row counts as changed."""

    key: list[str]
    added: int
    removed: int
    changed: int
    reordered: bool
    added_sample: list[dict[str, Any]]
    removed_sample: list[dict[str, Any]]
    changed_sample: list[RowChange]
    columns_added: list[str]
    columns_removed: list[str]
    columns_retyped: dict[str, list[str]]
    columns_reordered: bool


class ArtifactDiff(Shape):
    """`change` is `added`, `removed`, `changed` or `unchanged`. `note` says why contents were not compared."""

    change: str
    table: TableDiff | None
    text: str
    note: str


class Cause(Shape):
    """`line` and `call_id` are of the second run."""

    evidence: str
    line: int | None
    call_id: str | None


class RunDiff(Shape):
    """From run `a` to run `b`. `status` and `errors` give each run's."""

    a: str
    b: str
    identical: bool
    status: tuple[str, str]
    errors: tuple[str | None, str | None]
    output: str = Field(description="A unified diff of what they printed.")
    calls: str
    artifacts: dict[str, ArtifactDiff]
    causes: dict[str, Cause] = Field(description="By `code`, `parameters`, `data`, `model`, `clock` or `seed`.")
    cut: Cut


@router.get("/runs/{id}/diff/{other}")
def diff_runs(caller: FullKey, id: Id, other: Id) -> RunDiff:
    """What changed from this run to the other, and what caused it."""
    diff, cut = caller.engine.runs.diff(id, other), Cuts()
    changed_first = sorted(diff.artifacts.items(), key=lambda item: item[1].change == "unchanged")
    artifacts = cut.first("artifacts", changed_first, _MOST_ARTIFACTS)
    return RunDiff(
        a=diff.a,
        b=diff.b,
        identical=diff.identical,
        status=diff.status,
        errors=(cut("errors", diff.errors[0], PARAGRAPH), cut("errors", diff.errors[1], PARAGRAPH)),
        output=cut("output", diff.output, PAGE),
        calls=cut("calls", diff.calls, PAGE),
        artifacts={name: _artifact(each, cut) for name, each in artifacts},
        causes={
            name: Cause(evidence=cut("causes", cause.evidence, PAGE), line=cause.line, call_id=cause.call_id)
            for name, cause in diff.causes.items()
        },
        cut=cut.names,
    )


def _artifact(diff: records.ArtifactDiff, cut: Cuts) -> ArtifactDiff:
    def row(cells: records.Row) -> Any:
        return cut("artifacts", {name: cut("artifacts", cell, LINE) for name, cell in cells.items()}, PARAGRAPH)

    table = None
    if diff.table:
        fields = asdict(diff.table)
        added, removed = ([row(cells) for cells in fields.pop(name)] for name in ("added_sample", "removed_sample"))
        changes = [{part: row(cells) for part, cells in change.items()} for change in fields.pop("changed_sample")]
        rest = {name: cut("artifacts", value, PARAGRAPH) for name, value in fields.items()}
        changed = [RowChange(**change) for change in changes]
        table = TableDiff(**rest, added_sample=added, removed_sample=removed, changed_sample=changed)
    return ArtifactDiff(change=diff.change, table=table, text=cut("artifacts", diff.text, PAGE), note=diff.note)
