"""The list of primitives. To add one, write a module that defines `PRIMITIVE`, and its prompt, and name it here."""

from collections.abc import Container
from importlib import import_module

from planloom.primitives.primitive import Primitive

_MODULES = (
    "classify",
    "extract",
    "match",
    "summarize",
)

PRIMITIVES: tuple[Primitive, ...] = tuple(import_module(f"{__package__}.{name}").PRIMITIVE for name in _MODULES)


def planner_guide(tools: Container[str] = ()) -> str:
    """Each primitive's entry in the planner's list of functions, unless one of these tools has its name."""
    return "\n".join(primitive.guide for primitive in PRIMITIVES if f"primitives_{primitive.name}" not in tools)
