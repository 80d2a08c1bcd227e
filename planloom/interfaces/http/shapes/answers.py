"""An answer and its assumptions."""

from typing import Any, Self

from pydantic import Field

import planloom
from planloom.engine.internal import AnswerStatus
from planloom.interfaces.http.json_values import Cuts, whole
from planloom.interfaces.http.shapes.artifacts import ArtifactSummary, summaries
from planloom.interfaces.http.shapes.base import BOOK, PAGE, Cut, Shape, Usage
from planloom.interfaces.http.shapes.plans import Plan
from planloom.interfaces.http.shapes.runs import Call, Run


class Assumption(Shape):
    """A parameter with choices, on which an answer rests. Amend the answer to switch it."""

    name: str
    description: Any
    value: Any
    choices: list[Any]
    note: str = Field(description="Words for a note, so that later questions start from this choice.")


class Answer(Shape):
    """`text` is the answer, the question asked back, or why there is none. `pending` is whole."""

    id: str
    status: AnswerStatus
    interrupted: bool = Field(description="Whether it failed by being broken off, so that `continue` resumes it.")
    question: str
    text: str
    artifacts: dict[str, ArtifactSummary]
    plan: Plan | None
    assumptions: list[Assumption]
    amends: str | None = Field(description="The answer whose place it takes.")
    changes: list[str] = Field(description="What an amendment changed in the result.")
    runs: list[Run]
    pending: list[Call]
    warnings: list[str]
    views: list[str] = Field(description="The names of the views that its plans read.")
    usage: Usage
    thread: str
    cut: Cut

    @classmethod
    def of(cls, answer: planloom.Answer) -> Self:
        cut = Cuts()
        return cls(
            id=answer.id,
            status=answer.status,
            interrupted=answer._is_interrupted,
            question=cut("question", answer.question, PAGE),
            text=cut("text", answer.text, BOOK),
            artifacts=summaries(answer.artifacts, cut),
            plan=None if answer.plan is None else Plan.of(answer.plan),
            assumptions=[Assumption(**whole({**vars(each), "note": each.note})) for each in answer.assumptions],
            amends=answer.amends,
            changes=cut("changes", answer.changes, PAGE),
            runs=[Run.of(run) for run in answer.runs],
            pending=[Call.of(call) for call in answer.pending],
            warnings=cut("warnings", answer.warnings, PAGE),
            views=answer.views,
            usage=Usage.of(answer.usage),
            thread=answer.thread,
            cut=cut.names,
        )
