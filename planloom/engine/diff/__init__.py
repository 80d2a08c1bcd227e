"""What changed from one run to another, and why. It reads only the record: nothing is run again."""

from planloom.engine.diff.compare import diff
from planloom.engine.diff.records import RunDiff

__all__ = ["RunDiff", "diff"]
