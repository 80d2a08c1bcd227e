"""What a run lends to one call of a primitive."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from planloom.models import Meter


@dataclass(frozen=True, slots=True)
class Context:
    """`deadline` is on `time.monotonic`. Only the calling thread calls back."""

    meter: Meter
    deadline: float
    warn: Callable[[str], object]
    progress: Callable[[int, int], object]
    # Given a question's digest and its rows' keys, a person's answers by key.
    corrections: Callable[[str, Sequence[str]], Mapping[str, Any]] = lambda question, keys: {}
    mark_corrected: Callable[[list[int]], object] = lambda rows: None
