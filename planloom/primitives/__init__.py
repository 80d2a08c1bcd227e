"""classify, extract and summarize: model calls as functions, validated row by row and paid for once."""

from planloom.primitives.calls import Primitives
from planloom.primitives.context import Context

__all__ = ["Context", "Primitives"]
