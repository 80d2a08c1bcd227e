"""The one limit on model calls in flight, shared by all of an Engine's runs.

There are at most `concurrency` threads, besides those whose requests were given up, and a request that waits for a
retry holds none. Runs take turns, and a caller who is blocked on one reply goes before any batch. Futures are completed
outside the lock, because their callbacks are other people's code.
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
from dataclasses import dataclass

from planloom import background, cancellation, forks
from planloom.cancellation import Cancelled, Token
from planloom.errors import LimitError, ModelError, PlanloomError, SettingsError, UsageError, with_setting
from planloom.models import timeouts
from planloom.models.meter import Budget, Meter, Reservation
from planloom.models.pacing import Throttle
from planloom.models.pending import PendingRequest
from planloom.models.protocol import Model, RateLimited, Reply, Request, RequestRejected, TransientFailure

_IDLE_SECONDS = 30.0
# After a request is given up, its slot is freed, and then its connection is closed. A reply that comes first is kept.
_FREE_SECONDS, _HANG_UP_SECONDS = 0.5, 2.0
OUT_OF_TIME = with_setting("The time limit passed while waiting for a model. Work on fewer rows.", "wall_seconds")
_CLOSED = "This Engine is closed, so it can't call a model. Make a new one."

# One run's requests to one model: (not urgent, model id, budget).
_QueueKey = tuple[bool, str, Budget]

# A limit shared with other processes. Its argument is whether the call is urgent.
Permit = Callable[[bool], AbstractContextManager[None]]


@dataclass(eq=False)
class _Slot:
    """One attempt at a request, which counts as in flight until it ends or until `free_at`."""

    call: PendingRequest
    reservation: Reservation
    throttle: Throttle
    patience: timeouts.Patience
    since: float
    free_at: float = math.inf

    @property
    def is_given_up(self) -> bool:
        return self.free_at < math.inf


# A claimed request, in its slot or with the reason to refuse it.
_Turn = _Slot | tuple[PendingRequest, PlanloomError]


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
        self._slots: set[_Slot] = set()
        self._threads = 0

    def submit(self, model: Model, request: Request, meter: Meter, *, deadline: float | None = None) -> Future[Reply]:
        """Queue a request. `deadline` is on `time.monotonic`. Cancelling a future that is waiting spends nothing."""
        return self._enqueue(PendingRequest(model, request, meter, deadline, urgent=False))

    def complete(self, model: Model, request: Request, meter: Meter, *, deadline: float | None = None) -> Reply:
        """Send a request ahead of any batch, and wait. Cancelling the caller abandons it."""
        call = self._enqueue(PendingRequest(model, request, meter, deadline, urgent=True))
        try:
            with cancellation.timeout(call.deadline - time.monotonic(), LimitError(OUT_OF_TIME)):
                cancellation.wait(call)
            return call.result()
        finally:
            if not (call.cancel() or call.done()):
                self._give_up(lambda other: other is call)

    def give_up(self, meter: Meter) -> None:
        """For work that has ended, and has cancelled what it queued: its requests in flight keep nobody waiting."""
        self._give_up(lambda call: call.meter.is_part_of(meter))

    def close(self) -> None:
        """Fail what is waiting. Calls in flight are given up."""
        with self._changed:
            self._closed = True
            dropped = self._withdraw(lambda call: True)
            self._give_up(lambda call: True)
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
            self._add_thread()
        return call

    def _add_thread(self) -> None:
        if self._threads < self.concurrency and not self._closed:
            background.start_service(self._work, "model")
            self._threads += 1

    def _queue_of(self, call: PendingRequest) -> deque[PendingRequest]:
        return self._queues.setdefault((not call.urgent, call.model.id, call.meter.budget), deque())

    def _work(self) -> None:
        while turn := self._next_turn():
            if isinstance(turn, tuple):
                turn[0].set_exception(turn[1])
                continue
            self._attempt(turn)
            if turn.is_given_up:
                return

    def _next_turn(self) -> _Turn | None:
        """Wait for a request and claim it. None tells the thread to exit."""
        with self._changed:
            idle_until = time.monotonic() + _IDLE_SECONDS
            while not self._closed:
                now = time.monotonic()
                given_up = [slot for slot in self._slots if slot.free_at < math.inf]
                for slot in given_up:
                    if slot.free_at <= now:
                        self._free(slot)
                self._requeue_due(now)
                if turn := self._take(now):
                    if self._queues or self._retries:
                        self._changed.notify()
                    return turn
                if now >= idle_until and not (self._queues or self._retries):
                    break
                moments = [throttle.paused_until for throttle in self._throttles.values()]
                moments += [due for due, *_ in self._retries[:1]] + [slot.free_at for slot in given_up]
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
                if not isinstance(admission, Reservation):
                    return call, admission
                until = call.deadline + _HANG_UP_SECONDS
                patience = timeouts.patience_for(call.request, call.attempts.failures, throttle.slowest_reply, until)
                self._slots.add(slot := _Slot(call, admission, throttle, patience, now))
                throttle.in_flight += 1
                return slot
            if isinstance(admission, Reservation):
                call.meter.release(admission)
        return None

    def _admit(self, call: PendingRequest, throttle: Throttle, now: float) -> Reservation | PlanloomError | None:
        if max(now, throttle.paused_until) >= call.deadline:
            return LimitError(OUT_OF_TIME)
        if not throttle.has_room(now) or (throttle.is_backing_off() and not (call.urgent or call.attempts.failures)):
            return None
        try:
            return call.meter.reserve(call.model, call.request)
        except (LimitError, SettingsError) as refusal:
            return refusal

    def _attempt(self, slot: _Slot) -> None:
        call = slot.call
        try:
            with Token(lambda: self._check_wanted(call)), timeouts.within(slot.patience):
                reply = call.send(slot.reservation, self._shared_permit(call.urgent))
        except TransientFailure as failure:
            self._retry(slot, failure)
        except Cancelled:
            self._drop(slot)
        except BaseException as error:
            self._fail(slot, error)
        else:
            with self._changed:
                slot.throttle.succeeded(now := time.monotonic())
                slot.throttle.slowest_reply = max(slot.throttle.slowest_reply, now - slot.since)
            # The slot stays taken while callbacks store the reply, so a kill loses no more than was in flight.
            call.set_result(reply)
            self._free(slot)

    def _free(self, slot: _Slot) -> None:
        with self._changed:
            if slot in self._slots:
                self._slots.remove(slot)
                slot.throttle.in_flight -= 1
            if slot.is_given_up:  # Its thread will take no other request, and its budget is free again.
                self._changed.notify()

    def _check_wanted(self, call: PendingRequest) -> None:
        if call.cancel_requested:
            raise Cancelled
        if self._closed:
            raise ModelError(_CLOSED)
        if time.monotonic() > call.deadline:
            raise LimitError(OUT_OF_TIME)

    def _retry(self, slot: _Slot, failure: TransientFailure) -> None:
        call, throttle = slot.call, slot.throttle
        try:
            with self._changed:
                self._check_wanted(call)
                now = time.monotonic()
                due = min(now + throttle.retry_delay(failure, call.attempts, now, call.deadline), call.deadline)
                backing_off = not isinstance(failure, RateLimited)
                self._free(slot)
                throttle.backing_off += backing_off
                call.unclaim()
                heapq.heappush(self._retries, (due, next(self._order), call, backing_off))
        except Cancelled:
            self._drop(slot)
        except PlanloomError as error:
            self._fail(slot, error)
        else:
            if call.cancel_requested:
                call.cancel()

    def _drop(self, slot: _Slot) -> None:
        self._free(slot)
        slot.call.unclaim()
        slot.call.cancel()

    def _fail(self, slot: _Slot, error: BaseException) -> None:
        """Fail a request. A fatal error also fails all that its run has queued for the same model."""
        failed = [call := slot.call]
        with self._changed:
            self._free(slot)
            if not (isinstance(error, RequestRejected) or slot.is_given_up):
                failed += self._withdraw(
                    lambda other: other.model is call.model and other.meter.budget is call.meter.budget
                )
        for each in failed:
            each.set_exception(error)

    def _give_up(self, matches: Callable[[PendingRequest], bool]) -> None:
        """Their threads no longer count, because a model's own code may never return."""
        with self._changed:
            now = time.monotonic()
            for slot in self._slots:
                if matches(slot.call) and not slot.is_given_up:
                    slot.call.cancel_requested, slot.free_at = True, now + _FREE_SECONDS
                    slot.patience.until = min(slot.patience.until, now + _HANG_UP_SECONDS)
                    self._threads -= 1
                    if self._queues or self._retries:
                        self._add_thread()
            # Retries that are due leave the count of those backing off, which holds back everyone's new requests.
            self._retries = sorted((0 if matches(retry[2]) else retry[0], *retry[1:]) for retry in self._retries)
            self._changed.notify_all()

    def _withdraw(self, matches: Callable[[PendingRequest], bool]) -> list[PendingRequest]:
        """Claim the waiting requests that match. Once ended, they are skipped in their queues."""
        waiting = itertools.chain(*self._queues.values(), (call for _, _, call, _ in self._retries))
        return [call for call in waiting if matches(call) and call.claim()]
