"""Tables, texts and charts."""

from datetime import datetime
from typing import Any, Self

import planloom
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.shapes.base import BOOK, LINE, PARAGRAPH, Cut, Shape

_MOST_ARTIFACTS = _MOST_COLUMNS = 1000


class Column(Shape):
    """`type` is in Python's words, such as `int`, `Decimal` or `list[str]`."""

    name: str
    type: str


class ArtifactSummary(Shape):
    """`kind` is `table`, `text` or `chart`. One with no `version` was never published: select it by its run."""

    identifier: str
    title: str
    kind: str
    version: int | None
    digest: str
    run_id: str | None
    thread: str | None
    created: datetime
    row_count: int | None
    cut: Cut

    @classmethod
    def of(cls, artifact: planloom.Artifact) -> Self:
        return cls(**_artifact_fields(artifact, cut := Cuts(), LINE), cut=cut.names)


class Artifact(ArtifactSummary):
    """`text` is a text's, and `spec` a chart's Vega-Lite spec without its data."""

    columns: list[Column]
    text: str | None
    spec: dict[str, Any] | None

    @classmethod
    def of(cls, artifact: planloom.Artifact) -> Self:
        cut = Cuts()
        columns = cut.first("columns", list(artifact.columns.items()), _MOST_COLUMNS)
        return cls(
            **_artifact_fields(artifact, cut, PARAGRAPH),
            columns=[Column(name=cut("columns", name, PARAGRAPH), type=kind) for name, kind in columns],
            text=cut("text", artifact.text, BOOK),
            spec=cut("spec", artifact.spec, BOOK, BOOK),
            cut=cut.names,
        )


def _artifact_fields(artifact: planloom.Artifact, cut: Cuts, size: int) -> dict[str, Any]:
    names = ("identifier", "kind", "version", "digest", "run_id", "thread", "created", "row_count")
    return {name: getattr(artifact, name) for name in names} | {"title": cut("title", artifact.title, size)}


def summaries(artifacts: dict[str, planloom.Artifact], cut: Cuts) -> dict[str, ArtifactSummary]:
    kept = cut.first("artifacts", list(artifacts.items()), _MOST_ARTIFACTS)
    return {identifier: ArtifactSummary.of(artifact) for identifier, artifact in kept}
