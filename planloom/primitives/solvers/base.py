"""What all solvers share: cached answers are reused, equal rows are solved once, and progress is reported."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from planloom import cancellation
from planloom.errors import LimitError
from planloom.models import LocalModel, Meter, Model, cache_id, context_window
from planloom.models.dispatcher import OUT_OF_TIME
from planloom.models.local import as_embedded
from planloom.primitives.inputs import input_tokens
from planloom.primitives.learning_report import Learning
from planloom.primitives.task import UNASKED, RowFailure, Task
from planloom.storage.cache import Cache


@dataclass(frozen=True, slots=True)
class PrimitiveContext:
    """What one call needs from its run. `deadline` is on `time.monotonic`. Only the calling thread calls back."""

    meter: Meter
    deadline: float
    warn: Callable[[str], object]
    progress: Callable[[int, int], object]
    # The number in the call of each row that `Question.answer` is given.
    rows: Sequence[int] = ()
    # Given how the call learned, and the rows that have a learned label, the least sure first.
    mark_learned: Callable[[Learning, list[int]], object] = lambda learning, rows: None
    # Given a question's digest, every input that a person has corrected, with their answer.
    corrected_inputs: Callable[[str], Sequence[tuple[Any, Any]]] = lambda question: ()
    # Given a question's digest and its rows' keys, a person's answers by key.
    corrections: Callable[[str, Sequence[str]], Mapping[str, Any]] = lambda question, keys: {}
    has_corrections: Callable[[str], bool] = lambda question: True
    mark_corrected: Callable[[list[int]], object] = lambda rows: None
    # Given the rows that could not be answered, by reason.
    mark_failed: Callable[[dict[str, list[int]]], object] = lambda failed: None
    encoder: LocalModel | None = None
    # By a primitive's name, what it keeps from one of the run's calls to the next.
    shared: dict[str, Any] = field(default_factory=dict)


class _RunCache:
    """Stands in for the cache where a model's answers may not outlive the run."""

    def __init__(self) -> None:
        self._answers: dict[str, Any] = {}

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        return {key: self._answers[key] for key in keys if key in self._answers}

    def put(self, answers: Mapping[str, Any]) -> None:
        self._answers.update(answers)


class Batch:
    """The rows of one call. Equal rows share a key, unless nothing may be reused."""

    def __init__(self, context: PrimitiveContext, keys: list[str], texts: Sequence[str]) -> None:
        self.context = context
        self.unanswered = dict(zip(keys, texts, strict=True))
        self._keys, self._copies = keys, Counter(keys)
        self._outcomes: dict[str, Any] = {}
        self._done = 0
        self._next_report = time.monotonic()

    def reuse(self, answers: Mapping[str, Any]) -> None:
        self.context.meter.count_cache_hits(len(answers))
        self.record(answers)

    def record(self, outcomes: Mapping[str, Any]) -> None:
        repeats = 0
        for key, outcome in outcomes.items():
            del self.unanswered[key]
            self._outcomes[key] = outcome
            self._done += self._copies[key]
            repeats += 0 if isinstance(outcome, RowFailure) else self._copies[key] - 1
        if repeats:
            self.context.meter.count_cache_hits(repeats)

    def report_progress(self, unrecorded: int = 0) -> None:
        """Also raises if the run is cancelled or out of time."""
        if (now := time.monotonic()) < self._next_report:
            return
        self._next_report = now + cancellation.CHECK_SECONDS
        cancellation.check()
        if now > self.context.deadline:
            raise LimitError(OUT_OF_TIME)
        self.context.progress(self._done + unrecorded, len(self._keys))

    def finish(self) -> list[Any]:
        self.context.progress(self._done, len(self._keys))
        return [self._outcomes[key] for key in self._keys]


class Solver(ABC):
    """With no cache nothing is reused, not even between equal rows of one call."""

    def __init__(self, model: Model, cache: Cache | None) -> None:
        self._model = model
        self._cache_id = cache_id(model) or ""
        self._cache = None if cache is None else cache if self._cache_id else _RunCache()

    @property
    def is_embedded(self) -> bool:
        return as_embedded(self._model) is not None

    def can_solve(self, task: Task) -> bool:
        return True

    @abstractmethod
    def solve(self, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> list[Any]:
        """An answer or a RowFailure for each text."""

    def look_up(self, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> tuple[list[Any], dict[str, str]]:
        """The cached answer or UNASKED for each text, and by key the distinct texts that have none."""
        batch = self._batch(context, task, texts)
        missing = dict(batch.unanswered)
        batch.record(dict.fromkeys(missing, UNASKED))
        return batch.finish(), missing

    def needs(self, task: Task, rows: Mapping[str, str]) -> tuple[int, int, int]:
        """The requests, input tokens and output tokens that these rows should take."""
        sent = sum(map(input_tokens, rows.values())) + len(rows) * task.prefix_tokens
        return len(rows), sent, len(rows) * task.reply_tokens

    def store(self, task: Task, answers: Mapping[str, Any]) -> None:
        """Caches answers, by text, that were put together from other rows'."""
        self._put({task.key(self._cache_id, text): answer for text, answer in answers.items()})

    def max_input_tokens(self, task: Task) -> int | None:
        """How many fit beside the prefix and a reply, where the model's window is known."""
        window = context_window(self._model)
        return None if window is None else window - task.prefix_tokens - min(window // 8, 10 * task.reply_tokens)

    def _batch(self, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> Batch:
        """These rows, with those in the cache already answered."""
        if self._cache is None:
            return Batch(context, [str(index) for index in range(len(texts))], texts)
        batch = Batch(context, [task.key(self._cache_id, text) for text in texts], texts)
        batch.reuse(self._cache.get(list(batch.unanswered)))
        return batch

    def _put(self, answers: Mapping[str, Any]) -> None:
        if self._cache:
            self._cache.put(answers)
