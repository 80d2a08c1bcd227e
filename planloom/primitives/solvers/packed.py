"""Solves rows with several in each request. A row that gets no good answer there is asked again by itself.

Rows in one request can influence each other, so their answers are cached under keys of their own: a call that packs
reuses both kinds of answer, and one that doesn't is never given a packed one.
"""

import dataclasses
import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from planloom import cancellation, forks
from planloom.models import Model, context_window
from planloom.models.protocol import estimate_tokens
from planloom.primitives.inputs import attachments_of, input_tokens, sha256
from planloom.primitives.solvers.base import Batch, PrimitiveContext, Solver
from planloom.primitives.solvers.packs import ID_TOKENS, Pack, PackTask
from planloom.primitives.solvers.per_row import PerRowSolver
from planloom.primitives.task import INPUT_TOO_LONG, Task

# Half of the most that a provider is asked for, because a reply's length is a guess.
_MOST_REPLY_TOKENS = 8_000
# Tokens are estimated, and a tokenizer may find more.
_SHARE_OF_THE_WINDOW = 0.7
_FEWEST_TO_WARN_OF = 20


class PackedSolver(Solver):
    def __init__(self, model: Model, per_row: PerRowSolver) -> None:
        super().__init__(model, None)
        self._per_row, self._cache = per_row, per_row._cache
        self._lock = forks.lock()
        self._calls: dict[Future[None], set[str]] = {}
        self._warm_prefixes: set[str] = set()

    def can_solve(self, task: Task) -> bool:
        return task.rows_per_request > 1

    def solve(self, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> list[Any]:
        with self._turn(task, texts):
            batch = self._batch(context, task, texts)
            if len(batch.unanswered) > 1:
                self._ask_in_packs(batch, task)
            self._ask_alone(batch, task)
            return batch.finish()

    def needs(self, task: Task, rows: Mapping[str, str]) -> tuple[int, int, int]:
        if len(rows) <= 1:
            return super().needs(task, rows)
        of_packs = PackTask.of(task)
        return self._needs(task, of_packs, rows, self._groups(of_packs, rows, task.rows_per_request))

    @contextmanager
    def _turn(self, task: Task, texts: Sequence[str]) -> Iterator[None]:
        """Waits for any call, started early by prefetch, that is paying for one of these rows."""
        rows = set() if self._cache is None else {task.digest + text for text in texts}
        ended: Future[None] = Future()
        with self._lock:
            earlier = [call for call, theirs in self._calls.items() if not rows.isdisjoint(theirs)]
            self._calls[ended] = rows
        try:
            for call in earlier:
                cancellation.wait(call)
            yield
        finally:
            with self._lock:
                del self._calls[ended]
            ended.set_result(None)

    def _batch(self, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> Batch:
        if self._cache is None:
            return super()._batch(context, task, texts)
        keys = [task.key(self._cache_id, text) for text in texts]
        packed = {key: sha256(f"packed {key}") for key in keys}
        batch = Batch(context, [packed[key] for key in keys], texts)
        batch.reuse(self._cache.get(list(batch.unanswered)))
        alone = self._cache.get([key for key in packed if packed[key] in batch.unanswered])
        batch.reuse({packed[key]: answer for key, answer in alone.items()})
        return batch

    def _ask_in_packs(self, batch: Batch, task: Task) -> None:
        """A pack that proves too long, or whose reply does, is sent again in halves."""
        of_packs = PackTask.of(task)
        groups = self._groups(of_packs, batch.unanswered, task.rows_per_request)
        packed = [key for group in groups for key in group]
        batch.context.meter.require(self._model, *self._needs(task, of_packs, batch.unanswered, groups))
        while groups:
            outcomes = self._send(batch, task, of_packs, groups)
            long = [group for group, outcome in zip(groups, outcomes, strict=True) if outcome is INPUT_TOO_LONG]
            halves = [half for group in long for half in (group[: len(group) // 2], group[len(group) // 2 :])]
            groups = [half for half in halves if len(half) > 1]
        if (again := sum(key in batch.unanswered for key in packed)) >= max(_FEWEST_TO_WARN_OF, len(packed) / 2):
            batch.context.warn(
                f"primitives_{task.purpose} asked again, one at a time, about {again:,} of {len(packed):,} packed "
                "rows that got no usable answer. Lower rows_per_request, or leave it out."
            )

    def _groups(self, task: PackTask, rows: Mapping[str, str], most: int) -> list[list[str]]:
        """The keys of each pack's rows, in order. A row with files, or with no room for one like it, is in none."""
        reply_tokens = task.reply_tokens + ID_TOKENS
        most = min(most, _MOST_REPLY_TOKENS // reply_tokens)
        window = context_window(self._model)
        room = float("inf") if window is None else _SHARE_OF_THE_WINDOW * window - task.prefix_tokens
        groups: list[list[str]] = []
        left = 0.0
        for key, text in rows.items():
            if (tokens := estimate_tokens(text) + ID_TOKENS + reply_tokens) > room / 2 or attachments_of(text):
                continue
            if tokens > left or len(groups[-1]) == most:
                groups.append([])
                left = room
            groups[-1].append(key)
            left -= tokens
        return groups

    def _needs(
        self, task: Task, of_packs: PackTask, rows: Mapping[str, str], groups: list[list[str]]
    ) -> tuple[int, int, int]:
        """The requests, input tokens and output tokens of these packs, and of the rows that must go alone."""
        tokens, room = {key: estimate_tokens(text) for key, text in rows.items()}, self.max_input_tokens(task)
        packed = [tokens.pop(key) + ID_TOKENS for group in groups for key in group]
        alone = [input_tokens(rows[key]) + task.prefix_tokens for key in tokens if room is None or tokens[key] <= room]
        sent = len(groups) * of_packs.prefix_tokens + sum(packed) + sum(alone)
        replies = len(packed) * (task.reply_tokens + ID_TOKENS) + len(alone) * task.reply_tokens
        return len(groups) + len(alone), sent, replies

    def _send(self, batch: Batch, task: Task, of_packs: PackTask, groups: list[list[str]]) -> list[Any]:
        """Each pack's outcome. The good answers are cached and recorded as they come."""
        packs = [Pack.of({key: batch.unanswered[key] for key in group}) for group in groups]
        kept: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()

        def keep(index: int, by_id: Mapping[str, Any]) -> None:
            answers = {key: by_id[id] for id, key in packs[index].keys.items() if id in by_id}
            self._put(answers)
            kept.put(answers)

        def record(done: int, total: int) -> None:
            while not kept.empty():
                batch.record(kept.get())
            batch.report_progress()

        reply_tokens = (task.reply_tokens + ID_TOKENS) * sum(map(len, groups)) // len(groups)
        sender = _PackSender(self._per_row, task, keep, self._warm_prefixes)
        context = dataclasses.replace(batch.context, progress=record)
        sized = dataclasses.replace(of_packs, reply_tokens=reply_tokens)
        return sender.solve(context, sized, [pack.prompt for pack in packs])

    def _ask_alone(self, batch: Batch, task: Task) -> None:
        if rows := dict(batch.unanswered):
            context = dataclasses.replace(batch.context, progress=lambda done, total: batch.report_progress(done))
            batch.record(dict(zip(rows, self._per_row.solve(context, task, list(rows.values())), strict=True)))


class _PackSender(PerRowSolver):
    """Sends each pack as a row is sent, and gives `keep` its position and its answers in place of caching them."""

    def __init__(
        self, per_row: PerRowSolver, row_task: Task, keep: Callable[[int, Any], None], warm_prefixes: set[str]
    ) -> None:
        super().__init__(per_row._model, per_row._dispatcher, cache=None)
        self._row_task, self._keep, self._warm_prefixes = row_task, keep, warm_prefixes
        self._rejections = per_row._rejections

    def _of_one_row(self, task: Task) -> Task:
        """Where only packs are rejected, their rows are still asked alone."""
        return self._row_task

    def _put(self, answers: Mapping[str, Any]) -> None:
        for position, by_id in answers.items():
            self._keep(int(position), by_id)
