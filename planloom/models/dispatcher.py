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

from planloom import background, cancellation, forks
from planloom.cancellation import Cancelled, Token
from planloom.errors import LimitError, ModelError, PlanloomError, SettingsError, UsageError, redact
from planloom.models.meter import Budget, Meter, Reservation
from planloom.models.pacing import Attempts, Throttle, Unfinished
from planloom.models.protocol import Model, RateLimited, Reply, Request, RequestRejected, TransientFailure

_IDLE_SECONDS = 30.0
_OUT_OF_TIME = "The time limit passed while waiting for a model. Raise wall_seconds, or work on fewer rows."
_CLOSED = "This Engine is closed, so it can't call a model. Make a new one."
_RESEND = {None: "broke off its reply", "schema_enforcement_failed": "could not fit its reply to the schema"}

# One run's requests to one model: (not urgent, model id, budget).
_QueueKey = tuple[bool, str, Budget]

# A limit shared with other processes. Its argument is whether the call is urgent.
Permit = Callable[[bool], AbstractContextManager[None]]


class PendingRequest(Future[Reply]):
    """The future of one reply. Unlike a plain Future, it can be cancelled whenever it is waiting for a retry."""

    def __init__(self, model: Model, request: Request, meter: Meter, deadline: float | None, urgent: bool) -> None:
        super().__init__()
        self.model, self.request, self.meter = model, request, meter
        self.deadline, self.urgent = math.inf if deadline is None else deadline, urgent
        self.attempts = Attempts()
        # Whoever holds the claim alone may send the request or end it, and an ended one stays claimed.
        self._claim = threading.Lock()
        self.cancel_requested = False

    def claim(self) -> bool:
        return self._claim.acquire(blocking=False)

    def unclaim(self) -> None:
        self._claim.release()

    def running(self) -> bool:
        return self._claim.locked() and not self.done()

    def cancel(self) -> bool:
        self.cancel_requested = True
        if self.claim():
            super().cancel()
            self.set_running_or_notify_cancel()
        return self.cancelled()

    def send(self, reservation: Reservation, permit: AbstractContextManager[None]) -> Reply:
        """Make one attempt under `permit`, and charge or release its reservation."""
        try:
            with permit:
                reply = self._ask()
        except BaseException:
            self.meter.release(reservation)
            raise
        self.meter.charge(reservation, reply)
        if reply.stop_reason in _RESEND:
            raise Unfinished(f'Model "{self.model.id}" {_RESEND[reply.stop_reason]}.')
        return reply

    def _ask(self) -> Reply:
        try:
            # A reply is paid for and cached, so the model's own work is never cut short.
            with Token(shield=True), forks.contained():
                reply = self.model.complete(self.request)
        except (ModelError, LimitError, SettingsError):
            raise
        except Exception as error:
            raise RequestRejected(redact(f'Model "{self.model.id}" raised {type(error).__name__}: {error}')) from error
        if not isinstance(reply, Reply):
            raise ModelError(f'Model "{self.model.id}" returned {type(reply).__name__}. Return Reply(text).')
        return reply


# A claimed request, with its share of the budget or the reason to refuse it.
_Turn = tuple[PendingRequest, Reservation | PlanloomError]


