"""The one limit on model calls in flight, shared by all of an Engine's runs.

There are never more threads than `concurrency`, and a request that waits for a retry holds none. Runs take turns,
and a caller who is blocked on one reply goes before any batch. Futures are completed outside the lock, because
their callbacks are other people's code.
"""

import heapq
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext

from planloom import cancellation
from planloom.cancellation import Cancelled, Token
from planloom.errors import LimitError, ModelError, PlanloomError, SettingsError, UsageError
from planloom.models.meter import Budget, Hold, Meter
from planloom.models.pacing import Pace
from planloom.models.pending import PendingRequest
from planloom.models.seam import Model, RateLimited, Reply, Request, RequestRejected, TransientFailure

_IDLE_SECONDS = 30.0
_OUT_OF_TIME = "The time limit passed while waiting for a model. Raise wall_seconds, or work on fewer rows."
_CLOSED = "This Engine is closed, so it can't call a model. Make a new one."

# One run's requests to one model: (not urgent, model id, budget).
_Line = tuple[bool, str, Budget]

# A limit shared with other processes. It is told whether the call is urgent.
Permit = Callable[[bool], AbstractContextManager[None]]


class Dispatcher:
    """Sends requests, charges their meters, and owns every retry."""

    def __init__(self, concurrency: int, permit: Permit = lambda is_urgent: nullcontext()) -> None:
        if concurrency < 1:
            raise SettingsError(f"concurrency is {concurrency}. It must be at least 1.")
        self.concurrency = concurrency
        self._shared_permit = permit
        self._changed = threading.Condition()
        self._lines: dict[_Line, deque[PendingRequest]] = {}
        self._retries: list[tuple[float, int, PendingRequest, bool]] = []
        self._order = itertools.count()
        self._paces: dict[str, Pace] = {}
        self._threads = 0
        self._closed = False

    def submit(self, model: Model, request: Request, meter: Meter, *, deadline: float | None = None) -> Future[Reply]:
        """Queue a request. `deadline` is on `time.monotonic`. Cancelling a future that is waiting spends nothing."""
        return self._enqueue(
            PendingRequest(model, request, meter, math.inf if deadline is None else deadline, urgent=False)
        )

    def complete(
        self,
        model: Model,
        request: Request,
        meter: Meter,
        *,
        deadline: float | None = None,
    ) -> Reply:
        """Send a request ahead of any batch, and wait. Cancelling the caller abandons it."""
        call = self._enqueue(
            PendingRequest(model, request, meter, math.inf if deadline is None else deadline, urgent=True)
        )
        try:
            with cancellation.timeout(call.deadline - time.monotonic(), LimitError(_OUT_OF_TIME)):
                cancellation.wait(call)
            return call.result()
        finally:
            call.cancel()

    def close(self) -> None:
        """Fail what is waiting. Calls in flight are not waited for."""
        with self._changed:
            self._closed = True
            dropped = self._withdraw(lambda call: True)
            self._changed.notify_all()
        for call in dropped:
            call.set_exception(ModelError(_CLOSED))

    def _enqueue(self, call: PendingRequest) -> PendingRequest:
        with self._changed:
            if self._closed:
                raise UsageError(_CLOSED)
            if call.model.id not in self._paces:
                self._paces[call.model.id] = Pace(self.concurrency)
            self._line_of(call).append(call)
            self._changed.notify()
            if self._threads < self.concurrency:
                threading.Thread(target=self._work, name="planloom-model", daemon=True).start()
                self._threads += 1
        return call

    def _line_of(self, call: PendingRequest) -> deque[PendingRequest]:
        return self._lines.setdefault((not call.urgent, call.model.id, call.meter.budget), deque())

    def _work(self) -> None:
        while turn := self._next_turn():
            call, permit = turn
            if isinstance(permit, Hold):
                self._attempt(call, permit)
            else:
                call.set_exception(permit)

    def _next_turn(self) -> tuple[PendingRequest, Hold | PlanloomError] | None:
        """Wait for a job and claim it. It comes with its hold on the budget, or with the reason to refuse it."""
        with self._changed:
            idle_until = time.monotonic() + _IDLE_SECONDS
            while not self._closed:
                now = time.monotonic()
                self._requeue_due(now)
                if turn := self._take(now):
                    if self._lines or self._retries:
                        self._changed.notify()
                    return turn
                if now >= idle_until and not (self._lines or self._retries):
                    break
                moments = [pace.paused_until for pace in self._paces.values()] + [due for due, *_ in self._retries[:1]]
                self._changed.wait(min((at - now for at in moments if at > now), default=_IDLE_SECONDS))
            self._threads -= 1
            return None

    def _requeue_due(self, now: float) -> None:
        while self._retries and self._retries[0][0] <= now:
            _, _, call, backing_off = heapq.heappop(self._retries)
            self._paces[call.model.id].backing_off -= backing_off
            self._line_of(call).appendleft(call)

    def _take(self, now: float) -> tuple[PendingRequest, Hold | PlanloomError] | None:
        for key in sorted(self._lines, key=lambda key: key[0]):
            line = self._lines[key]
            turn = self._take_from(line, self._paces[key[1]], now)
            if turn or not line:
                del self._lines[key]
            if turn:
                if line:
                    self._lines[key] = line  # Going to the back is what makes runs take turns.
                return turn
        return None

    def _take_from(
        self, line: deque[PendingRequest], pace: Pace, now: float
    ) -> tuple[PendingRequest, Hold | PlanloomError] | None:
        while line:
            if line[0].done():
                line.popleft()
                continue
            if (permit := self._permit(line[0], pace, now)) is None:
                break
            call = line.popleft()
            if call.claim():
                pace.in_flight += isinstance(permit, Hold)
                return call, permit
            if isinstance(permit, Hold):
                call.meter.release(permit)
        return None

    def _permit(self, call: PendingRequest, pace: Pace, now: float) -> Hold | PlanloomError | None:
        if max(now, pace.paused_until) >= call.deadline:
            return LimitError(_OUT_OF_TIME)
        if not pace.has_room(now) or (pace.is_struggling() and not (call.urgent or call.attempts.failures)):
            return None
        try:
            return call.meter.hold(call.model, call.request)
        except (LimitError, SettingsError) as refusal:
            return refusal

    def _attempt(self, call: PendingRequest, hold: Hold) -> None:
        pace = self._paces[call.model.id]
        try:
            with Token(lambda: self._require_wanted(call)):
                reply = call.send(hold, self._shared_permit(call.urgent))
        except Cancelled:
            with self._changed:
                pace.in_flight -= 1
            call.put_back()
            call.cancel()
        except TransientFailure as failure:
            self._retry(call, pace, failure)
        except BaseException as error:
            self._fail(call, pace, error)
        else:
            with self._changed:
                pace.succeeded(time.monotonic())
            # The slot stays taken while callbacks store the reply, so a kill loses no more than was in flight.
            call.set_result(reply)
            with self._changed:
                pace.in_flight -= 1

    def _require_wanted(self, call: PendingRequest) -> None:
        if call.unwanted:
            raise Cancelled
        if self._closed:
            raise ModelError(_CLOSED)
        if time.monotonic() > call.deadline:
            raise LimitError(_OUT_OF_TIME)

    def _retry(self, call: PendingRequest, pace: Pace, failure: TransientFailure) -> None:
        try:
            with self._changed:
                if self._closed:
                    raise ModelError(_CLOSED)
                now = time.monotonic()
                due = min(now + pace.retry_delay(failure, call.attempts, now, call.deadline), call.deadline)
                backing_off = not isinstance(failure, RateLimited)
                pace.in_flight -= 1
                pace.backing_off += backing_off
                call.put_back()
                heapq.heappush(self._retries, (due, next(self._order), call, backing_off))
        except ModelError as error:
            self._fail(call, pace, error)
        else:
            if call.unwanted:
                call.cancel()

    def _fail(self, call: PendingRequest, pace: Pace, error: BaseException) -> None:
        """End a job, and with a fatal error all that its run has waiting for the same model."""
        failed = [call]
        with self._changed:
            pace.in_flight -= 1
            if not isinstance(error, RequestRejected):
                failed += self._withdraw(
                    lambda other: other.model is call.model and other.meter.budget is call.meter.budget
                )
        for each in failed:
            each.set_exception(error)

    def _withdraw(self, matches: Callable[[PendingRequest], bool]) -> list[PendingRequest]:
        """Claim the waiting jobs that match. Once they are ended, their places in line are skipped."""
        waiting = itertools.chain(*self._lines.values(), (call for _, _, call, _ in self._retries))
        return [call for call in waiting if matches(call) and call.claim()]
