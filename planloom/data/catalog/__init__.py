"""The catalog: what the declared sources hold, as records and as text for a planner."""

from planloom.data.catalog.catalog import Catalog, relevant
from planloom.data.records import ColumnInfo, Relationship, SourceInfo, TableInfo

__all__ = ["Catalog", "ColumnInfo", "Relationship", "SourceInfo", "TableInfo", "relevant"]
