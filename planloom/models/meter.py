"""The usage and the budget of one run or question.

A call reserves its share of the budget from before it is sent until its reply is counted, so calls in flight can't
together pass a limit that each of them would fit.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass

from planloom.errors import LimitError, SettingsError, with_advice
from planloom.models.prices import PriceList
from planloom.models.protocol import Model, Reply, Request, prompt_tokens, request_tokens

_UNSEEN_REPLY_TOKENS = 16_000
_SPEND_LESS = "Work on fewer rows, or give classify or extract a larger rows_per_request if they are short."


@dataclass(frozen=True, slots=True)
class Usage:
    """What was spent. `cost` is in dollars, and None once a model with no known price has been called."""

    model_calls: int = 0
    cache_hits: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.model_calls + other.model_calls,
            self.cache_hits + other.cache_hits,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


_NOTHING = Usage()


@dataclass(frozen=True, slots=True)
class Reservation:
    """The part of a budget that is set aside for one call in flight."""

    model_id: str
    purpose: str
    cost: float


class Budget:
    """The limits that a meter and all its children share, with what counts against them. Guarded by `lock`."""

    def __init__(self, max_calls: int | None, max_cost: float | None, prices: PriceList, spent: Usage) -> None:
        self.lock = threading.Lock()
        self.prices = prices
        self._max_calls, self._max_cost = max_calls, max_cost
        self._calls, self._cost = spent.model_calls, spent.cost or 0.0
        self.reserved_calls, self._reserved_cost = 0, 0.0
        self._longest_reply: dict[tuple[str, str], int] = {}

    @property
    def spent(self) -> Usage:
        """What counts against the limits."""
        return Usage(model_calls=self._calls, cost=self._cost)

    def require(self, model_id: str, calls: int, input_tokens: int, output_tokens: int) -> None:
        cost = self._estimate(model_id, calls, input_tokens, output_tokens)
        if self._max_calls is not None and self._calls + calls > self._max_calls:
            said = (
                f"This needs {calls:,} more model call{'s' * (calls != 1)} after the {self._calls:,} already made, "
                f"and the limit is {self._max_calls:,}. {_SPEND_LESS}"
            )
            raise LimitError(with_advice(said, f"The setting max_model_calls is {self._max_calls:,}: raise it."))
        if self._max_cost is not None and self._cost + cost > self._max_cost:
            said = (
                f"This would cost about {_dollars(cost)} on top of the {_dollars(self._cost)} already spent, "
                f"and the limit is {_dollars(self._max_cost)}. {_SPEND_LESS}"
            )
            raise LimitError(with_advice(said, f"The setting max_cost is {_dollars(self._max_cost)}: raise it."))

    def reserve(self, model_id: str, request: Request) -> Reservation | None:
        tokens = 0 if self._max_cost is None else request_tokens(request)
        longest = self._longest_reply.get((model_id, request.purpose))
        self.require(model_id, 1, tokens, longest or 0)
        # A reply's length is unknown until it is paid for, so calls overlap only with room to spare.
        cost = self._estimate(model_id, 1, 2 * tokens, _UNSEEN_REPLY_TOKENS if longest is None else 2 * longest)
        if self.reserved_calls and (
            (self._max_calls is not None and self._calls + self.reserved_calls >= self._max_calls)
            or (self._max_cost is not None and self._cost + self._reserved_cost + cost > self._max_cost)
        ):
            return None
        self.reserved_calls += 1
        self._reserved_cost += cost
        return Reservation(model_id, request.purpose, cost)

    def release(self, reservation: Reservation) -> None:
        self.reserved_calls -= 1
        self._reserved_cost -= reservation.cost

    def charge(self, reservation: Reservation, usage: Usage) -> None:
        self.release(reservation)
        self.count(usage)
        kind = (reservation.model_id, reservation.purpose)
        self._longest_reply[kind] = max(self._longest_reply.get(kind, 0), usage.output_tokens)

    def count(self, usage: Usage) -> None:
        self._calls += usage.model_calls
        self._cost += usage.cost or 0.0

    def _estimate(self, model_id: str, calls: int, input_tokens: int, output_tokens: int) -> float:
        if self._max_cost is None:
            return 0.0
        if (price := self.prices.get(model_id)) is None:
            raise SettingsError(
                f'max_cost is set, but model "{model_id}" has no known price. Remove max_cost, or give dollars '
                f'per million tokens in the prices setting: {{"{model_id}": {{"input": 2.0, "output": 10.0}}}}.'
            )
        return price.of_calls(calls, input_tokens, output_tokens)


class Meter:
    """Counts what a run or a question spends, and refuses what would pass its limits. Safe to share between threads."""

    def __init__(
        self,
        max_model_calls: int | None = None,
        max_cost: float | None = None,
        prices: Mapping[str, Mapping[str, float]] | None = None,
        spent: Usage = _NOTHING,
    ) -> None:
        self.budget = Budget(max_model_calls, max_cost, PriceList(prices or {}), spent)
        self._usage = spent
        self._parent: Meter | None = None

    @property
    def usage(self) -> Usage:
        return self._usage

    @property
    def in_flight(self) -> int:
        """The calls on this budget that have been sent and not yet counted."""
        return self.budget.reserved_calls

    def child(self, spent: Usage = _NOTHING) -> "Meter":
        """A meter for a part of the work, which has `spent` already. The rest counts here too, under these limits."""
        child = Meter(spent=spent)
        child.budget, child._parent = self.budget, self
        return child

    def is_part_of(self, other: "Meter") -> bool:
        return self is other or (self._parent is not None and self._parent.is_part_of(other))

    def count_cache_hits(self, n: int) -> None:
        with self.budget.lock:
            self._add(Usage(cache_hits=n))

    def count_local(self, n: int) -> None:
        """Count rows that the embedded model answered: they show as model calls, and use none of the budget."""
        with self.budget.lock:
            self._add(Usage(model_calls=n))

    def count_elsewhere(self, usage: Usage) -> None:
        """Count what another process spent of this budget."""
        with self.budget.lock:
            self.budget.count(usage)
            self._add(usage)

    def require(self, model: Model, calls: int, input_tokens: int, output_tokens: int) -> None:
        """Raise LimitError if so many more calls, with so many tokens in all, would pass a limit."""
        if calls:
            with self.budget.lock:
                self.budget.require(model.id, calls, input_tokens, output_tokens)

    def reserve(self, model: Model, request: Request) -> Reservation | None:
        """Set budget aside for a call. None means that whether it fits depends on calls still in flight."""
        with self.budget.lock:
            return self.budget.reserve(model.id, request)

    def release(self, reservation: Reservation) -> None:
        """Give back the reservation of a call that cost nothing."""
        with self.budget.lock:
            self.budget.release(reservation)

    def charge(self, reservation: Reservation, reply: Reply) -> None:
        """Replace a reservation with what its reply cost."""
        price = self.budget.prices.get(reservation.model_id)
        usage = Usage(
            model_calls=1,
            input_tokens=prompt_tokens(reply),
            output_tokens=reply.output_tokens,
            cost=None if price is None else price.of_reply(reply),
        )
        with self.budget.lock:
            self.budget.charge(reservation, usage)
            self._add(usage)

    def _add(self, usage: Usage) -> None:
        self._usage += usage
        if self._parent:
            self._parent._add(usage)


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or amount == round(amount, 2) else f"${amount:.6f}".rstrip("0")
