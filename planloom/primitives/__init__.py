"""classify, extract, match and summarize: model calls as functions, validated row by row and paid for once.

Each primitive is one module that defines a `Primitive`, listed in `registry`. `runner` answers its calls, and passes
the rows that need a model to one of the `solvers`.
"""

from planloom.primitives.inputs import row_key
from planloom.primitives.learning_report import Learning, learning_of
from planloom.primitives.primitive import Primitive, PrimitiveCall, Question
from planloom.primitives.registry import PRIMITIVES, planner_guide
from planloom.primitives.runner import Primitives
from planloom.primitives.solvers.base import PrimitiveContext

__all__ = [
    "PRIMITIVES",
    "Learning",
    "Primitive",
    "PrimitiveCall",
    "PrimitiveContext",
    "Primitives",
    "Question",
    "learning_of",
    "planner_guide",
    "row_key",
]
