"""What a rehearsed plan gets in place of a result that doesn't exist yet.

A stand-in lets the plan continue whatever it does with the result, and leaves a mark in any text made from it.
The two variants answer every question differently, so whatever two rehearsals agree on doesn't depend on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

MARK = "\ue000unknown\ue001"


@dataclass(frozen=True)
class Unknown:
    """The host's side of a stand-in: it arrives in the plan as a `StandIn`."""

    variant: int


class StandIn(str):
    """Marked text that also acts as a record, a list, a number and a truth value."""

    __slots__ = ()

    @classmethod
    def of(cls, variant: int) -> "StandIn":
        return cls(f"{MARK}{variant}")

    def _itself(self, *args: Any, **kwargs: Any) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    __getitem__ = __call__ = __add__ = __radd__ = __sub__ = __rsub__ = _itself
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __round__ = _itself
    __hash__ = str.__hash__

    def _guess(self, other: object = None) -> bool:
        return self.endswith("0")

    __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _guess

    def __ne__(self, other: object) -> bool:
        return not self

    def __int__(self) -> int:
        return 1 if self else 0

    __len__ = __int__

    def __float__(self) -> float:
        return float(int(self))

    def __iter__(self) -> Iterator[str]:
        return iter([self] * int(self))

    def __format__(self, spec: str) -> str:
        return str(self)
