"""classify, extract and summarize: model calls as functions, validated row by row and paid for once."""

from planloom.primitives.calls import Primitives
from planloom.primitives.classify import Classification
from planloom.primitives.context import Context
from planloom.primitives.question import Question, row_key

__all__ = ["Classification", "Context", "Primitives", "Question", "row_key"]
