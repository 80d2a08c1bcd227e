"""How many requests one model is sent at once, and whether a failed request is retried.

Only a rate limit lowers the concurrency. Any other failure delays its own request alone, so that an occasional
overload costs no throughput. Nothing here sleeps or locks: the dispatcher passes in the time, under its own lock.
"""

import math
import random
from dataclasses import dataclass

from planloom.errors import ModelError
from planloom.models.protocol import OverTokenLimit, RateLimited, RequestRejected, TransientFailure, Unreachable

FIRST_BACKOFF = 0.25
_ATTEMPTS = 7
_ATTEMPTS_TO_FIRST_CONNECT = 3
_ATTEMPTS_WHEN_BILLED_OR_TOO_LARGE = 3
_PAUSES = 8
_LONGEST_WAIT = 600.0
_LOST_REQUESTS = 3
_SLOWEST_PROBE = 32

# The host program may have seeded the global generator, and jitter must not draw from it.
_jitter = random.SystemRandom()


class Unfinished(TransientFailure):
    """A reply came, and was billed, but the provider gave up on it part way."""


@dataclass(slots=True)
class Attempts:
    """The failures of one request so far."""

    failures: int = 0
    first_failure: float = math.inf


class Throttle:
    """One model's adaptive concurrency limit, and the state of its backoff."""

    def __init__(self, concurrency: int) -> None:
        self.in_flight = 0
        self.backing_off = 0
        self.paused_until = self.slowest_reply = 0.0
        self._concurrency = concurrency
        self._limit = float(concurrency)
        self._rate_limited_above = concurrency
        self._rounds_per_probe = 1
        self._last_success = -math.inf
        self._pauses = 0
        self._lost = 0

    def has_room(self, now: float) -> bool:
        return self.in_flight < int(self._limit) and now >= self.paused_until

    def is_backing_off(self) -> bool:
        """Whether new requests should wait, so that an outage doesn't burn through a whole batch."""
        return self.backing_off >= self._concurrency

    def succeeded(self, now: float) -> None:
        self._last_success, self._pauses, self._lost = now, 0, 0
        if self._rate_limited_above == 0:
            step = 1.0  # After a pause nothing is known of the limit: double each round to find it.
        elif self._limit >= self._rate_limited_above + 2:
            step = 1 / self._limit
        else:
            step = 1 / (self._limit * self._rounds_per_probe)
        self._limit = min(self._limit + step, self._concurrency)

    def retry_delay(self, failure: TransientFailure, attempts: Attempts, now: float, deadline: float) -> float:
        """Seconds until a request that is still counted in flight may be sent again. Raises if it may not."""
        delay = self._slow_down(failure) if isinstance(failure, RateLimited) else self._back_off(failure, attempts, now)
        if failure.retry_after and delay > min(deadline - now, _LONGEST_WAIT):
            raise ModelError(f"{failure} It asks for a wait of {delay:,.0f} s, which is too long. Try again later.")
        if isinstance(failure, RateLimited) and self.in_flight == 1:
            self.paused_until = now + delay
        return delay

    def _slow_down(self, failure: RateLimited) -> float:
        # The requests that are still in flight were accepted, which measures the limit better than halving would.
        accepted = min(self.in_flight - 1, int(self._limit))
        same_limit = accepted == self._rate_limited_above
        self._rounds_per_probe = min(2 * self._rounds_per_probe, _SLOWEST_PROBE) if same_limit else 1
        self._rate_limited_above, self._limit = accepted, max(accepted, 1)
        if accepted == 0:
            self._pauses += 1
            if self._pauses > _PAUSES:
                self._pauses = 0
                raise ModelError(f"{failure} Waiting did not help. Try again later, or raise the account's limits.")
        return failure.retry_after or _backoff(self._pauses + 1)

    def _back_off(self, failure: TransientFailure, attempts: Attempts, now: float) -> float:
        attempts.failures += 1
        attempts.first_failure = min(attempts.first_failure, now)
        has_answered = self._last_success > -math.inf
        allowed, is_its_own = _ATTEMPTS, isinstance(failure, Unfinished | OverTokenLimit)
        if is_its_own:
            allowed = _ATTEMPTS_WHEN_BILLED_OR_TOO_LARGE
        elif isinstance(failure, Unreachable) and not has_answered:
            allowed = _ATTEMPTS_TO_FIRST_CONNECT
        if attempts.failures < allowed:
            return max(failure.retry_after or 0.0, _backoff(attempts.failures))

        if isinstance(failure, Unreachable):
            raise ModelError(str(failure))
        message = f"{failure} It was tried {attempts.failures} times."
        if is_its_own or self._last_success > attempts.first_failure:
            raise RequestRejected(message)
        # With no other traffic to compare, a few lost requests in a row tell an outage from one bad row.
        self._lost += 1
        if has_answered and self._lost <= _LOST_REQUESTS:
            raise RequestRejected(message)
        raise ModelError(f"{message} Try again when the provider has recovered.")


def _backoff(failures: int) -> float:
    return FIRST_BACKOFF * 2.0 ** (failures - 1) * _jitter.uniform(0.5, 1.0)
