"""The Engine's records as the API gives them. `Run.of(record)` makes one, and may read the workspace.

Each has a bounded size, and its `cut` names the fields that lost something. A plan's source and the actions that wait
for approval are never cut, because a person acts on them.
"""

import planloom
from planloom.interfaces.http.shapes.answers import Answer, Assumption
from planloom.interfaces.http.shapes.artifacts import Artifact, ArtifactSummary, Column
from planloom.interfaces.http.shapes.base import BOOK, LINE, PAGE, PARAGRAPH, Body, Cut, Item, Page, Shape, Usage
from planloom.interfaces.http.shapes.plans import Param, Plan
from planloom.interfaces.http.shapes.runs import Call, Decision, PlanError, Run, RunSummary

__all__ = [
    "BOOK",
    "LINE",
    "PAGE",
    "PARAGRAPH",
    "Answer",
    "Artifact",
    "ArtifactSummary",
    "Assumption",
    "Body",
    "Call",
    "Column",
    "Cut",
    "Decision",
    "Item",
    "Page",
    "Param",
    "Plan",
    "PlanError",
    "Run",
    "RunSummary",
    "Shape",
    "Usage",
    "shape_of",
]


def shape_of(record: planloom.Run | planloom.Answer | planloom.Plan) -> Run | Answer | Plan:
    if isinstance(record, planloom.Run):
        return Run.of(record)
    return Answer.of(record) if isinstance(record, planloom.Answer) else Plan.of(record)
