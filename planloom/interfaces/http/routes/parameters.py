"""The parameters that the routes for records share, and what a caller may select with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import Depends, Path, Query

from planloom import Artifact
from planloom.errors import NotFoundError, UsageError
from planloom.interfaces.http import jobs
from planloom.interfaces.http.auth import KeyHolder
from planloom.interfaces.http.errors import Refusal

# A database's text can't hold NUL, and nothing is named with a control character.
NAME: dict[str, Any] = {"min_length": 1, "max_length": 255, "pattern": r"^[^\x00-\x1f]*$"}
LARGEST = 2**31 - 1

Id = Annotated[str, Path(**NAME)]
InThread = Annotated[str | None, Query(**NAME, description="A thread's id.")]
Version = Annotated[int | None, Query(ge=1, le=LARGEST, description="By default the latest.")]
Offset = Annotated[int, Query(ge=0, le=LARGEST)]
Limit = Annotated[int, Query(ge=0, le=200)]


@dataclass(frozen=True)
class Selector:
    """Which artifact of a name is meant."""

    version: Version = None
    thread: InThread = None
    run: Annotated[str | None, Query(**NAME, description="What this run stored, published or not.")] = None

    def find(self, caller: KeyHolder, identifier: str) -> Artifact:
        if self.run is None:
            if caller.saved_plans_only:
                message = "This key reads only the artifacts of runs that it started. Name one with ?run=."
                raise Refusal(403, "Forbidden", message)
            return caller.engine.artifacts.get(identifier, version=self.version, thread=self.thread)
        require_readable(caller, self.run)
        if self.version is not None or self.thread is not None:
            raise UsageError("`run` selects an artifact by itself. Leave `version` and `thread` out.")
        return caller.internals.runs.artifact(self.run, identifier)


@dataclass(frozen=True)
class ReadingSelector(Selector):
    """For the routes that only show an artifact. `run` and `answer` may be in a thread that is shared."""

    answer: Annotated[str | None, Query(**NAME, description="What this answer made or cited.")] = None

    def find(self, caller: KeyHolder, identifier: str) -> Artifact:
        if self.answer is None:
            return super().find(caller if self.run is None else reader_of(caller, self.run), identifier)
        if caller.saved_plans_only:
            raise Refusal(403, "Forbidden", "This key reads only the artifacts of runs that it started.")
        artifacts = reader_of(caller, self.answer).internals.threads.answer(self.answer).artifacts
        if (self.version, self.thread, self.run) != (None, None, None):
            raise UsageError("`answer` selects an artifact by itself. Leave `version`, `thread` and `run` out.")
        if identifier not in artifacts:
            raise NotFoundError(f'The answer {self.answer} has no artifact "{identifier}".')
        return artifacts[identifier]


Selected = Annotated[Selector, Depends()]
SelectedToRead = Annotated[ReadingSelector, Depends()]


def reader_of(caller: KeyHolder, record_id: str) -> KeyHolder:
    """Who reads this thread, answer or run: the caller, or its owner if they share it. Use it for nothing else."""
    require_readable(caller, record_id)
    shared = None if caller.saved_plans_only else caller.internals.reading(record_id)
    return caller if shared is None else replace(caller, engine=shared)


def require_readable(caller: KeyHolder, run_id: str) -> None:
    """To a key that is limited to saved plans, a run that it did not start does not exist."""
    if caller.saved_plans_only and not jobs.started_by(caller, run_id):
        raise NotFoundError(f'No run "{run_id}" was started with this key.')


def page_of(records: Sequence[Any], shape: Callable[[Any], Any], offset: int, limit: int) -> dict[str, Any]:
    """The fields of a `Page`."""
    return {
        "items": [shape(each) for each in records[offset : offset + limit]],
        "offset": offset,
        "total": len(records),
    }
