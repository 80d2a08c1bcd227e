"""Artifacts: named, versioned tables, texts and charts that outlive their run."""

from planloom.artifacts.artifact import Artifact
from planloom.artifacts.draft import Draft
from planloom.artifacts.library import Artifacts
from planloom.artifacts.staging import Staging

__all__ = ["Artifact", "Artifacts", "Draft", "Staging"]
