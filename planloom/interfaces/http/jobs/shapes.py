"""A job as the API gives it."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

import planloom
from planloom.interfaces.http import shapes
from planloom.interfaces.http.errors import ErrorDetail
from planloom.interfaces.http.values import whole
from planloom.storage.jobs import JobRow

JobStatus = Literal["queued", "running", "done", "failed"]


class JobSummary(shapes.Shape):
    """A job that is `done` has a result, even if that is a run that failed. One that `failed` has an error."""

    id: str
    kind: Literal["ask", "continue", "plan_from", "plan", "revise", "run", "approve", "resume", "resolve", "replay"]
    status: JobStatus
    run_id: str | None = Field(description="The run that it works on. A new one's id comes as the run starts.")
    answer_id: str | None = Field(description="The question that it works on, likewise.")
    error: ErrorDetail | None
    events: str = Field(description="The path of its stream of events.")
    created: datetime

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "failed")

    @classmethod
    def of(cls, row: JobRow, **more: Any) -> Self:
        names = ("id", "kind", "status", "run_id", "answer_id", "created")
        error = whole((row.outcome or {}).get("error"))
        return cls(
            **{name: getattr(row, name) for name in names}, error=error, events=f"/v1/jobs/{row.id}/events", **more
        )


class Job(JobSummary):
    """Long work. `result` is its run, answer or plan, once it is `done`."""

    result: shapes.Run | shapes.Answer | shapes.Plan | None

    @classmethod
    def holding(cls, row: JobRow, record: planloom.Run | planloom.Answer | planloom.Plan | None) -> Self:
        return cls.of(row, result=None if record is None else shapes.shape_of(record))
