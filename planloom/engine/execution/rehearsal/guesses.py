"""Stand-ins for the primitives' answers. Earlier real answers are best: the plan knows what to do with them."""

from collections import defaultdict
from typing import Any

from planloom.engine.execution.gate import GateCall
from planloom.primitives import PrimitiveCall
from planloom.tools import Bound
from planloom.values import Unknown

# A place in the plan that makes calls.
Site = tuple[str, int | None]


def site_of(attempt: GateCall) -> Site:
    return attempt.call.name, attempt.call.line


def row_count(bound: Bound) -> int | None:
    """None for a call that takes one input and gives one answer, rather than a list."""
    return _call(bound).row_count()


def request_count(bound: Bound) -> int:
    return _call(bound).request_count()


def row_keys(bound: Bound) -> set[str]:
    return _call(bound).row_fingerprints()


def _call(bound: Bound) -> PrimitiveCall:
    assert isinstance(bound.arguments, PrimitiveCall)
    return bound.arguments


class Guesses:
    def __init__(self) -> None:
        self._seen: dict[Site, list[Any]] = defaultdict(list)

    def learn(self, attempt: GateCall, bound: Bound, result: Any) -> None:
        seen = self._seen[site_of(attempt)]
        for answer in result if row_count(bound) is not None and isinstance(result, list) else [result]:
            if len(seen) < 2 and isinstance(answer, str | int | float | list | dict) and answer not in seen:
                seen.append(answer)

    def guess(self, attempt: GateCall, bound: Bound, variant: int) -> Any:
        """The two variants differ wherever that is possible."""
        call = _call(bound)
        options = call.primitive.stand_ins(call, list(self._seen[site_of(attempt)]))
        answer = options[variant] if variant < len(options) else Unknown(variant)
        count = call.row_count()
        return answer if count is None else [answer] * count
