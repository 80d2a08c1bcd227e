"""The catalog itself: an immutable picture of the sources at one moment."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from planloom.tools.catalog.describe import describe
from planloom.tools.catalog.records import Relationship, SourceInfo


@dataclass(frozen=True)
class Catalog:
    sources: tuple[SourceInfo, ...] = ()
    relationships: tuple[Relationship, ...] = ()
    warnings: tuple[str, ...] = ()
    """Stated relationships that name no existing table or column."""

    def to_dict(self) -> dict[str, Any]:
        """The catalog as JSON data."""
        return dict(json.loads(json.dumps(asdict(self))))

    def describe(self, question: str, budget: int) -> str:
        """At most `budget` characters for a planner, the tables that bear on `question` first."""
        return describe(self.sources, self.relationships, question, budget)