class Dispatcher:
    """Sends requests, charges their meters, and owns every retry."""

    def __init__(self, concurrency: int, permit: Permit = lambda is_urgent: nullcontext()) -> None:
        if concurrency < 1:
            raise SettingsError(f"concurrency is {concurrency}. It must be at least 1.")
        self.concurrency = concurrency
        self._shared_permit = permit
        self._closed = False
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queues: dict[_QueueKey, deque[PendingRequest]] = {}
        self._retries: list[tuple[float, int, PendingRequest, bool]] = []
        self._order = itertools.count()
        self._throttles: dict[str, Throttle] = {}
        self._threads = 0

    def submit(self, model: Model, request: Request, meter: Meter, *, deadline: float | None = None) -> Future[Reply]:
        """Queue a request. `deadline` is on `time.monotonic`. Cancelling a future that is waiting spends nothing."""
        return self._enqueue(PendingRequest(model, request, meter, deadline, urgent=False))

    def complete(self, model: Model, request: Request, meter: Meter, *, deadline: float | None = None) -> Reply:
        """Send a request ahead of any batch, and wait. Cancelling the caller abandons it."""
        call = self._enqueue(PendingRequest(model, request, meter, deadline, urgent=True))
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
            if call.model.id not in self._throttles:
                self._throttles[call.model.id] = Throttle(self.concurrency)
            self._queue_of(call).append(call)
            self._changed.notify()
            if self._threads < self.concurrency:
                background.start_service(self._work, "model")
                self._threads += 1
        return call

    def _queue_of(self, call: PendingRequest) -> deque[PendingRequest]:
        return self._queues.setdefault((not call.urgent, call.model.id, call.meter.budget), deque())

    def _work(self) -> None:
        while turn := self._next_turn():
            call, admission = turn
            if isinstance(admission, Reservation):
                self._attempt(call, admission)
            else:
                call.set_exception(admission)

    def _next_turn(self) -> _Turn | None:
        """Wait for a request and claim it. None tells the thread to exit."""
        with self._changed:
            idle_until = time.monotonic() + _IDLE_SECONDS
            while not self._closed:
                now = time.monotonic()
                self._requeue_due(now)
                if turn := self._take(now):
                    if self._queues or self._retries:
                        self._changed.notify()
                    return turn
                if now >= idle_until and not (self._queues or self._retries):
                    break
                moments = [throttle.paused_until for throttle in self._throttles.values()] + [
                    due for due, *_ in self._retries[:1]
                ]
                self._changed.wait(min((at - now for at in moments if at > now), default=_IDLE_SECONDS))
            self._threads -= 1
            return None

    def _requeue_due(self, now: float) -> None:
        while self._retries and self._retries[0][0] <= now:
            _, _, call, backing_off = heapq.heappop(self._retries)
            self._throttles[call.model.id].backing_off -= backing_off
            self._queue_of(call).appendleft(call)

    def _take(self, now: float) -> _Turn | None:
        for key in sorted(self._queues, key=lambda key: key[0]):
            queue = self._queues[key]
            turn = self._take_from(queue, self._throttles[key[1]], now)
            if turn or not queue:
                del self._queues[key]
            if turn:
                if queue:
                    self._queues[key] = queue  # Going to the back is what makes runs take turns.
                return turn
        return None

    def _take_from(self, queue: deque[PendingRequest], throttle: Throttle, now: float) -> _Turn | None:
        while queue:
            if queue[0].done():
                queue.popleft()
                continue
            if (admission := self._admit(queue[0], throttle, now)) is None:
                break
            call = queue.popleft()
            if call.claim():
                throttle.in_flight += isinstance(admission, Reservation)
                return call, admission
            if isinstance(admission, Reservation):
                call.meter.release(admission)
        return None

    def _admit(self, call: PendingRequest, throttle: Throttle, now: float) -> Reservation | PlanloomError | None:
        if max(now, throttle.paused_until) >= call.deadline:
            return LimitError(_OUT_OF_TIME)
        if not throttle.has_room(now) or (throttle.is_backing_off() and not (call.urgent or call.attempts.failures)):
            return None
        try:
            return call.meter.reserve(call.model, call.request)
        except (LimitError, SettingsError) as refusal:
            return refusal

    def _attempt(self, call: PendingRequest, reservation: Reservation) -> None:
        throttle = self._throttles[call.model.id]
        try:
            with Token(lambda: self._check_wanted(call)):
                reply = call.send(reservation, self._shared_permit(call.urgent))
        except Cancelled:
            with self._changed:
                throttle.in_flight -= 1
            call.unclaim()
            call.cancel()
        except TransientFailure as failure:
            self._retry(call, throttle, failure)
        except BaseException as error:
            self._fail(call, throttle, error)
        else:
            with self._changed:
                throttle.succeeded(time.monotonic())
            # The slot stays taken while callbacks store the reply, so a kill loses no more than was in flight.
            call.set_result(reply)
            with self._changed:
                throttle.in_flight -= 1

    def _check_wanted(self, call: PendingRequest) -> None:
        if call.cancel_requested:
            raise Cancelled
        if self._closed:
            raise ModelError(_CLOSED)
        if time.monotonic() > call.deadline:
            raise LimitError(_OUT_OF_TIME)

    def _retry(self, call: PendingRequest, throttle: Throttle, failure: TransientFailure) -> None:
        try:
            with self._changed:
                if self._closed:
                    raise ModelError(_CLOSED)
                now = time.monotonic()
                due = min(now + throttle.retry_delay(failure, call.attempts, now, call.deadline), call.deadline)
                backing_off = not isinstance(failure, RateLimited)
                throttle.in_flight -= 1
                throttle.backing_off += backing_off
                call.unclaim()
                heapq.heappush(self._retries, (due, next(self._order), call, backing_off))
        except ModelError as error:
            self._fail(call, throttle, error)
        else:
            if call.cancel_requested:
                call.cancel()

    def _fail(self, call: PendingRequest, throttle: Throttle, error: BaseException) -> None:
        """Fail a request. A fatal error also fails all that its run has queued for the same model."""
        failed = [call]
        with self._changed:
            throttle.in_flight -= 1
            if not isinstance(error, RequestRejected):
                failed += self._withdraw(
                    lambda other: other.model is call.model and other.meter.budget is call.meter.budget
                )
        for each in failed:
            each.set_exception(error)

    def _withdraw(self, matches: Callable[[PendingRequest], bool]) -> list[PendingRequest]:
        """Claim the waiting requests that match. Once ended, they are skipped in their queues."""
        waiting = itertools.chain(*self._queues.values(), (call for _, _, call, _ in self._retries))
        return [call for call in waiting if matches(call) and call.claim()]
