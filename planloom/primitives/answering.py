"""Gets each row's outcome: from the cache, from a request already in flight, or from the model.

An answer is stored before its place at the model is given up, so a kill loses only what was in flight. Only a few
rounds of requests exist at a time, however many rows there are.
"""

import functools
import queue
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from typing import Any

from planloom import cancellation
from planloom.errors import LimitError
from planloom.models import AnthropicModel, Dispatcher, Model, cache_id, context_window
from planloom.models.seam import estimate_tokens
from planloom.primitives.context import Context
from planloom.primitives.row import Row
from planloom.primitives.task import OVERLONG, Failure, Task
from planloom.storage.cache import Cache

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 0.2
_ROUNDS_AHEAD = 4
_ROWS_IN_A_CHUNK = 64
_FITS_ANY_WINDOW = 400
_SHORTEST_CACHED_PREFIX = 512


class _Memory:
    """Stands in for the cache where a model's answers may not outlive the run."""

    def __init__(self) -> None:
        self._answers: dict[str, Any] = {}

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        return {key: self._answers[key] for key in keys if key in self._answers}

    def put(self, answers: Mapping[str, Any]) -> None:
        self._answers.update(answers)


class _Batch:
    """The rows of one call. Equal rows share a key, unless nothing may be reused."""

    def __init__(self, context: Context, keys: list[str], texts: Sequence[str]) -> None:
        self.context = context
        self.unanswered = dict(zip(keys, texts, strict=True))
        self._keys, self._copies = keys, Counter(keys)
        self._outcomes: dict[str, Any] = {}
        self._done = 0
        self._next_report = time.monotonic()

    def reuse(self, answers: Mapping[str, Any]) -> None:
        self.context.meter.count_cache_hits(len(answers))
        self.settle(answers)

    def settle(self, outcomes: Mapping[str, Any]) -> None:
        repeats = 0
        for key, outcome in outcomes.items():
            del self.unanswered[key]
            self._outcomes[key] = outcome
            self._done += self._copies[key]
            repeats += 0 if isinstance(outcome, Failure) else self._copies[key] - 1
        if repeats:
            self.context.meter.count_cache_hits(repeats)

    def check_in(self) -> None:
        """Reports progress, and gives the run its chance to stop."""
        if (now := time.monotonic()) < self._next_report:
            return
        self._next_report = now + _POLL_SECONDS / 2
        cancellation.check()
        if now > self.context.deadline:
            raise LimitError("The time limit passed while waiting for a model. Raise wall_seconds, or use fewer rows.")
        self.context.progress(self._done, len(self._keys))

    def finish(self) -> list[Any]:
        self.context.progress(self._done, len(self._keys))
        return [self._outcomes[key] for key in self._keys]


