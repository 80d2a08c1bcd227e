"""Stand-ins for the primitives' answers. Earlier real answers are best: the plan knows what to do with them."""

from collections import defaultdict
from typing import Any

from planloom.engine.execution.gate import GateCall
from planloom.tools import Bound
from planloom.values import Table, Unknown, fingerprint

# A place in the plan that makes calls.
Site = tuple[str, int | None]


def site_of(attempt: GateCall) -> Site:
    return attempt.call.name, attempt.call.line


def row_count(bound: Bound) -> int | None:
    """None for a call that takes one input and gives one answer, rather than a list."""
    rows = bound.arguments.get("inputs", bound.arguments.get("inputs_to_classify"))
    if isinstance(rows, Table):
        return int(rows.arrow.num_rows)
    return len(rows) if isinstance(rows, list) else None


def row_keys(bound: Bound) -> set[str]:
    """Equal for any two rows that could share an answer, however their calls are spelled."""
    given = bound.arguments
    rows = given.get("inputs", given.get("inputs_to_classify"))
    asked = [given.get(name) for name in ("instructions", "categories", "json_schema")]
    return {fingerprint([asked, row]) for row in (rows if isinstance(rows, list) else [given.get("input", rows)])}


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
        options = [] if attempt.call.name.endswith("summarize") else list(self._seen[site_of(attempt)])
        if isinstance(categories := bound.arguments.get("categories"), list | dict):
            labels = [[label] if bound.arguments.get("allow_multiple") else label for label in categories]
            options = [*(label for label in options if label in labels), *(x for x in labels if x not in options)]
        answer = options[variant] if variant < len(options) else Unknown(variant)
        count = row_count(bound)
        return answer if count is None else [answer] * count
