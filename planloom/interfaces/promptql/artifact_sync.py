"""Artifacts on their way between a client and its thread. They go whole, and never into the workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from planloom import Artifact, Engine
from planloom.artifacts import Draft
from planloom.errors import NotFoundError, UsageError
from planloom.interfaces.promptql.schemas import ClientArtifact, invalid
from planloom.values import Table, jsonable, to_json


@dataclass(frozen=True)
class Received:
    """An artifact as it was sent, and as it would be stored."""

    sent: ClientArtifact
    draft: Draft

    def has_content_of(self, artifact: Artifact) -> bool:
        """JSON has no dates, decimals or charts, so an untouched copy need not have the original's digest."""
        return self.draft.digest == artifact.digest or self.sent.data == for_client(artifact).data


def receive(artifacts: Sequence[ClientArtifact] | None) -> dict[str, Received]:
    """Checks them all before any is stored. Of two with one identifier, the later counts."""
    received = {}
    for position, sent in enumerate(artifacts or ()):
        make = Draft.text if sent.artifact_type == "text" else Draft.table
        try:
            received[sent.identifier] = Received(sent, make(sent.identifier, sent.title, sent.data))
        except UsageError as error:
            raise invalid(["artifacts", position, "data"], error) from None
    return received


def for_client(artifact: Artifact) -> ClientArtifact:
    """Hasura's client refuses any type but text and table, so a chart goes as the text of a whole Vega-Lite spec."""
    names = {"identifier": artifact.identifier, "title": artifact.title}
    if artifact.kind == "table":
        return ClientArtifact(**names, artifact_type="table", data=jsonable(artifact.rows()))
    if (spec := artifact.spec) is None:
        return ClientArtifact(**names, artifact_type="text", data=artifact.text)
    from planloom.artifacts.drawing import standalone

    chart = standalone(artifact.title, spec, Table.of(artifact.rows()), artifact._timezone)
    return ClientArtifact(**names, artifact_type="text", data=to_json(chart))


def store(engine: Engine, thread: str, received: Sequence[Received]) -> None:
    for each in received:
        engine.artifacts.put(each.draft.identifier, each.draft.content, title=each.draft.title, thread=thread)


@dataclass(frozen=True)
class Difference:
    """How a client's artifacts differ from its thread's.

    `unseen` were made after the last reply, by a run that a person approved. `dropped` are those that the client
    was given and no longer sends.
    """

    added: list[Received]
    edited: list[Received]
    retitled: list[tuple[Artifact, str]]
    unseen: list[str]
    dropped: list[str]

    def apply(self, engine: Engine, thread: str) -> None:
        store(engine, thread, [*self.added, *self.edited])
        for artifact, title in self.retitled:
            engine.artifacts.put(artifact.identifier, artifact, title=title, thread=thread)


def compare(engine: Engine, thread: str, replied: datetime, received: dict[str, Received]) -> Difference:
    held = {artifact.identifier: artifact for artifact in engine.artifacts.list(thread=thread)}
    difference = Difference([each for name, each in received.items() if name not in held], [], [], [], [])
    for name, artifact in held.items():
        theirs, is_unseen = received.get(name), artifact.created > replied
        if theirs is None:
            (difference.unseen if is_unseen else difference.dropped).append(name)
        elif theirs.has_content_of(artifact):
            if theirs.sent.title != artifact.title:
                difference.retitled.append((artifact, theirs.sent.title))
        elif is_unseen and (known := _as_of(engine, artifact, replied)) and theirs.has_content_of(known):
            difference.unseen.append(name)
        else:
            difference.edited.append(theirs)
    return difference


def _as_of(engine: Engine, artifact: Artifact, moment: datetime) -> Artifact | None:
    for version in range((artifact.version or 0) - 1, 0, -1):
        try:
            older = engine.artifacts.get(artifact.identifier, version=version, thread=artifact.thread)
        except NotFoundError:
            continue
        if older.created <= moment:
            return older
    return None