class Answerer:
    """One run's rows. With no cache nothing is reused, not even between equal rows of one call."""

    def __init__(self, model: Model, dispatcher: Dispatcher, cache: Cache | None) -> None:
        self._model, self._dispatcher = model, dispatcher
        self._identity = cache_id(model) or ""
        self._store = None if cache is None else cache if self._identity else _Memory()
        self._in_flight: dict[str, Row] = {}
        self._warm_prefixes: set[str] = set()

    def answer(self, context: Context, task: Task, texts: Sequence[str]) -> list[Any]:
        """An answer or a Failure for each text, from a request for each."""
        # A row leaves this table after it is stored, so looking here first misses none.
        started = {key: row for key, row in self._in_flight.copy().items() if not row.abandoned}
        batch = self._open(context, task, texts)
        tokens = {key: estimate_tokens(text) for key, text in batch.unanswered.items() if key not in started}
        if tokens and task.prefix_tokens + max(tokens.values()) > _FITS_ANY_WINDOW:
            room = self.room(task)
            batch.settle({key: OVERLONG for key, count in tokens.items() if room is not None and count > room})
        new = [count for key, count in tokens.items() if key in batch.unanswered]
        calls = len(new)
        context.meter.require(self._model, calls, sum(new) + calls * task.prefix_tokens, calls * task.reply_tokens)
        self._ask(batch, task, started)
        return batch.finish()

    def compute(
        self, context: Context, task: Task, texts: Sequence[str], function: Callable[[list[str]], Sequence[Any]]
    ) -> list[Any]:
        """An answer for each text, from a model in this process that takes many at once."""
        batch = self._open(context, task, texts)
        keys = list(batch.unanswered)
        for start in range(0, len(keys), _ROWS_IN_A_CHUNK):
            batch.check_in()
            chunk = keys[start : start + _ROWS_IN_A_CHUNK]
            answers = dict(zip(chunk, function([batch.unanswered[key] for key in chunk]), strict=True))
            context.meter.count_local(len(answers))
            self._put(answers)
            batch.settle(answers)
        return batch.finish()

    def keep(self, task: Task, answers: Mapping[str, Any]) -> None:
        """Stores answers, by text, that were put together from other rows'."""
        self._put({task.key(self._identity, text): answer for text, answer in answers.items()})

    def room(self, task: Task) -> int | None:
        """How many tokens of input fit beside the prefix and a reply, where the model's window is known."""
        window = context_window(self._model)
        return None if window is None else window - task.prefix_tokens - min(window // 8, 10 * task.reply_tokens)

    def _open(self, context: Context, task: Task, texts: Sequence[str]) -> _Batch:
        if self._store is None:
            return _Batch(context, [str(index) for index in range(len(texts))], texts)
        batch = _Batch(context, [task.key(self._identity, text) for text in texts], texts)
        batch.reuse(self._store.get(list(batch.unanswered)))
        return batch

    def _ask(self, batch: _Batch, task: Task, started: Mapping[str, Row]) -> None:
        waiting = list(reversed(batch.unanswered))
        rows: dict[str, Row] = {}
        finished: queue.SimpleQueue[str] = queue.SimpleQueue()
        try:
            while waiting or rows:
                batch.check_in()
                # What has finished is read first: it may be the error that makes further requests pointless.
                if waiting and len(rows) < self._window(task) and finished.empty():
                    key = waiting.pop()
                    rows[key] = started.get(key) or self._start(batch.context, task, key, batch.unanswered[key])
                    rows[key].outcome.add_done_callback(functools.partial(_announce, finished, key))
                    continue
                try:
                    key = finished.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
                batch.settle({key: rows.pop(key).outcome.result()})
                self._warm_prefixes.add(task.digest)
        except BaseException:
            # From the back, or cancelling one would only bring forward the next.
            for row in reversed(rows.values()):
                row.abandon()
            # Replies that have been paid for are on their way to the disk.
            wait([row.outcome for row in rows.values()], _GRACE_SECONDS)
            raise

    def _window(self, task: Task) -> int:
        """Anthropic can read a prefix from its cache only after one request has written it."""
        cacheable = isinstance(self._model, AnthropicModel) and task.prefix_tokens >= _SHORTEST_CACHED_PREFIX
        if cacheable and task.digest not in self._warm_prefixes:
            return 1
        return _ROUNDS_AHEAD * self._dispatcher.concurrency

    def _start(self, context: Context, task: Task, key: str, text: str) -> Row:
        send = functools.partial(self._dispatcher.submit, self._model, meter=context.meter, deadline=context.deadline)
        row = Row(task, text, send, lambda answer: self._put({key: answer}))
        if self._store:
            self._in_flight[key] = row
            row.outcome.add_done_callback(lambda _: self._in_flight.pop(key, None))
        row.start()
        return row

    def _put(self, answers: Mapping[str, Any]) -> None:
        if self._store:
            self._store.put(answers)


def _announce(finished: queue.SimpleQueue[str], key: str, outcome: object) -> None:
    finished.put(key)
