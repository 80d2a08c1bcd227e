"""The catalog: what the declared sources hold, as records and as text for a planner."""

from planloom.tools.catalog.catalog import Catalog
from planloom.tools.catalog.graph import Join, JoinPath
from planloom.tools.catalog.records import ColumnInfo, Relationship, SourceInfo, TableInfo

__all__ = ["Catalog", "ColumnInfo", "Join", "JoinPath", "Relationship", "SourceInfo", "TableInfo"]
