"""Solves rows with the embedded model: in this process, many at once, and at no cost."""

from collections.abc import Mapping, Sequence
from typing import Any

from planloom.models import LocalModel
from planloom.primitives.solvers.base import PrimitiveContext, Solver
from planloom.primitives.task import Task

_ROWS_IN_A_CHUNK = 64


class EmbeddedSolver(Solver):
    _model: LocalModel

    def can_solve(self, task: Task) -> bool:
        return task.embedded is not None

    def needs(self, task: Task, rows: Mapping[str, str]) -> tuple[int, int, int]:
        return len(rows), 0, 0

    def solve(self, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> list[Any]:
        assert task.embedded is not None
        batch = self._batch(context, task, texts)
        keys = list(batch.unanswered)
        for start in range(0, len(keys), _ROWS_IN_A_CHUNK):
            batch.report_progress()
            chunk = keys[start : start + _ROWS_IN_A_CHUNK]
            found = task.embedded(self._model, [batch.unanswered[key] for key in chunk])
            answers = dict(zip(chunk, found, strict=True))
            context.meter.count_local(len(answers))
            self._put(answers)
            batch.record(answers)
        return batch.finish()
