"""What changed from one run to another, and why. It reads only the record: nothing is run again."""

from planloom.engine.execution.diff.compare import diff
from planloom.engine.execution.diff.records import RunDiff

__all__ = ["RunDiff", "diff"]
