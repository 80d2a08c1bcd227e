"""Artifacts: which there are, their versions, and where each came from."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from planloom.errors import ConflictError
from planloom.interfaces.http.auth import AnyKey, FullKey
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.parameters import (
    NAME,
    Id,
    InThread,
    Limit,
    Offset,
    Selected,
    SelectedToRead,
    page_of,
)
from planloom.interfaces.http.shapes import PAGE, PARAGRAPH, Artifact, ArtifactSummary, Cut, Page, Shape

router = APIRouter(tags=["artifacts"])

_MOST_VERSIONS, _MOST_INPUTS = 500, 1000


class LineageInput(Shape):
    """Like calls that came before a store. `artifacts` holds the ids of the versions that they read."""

    name: str
    kind: str
    line: int | None
    sql: str | None
    tables: list[str]
    artifacts: list[str]
    count: int


class LineageVersion(Shape):
    """`origin` is `run`, `copy` (of the version `copy_of`), `import`, `deleted_run` or `deleted`."""

    id: str
    identifier: str
    version: int | None
    thread: str | None
    origin: str
    run_id: str | None
    copy_of: str | None
    inputs: list[LineageInput]


class Lineage(Shape):
    versions: list[LineageVersion] = Field(description="The one asked about, then each that it came from, once.")
    tables: list[str] = Field(description="Every source table that was reached.")
    cut: Cut


class ArtifactPage(Page[ArtifactSummary]):
    """Some of the artifacts, which are `total` in all."""


@router.get("/artifacts")
def list_artifacts(
    caller: FullKey,
    thread: InThread = None,
    identifier: Annotated[str | None, Query(**NAME, description="Only this one.")] = None,
    offset: Offset = 0,
    limit: Limit = 200,
) -> ArtifactPage:
    """The latest version of each of the workspace's artifacts, or of a thread's. The newest comes first."""
    found = [each for each in caller.engine.artifacts.list(thread=thread) if identifier in (None, each.identifier)]
    return ArtifactPage(**page_of(found, ArtifactSummary.of, offset, limit))


@router.get("/artifacts/{identifier}")
def get_artifact(caller: AnyKey, identifier: Id, selector: SelectedToRead) -> Artifact:
    """An artifact's description, with a text's text and a chart's spec."""
    return Artifact.of(selector.find(caller, identifier))


@router.delete("/artifacts/{identifier}", status_code=204)
def delete_artifact(caller: FullKey, identifier: Id, selector: Selected) -> None:
    """Deletes every version, or the one that `version` or `run` selects."""
    version, thread = selector.version, selector.thread
    if selector.run is not None:
        found = selector.find(caller, identifier)
        if found.version is None:
            raise ConflictError(f'"{identifier}" was never published, so it goes with its run. Delete {selector.run}.')
        version, thread = found.version, found.thread
    caller.engine.artifacts.delete(identifier, version=version, thread=thread)


@router.get("/artifacts/{identifier}/versions")
def list_artifact_versions(
    caller: FullKey, identifier: Id, selector: Selected, offset: Offset = 0, limit: Limit = 200
) -> ArtifactPage:
    """The published versions of this name, where the selected one lives. The newest comes first."""
    versions = caller.engine.artifacts._history(selector.find(caller, identifier))
    return ArtifactPage(**page_of(versions, ArtifactSummary.of, offset, limit))


@router.get("/artifacts/{identifier}/lineage")
def get_lineage(caller: FullKey, identifier: Id, selector: Selected) -> Lineage:
    """Where a version came from: back through runs, queries and earlier artifacts to the sources."""
    lineage, cut = caller.engine.artifacts._lineage_of(selector.find(caller, identifier)), Cuts()
    versions, room = [], _MOST_INPUTS
    for version in cut.first("versions", list(lineage.versions), _MOST_VERSIONS):
        inputs = [
            LineageInput(**{name: cut("versions", value, PARAGRAPH) for name, value in vars(each).items()})
            for each in cut.first("versions", list(version.inputs), room)
        ]
        room -= len(inputs)
        versions.append(LineageVersion(**vars(version) | {"inputs": inputs}))
    return Lineage(versions=versions, tables=cut("tables", lineage.tables, PAGE, PAGE), cut=cut.names)


@router.post("/artifacts/{identifier}/keep")
def keep_artifact(caller: FullKey, identifier: Id, selector: Selected) -> Artifact:
    """Copies a thread's or a run's artifact to the workspace, where every plan can read it."""
    found = selector.find(caller, identifier)
    is_kept = found.thread is None and found.version is not None
    return Artifact.of(found if is_kept else caller.engine.artifacts.put(identifier, found))
