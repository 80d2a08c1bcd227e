"""Solves rows with one request each. A row that another call already has in flight waits for that request.

An answer is stored before its slot in the dispatcher is freed, so a kill loses only what was in flight. Only a few
rounds of requests exist at a time, however many rows there are.
"""

import functools
import queue
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any

from planloom import cancellation
from planloom.models import Dispatcher, Model, Reply, Request, RequestRejected
from planloom.models.protocol import caches_prefix, estimate_tokens
from planloom.primitives.inputs import input_tokens
from planloom.primitives.solvers.base import Batch, PrimitiveContext, Solver
from planloom.primitives.solvers.rejections import Rejected, Rejections
from planloom.primitives.task import INPUT_TOO_LONG, BadReply, RowFailure, Task
from planloom.storage.cache import Cache

_GRACE_SECONDS = 0.2
_ROUNDS_AHEAD = 4
_FITS_ANY_WINDOW = 400


class Row:
    """`outcome` gets the answer, after `store` has cached it; or a RowFailure; or the error that ends the run.

    It advances on the dispatcher's threads, so it finishes even if nobody is waiting for it.
    """

    def __init__(
        self, task: Task, text: str, send: Callable[[Request], Future[Reply]], store: Callable[[Any], None]
    ) -> None:
        self.outcome: Future[Any] = Future()
        self.abandoned = False
        self._task, self._text, self._send, self._store = task, text, send, store
        self._request: Future[Reply] | None = None
        self._asked_again = False

    def start(self) -> None:
        self._guarded(lambda: self._ask(None))

    def abandon(self) -> None:
        """Spends nothing more. A reply that is already on its way is still kept."""
        self.abandoned = True
        if request := self._request:
            request.cancel()

    def _ask(self, fault: str | None) -> None:
        if self.abandoned:
            raise CancelledError
        self._request = request = self._send(self._task.request(self._text, fault))
        request.add_done_callback(lambda done: self._guarded(lambda: self._receive(done)))
        if self.abandoned:
            request.cancel()

    def _receive(self, request: Future[Reply]) -> None:
        self._request = None
        try:
            outcome = self._task.read(request.result())
        except RequestRejected as rejection:
            outcome = (Rejected if rejection.may_be_general else RowFailure)(str(rejection).rstrip("."))
        except BadReply as fault:
            if not self._asked_again:
                self._asked_again = True
                self._ask(str(fault))
                return
            outcome = RowFailure(f"asked twice, and {fault}")
        if not isinstance(outcome, RowFailure):
            self._store(outcome)
        self.outcome.set_result(outcome)

    def _guarded(self, step: Callable[[], None]) -> None:
        """A future swallows what its callbacks raise, which would leave the caller waiting for ever."""
        try:
            step()
        except BaseException as error:
            self.outcome.set_exception(error)


class PerRowSolver(Solver):
    def __init__(self, model: Model, dispatcher: Dispatcher, cache: Cache | None) -> None:
        super().__init__(model, cache)
        self._dispatcher = dispatcher
        self._in_flight: dict[str, Row] = {}
        self._warm_prefixes: set[str] = set()
        self._rejections = Rejections()

    def solve(self, context: PrimitiveContext, task: Task, texts: Sequence[str]) -> list[Any]:
        # A row leaves this table after it is stored, so looking here first misses none.
        started = {key: row for key, row in self._in_flight.copy().items() if not row.abandoned}
        batch = self._batch(context, task, texts)
        tokens = {key: estimate_tokens(text) for key, text in batch.unanswered.items() if key not in started}
        if tokens and task.prefix_tokens + max(tokens.values()) > _FITS_ANY_WINDOW:
            room = self.max_input_tokens(task)
            batch.record({key: INPUT_TOO_LONG for key, count in tokens.items() if room is not None and count > room})
        new = [input_tokens(batch.unanswered[key]) for key in tokens if key in batch.unanswered]
        calls = len(new)
        context.meter.require(self._model, calls, sum(new) + calls * task.prefix_tokens, calls * task.reply_tokens)
        self._ask(batch, task, started)
        return batch.finish()

    def _ask(self, batch: Batch, task: Task, started: Mapping[str, Row]) -> None:
        waiting = list(reversed(batch.unanswered))
        rows: dict[str, Row] = {}
        finished: queue.SimpleQueue[str] = queue.SimpleQueue()
        of_one_row, context = self._of_one_row(task), batch.context
        test = functools.partial(self._dispatcher.complete, self._model, meter=context.meter, deadline=context.deadline)
        try:
            while waiting or rows:
                batch.report_progress()
                self._rejections.require_accepted(of_one_row)
                # What has finished is read first: it may be the error that makes further requests pointless.
                is_held = rows and self._rejections.unexplained(of_one_row)
                if waiting and len(rows) < self._max_pending(task) and finished.empty() and not is_held:
                    key = waiting.pop()
                    rows[key] = started.get(key) or self._start(context, task, key, batch.unanswered[key])
                    rows[key].outcome.add_done_callback(functools.partial(_put_key, finished, key))
                    continue
                try:
                    key = finished.get(timeout=cancellation.CHECK_SECONDS)
                except queue.Empty:
                    continue
                batch.record({key: (outcome := rows.pop(key).outcome.result())})
                self._rejections.note(of_one_row, outcome)
                # A rejection comes sooner than an answer, so those in flight get their chance to explain it for free.
                if not rows or self._rejections.unexplained(of_one_row) > self._dispatcher.concurrency:
                    self._rejections.test(of_one_row, test)
                if not self._rejections.unexplained(of_one_row):
                    self._warm_prefixes.add(task.digest)
        except BaseException:
            # From the back, or cancelling one would only bring forward the next.
            for row in reversed(rows.values()):
                row.abandon()
            # Replies that have been paid for are on their way to the disk.
            wait([row.outcome for row in rows.values()], _GRACE_SECONDS)
            raise

    def _max_pending(self, task: Task) -> int:
        """At first one round, which may all be rejected; or one request, if the others can then read its prefix."""
        if task.digest in self._warm_prefixes:
            return _ROUNDS_AHEAD * self._dispatcher.concurrency
        return 1 if caches_prefix(self._model, task.prefix_tokens) else self._dispatcher.concurrency

    def _of_one_row(self, task: Task) -> Task:
        """The task whose rejection, with no row in it, ends the run."""
        return task

    def _start(self, context: PrimitiveContext, task: Task, key: str, text: str) -> Row:
        send = functools.partial(self._dispatcher.submit, self._model, meter=context.meter, deadline=context.deadline)
        row = Row(task, text, send, lambda answer: self._put({key: answer}))
        if self._cache:
            self._in_flight[key] = row
            row.outcome.add_done_callback(lambda _: self._in_flight.pop(key, None))
        row.start()
        return row


def _put_key(finished: queue.SimpleQueue[str], key: str, outcome: object) -> None:
    finished.put(key)
