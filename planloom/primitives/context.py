"""What a run lends to one call of a primitive."""

from collections.abc import Callable
from dataclasses import dataclass

from planloom.models import Meter


@dataclass(frozen=True, slots=True)
class Context:
    """`deadline` is on `time.monotonic`. `poll` abandons the call by raising. Only the calling thread calls back."""

    meter: Meter
    deadline: float
    poll: Callable[[], object]
    warn: Callable[[str], object]
    progress: Callable[[int, int], object]
